//! A file's bindings, as the API takes them.

use paddock_api::{
    common::Owner,
    secrets::{Binding, Mode, ModelApi, Route},
};

use crate::{Current, Fault, current::Kind, file};

pub fn binding(declared: &file::Binding, names: &Current) -> Result<Binding, Fault> {
    let name = &declared.name;
    let targets = [
        (Owner::Agent, Kind::Agent, &declared.agent),
        (Owner::Project, Kind::Project, &declared.project),
        (Owner::Environment, Kind::Environment, &declared.environment),
    ];
    let targets: Vec<_> = targets
        .into_iter()
        .filter_map(|(owner, kind, target)| Some((owner, kind, target.as_ref()?)))
        .collect();
    let [(owner, kind, target)] = targets[..] else {
        return Err(name.fault(format!(
            "binding `{}` needs exactly one of `agent`, `project` and `environment`",
            name.text()
        )));
    };
    let mode = match (&declared.route, &declared.env, declared.fetched) {
        (Some(_), None, false) => Mode::Brokered,
        (None, Some(_), false) => Mode::Injected,
        (None, None, true) => Mode::Fetched,
        _ => {
            return Err(name.fault(format!(
                "binding `{}` needs exactly one of `route`, `env` and `fetched: true`",
                name.text()
            )));
        }
    };
    let api = declared
        .route
        .as_ref()
        .and_then(|route| route.api.as_ref())
        .map_or(Ok(0), file::Name::word::<ModelApi>)?;
    Ok(Binding {
        id: names.resolve(Kind::Binding, name)?,
        name: name.text().into(),
        secret_id: names.resolve(Kind::Secret, &declared.secret)?,
        version: declared.version.map_or(0, Into::into),
        owner: owner.into(),
        target_id: names.resolve(kind, target)?,
        mode: mode.into(),
        env_name: declared.env.clone().unwrap_or_default(),
        route: declared.route.as_ref().map(|route| Route {
            host: route.host.clone(),
            methods: route
                .methods
                .iter()
                .map(|method| method.to_uppercase())
                .collect(),
            paths: route.paths.clone(),
            api,
            header: route.header.clone().unwrap_or_default(),
            plaintext: route.plaintext,
        }),
        run_id: String::new(),
    })
}

/// What a binding lets its target do, in words.
pub fn describe(binding: &Binding, names: &Current) -> String {
    let way = match (binding.mode(), &binding.route) {
        (Mode::Injected, _) => format!("as ${}", binding.env_name),
        (_, Some(route)) => {
            format!(
                "brokered for {} {} {}",
                route.methods.join(","),
                route.host,
                route.paths.join(",")
            )
        }
        _ => "on demand".into(),
    };
    let pin = if binding.version > 0 {
        format!(" version {}", binding.version)
    } else {
        String::new()
    };
    format!(
        "secret `{}`{pin} for {} `{}`, {way}",
        names.name(&binding.secret_id),
        binding.owner(),
        names.name(&binding.target_id)
    )
}
