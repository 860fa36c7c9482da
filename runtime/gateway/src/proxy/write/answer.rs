//! What a host's answer says of a write, and the copy of it that is kept for a replay. No I/O.

use std::collections::BTreeMap;

use http::{HeaderValue, StatusCode};
use paddock_api::{
    Error, Result,
    gate::KEPT_RESULT,
    runs::{Replay, StepState},
};
use paddock_text::Secrets;
use paddock_trust::Reason;
use serde::{Deserialize, Serialize};

use crate::proxy::relay::{Response, whole};

const KEPT_HEADERS: [&str; 2] = ["content-type", "location"];
/// It has the id of the step that sent the request.
const REPLAY_HEADER: &str = "paddock-replay-of";

/// A host that refuses a request, or sends it elsewhere, has not acted on it. One that breaks down may have.
pub fn step_state(status: StatusCode) -> StepState {
    match status.as_u16() {
        307 | 308 | 400..500 => StepState::NotDone,
        200..400 => StepState::Succeeded,
        _ => StepState::Unknown,
    }
}

/// The head of an answer, until its body has gone by.
pub struct Answer {
    status: StatusCode,
    headers: Vec<(&'static str, HeaderValue)>,
    credential: Secrets,
    issued: Secrets,
}

/// The step's result.
#[derive(Serialize, Deserialize)]
struct Recorded {
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Answer {
    pub fn new(response: &reqwest::Response, sent_credential: &[u8], issued: &Secrets) -> Self {
        let credential = Secrets::default();
        credential.add_credential(sent_credential);
        let headers = KEPT_HEADERS
            .into_iter()
            .filter_map(|name| Some((name, response.headers().get(name)?.clone())));
        Self {
            status: response.status(),
            headers: headers.collect(),
            credential,
            issued: issued.clone(),
        }
    }

    /// Empty if the answer cannot be kept whole, which is so without a `body`.
    pub fn record(&self, body: Option<&[u8]>) -> String {
        let Some(body) = body.and_then(|body| self.masked(body)) else {
            return String::new();
        };
        let headers = self
            .headers
            .iter()
            .filter_map(|(name, value)| Some(((*name).to_owned(), self.masked(value.as_bytes())?)));
        let recorded = Recorded {
            status: self.status.as_u16(),
            headers: headers.collect(),
            body,
        };
        serde_json::to_string(&recorded)
            .ok()
            .filter(|text| text.len() <= KEPT_RESULT)
            .unwrap_or_default()
    }

    /// `None` if it is not text.
    fn masked(&self, bytes: &[u8]) -> Option<String> {
        String::from_utf8(self.issued.mask(&self.credential.mask(bytes)).into_owned()).ok()
    }
}

/// The first answer again. One that was not kept, or that this run may not read, is not made up.
pub fn replay(replay: Replay) -> Result<Response> {
    let result = replay.result.unwrap_or_default();
    let recorded: Recorded = serde_json::from_str(&result.text).map_err(|_| {
        let message = format!(
            "this request was sent before, as step {}, and its answer cannot be shown again; to send it once more, \
             give it a new Idempotency-Key header",
            replay.step_id
        );
        Error::new(Reason::AlreadyExists, message)
    })?;
    let status = StatusCode::from_u16(recorded.status).map_err(Error::internal)?;
    let mut response = whole(status, recorded.body);
    let headers = response.headers_mut();
    for name in KEPT_HEADERS {
        if let Some(value) = recorded
            .headers
            .get(name)
            .and_then(|value| HeaderValue::from_str(value).ok())
        {
            headers.insert(name, value);
        }
    }
    headers.insert(
        REPLAY_HEADER,
        HeaderValue::from_str(&replay.step_id).map_err(Error::internal)?,
    );
    Ok(response)
}
