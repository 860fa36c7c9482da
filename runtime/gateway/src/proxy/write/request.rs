//! A write exactly as it will be sent, and the step that stands for it. No I/O.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method,
    header::{ACCEPT, CONTENT_ENCODING, USER_AGENT},
};
use paddock_api::{
    Error, Result,
    gate::{BODY_DIGEST, WRITE_TOOL},
    runs::Proposal,
};
use paddock_text::Secrets;
use paddock_trust::Reason;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::history::Resend;
use crate::proxy::{Target, target::methods_meant};

/// Others could name another account, method or host, or change the protocol.
const HEADERS: [&str; 8] = [
    "accept",
    "content-encoding",
    "content-type",
    "git-protocol",
    "idempotency-key",
    "if-modified-since",
    "if-none-match",
    "x-github-api-version",
];
/// A larger body is put to the gate as a digest, and cannot be approved.
const MAX_SHOWN_BODY: usize = 128 << 10;

pub struct Write {
    method: Method,
    url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Write {
    pub fn new(target: &Target, received: &HeaderMap, body: Bytes) -> Result<Self> {
        // With these fixed, a request is the same step whichever program sends it.
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(USER_AGENT, HeaderValue::from_static("paddock"));
        for name in HEADERS {
            let values: Result<Vec<_>, _> = received
                .get_all(name)
                .iter()
                .map(HeaderValue::to_str)
                .collect();
            let values = values.map_err(|_| Error::invalid(name, "must be ASCII text"))?;
            if !values.is_empty() {
                headers.insert(name, values.join(", ").try_into().map_err(Error::internal)?);
            }
        }
        Ok(Self {
            method: target.method.clone(),
            url: target.url()?,
            headers,
            body,
        })
    }

    fn is_compressed(&self) -> bool {
        self.headers
            .get(CONTENT_ENCODING)
            .is_some_and(|encoding| encoding != "identity")
    }

    /// Refuses a write that would carry one of the `issued` values out.
    pub fn check_secrets(&self, issued: &Secrets) -> Result<()> {
        let headers = self.headers.values().map(HeaderValue::as_bytes);
        let mut parts = headers.chain([self.url.as_str().as_bytes(), &self.body]);
        let problem = if parts.any(|part| issued.appear_in(part)) {
            "the request holds a secret that was issued to this run; leave it out"
        } else if self.is_compressed() && !issued.is_empty() {
            "a body in this encoding cannot be checked for this run's secrets; send it as it is, or gzipped"
        } else {
            return Ok(());
        };
        Err(Error::new(Reason::SecretInArguments, problem))
    }

    /// Its arguments hold all that is sent, except the credential. It has no key yet.
    pub fn proposal(&self) -> Proposal {
        let mut arguments =
            json!({"method": self.method.as_str(), "url": self.url.as_str(), "headers": {}});
        for (name, value) in &self.headers {
            arguments["headers"][name.as_str()] = String::from_utf8_lossy(value.as_bytes()).into();
        }
        if self.is_compressed() || self.body.len() > MAX_SHOWN_BODY {
            arguments[BODY_DIGEST] = hex::encode(paddock_keys::digest(&[&self.body])).into();
        } else if let Ok(text) = str::from_utf8(&self.body) {
            arguments["body"] = text.into();
        } else {
            arguments["body_base64"] = STANDARD.encode(&self.body).into();
        }
        Proposal {
            tool: WRITE_TOOL.into(),
            arguments: arguments.to_string(),
            ..Proposal::default()
        }
    }

    pub fn resend(&self) -> Resend {
        let methods = methods_meant(&self.method, self.url.query());
        if self.is_query() {
            Resend::Query
        } else if self.headers.contains_key("idempotency-key") {
            Resend::Never
        } else if methods
            .iter()
            .all(|method| matches!(*method, "PUT" | "DELETE"))
        {
            Resend::Idempotent
        } else {
            Resend::AfterAnotherWrite
        }
    }

    /// Git's fetches and GraphQL's queries ask with `POST`, and a replay would give them a stale answer. Only the
    /// host knows that they change nothing, so they are steps all the same.
    fn is_query(&self) -> bool {
        #[derive(Deserialize)]
        struct Graphql {
            query: String,
        }

        let path = self.url.path();
        let is_graphql_query = || {
            serde_json::from_slice::<Graphql>(&self.body)
                .is_ok_and(|body| !body.query.contains("mutation"))
        };
        path.ends_with("/git-upload-pack") || (path.ends_with("/graphql") && is_graphql_query())
    }
}
