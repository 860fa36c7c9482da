//! A model call.
//!
//! ```text
//! screen, and bound its cost -> reserve that, and get the key -> send -> pass back, reading usage -> settle
//! ```

mod allowance;
mod meter;
pub mod observe;
mod prices;
mod request;
mod screen;
mod usage;

use std::{sync::Arc, time::Duration};

pub use allowance::ReadAllowance;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE};
use hyper::body::Incoming;
pub use meter::{Meter, Spend};
use paddock_api::{
    Error, Result,
    gate::{self, Held, MODEL_TOOL},
    runs::{Decision, FinishStepRequest, Proposal, StepState, Usage},
    secrets::ModelApi,
};
use paddock_trust::{Action, Reason, table::TakeStep};
pub use prices::Prices;
use tokio::time::sleep;
use tracing::Instrument;

use self::{
    request::{Endpoint, Prepared},
    usage::{Reading, Tokens},
};
use crate::proxy::{
    Proxy, Target,
    relay::{Relay, Reply},
    upstream::keep,
};

const HEADERS: [&str; 5] = [
    "accept",
    "user-agent",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
];
const QUERIES: [&str; 2] = ["alt=sse", "beta=true"];
/// The waits for other calls to give back what they have reserved, before the client is told to try later.
const PAUSES_MS: [u64; 5] = [10, 50, 250, 1_000, 3_000];

const UNHOOKED: &str = "the agent asked for its model before its hook had called in, so its steps would not be checked; \
                        update the agent, or pass --no-hooks to rely on the sandbox alone";

/// A request that is ready to go.
struct Outgoing {
    target: Target,
    message: (HeaderMap, Bytes),
}

pub async fn call(
    proxy: &Arc<Proxy>,
    api: ModelApi,
    target: &Target,
    request: http::Request<Incoming>,
    reply: &mut Reply,
) -> Result<()> {
    let endpoint = Endpoint::find(api, &target.method, &target.path)?;
    if proxy.settings.expects_hook && endpoint.is_billed() && !proxy.door.has_used_gate() {
        let _ = proxy.hopeless.set(UNHOOKED.into());
        return Err(Error::new(
            Reason::ActionNotPermitted,
            "the agent's hook has not called in",
        ));
    }
    let (head, body) = request.into_parts();
    let mut body = proxy.bodies.read(body).await?;
    let Prepared {
        body: rewritten,
        bound,
    } = endpoint.prepare(
        (target.exit.route.host_name(), &target.path),
        &body.bytes,
        &proxy.settings.features,
    )?;
    body.bytes = rewritten;

    let mut headers = keep(&head.headers, &HEADERS);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let query = target
        .query
        .iter()
        .flat_map(|query| query.split('&'))
        .find(|pair| QUERIES.contains(pair));
    let target = Target {
        query: query.map(Into::into),
        ..target.clone()
    };
    let outgoing = Outgoing {
        target,
        message: (headers, body.into_bytes()),
    };
    let mut reading = Reading::new(api);
    let mut relay = None;

    let Some(bound) = bound else {
        let key = proxy
            .permit(&outgoing.target, false)
            .await?
            .unwrap_or_default();
        exchange(proxy, outgoing, &key, reply, &mut reading, &mut relay).await?;
        return end(relay).await;
    };
    let quote = proxy.meter.prices.quote(&bound.model);
    let most = quote.most(bound.input, bound.output);
    // Each has a record to commit, so they get a thread each.
    let for_budget = proxy.clone();
    let for_key = proxy.clone();
    let target = outgoing.target.clone();
    let unpriced = !quote.is_known;
    let (key, step_id) = tokio::join!(
        tokio::spawn(async move { for_key.permit(&target, false).await }.in_current_span()),
        tokio::spawn(async move { reserve(&for_budget, most, unpriced).await }.in_current_span()),
    );
    let step_id = step_id.map_err(Error::internal)??;
    let outcome = match key.map_err(Error::internal).flatten() {
        Ok(key) => {
            exchange(
                proxy,
                outgoing,
                &key.unwrap_or_default(),
                reply,
                &mut reading,
                &mut relay,
            )
            .await
        }
        Err(error) => Err(error).inspect_err(|_| reading.free()),
    };

    let tokens = reading.tokens();
    let used = tokens.map_or(most, |tokens| quote.cost(tokens));
    proxy.meter.add(&bound.model, quote.is_known, tokens, used);
    observe::settled(api, quote.name(), tokens, used);
    let state = if tokens.is_some_and(|tokens| tokens != Tokens::default()) {
        StepState::Succeeded
    } else {
        StepState::Failed
    };
    let finish = FinishStepRequest {
        step_id,
        state: state.into(),
        used: Some(used),
        ..Default::default()
    };
    // If this is lost, the end of the run charges the whole reservation.
    let _ = gate::finish(&proxy.api(), finish).await;
    outcome.and(end(relay).await)
}

async fn end(relay: Option<Relay>) -> Result<()> {
    if let Some(relay) = relay {
        relay.end().await;
    }
    Ok(())
}

/// The step that holds the reservation.
async fn reserve(proxy: &Proxy, most: Usage, unpriced: bool) -> Result<String> {
    let step = Proposal {
        tool: MODEL_TOOL.into(),
        most: Some(most),
        unpriced,
        ..Proposal::default()
    };
    let mut pauses = PAUSES_MS.into_iter();
    loop {
        let answer = gate::begin(&proxy.api(), step.clone(), Held::Deny).await?;
        let ruling = answer.ruling.unwrap_or_default();
        match pauses.next() {
            _ if ruling.decision() == Decision::Proceed => return Ok(answer.step_id),
            _ if !ruling.retryable => return Err(ruling.into_error().during(TakeStep::NAME)),
            Some(pause) => sleep(Duration::from_millis(pause)).await,
            None => return Err(Error::new(Reason::Overloaded, ruling.message)),
        }
    }
}

/// What was read so far stays in `reading`, and the open response in `relay`, however this ends.
async fn exchange(
    proxy: &Proxy,
    Outgoing { target, message }: Outgoing,
    key: &[u8],
    reply: &mut Reply,
    reading: &mut Reading,
    relay: &mut Option<Relay>,
) -> Result<()> {
    let work = async {
        let Some(sent) = reply
            .unless_abandoned(proxy.upstream.send(&target, message, Some(key)))
            .await
        else {
            return Ok(());
        };
        let response = sent.map_err(|failure| {
            if !failure.was_sent {
                reading.free();
            }
            proxy.meter.note_failure(failure.error.message.clone());
            failure.error
        })?;
        let status = response.status();
        let kind = response.headers().get(CONTENT_TYPE);
        let is_stream = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        // When something in between gave up waiting, the provider may still have done the work.
        if !status.is_success() && status != StatusCode::GATEWAY_TIMEOUT && status != 524 {
            reading.free();
        }
        let relay = relay.insert(reply.relay(response, Some(key))?);
        if status.is_success() {
            reading
                .follow(relay, is_stream, proxy.responses.share())
                .await;
        } else {
            let answer = format!("{} answered {status}", target.exit.route.host);
            proxy.meter.note_failure(answer.clone());
            relay.pass_all().await;
            if status == StatusCode::UNAUTHORIZED && proxy.settings.needs_model {
                let _ = proxy
                    .hopeless
                    .set(format!("{answer}; check the key that it was given"));
            }
        }
        Ok(())
    };
    proxy.while_permitted(&target, work).await?
}
