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
use paddock_text::SecretValues;
use paddock_trust::Reason;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::history::Resend;
use crate::proxy::{Target, target::possible_methods};

/// The headers that are passed on. Others could name another account, method or host, or change
/// the protocol.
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
/// A larger body is put to the step gate as a digest, and cannot be approved.
const MAX_SHOWN_BODY: usize = 128 << 10;

/// All that will be sent for a write, except its credential.
pub struct WriteRequest {
    method: Method,
    url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl WriteRequest {
    pub fn new(target: &Target, received: &HeaderMap, body: Bytes) -> Result<Self> {
        // With these two fixed, a request is the same step whichever program sends it.
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(USER_AGENT, HeaderValue::from_static("paddock"));
        for name in HEADERS {
            if let Some(value) = joined_header(received, name)? {
                headers.insert(name, value);
            }
        }
        Ok(Self {
            method: target.method.clone(),
            url: target.url()?,
            headers,
            body,
        })
    }

    /// Refuses a write that would carry one of the `issued` values out.
    pub fn check_secrets(&self, issued: &SecretValues) -> Result<()> {
        let headers = self.headers.values().map(HeaderValue::as_bytes);
        let mut parts = headers.chain([self.url.as_str().as_bytes(), &self.body]);
        if parts.any(|part| issued.appear_in(part)) {
            let message = "the request holds a secret that was issued to this run; leave it out";
            return Err(Error::new(Reason::SecretInArguments, message));
        }
        if self.is_compressed() && !issued.is_empty() {
            let message = "a body in this encoding cannot be checked for this run's secrets; send \
                           it as it is, or gzipped";
            return Err(Error::new(Reason::SecretInArguments, message));
        }
        Ok(())
    }

    /// Describes the write as a step, whose arguments hold the whole request. It has no key yet.
    pub fn proposal(&self) -> Proposal {
        let mut arguments = json!({
            "method": self.method.as_str(),
            "url": self.url.as_str(),
            "headers": {},
        });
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

    /// Says whether a repeat of this request is sent again.
    pub fn resend(&self) -> Resend {
        if self.is_query() {
            Resend::Query
        } else if self.headers.contains_key("idempotency-key") {
            Resend::Never
        } else if self.has_idempotent_method() {
            Resend::Idempotent
        } else {
            Resend::AfterAnotherWrite
        }
    }

    fn is_compressed(&self) -> bool {
        let encoding = self.headers.get(CONTENT_ENCODING);
        encoding.is_some_and(|encoding| encoding != "identity")
    }

    fn has_idempotent_method(&self) -> bool {
        possible_methods(&self.method, self.url.query())
            .iter()
            .all(|method| matches!(*method, "PUT" | "DELETE"))
    }

    /// Returns whether this is a git fetch or a GraphQL query.
    ///
    /// Both ask with `POST`, and a replay would give them a stale answer. Only the host knows that
    /// they change nothing, so they are steps all the same.
    fn is_query(&self) -> bool {
        let path = self.url.path();
        path.ends_with("/git-upload-pack")
            || (path.ends_with("/graphql") && is_graphql_query(&self.body))
    }
}

/// Joins all the values of one header into one, or returns `None` if it has none.
fn joined_header(headers: &HeaderMap, name: &str) -> Result<Option<HeaderValue>> {
    let mut values = Vec::new();
    for value in headers.get_all(name) {
        let Ok(text) = value.to_str() else {
            return Err(Error::invalid(name, "must be ASCII text"));
        };
        values.push(text);
    }
    if values.is_empty() {
        return Ok(None);
    }
    let joined = values.join(", ").try_into().map_err(Error::internal)?;
    Ok(Some(joined))
}

fn is_graphql_query(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct GraphqlRequest {
        query: String,
    }

    serde_json::from_slice::<GraphqlRequest>(body)
        .is_ok_and(|request| !request.query.contains("mutation"))
}
