//! Forwards a brokered write, which is a step with an outside effect.
//!
//! 1. Read the whole request, and refuse it if it holds one of the run's secrets.
//! 2. Put it to the step gate, which may hold it for a person or replay an earlier response.
//! 3. Get the credential, and send the request.
//! 4. Report the step's outcome.

mod history;
mod outcome;
mod request;

use std::time::Duration;

use http::StatusCode;
use hyper::body::Incoming;
use paddock_api::{
    Error, Result,
    gate::{self, KEPT_RESULT, WhenHeld},
    runs::{BeginStepResponse, Decision, FinishStepRequest, Proposal, StepState},
};
use paddock_trust::{Action, Reason, table::TakeStep};

pub(super) use self::history::WriteHistory;
use self::{history::WriteAttempt, outcome::ResponseRecorder, request::WriteRequest};
use super::{
    Credential, Proxy, Target,
    body::MAX_BODY,
    relay::{Relay, Responder},
};

/// How long the host's response is waited for after the client has gone. It is worth the wait
/// because it says whether the effect happened.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

pub async fn forward(
    proxy: &Proxy,
    target: &Target,
    request: http::Request<Incoming>,
    responder: &mut Responder,
) -> Result<()> {
    // No credential is taken until the step gate agrees. If the write is not allowed at all, asking
    // for the credential puts the refusal in the secret's own access records.
    if proxy.recheck(target).await.is_err() {
        proxy.authorize(target).await?;
    }
    let write = read_request(proxy, target, request).await?;

    // A large body takes a while to search and to digest.
    let issued = proxy.api_proxy.secrets.clone();
    let checking = tokio::task::spawn_blocking(move || {
        write.check_secrets(&issued)?;
        let proposal = write.proposal();
        Ok::<_, Error>((write, proposal))
    });
    let (write, mut proposal) = checking.await.map_err(Error::internal)??;

    let history = &proxy.write_history;
    let binding_id = target.allowed.binding_id().unwrap_or_default();
    let digest = paddock_keys::digest(&[binding_id.as_bytes(), proposal.arguments.as_bytes()]);
    let attempt = history.begin(binding_id, digest, write.resend())?;
    proposal.key = attempt.step_key();

    let begun = begin_step(proxy, proposal, responder).await?;
    match begun.decision() {
        Decision::Proceed => {
            let step = WriteStep {
                proxy,
                target,
                id: begun.step_id,
                state: StepState::NotDone,
            };
            step.execute(write, &attempt, responder).await
        }
        Decision::Replay => {
            history.record(&attempt, StepState::Succeeded);
            let replay = begun.replay.unwrap_or_default();
            responder.send(outcome::replayed_response(replay)?);
            Ok(())
        }
        // The client has gone, and the card is still open.
        Decision::Confirm => Ok(()),
        _ => {
            let ruling = begun.ruling.unwrap_or_default();
            Err(ruling.into_error().during(TakeStep::NAME))
        }
    }
}

/// Reads a write. A gzipped body, such as git sends, is checked, shown and sent inflated.
async fn read_request(
    proxy: &Proxy,
    target: &Target,
    request: http::Request<Incoming>,
) -> Result<WriteRequest> {
    let (mut head, incoming) = request.into_parts();
    let body = proxy
        .body_reader
        .read_inflated(&mut head.headers, incoming, MAX_BODY)
        .await?;
    WriteRequest::new(target, &head.headers, body.into_bytes())
}

/// Puts the write to the step gate, and waits for a person for as long as the client waits.
///
/// The card outlives the wait, so the same request finds it again.
async fn begin_step(
    proxy: &Proxy,
    proposal: Proposal,
    responder: &Responder,
) -> Result<BeginStepResponse> {
    let api = proxy.client.counted_api();
    loop {
        let begun = gate::begin(&api, proposal.clone(), WhenHeld::WaitOnce).await?;
        if begun.decision() != Decision::Confirm || !responder.is_waiting() {
            return Ok(begun);
        }
    }
}

/// A write that the step gate has allowed.
struct WriteStep<'a> {
    proxy: &'a Proxy,
    target: &'a Target,
    id: String,
    /// What is known so far about the write's effect.
    state: StepState,
}

/// The head of the host's response, and the credential that the host was sent.
struct Sent {
    response: reqwest::Response,
    credential: Credential,
}

impl WriteStep<'_> {
    /// Sends the write, relays the response, and finishes the step.
    ///
    /// The step is finished before the client has the end of its response, so that an immediate
    /// retry finds it finished.
    async fn execute(
        mut self,
        write: WriteRequest,
        attempt: &WriteAttempt,
        responder: &mut Responder,
    ) -> Result<()> {
        let sent = self.send(write, responder).await;
        self.proxy.write_history.record(attempt, self.state);
        let sent = match sent {
            Ok(sent) => sent,
            Err(error) => {
                self.finish(None).await;
                return Err(error);
            }
        };

        let issued = &self.proxy.api_proxy.secrets;
        let recorder = ResponseRecorder::new(&sent.response, &sent.credential, issued);
        let records_body =
            self.state == StepState::Succeeded && sent.response.status() != StatusCode::NO_CONTENT;
        if !records_body {
            self.finish(recorder.record(b"")).await;
        }

        let mut body = Vec::new();
        let relay = self.relay_response(sent, responder, &mut body).await;
        if records_body {
            let result = match &relay {
                Ok(relay) if relay.is_complete() && body.len() <= KEPT_RESULT => {
                    recorder.record(&body)
                }
                _ => None,
            };
            self.finish(result).await;
        }
        relay?.finish().await;
        Ok(())
    }

    /// Sends the write. However this ends, `self.state` has what is known about the effect.
    async fn send(&mut self, write: WriteRequest, responder: &mut Responder) -> Result<Sent> {
        let Self { proxy, target, .. } = *self;
        let credential = proxy.authorize(target).await?.unwrap_or_default();

        self.state = StepState::Unknown;
        let upstream = &proxy.upstream;
        let sending = upstream.send(target, write.headers, write.body, Some(&credential));
        let sending = responder.unless_disconnected_for(GRACE_PERIOD, sending);
        let Some(sent) = proxy.while_authorized(target, sending).await? else {
            let message = "the host did not answer a write in time";
            return Err(Error::new(Reason::Unavailable, message));
        };
        match sent {
            Ok(response) => {
                self.state = outcome::step_state(response.status());
                Ok(Sent {
                    response,
                    credential,
                })
            }
            Err(failure) => {
                if !failure.may_have_arrived {
                    self.state = StepState::NotDone;
                }
                Err(failure.error)
            }
        }
    }

    /// Relays all but the end of the response, and copies it to `body` until that is too long to
    /// keep.
    async fn relay_response(
        &self,
        sent: Sent,
        responder: &mut Responder,
        body: &mut Vec<u8>,
    ) -> Result<Relay> {
        let relaying = async {
            let mut relay = responder.relay(sent.response, Some(&sent.credential))?;
            while let Some(chunk) = relay.forward_chunk().await {
                if body.len() <= KEPT_RESULT {
                    body.extend_from_slice(&chunk);
                }
            }
            Ok(relay)
        };
        self.proxy.while_authorized(self.target, relaying).await?
    }

    /// Reports the step's outcome. If the report is lost, the end of the run leaves it unknown.
    async fn finish(&self, result: Option<String>) {
        let request = FinishStepRequest {
            step_id: self.id.clone(),
            state: self.state.into(),
            result: result.unwrap_or_default(),
            ..Default::default()
        };
        let _ = gate::finish(&self.proxy.client.api(), request).await;
    }
}
