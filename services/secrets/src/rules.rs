//! What makes a value or a binding valid. No I/O.

use paddock_api::{
    Error, Result, field,
    policy::CheckTargetsRequest,
    route::is_plain_path,
    secrets::{self as pb, Material, Provider, Route, material::Source},
};
use paddock_trust::{AnyId, BindingId, EnvOwner, RunId, SecretId, table::Mode};

const MAX_VALUE: usize = 64 << 10;
const MAX_PATH: usize = 1_024;

pub fn check_material(material: Option<&Material>) -> Result<(&Material, Provider)> {
    let material = field::required("material", material)?;
    match field::required("material", material.source.as_ref())? {
        Source::Value(value) if value.is_empty() => Err(Error::invalid("value", "is empty")),
        Source::Value(value) if value.len() > MAX_VALUE => {
            Err(Error::too_large("value", MAX_VALUE, "bytes"))
        }
        Source::Value(_) => Ok((material, Provider::Local)),
        Source::Vault(entry) => {
            field::line("vault.field", &entry.field, MAX_PATH)?;
            if !is_plain_path(&format!(
                "/{}",
                field::line("vault.path", &entry.path, MAX_PATH)?
            )) {
                return Err(Error::invalid(
                    "vault.path",
                    "must be relative, with no `.` or `..`",
                ));
            }
            Ok((material, Provider::Vault))
        }
    }
}

/// A valid binding.
pub struct Binding {
    pub id: Option<BindingId>,
    pub name: String,
    pub secret: SecretId,
    pub version: Option<u32>,
    pub owner: EnvOwner,
    pub target: AnyId,
    pub mode: Mode,
    pub env_name: Option<String>,
    pub route: Option<Route>,
    pub run: Option<RunId>,
}

/// The agents, projects and environments that `bindings` are for.
pub fn targets(bindings: &[Binding]) -> CheckTargetsRequest {
    let mut targets = CheckTargetsRequest::default();
    for binding in bindings {
        let ids = match binding.owner {
            EnvOwner::Agent => &mut targets.agent_ids,
            EnvOwner::Project => &mut targets.project_ids,
            EnvOwner::Environment => &mut targets.environment_ids,
            // Paddock keeps no routines, and such a binding applies to no run.
            EnvOwner::Routine => continue,
        };
        ids.push(binding.target.to_string());
    }
    targets
}

impl TryFrom<&pb::Binding> for Binding {
    type Error = Error;

    fn try_from(binding: &pb::Binding) -> Result<Self> {
        let name = field::name("binding.name", &binding.name)?;
        let read = || {
            let mode = field::choice("mode", binding.mode)?
                .and_then(pb::Mode::known)
                .unwrap_or(Mode::Brokered);
            if (mode == Mode::Injected) == binding.env_name.is_empty() {
                return Err(Error::invalid(
                    "env_name",
                    "is for an injected binding, which needs one",
                ));
            }
            if (mode == Mode::Brokered) != binding.route.is_some() {
                return Err(Error::invalid(
                    "route",
                    "is for a brokered binding, which needs one",
                ));
            }
            if mode == Mode::Fetched && !binding.run_id.is_empty() {
                return Err(Error::invalid(
                    "run_id",
                    "is only for a brokered or injected binding",
                ));
            }
            binding.route.iter().try_for_each(Route::check)?;
            let env_name =
                field::given(&binding.env_name).map(|name| field::variable_name("env_name", name));
            Ok(Self {
                id: field::optional_id("id", &binding.id)?,
                name: name.to_owned(),
                secret: field::id("secret_id", &binding.secret_id)?,
                version: Some(binding.version).filter(|version| *version > 0),
                owner: field::required("owner", binding.owner().known())?,
                target: field::id("target_id", &binding.target_id)?,
                mode,
                env_name: env_name.transpose()?.map(str::to_owned),
                route: binding.route.clone(),
                run: field::optional_id("run_id", &binding.run_id)?,
            })
        };
        read().map_err(|error| error.about(format_args!("binding `{name}`")))
    }
}
