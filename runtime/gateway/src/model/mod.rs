//! Forwards a call to a model API, within the run's budget.
//!
//! 1. Check the request against the table of [`features`], and bound its cost ([`request`]).
//! 2. Reserve that amount as a step, or fit the request to what is left ([`reservation`]).
//! 3. Send the request, and read its usage from the response as that goes by ([`call`], [`usage`]).
//! 4. Finish the step with what was really used.

mod call;
mod cost_bound;
mod endpoint;
mod features;
mod meter;
mod prices;
mod request;
mod reservation;
mod response_memory;
pub mod telemetry;
mod usage;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use hyper::body::Incoming;
use paddock_api::{
    Error, Result,
    gate::MODEL_TOOL,
    policy::{MatchModelFeaturesRequest, Price},
    secrets::ModelApi,
};
use paddock_trust::Reason;
use serde_json::json;

use self::{
    call::{ModelCall, Outgoing},
    endpoint::{Destination, Endpoint, Format},
    features::Objection,
    meter::Meter,
    request::{CountedPrompts, PreparedRequest, RequestContext, WrapUp},
    response_memory::ResponseMemory,
};
pub use self::{
    endpoint::{segment_after, with_project},
    features::TABLE as FEATURES,
    meter::Spend,
    prices::Prices,
};
use crate::proxy::{Proxy, Settings, Target, relay::Responder, response};

const HOOK_NOT_CALLED: &str = "\
    the agent asked for its model before its hook had called in, so its steps would not be \
    checked; update the agent, or pass --no-hooks to rely on the sandbox alone";

/// What the gateway keeps between one run's model calls.
pub struct Models {
    prices: Prices,
    pub meter: Meter,
    response_memory: ResponseMemory,
    counted: CountedPrompts,
    wrap_up: WrapUp,
}

impl Models {
    /// The company's `declared` prices are used over the built-in ones.
    pub fn new(declared: &[Price], settings: &Settings) -> Self {
        Self {
            prices: Prices::new(declared),
            meter: Meter::default(),
            response_memory: ResponseMemory::default(),
            counted: CountedPrompts::default(),
            wrap_up: WrapUp::new(settings.wrap_up_by),
        }
    }
}

pub async fn forward(
    proxy: &Arc<Proxy>,
    api: ModelApi,
    target: &Target,
    request: http::Request<Incoming>,
    responder: &mut Responder,
) -> Result<()> {
    let (head, body) = request.into_parts();
    let mut outgoing = Outgoing::new(target, &head.headers);
    let endpoint = match Destination::find(api, target.route(), &target.method, &target.path)? {
        Destination::Model(endpoint) => endpoint,
        Destination::ListModels => {
            let call = ModelCall::new(proxy, api, Format::Chat, responder);
            return call.send_free(outgoing).await;
        }
        Destination::InferenceProfiles => {
            responder.send(response::with_body(StatusCode::NOT_FOUND, "{}".into()));
            return Ok(());
        }
    };
    if endpoint.is_billed() {
        check_hook(proxy)?;
    }

    let mut body = proxy.body_reader.read(body).await?;
    let prepared = prepare(proxy, &endpoint, &outgoing, &body.bytes)?;
    body.bytes = prepared.body;
    outgoing.body = body.into_bytes();
    if let Some(thread) = prepared
        .objections
        .iter()
        .find(|found| found.name == "thread")
    {
        refuse_thread(proxy, thread, responder).await;
        return Ok(());
    }
    check_objections(proxy, &prepared.objections).await?;

    let call = ModelCall::new(proxy, api, endpoint.format, responder);
    match prepared.bound {
        Some(bound) => call.send_billed(&endpoint, outgoing, bound).await,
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

fn prepare(
    proxy: &Proxy,
    endpoint: &Endpoint,
    outgoing: &Outgoing,
    body: &Bytes,
) -> Result<PreparedRequest> {
    let target = &outgoing.target;
    let context = RequestContext {
        endpoint,
        host: &target.route().host,
        path: &target.path,
        headers: &version_headers(&outgoing.headers, target),
        allowed_features: &proxy.settings.features,
        prices: &proxy.models.prices,
        counted: &proxy.models.counted,
        wrap_up: &proxy.models.wrap_up,
    };
    request::prepare(&context, body)
}

/// Joins the headers that select a version of an API, whether the client or the route sets them.
fn version_headers(sent: &HeaderMap, target: &Target) -> String {
    let mut text = String::new();
    for (name, value) in sent {
        let mut words = name.as_str().split('-');
        if words.any(|word| matches!(word, "version" | "beta" | "lite")) {
            text += &format!("{name}: {value:?}\n");
        }
    }
    for header in &target.route().headers {
        text += &format!("{}: {}\n", header.name, header.value);
    }
    text
}

/// Refuses a message thread with the error on which Anthropic's SDKs go on without one.
async fn refuse_thread(proxy: &Proxy, objection: &Objection, responder: &mut Responder) {
    let error = objection.refusal();
    proxy.client.record_refusal(MODEL_TOOL, &error).await;
    let details = json!({"error_code": "thread_unsupported_request"});
    let status = StatusCode::BAD_REQUEST;
    responder.send(response::refusal_with_details(status, &error, details));
}

/// Refuses a request unless each of `objections` is to an unknown name that its company declares.
async fn check_objections(proxy: &Proxy, objections: &[Objection]) -> Result<()> {
    if let Some(refused) = objections.iter().find(|found| found.reason.is_some()) {
        return Err(refused.refusal());
    }
    if objections.is_empty() {
        return Ok(());
    }
    let names = objections.iter().map(|found| found.name.clone()).collect();
    let request = MatchModelFeaturesRequest { names };
    let matched = proxy
        .client
        .api()
        .config()
        .match_model_features(request)
        .await?;
    let declared = matched.into_inner().names;
    match objections
        .iter()
        .find(|found| !declared.contains(&found.name))
    {
        Some(unknown) => Err(unknown.refusal()),
        None => Ok(()),
    }
}
