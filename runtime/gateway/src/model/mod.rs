//! Forwards a call to a model API, within the run's budget.
//!
//! 1. Check the request, and work out the most that it can cost ([`request`], [`prices`]).
//! 2. Reserve that amount as a step, and get the API key.
//! 3. Send the request, and read its usage from the response as that goes by ([`usage`]).
//! 4. Finish the step with what was really used.

mod endpoint;
mod filter;
mod meter;
mod output_limit;
mod prices;
mod request;
mod response_memory;
pub mod telemetry;
mod usage;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE};
use hyper::body::Incoming;
use paddock_api::{
    Error, Result,
    gate::{self, MODEL_TOOL, WhenHeld},
    runs::{Decision, FinishStepRequest, Proposal, StepState, Usage},
    secrets::ModelApi,
};
use paddock_trust::{Action, Reason, table::TakeStep};
use tokio::time::sleep;
use tracing::Instrument;

use self::{
    endpoint::Endpoint,
    request::TokenLimits,
    usage::{Tokens, UsageReader},
};
pub use self::{
    meter::{Meter, Spend},
    prices::Prices,
    response_memory::ResponseMemory,
};
use crate::proxy::{
    Proxy, Target,
    relay::{Relay, Responder},
    upstream::select_headers,
};

/// The headers that are passed on.
const HEADERS: [&str; 5] = [
    "accept",
    "user-agent",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
];
/// The query parameters that are passed on.
const QUERY_PARAMETERS: [&str; 2] = ["alt=sse", "beta=true"];
/// How long to wait between attempts to reserve, while other calls hold the budget. After the last,
/// the client is told to try later.
const RESERVE_BACKOFF_MS: [u64; 5] = [10, 50, 250, 1_000, 3_000];
/// The statuses with which something in between gives up waiting: the standard one, and
/// Cloudflare's. The provider may still have done the work.
const TIMEOUT_STATUSES: [u16; 2] = [504, 524];

const HOOK_NOT_CALLED: &str = "\
    the agent asked for its model before its hook had called in, so its steps would not be \
    checked; update the agent, or pass --no-hooks to rely on the sandbox alone";

/// A request that is ready to be sent.
struct Outgoing {
    target: Target,
    headers: HeaderMap,
    body: Bytes,
}

/// One call in progress. What it has read so far stays here, however the exchange ends.
struct ModelCall<'a> {
    proxy: &'a Arc<Proxy>,
    api: ModelApi,
    responder: &'a mut Responder,
    usage: UsageReader,
    /// The response, once it has begun. The client gets its end only after the step is finished.
    relay: Option<Relay>,
}

pub async fn forward(
    proxy: &Arc<Proxy>,
    api: ModelApi,
    target: &Target,
    request: http::Request<Incoming>,
    responder: &mut Responder,
) -> Result<()> {
    let endpoint = Endpoint::find(api, &target.method, &target.path)?;
    if endpoint.is_billed() {
        check_hook(proxy)?;
    }
    let (head, body) = request.into_parts();
    let mut body = proxy.body_reader.read(body).await?;
    let prepared = request::prepare(
        endpoint,
        target.route().host_name(),
        &target.path,
        &body.bytes,
        &proxy.settings.features,
    )?;
    body.bytes = prepared.body;
    let outgoing = Outgoing::new(target, &head.headers, body.into_bytes());

    let call = ModelCall {
        proxy,
        api,
        responder,
        usage: UsageReader::new(api),
        relay: None,
    };
    match prepared.limits {
        Some(limits) => call.send_billed(outgoing, limits).await,
        None => call.send_free(outgoing).await,
    }
}

/// Refuses an agent whose hook should have taken a step by now, and asks for the run to be stopped.
fn check_hook(proxy: &Proxy) -> Result<()> {
    if proxy.settings.expects_hook && !proxy.api_proxy.has_taken_step() {
        let _ = proxy.fatal_error.set(HOOK_NOT_CALLED.into());
        let message = "the agent's hook has not called in";
        return Err(Error::new(Reason::ActionNotPermitted, message));
    }
    Ok(())
}

impl Outgoing {
    /// Keeps only the headers and the query parameter that are passed on.
    fn new(target: &Target, received: &HeaderMap, body: Bytes) -> Self {
        let mut headers = select_headers(received, &HEADERS);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));

        let mut parameters = target.query.as_deref().unwrap_or_default().split('&');
        let query = parameters.find(|parameter| QUERY_PARAMETERS.contains(parameter));
        let target = Target {
            query: query.map(Into::into),
            ..target.clone()
        };
        Self {
            target,
            headers,
            body,
        }
    }
}

impl ModelCall<'_> {
    /// Sends a request that costs nothing, and so needs no step.
    async fn send_free(mut self, outgoing: Outgoing) -> Result<()> {
        let key = self.proxy.authorize(&outgoing.target).await?;
        self.exchange(outgoing, &key.unwrap_or_default()).await?;
        self.finish_response().await;
        Ok(())
    }

    /// Reserves the most that a request can cost, sends it, and charges what it used.
    async fn send_billed(mut self, outgoing: Outgoing, limits: TokenLimits) -> Result<()> {
        let proxy = self.proxy;
        let quote = proxy.meter.prices.quote(&limits.model);
        let max_cost = quote.max_cost(limits.input, limits.output);
        let proposal = Proposal {
            tool: MODEL_TOOL.into(),
            most: Some(max_cost),
            unpriced: !quote.is_known,
            ..Proposal::default()
        };

        // Each of these has a record to commit, so they run in parallel, in a task each.
        let getting_key = {
            let proxy = proxy.clone();
            let target = outgoing.target.clone();
            tokio::spawn(async move { proxy.authorize(&target).await }.in_current_span())
        };
        let reserving = tokio::spawn(reserve(proxy.clone(), proposal).in_current_span());
        let (key, step_id) = tokio::join!(getting_key, reserving);
        let step_id = step_id.map_err(Error::internal)??;

        // There is a step from here on, so nothing may return before it is finished.
        let outcome = match key.map_err(Error::internal).flatten() {
            Ok(key) => self.exchange(outgoing, &key.unwrap_or_default()).await,
            Err(error) => {
                self.usage.set_nothing_used();
                Err(error)
            }
        };

        let reported = self.usage.tokens();
        let charged = match reported {
            Some(tokens) => quote.cost(tokens),
            None => max_cost,
        };
        proxy.meter.add(&limits.model, &quote, reported, charged);
        telemetry::record_usage(self.api, quote.model_name(), reported, charged);
        finish_step(proxy, step_id, reported, charged).await;
        self.finish_response().await;
        outcome
    }

    /// Sends the request and relays all but the end of its response, for as long as the run may.
    async fn exchange(&mut self, outgoing: Outgoing, key: &[u8]) -> Result<()> {
        let proxy = self.proxy;
        let target = &outgoing.target;
        let exchange = async {
            let upstream = &proxy.upstream;
            let sending = upstream.send(target, outgoing.headers, outgoing.body, Some(key));
            match self.responder.unless_disconnected(sending).await {
                Some(Ok(response)) => self.relay_response(response, target, key).await,
                Some(Err(failure)) => {
                    if !failure.may_have_arrived {
                        self.usage.set_nothing_used();
                    }
                    proxy.meter.add_failure(failure.error.message.clone());
                    Err(failure.error)
                }
                None => Ok(()),
            }
        };
        proxy.while_authorized(target, exchange).await?
    }

    async fn relay_response(
        &mut self,
        response: reqwest::Response,
        target: &Target,
        key: &[u8],
    ) -> Result<()> {
        let proxy = self.proxy;
        let status = response.status();
        let is_event_stream = is_event_stream(response.headers());
        if !status.is_success() && !TIMEOUT_STATUSES.contains(&status.as_u16()) {
            self.usage.set_nothing_used();
        }
        let relay = self.responder.relay(response, Some(key))?;
        let relay = self.relay.insert(relay);

        if status.is_success() {
            let held = proxy.response_memory.track();
            if is_event_stream {
                self.usage.read_events(relay, held).await;
            } else {
                self.usage.read_body(relay, held).await;
            }
            // Reading stops early if the response is too large or malformed.
            relay.forward_all().await;
            return Ok(());
        }

        let failure = format!("{} answered {status}", target.route().host);
        proxy.meter.add_failure(failure.clone());
        relay.forward_all().await;
        if status == StatusCode::UNAUTHORIZED && proxy.settings.needs_model {
            let message = format!("{failure}; check the key that it was given");
            let _ = proxy.fatal_error.set(message);
        }
        Ok(())
    }

    async fn finish_response(self) {
        if let Some(relay) = self.relay {
            relay.finish().await;
        }
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"))
}

/// Begins the step that holds a call's reservation, and returns its id.
async fn reserve(proxy: Arc<Proxy>, proposal: Proposal) -> Result<String> {
    let mut backoff = RESERVE_BACKOFF_MS.into_iter();
    loop {
        let begun = gate::begin(&proxy.client.api(), proposal.clone(), WhenHeld::Deny).await?;
        let ruling = begun.ruling.unwrap_or_default();
        if ruling.decision() == Decision::Proceed {
            return Ok(begun.step_id);
        }
        if !ruling.retryable {
            return Err(ruling.into_error().during(TakeStep::NAME));
        }
        let Some(millis) = backoff.next() else {
            return Err(Error::new(Reason::Overloaded, ruling.message));
        };
        sleep(Duration::from_millis(millis)).await;
    }
}

/// Reports a call's cost. If the report is lost, the end of the run charges the whole reservation.
async fn finish_step(proxy: &Proxy, step_id: String, reported: Option<Tokens>, charged: Usage) {
    let state = match reported {
        Some(tokens) if tokens != Tokens::default() => StepState::Succeeded,
        _ => StepState::Failed,
    };
    let request = FinishStepRequest {
        step_id,
        state: state.into(),
        used: Some(charged),
        ..Default::default()
    };
    let _ = gate::finish(&proxy.client.api(), request).await;
}
