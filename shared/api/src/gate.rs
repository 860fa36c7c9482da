//! The caller's side of the step gate, for every adapter in this binary.

use std::time::Duration;

use paddock_trust::{AnyId, EGRESS, Id, Reason};
use tokio::time::{sleep, timeout};

use crate::{
    Channel, Error, Result,
    runs::{
        BeginStepRequest, BeginStepResponse, Decision, FinishStepRequest, Proposal, Ruling, Step,
    },
};

/// The built-in tool that stands for a model call.
pub const MODEL_TOOL: &str = "model";
/// The tool that stands for a request with a brokered credential that is neither a read nor a model
/// call.
pub const WRITE_TOOL: &str = "brokered_write";
/// The argument that a brokered write has in place of a body that no person could read.
pub const BODY_DIGEST: &str = "body_sha256";
/// The action of a refused MCP message.
pub const MCP: &str = "mcp";
/// The action of a call that never reached the API.
pub const API: &str = "api";
/// The kinds of request that the gateway refuses by itself.
pub const GATEWAY_ACTIONS: [&str; 5] = [EGRESS, MODEL_TOOL, WRITE_TOOL, MCP, API];
/// How much of a step's result is kept for a replay.
pub const KEPT_RESULT: usize = 64 << 10;

/// How long a call may take, with its retries.
const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// How long the server is asked to hold a call. It is less than [`CALL_TIMEOUT`], so that a server
/// which is waiting can be told from one that has stopped answering.
const ONE_WAIT: Duration = Duration::from_secs(5);
const RETRY_PAUSES_MS: [u64; 4] = [50, 250, 1_000, 3_000];

/// What to do about a step that needs a person.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenHeld {
    Wait,
    /// Wait for a few seconds, and then answer `confirm`.
    WaitOnce,
    /// Answer `confirm`, and leave the card open.
    Return,
    /// Answer `deny`, with no card.
    Deny,
}

/// Makes a call again when its reply is lost. The call must be safe to repeat.
pub async fn with_retries<T, F>(mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = tonic::Result<tonic::Response<T>>>,
{
    let attempts = async {
        for pause in RETRY_PAUSES_MS {
            match call().await.map_err(Error::from) {
                Err(error) if error.reason.retryable() => sleep(Duration::from_millis(pause)).await,
                answered => return Ok(answered?.into_inner()),
            }
        }
        Ok(call().await?.into_inner())
    };
    let timed_out = || {
        Error::new(
            Reason::DeadlineExceeded,
            format!("the server gave no answer in {CALL_TIMEOUT:?}"),
        )
    };
    timeout(CALL_TIMEOUT, attempts)
        .await
        .map_err(|_| timed_out())?
}

/// Asks whether a step may be taken.
pub async fn begin(api: &Channel, step: Proposal, held: WhenHeld) -> Result<BeginStepResponse> {
    let request_id = AnyId::generate().to_string();
    let unattended = held == WhenHeld::Deny;
    // The first call does not wait, or a `stop` would be held for a person too.
    let mut request = BeginStepRequest {
        request_id,
        step: Some(step),
        wait: None,
        unattended,
    };
    loop {
        let answer =
            with_retries(|| async { api.steps().begin_step(request.clone()).await }).await?;
        let waits =
            held == WhenHeld::Wait || (held == WhenHeld::WaitOnce && request.wait.is_none());
        if !waits || answer.decision() != Decision::Confirm {
            return Ok(answer);
        }
        request.wait = ONE_WAIT.try_into().ok();
    }
}

/// Reports how a step ended.
pub async fn finish(api: &Channel, request: FinishStepRequest) -> Result<Option<Step>> {
    Ok(
        with_retries(|| async { api.steps().finish_step(request.clone()).await })
            .await?
            .step,
    )
}

/// Cuts a result to one character more than a replay keeps, so that the server can tell that there
/// was more.
pub fn result_to_send(result: &str) -> String {
    result[..result.ceil_char_boundary(KEPT_RESULT + 1)].to_owned()
}

impl BeginStepResponse {
    pub fn decision(&self) -> Decision {
        self.ruling
            .as_ref()
            .map(Ruling::decision)
            .unwrap_or_default()
    }
}

impl Ruling {
    /// A `deny`, `stop` or `confirm` as the error that it amounts to.
    pub fn into_error(self) -> Error {
        Error::new(
            self.reason.parse().unwrap_or(Reason::ActionNotPermitted),
            self.message,
        )
    }
}
