//! Translates a file's bindings for the secrets service.

use paddock_api::{
    common::Owner,
    secrets::{Binding, Header, Mode, ModelApi, Route},
};

use crate::{
    FileError, Kind, Names, file,
    located::{Located, optional_enum},
};

/// The agent, project or environment that a binding is for.
struct Target<'a> {
    owner: Owner,
    kind: Kind,
    name: &'a Located,
}

pub fn binding(declared: &file::Binding, names: &Names) -> Result<Binding, FileError> {
    let target = target(declared)?;
    let mode = mode(declared)?;
    let route = declared.route.as_ref().map(route).transpose()?;
    Ok(Binding {
        id: names.resolve(Kind::Binding, &declared.name)?,
        name: declared.name.text().into(),
        secret_id: names.resolve(Kind::Secret, &declared.secret)?,
        version: declared.version.map_or(0, Into::into),
        owner: target.owner.into(),
        target_id: names.resolve(target.kind, target.name)?,
        mode: mode.into(),
        env_name: declared.env.clone().unwrap_or_default(),
        route,
        run_id: String::new(),
    })
}

fn target(declared: &file::Binding) -> Result<Target<'_>, FileError> {
    let (owner, kind, name) = match (&declared.agent, &declared.project, &declared.environment) {
        (Some(name), None, None) => (Owner::Agent, Kind::Agent, name),
        (None, Some(name), None) => (Owner::Project, Kind::Project, name),
        (None, None, Some(name)) => (Owner::Environment, Kind::Environment, name),
        _ => {
            let keys = "`agent`, `project` and `environment`";
            return Err(needs_exactly_one(declared, keys));
        }
    };
    Ok(Target { owner, kind, name })
}

fn mode(declared: &file::Binding) -> Result<Mode, FileError> {
    match (&declared.route, &declared.env, declared.fetched) {
        (Some(_), None, false) => Ok(Mode::Brokered),
        (None, Some(_), false) => Ok(Mode::Injected),
        (None, None, true) => Ok(Mode::Fetched),
        _ => {
            let keys = "`route`, `env` and `fetched: true`";
            Err(needs_exactly_one(declared, keys))
        }
    }
}

fn needs_exactly_one(declared: &file::Binding, keys: &str) -> FileError {
    let name = declared.name.text();
    let problem = format!("binding `{name}` needs exactly one of {keys}");
    declared.name.error(problem)
}

fn route(declared: &file::Route) -> Result<Route, FileError> {
    let methods = declared.methods.iter().map(|method| method.to_uppercase());
    let headers = declared.headers.iter().map(|(name, value)| Header {
        name: name.to_ascii_lowercase(),
        value: value.text().into(),
    });
    let api_version = declared.api_version.as_ref().map(Located::text);
    Ok(Route {
        host: declared.host.clone(),
        methods: methods.collect(),
        paths: declared.paths.clone(),
        api: optional_enum::<ModelApi>(&declared.api)?.into(),
        header: declared.header.clone().unwrap_or_default(),
        plaintext: declared.plaintext,
        headers: headers.collect(),
        region: declared.region.clone().unwrap_or_default(),
        api_version: api_version.unwrap_or_default().into(),
    })
}
