//! A brokered write, which is a step with an outside effect.
//!
//! ```text
//! read it whole -> holds no secret -> the gate, and perhaps a person -> get the credential -> send -> report
//! ```

mod answer;
mod history;
mod request;

use std::time::Duration;

use http::{HeaderMap, StatusCode, header::CONTENT_ENCODING};
use hyper::body::Incoming;
use paddock_api::{
    Error, Result,
    gate::{self, Held, KEPT_RESULT},
    runs::{BeginStepResponse, Decision, FinishStepRequest, Proposal, StepState},
};
use paddock_trust::{Action, Reason, table::TakeStep};
use secrecy::zeroize::Zeroizing;

pub(super) use self::history::History;
use self::{answer::Answer, history::Attempt, request::Write};
use super::{Proxy, Target, relay::Reply};

/// How long the host's answer is waited for after the client has gone, since it says whether the effect happened.
const LINGER: Duration = Duration::from_secs(10);

/// The start of the host's answer.
struct Sent {
    response: reqwest::Response,
    credential: Zeroizing<Vec<u8>>,
}

pub async fn call(
    proxy: &Proxy,
    target: &Target,
    request: http::Request<Incoming>,
    reply: &mut Reply,
) -> Result<()> {
    // No credential is taken until the gate agrees. Asking in earnest puts a refusal in the secret's own records.
    if proxy.permit(target, true).await.is_err() {
        proxy.permit(target, false).await?;
    }
    let write = read(proxy, target, request).await?;

    // A large body takes a while to search and to digest.
    let issued = proxy.door.secrets.clone();
    let described = tokio::task::spawn_blocking(move || {
        write.check_secrets(&issued)?;
        let proposal = write.proposal();
        Ok::<_, Error>((write, proposal))
    });
    let (write, mut proposal) = described.await.map_err(Error::internal)??;

    let binding_id = target.exit.binding_id.as_deref().unwrap_or_default();
    let digest = paddock_keys::digest(&[binding_id.as_bytes(), proposal.arguments.as_bytes()]);
    let attempt = proxy.writes.attempt(binding_id, digest, write.resend())?;
    proposal.key = attempt.step_key();

    let begun = begin(proxy, proposal, reply).await?;
    match begun.decision() {
        Decision::Proceed => carry_out(proxy, target, write, &attempt, &begun.step_id, reply).await,
        Decision::Replay => {
            proxy.writes.record(&attempt, StepState::Succeeded);
            answer::replay(begun.replay.unwrap_or_default()).map(|replay| reply.send(replay))
        }
        // The client has gone, and the card is still open.
        Decision::Confirm => Ok(()),
        _ => Err(begun
            .ruling
            .unwrap_or_default()
            .into_error()
            .during(TakeStep::NAME)),
    }
}

/// A gzipped body, such as git sends, is inflated, so that it is checked, shown and sent as plain.
async fn read(proxy: &Proxy, target: &Target, request: http::Request<Incoming>) -> Result<Write> {
    let (mut head, incoming) = request.into_parts();
    let body = if is_gzipped(&head.headers) {
        head.headers.remove(CONTENT_ENCODING);
        proxy.bodies.read_gzipped(incoming).await?
    } else {
        proxy.bodies.read(incoming).await?
    };
    Write::new(target, &head.headers, body.into_bytes())
}

fn is_gzipped(headers: &HeaderMap) -> bool {
    let encodings: Vec<_> = headers.get_all(CONTENT_ENCODING).iter().collect();
    let [only] = encodings[..] else { return false };
    ["gzip", "x-gzip"]
        .iter()
        .any(|name| only.as_bytes().eq_ignore_ascii_case(name.as_bytes()))
}

/// Waits for a person for as long as the client does. The card outlives the wait, so the same request finds it again.
async fn begin(proxy: &Proxy, proposal: Proposal, reply: &Reply) -> Result<BeginStepResponse> {
    let api = proxy.link.counted_api();
    loop {
        let begun = gate::begin(&api, proposal.clone(), Held::WaitOnce).await?;
        if begun.decision() != Decision::Confirm || reply.is_abandoned() {
            return Ok(begun);
        }
    }
}

/// The step is finished before the client has the end of its response, so that an immediate retry finds it so.
async fn carry_out(
    proxy: &Proxy,
    target: &Target,
    write: Write,
    attempt: &Attempt,
    step_id: &str,
    reply: &mut Reply,
) -> Result<()> {
    let mut state = StepState::NotDone;
    let sent = send(proxy, target, write, reply, &mut state).await;
    proxy.writes.record(attempt, state);
    let Sent {
        response,
        credential,
    } = match sent {
        Ok(sent) => sent,
        Err(error) => {
            finish(proxy, step_id, state, String::new()).await;
            return Err(error);
        }
    };
    let answer = Answer::new(&response, &credential, &proxy.door.secrets);
    let keeps_body = state == StepState::Succeeded && response.status() != StatusCode::NO_CONTENT;
    if !keeps_body {
        finish(proxy, step_id, state, answer.record(Some(b""))).await;
    }

    let mut body = Vec::new();
    let relayed = async {
        let mut relay = reply.relay(response, Some(&credential))?;
        while let Some(chunk) = relay.next().await {
            if body.len() <= KEPT_RESULT {
                body.extend_from_slice(&chunk);
            }
        }
        Ok::<_, Error>(relay)
    };
    let relay = proxy.while_permitted(target, relayed).await.flatten();
    if keeps_body {
        let is_whole =
            body.len() <= KEPT_RESULT && relay.as_ref().is_ok_and(|relay| relay.is_whole());
        finish(
            proxy,
            step_id,
            state,
            answer.record(is_whole.then_some(&body)),
        )
        .await;
    }
    relay?.end().await;
    Ok(())
}

/// However this ends, `state` has what is known of the effect.
async fn send(
    proxy: &Proxy,
    target: &Target,
    write: Write,
    reply: &mut Reply,
    state: &mut StepState,
) -> Result<Sent> {
    let credential = proxy.permit(target, false).await?.unwrap_or_default();
    *state = StepState::Unknown;
    let sending = proxy
        .upstream
        .send(target, (write.headers, write.body), Some(&credential));
    let sent = proxy
        .while_permitted(target, reply.unless_abandoned_for(LINGER, sending))
        .await?;
    let sent = sent.ok_or_else(|| {
        Error::new(
            Reason::Unavailable,
            "the host did not answer a write in time",
        )
    })?;
    match sent {
        Ok(response) => {
            *state = answer::step_state(response.status());
            Ok(Sent {
                response,
                credential,
            })
        }
        Err(failure) => {
            if !failure.was_sent {
                *state = StepState::NotDone;
            }
            Err(failure.error)
        }
    }
}

/// If this is lost, the end of the run leaves the step's outcome unknown.
async fn finish(proxy: &Proxy, step_id: &str, state: StepState, result: String) {
    let request = FinishStepRequest {
        step_id: step_id.into(),
        state: state.into(),
        result,
        ..Default::default()
    };
    let _ = gate::finish(&proxy.api(), request).await;
}
