//! Where a request goes, and what kind of request it is. No I/O.

use std::sync::Arc;

use http::Method;
use paddock_api::{
    Error, Result,
    gate::{MODEL_TOOL, WRITE_TOOL},
    secrets::{ModelApi, Route},
};
use paddock_trust::EGRESS;
use reqwest::Url;

use super::git_fetch;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// A host, with the methods and paths on it, that the run may reach.
pub struct AllowedRoute {
    pub route: Route,
    pub source: RouteSource,
}

/// What allows a route.
#[derive(Clone)]
pub enum RouteSource {
    /// The brokered binding with this id. Its secret is added to each request.
    Binding(String),
    /// The egress list of the runner's operator. It is read-only.
    Operator,
    /// The agent's `egress`. It is read-only, and an admin can narrow it while the run lives.
    Agent,
    /// A public registry that the repository names for its set-up. It is read-only.
    Registry,
}

impl AllowedRoute {
    pub fn binding_id(&self) -> Option<&str> {
        match &self.source {
            RouteSource::Binding(id) => Some(id),
            RouteSource::Operator | RouteSource::Agent | RouteSource::Registry => None,
        }
    }

    /// Whether it leads to no model, and allows only `GET` and `HEAD`.
    pub fn is_for_downloads(&self) -> bool {
        let mut methods = self.route.methods.iter();
        self.model_api().is_none() && methods.all(|method| method == "GET" || method == "HEAD")
    }

    /// Returns the model API that the route leads to, if it is brokered and leads to one.
    pub fn model_api(&self) -> Option<ModelApi> {
        match self.source {
            RouteSource::Binding(_) => self.route.model_api(),
            RouteSource::Operator | RouteSource::Agent | RouteSource::Registry => None,
        }
    }

    /// Whether git's `POST` to `path` is a read on this route. Where the route lists `POST`, it is
    /// a write like any other.
    pub fn covers_git_fetch(&self, host: &str, path: &str) -> bool {
        self.model_api().is_none()
            && self.route.covers(host, "GET", path)
            && !self.route.covers(host, "POST", path)
    }
}

/// One request's destination, and the route that allows it.
#[derive(Clone)]
pub struct Target {
    pub allowed: Arc<AllowedRoute>,
    pub method: Method,
    pub path: String,
    pub query: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    /// Any request to a model API.
    Model(ModelApi),
    /// A request that is sent on with no body.
    Read,
    /// The `POST` with which git fetches, on a route that only reads.
    GitFetch,
    /// Any other request on a brokered route.
    Write,
}

impl RequestKind {
    /// Returns the action that such a request has in audit records.
    pub fn action(self) -> &'static str {
        match self {
            Self::Model(_) => MODEL_TOOL,
            Self::Read | Self::GitFetch => EGRESS,
            Self::Write => WRITE_TOOL,
        }
    }
}

impl Target {
    pub fn route(&self) -> &Route {
        &self.allowed.route
    }

    pub fn url(&self) -> Result<Url> {
        let mut url = Url::parse(&self.url_without_query())
            .map_err(|_| Error::invalid("path", "is not part of a URL"))?;
        url.set_query(self.query.as_deref());
        Ok(url)
    }

    pub fn url_without_query(&self) -> String {
        let route = self.route();
        format!("{}://{}{}", route.scheme(), route.host, self.path)
    }

    /// Returns the method that the route must list for this request.
    pub fn listed_method(&self) -> &str {
        if self.is_git_fetch() {
            return "GET";
        }
        self.method.as_str()
    }

    fn is_git_fetch(&self) -> bool {
        git_fetch::is_endpoint(&self.method, &self.path, self.query.as_deref())
            && self
                .allowed
                .covers_git_fetch(&self.route().host, &self.path)
    }

    /// Classifies a request to this target that comes with `body`.
    pub fn request_kind(&self, body: &impl hyper::body::Body) -> RequestKind {
        if let Some(api) = self.allowed.model_api() {
            return RequestKind::Model(api);
        }
        if self.is_git_fetch() {
            return RequestKind::GitFetch;
        }
        if self.allowed.binding_id().is_none() {
            return RequestKind::Read;
        }
        let only_reads = possible_methods(&self.method, self.query.as_deref())
            .iter()
            .all(|method| matches!(*method, "GET" | "HEAD"));
        if only_reads && body.is_end_stream() {
            RequestKind::Read
        } else {
            RequestKind::Write
        }
    }
}

/// Returns every method that a server could take a request for.
///
/// Many servers let a query parameter such as `_method` or `$httpMethod` replace the real method.
/// The headers that do the same are never passed on.
pub fn possible_methods<'a>(method: &'a Method, query: Option<&str>) -> Vec<&'a str> {
    let query = query.unwrap_or_default().replace(';', "&");
    let mut methods = vec![method.as_str()];
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if !name.to_ascii_lowercase().contains("method") {
            continue;
        }
        for known in METHODS {
            if known.eq_ignore_ascii_case(value.trim()) {
                methods.push(known);
            }
        }
    }
    methods
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind_of_get(source: RouteSource, query: &str, body: &str) -> RequestKind {
        let route = Route::below("forge.example", &["GET", "DELETE"]).unwrap();
        let target = Target {
            allowed: Arc::new(AllowedRoute { route, source }),
            method: Method::GET,
            path: "/".into(),
            query: Some(query.into()),
        };
        target.request_kind(&body.to_owned())
    }

    #[test]
    fn a_query_parameter_can_name_another_method() {
        let query = "a=1;%24httpMethod=+delete&_method=nonsense";
        let methods = possible_methods(&Method::GET, Some(query));
        assert_eq!(methods, ["GET", "DELETE"]);
    }

    #[test]
    fn a_brokered_get_is_a_write_if_it_has_a_body_or_names_another_method() {
        let binding = RouteSource::Binding("id".into());
        assert_eq!(kind_of_get(binding.clone(), "", ""), RequestKind::Read);
        assert_eq!(kind_of_get(binding.clone(), "", "x"), RequestKind::Write);
        assert_eq!(
            kind_of_get(binding, "_method=DELETE", ""),
            RequestKind::Write
        );
        assert_eq!(kind_of_get(RouteSource::Agent, "", "x"), RequestKind::Read);
    }
}
