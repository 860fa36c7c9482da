//! What a host's response says about a write, and the copy that is kept for a replay. No I/O.

use std::collections::BTreeMap;

use http::{HeaderValue, StatusCode};
use paddock_api::{
    Error, Result,
    gate::KEPT_RESULT,
    runs::{Replay, StepState},
};
use paddock_text::SecretValues;
use paddock_trust::Reason;
use serde::{Deserialize, Serialize};

use crate::proxy::{
    Credential,
    response::{self, Response},
};

const KEPT_HEADERS: [&str; 2] = ["content-type", "location"];
/// Marks a replayed response. Its value is the id of the step that sent the request.
const REPLAY_HEADER: &str = "paddock-replay-of";

/// Tells from a response's status whether the write had its effect.
///
/// A host that refuses a request, or sends it elsewhere, has not acted on it. One that breaks down
/// may have.
pub fn step_state(status: StatusCode) -> StepState {
    match status.as_u16() {
        307 | 308 | 400..500 => StepState::NotDone,
        200..400 => StepState::Succeeded,
        _ => StepState::Unknown,
    }
}

/// Keeps the head of a response until its body has gone by, to make the step's result from both.
pub struct ResponseRecorder {
    status: StatusCode,
    headers: BTreeMap<&'static str, HeaderValue>,
    credential: SecretValues,
    issued: SecretValues,
}

/// A response as a step's result holds it, in JSON.
#[derive(Serialize, Deserialize)]
struct RecordedResponse {
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
}

impl ResponseRecorder {
    /// Starts a record, in which the credential that was sent and the `issued` values are masked.
    pub fn new(
        response: &reqwest::Response,
        sent_credential: &Credential,
        issued: &SecretValues,
    ) -> Self {
        let mut headers = BTreeMap::new();
        for name in KEPT_HEADERS {
            if let Some(value) = response.headers().get(name) {
                headers.insert(name, value.clone());
            }
        }
        Self {
            status: response.status(),
            headers,
            credential: sent_credential.to_mask(),
            issued: issued.clone(),
        }
    }

    /// Returns the step's result, or `None` if the response is too large to keep or is not text.
    pub fn record(&self, body: &[u8]) -> Option<String> {
        let body = self.masked_text(body)?;
        let mut headers = BTreeMap::new();
        for (&name, value) in &self.headers {
            if let Some(value) = self.masked_text(value.as_bytes()) {
                headers.insert(name.to_owned(), value);
            }
        }
        let recorded = RecordedResponse {
            status: self.status.as_u16(),
            headers,
            body,
        };
        let json = serde_json::to_string(&recorded).ok()?;
        (json.len() <= KEPT_RESULT).then_some(json)
    }

    fn masked_text(&self, bytes: &[u8]) -> Option<String> {
        let without_credential = self.credential.mask(bytes);
        let masked = self.issued.mask(&without_credential);
        String::from_utf8(masked.into_owned()).ok()
    }
}

/// Rebuilds the response that a write got the first time.
///
/// If that was not kept, or this run may not read it, the request is refused. None is made up.
pub fn replayed_response(replay: Replay) -> Result<Response> {
    let result = replay.result.unwrap_or_default();
    let Ok(recorded) = serde_json::from_str::<RecordedResponse>(&result.text) else {
        let message = format!(
            "this request was sent before, as step {}, and its answer cannot be shown again; to \
             send it once more, give it a new Idempotency-Key header",
            replay.step_id
        );
        return Err(Error::new(Reason::AlreadyExists, message));
    };
    let status = StatusCode::from_u16(recorded.status).map_err(Error::internal)?;
    let mut response = response::with_body(status, recorded.body);
    let headers = response.headers_mut();
    for name in KEPT_HEADERS {
        if let Some(value) = recorded.headers.get(name)
            && let Ok(value) = HeaderValue::from_str(value)
        {
            headers.insert(name, value);
        }
    }
    let step_id = HeaderValue::from_str(&replay.step_id).map_err(Error::internal)?;
    headers.insert(REPLAY_HEADER, step_id);
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_says_whether_the_write_happened() {
        for (status, expected) in [
            (StatusCode::CREATED, StepState::Succeeded),
            (StatusCode::SEE_OTHER, StepState::Succeeded),
            (StatusCode::TEMPORARY_REDIRECT, StepState::NotDone),
            (StatusCode::CONFLICT, StepState::NotDone),
            (StatusCode::BAD_GATEWAY, StepState::Unknown),
        ] {
            assert_eq!(step_state(status), expected, "{status}");
        }
    }
}
