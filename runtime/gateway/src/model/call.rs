//! Sends one checked request to a model API, relays the response, and charges for it.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_TYPE},
};
use paddock_api::{
    Error, Result,
    runs::{StepState, Usage},
    secrets::ModelApi,
};
use paddock_trust::Reason;
use tracing::Instrument;

use super::{
    cost_bound::CostBound,
    endpoint::{Endpoint, Format},
    features::{Feature, Place, Treatment},
    prices::PriceSource,
    request::CallCost,
    reservation::{self, Reservation},
    telemetry,
    usage::{self, Tokens, UsageReader, Used},
};
use crate::proxy::{
    Credential, Proxy, Target,
    relay::{Relay, Responder},
};

/// The query parameters that are passed on, besides Azure's version.
const QUERY_PARAMETERS: [&str; 2] = ["alt=sse", "beta=true"];
const API_VERSION: &str = "api-version=";
/// The statuses with which something in between gives up waiting: the standard one, and
/// Cloudflare's. The provider may still have done the work.
const TIMEOUT_STATUSES: [u16; 2] = [504, 524];
/// This router states each call's cost in dollars, which depends on the host that it has picked.
const ROUTER_WITH_COSTS: &str = "openrouter.ai";

/// A request as it will be sent, but for its credential.
pub struct Outgoing {
    pub target: Target,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A rewritten body, which counts against the run's memory for as long as the first one would have.
struct RewrittenBody {
    bytes: Bytes,
    _original: Bytes,
}

impl AsRef<[u8]> for RewrittenBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Outgoing {
    /// Keeps only the headers and the query parameter that are passed on. It has no body yet.
    pub fn new(target: &Target, received: &HeaderMap) -> Self {
        let mut headers = HeaderMap::new();
        for (name, value) in received {
            if Feature::has_treatment(Place::Header, name.as_str(), Treatment::Pass) {
                headers.append(name, value.clone());
            }
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // Without this, a server may compress its answer, which could be neither read nor masked.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Self {
            target: Target {
                query: query_to_send(target),
                ..target.clone()
            },
            headers,
            body: Bytes::new(),
        }
    }

    pub fn replace_body(&mut self, bytes: Bytes) {
        let _original = std::mem::take(&mut self.body);
        self.body = Bytes::from_owner(RewrittenBody { bytes, _original });
    }
}

fn query_to_send(target: &Target) -> Option<String> {
    let is_passed = |parameter: &&str| match parameter.strip_prefix(API_VERSION) {
        Some(version) => paddock_api::route::is_plain_word(version),
        None => QUERY_PARAMETERS.contains(parameter),
    };
    let mut parameters = target.query.as_deref().unwrap_or_default().split('&');
    if let Some(parameter) = parameters.find(is_passed) {
        return Some(parameter.to_owned());
    }
    let version = &target.route().api_version;
    (!version.is_empty()).then(|| format!("{API_VERSION}{version}"))
}

/// One call in progress. What it has read so far stays here, however the exchange ends.
pub struct ModelCall<'a> {
    proxy: &'a Arc<Proxy>,
    api: ModelApi,
    responder: &'a mut Responder,
    usage: UsageReader,
    /// The response, once it has begun. The client gets its end only after the step is finished.
    relay: Option<Relay>,
}

impl<'a> ModelCall<'a> {
    pub fn new(
        proxy: &'a Arc<Proxy>,
        api: ModelApi,
        format: Format,
        responder: &'a mut Responder,
    ) -> Self {
        Self {
            proxy,
            api,
            responder,
            usage: UsageReader::new(format),
            relay: None,
        }
    }

    /// Sends a request that costs nothing, and so needs no step.
    pub async fn send_free(mut self, outgoing: Outgoing) -> Result<()> {
        let key = self.proxy.authorize(&outgoing.target).await?;
        self.exchange(outgoing, &key.unwrap_or_default()).await?;
        self.finish_response().await;
        Ok(())
    }

    /// Reserves the most that a request can cost, sends it, and charges what it used.
    pub async fn send_billed(
        mut self,
        endpoint: &Endpoint,
        mut outgoing: Outgoing,
        mut bound: CostBound,
    ) -> Result<()> {
        let proxy = self.proxy;
        // Each of these has a record to commit, so they run in parallel, in a task each.
        let getting_key = {
            let proxy = proxy.clone();
            let target = outgoing.target.clone();
            tokio::spawn(async move { proxy.authorize(&target).await }.in_current_span())
        };
        let reserving = Reservation::begin(proxy.clone(), reservation::first_proposal(&bound));
        let (key, reservation) =
            tokio::join!(getting_key, tokio::spawn(reserving.in_current_span()));
        let reservation = match reservation.map_err(Error::internal)? {
            Err(error) if error.reason == Reason::ModelNotPriced => Err(error.about(&bound.model)),
            other => other,
        }?;
        let key = match key.map_err(Error::internal).flatten() {
            Ok(key) => key.unwrap_or_default(),
            Err(error) => {
                reservation.release(proxy).await;
                return Err(error);
            }
        };
        let fitting = reservation.fit(proxy, endpoint, &mut outgoing, &mut bound);
        let reservation = fitting.await?;

        // Nothing may return from here on before the step is finished.
        let target = outgoing.target.clone();
        let started = Instant::now();
        let outcome = self.exchange(outgoing, &key).await;
        let used = self.usage.used();
        let charged = charge_for(used, &bound, target.route().host_name());
        self.record(used, &bound, charged);
        proxy.models.wrap_up.observe(&CallCost {
            unspent: reservation.unspent,
            charged,
            least: bound.least(),
            duration: started.elapsed(),
        });

        let state = match used {
            Used::Reported(_) if self.usage.error().is_none() => StepState::Succeeded,
            _ => StepState::Failed,
        };
        reservation.finish(proxy, state, charged).await;
        self.finish_response().await;
        outcome
    }

    /// Adds a call to the run's summary and telemetry, and remembers the count of its prompt.
    fn record(&self, used: Used, bound: &CostBound, charged: Usage) {
        let models = &self.proxy.models;
        let tokens = match used {
            Used::Nothing => Some(Tokens::default()),
            Used::Reported(reported) => Some(reported.tokens),
            Used::Unknown(_) => None,
        };
        models
            .meter
            .add(&bound.model, &bound.quote, tokens, charged);
        telemetry::record_usage(self.api, bound.quote.model_name(), tokens, charged);

        if let Used::Reported(reported) = used
            && reported.longest_input > 0
        {
            let input = reported.longest_input.saturating_add(reported.unexplained);
            models.counted.record(&bound.input, input);
        }
    }

    /// Sends the request and relays all but the end of its response, for as long as the run may.
    async fn exchange(&mut self, outgoing: Outgoing, key: &Credential) -> Result<()> {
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
                    proxy
                        .models
                        .meter
                        .add_failure(failure.error.message.clone());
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
        key: &Credential,
    ) -> Result<()> {
        let proxy = self.proxy;
        let meter = &proxy.models.meter;
        let host = &target.route().host;
        let status = response.status();
        let content_type = response.headers().get(CONTENT_TYPE).cloned();
        if !status.is_success() && !TIMEOUT_STATUSES.contains(&status.as_u16()) {
            self.usage.set_nothing_used();
        }
        let relay = self.responder.relay(response, Some(key))?;
        let relay = self.relay.insert(relay);

        if status.is_success() {
            let content_type = content_type.as_ref().map_or(&[][..], HeaderValue::as_bytes);
            let held = proxy.models.response_memory.track();
            usage::read_response(&mut self.usage, content_type, relay, held).await;
            relay.forward_all().await;
            if let Some(name) = self.usage.error() {
                meter.add_failure(format!("{host} sent `{name}` in place of an answer"));
            } else if relay.was_cut_by_host() {
                meter.add_failure(format!("the answer of {host} broke off"));
            }
            return Ok(());
        }

        let failure = format!("{host} answered {status}");
        meter.add_failure(failure.clone());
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

/// Returns what a call to `host_name` is charged.
fn charge_for(used: Used, bound: &CostBound, host_name: &str) -> Usage {
    let reported = match used {
        Used::Nothing => return Usage::default(),
        Used::Unknown(input) => return bound.after_break(input),
        Used::Reported(reported) => reported,
    };
    let mut charged = bound.quote.cost(reported.tokens, reported.longest_input);
    if host_name == ROUTER_WITH_COSTS && bound.quote.source == PriceSource::BuiltIn {
        let stated = reported.stated_cost.unwrap_or_default();
        charged.money_micros = charged.money_micros.max(stated);
    }
    charged
}
