//! Checks the bindings that an admin declares.

use paddock_api::{
    Error, Result, field,
    policy::CheckTargetsRequest,
    secrets::{self as pb, Route},
};
use paddock_trust::{AnyId, BindingId, EnvOwner, Reason, RunId, SecretId, table::Mode};

/// A valid binding, as it is to be stored. It lets the runs of one target use one secret.
pub struct BindingSpec {
    pub id: Option<BindingId>,
    pub name: String,
    pub secret: SecretId,
    /// `None` follows the secret's latest version.
    pub version: Option<u32>,
    /// What kind of thing `target` is.
    pub owner: EnvOwner,
    pub target: AnyId,
    pub mode: Mode,
    /// The variable that an injected binding sets.
    pub env_name: Option<String>,
    /// The requests to which a brokered binding adds the secret.
    pub route: Option<Route>,
    /// The one run that the binding is for, if it is not for all of its target's.
    pub run: Option<RunId>,
}

impl BindingSpec {
    pub fn parse(binding: &pb::Binding) -> Result<Self> {
        let name = field::name("binding.name", &binding.name)?;
        Self::parse_fields(binding).map_err(|error| error.about(format_args!("binding `{name}`")))
    }

    fn parse_fields(binding: &pb::Binding) -> Result<Self> {
        let mode = field::choice("mode", binding.mode)?
            .and_then(pb::Mode::known)
            .unwrap_or(Mode::Brokered);
        check_fields_fit_mode(binding, mode)?;
        if let Some(route) = &binding.route {
            route.check()?;
        }
        Ok(Self {
            id: field::optional_id("id", &binding.id)?,
            name: binding.name.clone(),
            secret: field::id("secret_id", &binding.secret_id)?,
            version: Some(binding.version).filter(|version| *version > 0),
            owner: field::required("owner", binding.owner().known())?,
            target: field::id("target_id", &binding.target_id)?,
            mode,
            env_name: match field::given(&binding.env_name) {
                Some(name) => Some(field::variable_name("env_name", name)?.to_owned()),
                None => None,
            },
            route: binding.route.clone(),
            run: field::optional_id("run_id", &binding.run_id)?,
        })
    }

    /// Checks that the binding was stored under the id that it states, if it states one.
    pub fn check_id(&self, stored: &pb::Binding) -> Result<()> {
        if self.id.is_some_and(|id| id.to_string() != stored.id) {
            let message = "that name has another id, and an id never changes";
            return Err(Error::new(Reason::AlreadyExists, message));
        }
        Ok(())
    }

    /// Checks that the version to which the binding is pinned, if it is, exists.
    pub fn check_version(&self, latest: u32) -> Result<()> {
        if self.version.is_some_and(|version| version > latest) {
            let problem = format!("is past the secret's latest, which is {latest}");
            return Err(Error::invalid("version", problem));
        }
        Ok(())
    }
}

fn check_fields_fit_mode(binding: &pb::Binding, mode: Mode) -> Result<()> {
    let is_injected = mode == Mode::Injected;
    let is_brokered = mode == Mode::Brokered;
    let has_env_name = !binding.env_name.is_empty();
    if has_env_name != is_injected {
        return Err(Error::invalid(
            "env_name",
            "is for an injected binding, which needs one",
        ));
    }
    if binding.route.is_some() != is_brokered {
        return Err(Error::invalid(
            "route",
            "is for a brokered binding, which needs one",
        ));
    }
    if !binding.run_id.is_empty() && mode == Mode::Fetched {
        return Err(Error::invalid(
            "run_id",
            "is only for a brokered or injected binding",
        ));
    }
    Ok(())
}

/// The agents, projects and environments that `bindings` are for, for policy to check.
pub fn targets_of(bindings: &[BindingSpec]) -> CheckTargetsRequest {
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

#[cfg(test)]
mod tests {
    use paddock_api::common::Owner;
    use paddock_trust::Id;

    use super::*;

    fn binding(mode: pb::Mode) -> pb::Binding {
        pb::Binding {
            name: "deploy".into(),
            secret_id: SecretId::generate().to_string(),
            owner: Owner::Agent.into(),
            target_id: AnyId::generate().to_string(),
            mode: mode.into(),
            ..pb::Binding::default()
        }
    }

    fn error(binding: &pb::Binding) -> String {
        let error = BindingSpec::parse(binding).err().unwrap();
        error.message.clone()
    }

    #[test]
    fn each_mode_has_its_own_fields_and_no_others() {
        assert!(error(&binding(pb::Mode::Injected)).contains("env_name"));
        assert!(error(&binding(pb::Mode::Brokered)).contains("route"));
        assert!(error(&binding(pb::Mode::Unspecified)).contains("route"));

        let mut fetched = binding(pb::Mode::Fetched);
        assert_eq!(BindingSpec::parse(&fetched).unwrap().mode, Mode::Fetched);
        fetched.run_id = RunId::generate().to_string();
        assert!(error(&fetched).contains("run_id"));
        fetched.env_name = "TOKEN".into();
        assert!(error(&fetched).contains("env_name"));
    }

    #[test]
    fn an_injected_binding_may_be_for_one_run() {
        let run = RunId::generate();
        let mut injected = binding(pb::Mode::Injected);
        injected.env_name = "TOKEN".into();
        injected.run_id = run.to_string();
        assert_eq!(BindingSpec::parse(&injected).unwrap().run, Some(run));
    }

    #[test]
    fn a_binding_follows_the_latest_version_or_is_pinned_to_one_that_exists() {
        let mut binding = binding(pb::Mode::Fetched);
        assert_eq!(BindingSpec::parse(&binding).unwrap().version, None);
        binding.version = 2;
        let pinned = BindingSpec::parse(&binding).unwrap();
        assert!(pinned.check_version(2).is_ok());
        assert!(pinned.check_version(1).is_err());
    }
}
