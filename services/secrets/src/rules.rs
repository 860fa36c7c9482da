//! What makes a value or a binding valid, and which requests a brokered binding covers. No I/O.

use paddock_api::{
    Error, Result, field,
    secrets::{self as pb, Material, Provider, Route, material::Source},
};
use paddock_trust::{AnyId, BindingId, EnvOwner, SecretId, table::Mode};

const MAX_VALUE: usize = 64 << 10;
const MAX_PATH: usize = 1_024;
const MAX_HOST: usize = 260;
const MAX_ROUTE_ITEMS: usize = 64;

pub fn check_material(material: Option<&Material>) -> Result<(&Material, Provider)> {
    let material = field::required("material", material)?;
    match field::required("material", material.source.as_ref())? {
        Source::Value(value) if value.is_empty() => Err(Error::invalid("value", "is empty")),
        Source::Value(value) if value.len() > MAX_VALUE => Err(Error::too_large("value", MAX_VALUE, "bytes")),
        Source::Value(_) => Ok((material, Provider::Local)),
        Source::Vault(entry) => {
            field::line("vault.field", &entry.field, MAX_PATH)?;
            if !is_plain_path(&format!("/{}", field::line("vault.path", &entry.path, MAX_PATH)?)) {
                return Err(Error::invalid("vault.path", "must be relative, with no `.` or `..`"));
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
}

impl TryFrom<&pb::Binding> for Binding {
    type Error = Error;

    fn try_from(binding: &pb::Binding) -> Result<Self> {
        let name = field::name("binding.name", &binding.name)?;
        let read = || {
            let mode =
                field::choice("mode", binding.mode)?.and_then(pb::Mode::known).unwrap_or(Mode::Brokered);
            if (mode == Mode::Injected) == binding.env_name.is_empty() {
                return Err(Error::invalid("env_name", "is for an injected binding, which needs one"));
            }
            if (mode == Mode::Brokered) != binding.route.is_some() {
                return Err(Error::invalid("route", "is for a brokered binding, which needs one"));
            }
            let env_name = field::given(&binding.env_name).map(|name| field::variable_name("env_name", name));
            Ok(Self {
                id: field::optional_id("id", &binding.id)?,
                name: name.to_owned(),
                secret: field::id("secret_id", &binding.secret_id)?,
                version: Some(binding.version).filter(|version| *version > 0),
                owner: field::required("owner", binding.owner().known())?,
                target: field::id("target_id", &binding.target_id)?,
                mode,
                env_name: env_name.transpose()?.map(str::to_owned),
                route: binding.route.clone().map(check_route).transpose()?,
            })
        };
        read().map_err(|error| error.about(format_args!("binding `{name}`")))
    }
}

fn check_route(route: Route) -> Result<Route> {
    let host = field::line("route.host", &route.host, MAX_HOST)?;
    if !host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c)) {
        return Err(Error::invalid(
            "route.host",
            "must be a host name and an optional port, with no scheme or wildcard",
        ));
    }
    for (name, items) in [("route.methods", &route.methods), ("route.paths", &route.paths)] {
        field::required(name, items.first())?;
        field::count(name, items.len(), MAX_ROUTE_ITEMS)?;
        items.iter().try_for_each(|item| field::line(name, item, MAX_PATH).map(drop))?;
    }
    if !route.methods.iter().all(|method| method.chars().all(|c| c.is_ascii_uppercase())) {
        return Err(Error::invalid("route.methods", "must be upper-case HTTP methods"));
    }
    if !route.paths.iter().all(|path| is_plain_path(path) && !path.contains('*')) {
        return Err(Error::invalid(
            "route.paths",
            "must begin with `/`, and hold no `..`, query or wildcard",
        ));
    }
    Ok(route)
}

/// Whether every server reads `path` the same way, so that a prefix of it means what it seems to.
fn is_plain_path(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    path.starts_with('/')
        && !path.contains(|c: char| c.is_control() || "\\?#;".contains(c))
        && !["//", "%2e", "%2f", "%5c", "%25"].iter().any(|trick| lower.contains(trick))
        && !path.split('/').any(|segment| matches!(segment, "." | ".."))
}

pub fn covers(route: &Route, request: &pb::BrokerSecretRequest) -> bool {
    let host = |host: &str| host.strip_suffix(":443").unwrap_or(host).to_ascii_lowercase();
    let is_below = |prefix: &String| {
        request
            .path
            .strip_prefix(prefix.trim_end_matches('/'))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    host(&route.host) == host(&request.host)
        && route.methods.contains(&request.method)
        && is_plain_path(&request.path)
        && route.paths.iter().any(is_below)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_covers_only_its_host_methods_and_paths() {
        let route = Route {
            host: "api.example".into(),
            methods: vec!["POST".into()],
            paths: vec!["/v1/messages".into()],
        };
        let covered = |host: &str, method: &str, path: &str| {
            let (host, method, path) = (host.into(), method.into(), path.into());
            covers(&route, &pb::BrokerSecretRequest { host, method, path, ..Default::default() })
        };
        assert!(covered("api.example", "POST", "/v1/messages"));
        assert!(covered("API.example:443", "POST", "/v1/messages/count"));
        assert!(!covered("api.example.other", "POST", "/v1/messages"));
        assert!(!covered("api.example:8443", "POST", "/v1/messages"));
        assert!(!covered("api.example", "GET", "/v1/messages"));
        for path in [
            "/v1/messages2",
            "/v1",
            "/v1/messages/../files",
            "/v1/messages/%2E%2E/files",
            "/v1/messages/..;/f",
            "",
        ] {
            assert!(!covered("api.example", "POST", path), "{path}");
        }
    }
}
