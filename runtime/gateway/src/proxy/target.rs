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

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// A place that the run may reach.
pub struct Exit {
    pub route: Route,
    /// Without one, this is read-only egress.
    pub binding_id: Option<String>,
    /// It is from the agent's `egress`, which an admin can narrow while the run lives.
    pub is_agents: bool,
}

impl Exit {
    pub fn model_api(&self) -> Option<ModelApi> {
        self.binding_id
            .as_ref()
            .and_then(|_| self.route.model_api())
    }
}

/// One request's destination.
#[derive(Clone)]
pub struct Target {
    pub exit: Arc<Exit>,
    pub method: Method,
    pub path: String,
    pub query: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Model(ModelApi),
    /// It is sent with no body.
    Read,
    /// Any other request with a brokered credential.
    Write,
}

impl Kind {
    /// Its name in records.
    pub fn action(self) -> &'static str {
        match self {
            Self::Model(_) => MODEL_TOOL,
            Self::Read => EGRESS,
            Self::Write => WRITE_TOOL,
        }
    }
}

impl Target {
    pub fn url(&self) -> Result<Url> {
        let url = Url::parse(&self.url_without_query());
        let mut url = url.map_err(|_| Error::invalid("path", "is not part of a URL"))?;
        url.set_query(self.query.as_deref());
        Ok(url)
    }

    pub fn url_without_query(&self) -> String {
        let route = &self.exit.route;
        format!("{}://{}{}", route.scheme(), route.host, self.path)
    }

    pub fn kind(&self, has_body: bool) -> Kind {
        if let Some(api) = self.exit.model_api() {
            return Kind::Model(api);
        }
        let methods = methods_meant(&self.method, self.query.as_deref());
        let only_reads = !has_body
            && methods
                .iter()
                .all(|method| matches!(*method, "GET" | "HEAD"));
        if only_reads || self.exit.binding_id.is_none() {
            Kind::Read
        } else {
            Kind::Write
        }
    }
}

/// Every method that a server could take a request for. Many let a parameter such as `_method` or `$httpMethod`
/// replace the real one. The headers that do the same are never passed on.
pub fn methods_meant<'a>(method: &'a Method, query: Option<&str>) -> Vec<&'a str> {
    let query = query.unwrap_or_default().replace(';', "&");
    let mut methods = vec![method.as_str()];
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if name.to_ascii_lowercase().contains("method") {
            methods.extend(
                METHODS
                    .into_iter()
                    .find(|known| known.eq_ignore_ascii_case(value.trim())),
            );
        }
    }
    methods
}
