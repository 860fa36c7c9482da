//! The API proxy, through which one run's agent calls Paddock's API.
//!
//! It passes on public methods only, and only as the run. It also masks the run's secrets in each
//! request, limits how much the run sends, and counts what the run is refused.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use http::{HeaderMap, request::Parts};
use http_body_util::{BodyExt, Full, Limited};
use paddock_api::{
    CALLER_HEADER, Channel, Error, HttpRequest, HttpResponse, MAX_REQUEST, Method, Result, gate,
    runs::RecordRefusalRequest,
};
use paddock_text::SecretValues;
use paddock_trust::{Action, Class, RUNTIME_MANAGE, Reason, table::TakeStep};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Notify, Semaphore};
use tonic::{Code, Status, body::Body};
use tracing::{Instrument, Span};

use crate::{masking, refusals::Refusals};

// These three bound what one run can make the control plane hold in memory and on disk.
const MAX_CONCURRENT_CALLS: usize = 64;
const MAX_CALLS: usize = 200_000;
const MAX_BYTES: usize = 256 << 20;

/// A request of this size passes [`MAX_BYTES`], so that a run can always give its verdict.
const SMALL_REQUEST: usize = 256;
const FORWARDED_HEADERS: [&str; 3] = ["content-type", "te", "grpc-timeout"];

/// Forwards one run's API calls to the services.
pub struct ApiProxy {
    api: Channel,
    /// The token in the sandbox's environment. The proxy replaces it with the run's current token,
    /// which is renewed outside the sandbox.
    sandbox_token: SecretString,
    /// The secret values that have been issued to the run.
    pub(crate) secrets: SecretValues,
    /// The run's span. Every call belongs to it, whatever trace the agent names.
    pub(crate) span: Span,
    pub refusals: Refusals,
    /// The gateway's credential, for recording refusals. No call of the agent's goes out with it.
    audit_credential: OnceLock<SecretString>,
    concurrent_calls: Semaphore,
    state: Mutex<State>,
    run_changed: Notify,
}

struct State {
    current_token: SecretString,
    quota: Quota,
    has_taken_step: bool,
}

/// How much a run has sent, against [`MAX_CALLS`] and [`MAX_BYTES`].
#[derive(Default)]
struct Quota {
    calls: usize,
    bytes: usize,
}

impl ApiProxy {
    /// Creates the proxy for the run that holds `token`.
    ///
    /// `api` must carry no credentials. Each value that the run fetches is added to `secrets`.
    pub fn new(api: Channel, token: SecretString, secrets: SecretValues) -> Arc<Self> {
        let state = State {
            current_token: token.clone(),
            quota: Quota::default(),
            has_taken_step: false,
        };
        Arc::new(Self {
            api,
            sandbox_token: token,
            secrets,
            span: Span::current(),
            refusals: Refusals::default(),
            audit_credential: OnceLock::new(),
            concurrent_calls: Semaphore::new(MAX_CONCURRENT_CALLS),
            state: Mutex::new(state),
            run_changed: Notify::new(),
        })
    }

    /// Returns the channel to serve on the sandbox's socket.
    pub fn channel(self: &Arc<Self>) -> Channel {
        let proxy = self.clone();
        Channel::new(move |request| {
            let proxy = proxy.clone();
            let span = proxy.span.clone();
            async move { proxy.handle(request).await }.instrument(span)
        })
    }

    /// Returns the API as the agent sees it: through this proxy, with the sandbox's token.
    pub fn as_agent(self: &Arc<Self>) -> Channel {
        self.channel().as_caller(&self.sandbox_token)
    }

    /// Replaces the token that calls are forwarded with.
    pub fn renew(&self, token: SecretString) {
        self.state().current_token = token;
    }

    /// Waits until a call suggests that the run's record has changed.
    pub async fn run_changed(&self) {
        self.run_changed.notified().await;
    }

    /// Counts and audits a call that the socket's listener refused before it reached the proxy.
    pub async fn record_listener_refusal(self: Arc<Self>, error: Error) {
        if is_own_refusal(&error) {
            self.refusals.add(gate::API, error.reason, None);
            self.write_audit_record(gate::API, error.reason)
                .instrument(self.span.clone())
                .await;
        }
    }

    /// Returns the API as the run, bypassing this proxy, for what the gateway does on its behalf.
    pub fn as_run(&self) -> Channel {
        self.api.as_caller(&self.state().current_token)
    }

    /// Counts something that the gateway does for the run against the run's limit on calls.
    pub(crate) fn count_call(&self) -> Result<()> {
        self.state().quota.charge(0)
    }

    pub(crate) fn notify_run_changed(&self) {
        self.run_changed.notify_one();
    }

    /// Returns whether the agent has put a step to the gate, which shows that its hook works.
    pub(crate) fn has_taken_step(&self) -> bool {
        self.state().has_taken_step
    }

    /// Starts auditing refusals, with the gateway's `credential`.
    pub(crate) fn enable_audit(&self, credential: SecretString) {
        self.audit_credential.get_or_init(|| credential);
    }

    /// Puts `error` in the run's audit log, if it is a refusal of the gateway's own.
    pub(crate) async fn audit(&self, action: &'static str, error: &Error) {
        if is_own_refusal(error) {
            self.write_audit_record(action, error.reason).await;
        }
    }

    async fn write_audit_record(&self, action: &'static str, reason: Reason) {
        let Some(credential) = self.audit_credential.get() else {
            return;
        };
        if !self.refusals.take_audit_slot(action, reason) {
            return;
        }
        let api = self.as_run().via(credential);
        let request = RecordRefusalRequest {
            action: action.into(),
            reason: reason.to_string(),
        };
        // This has a task of its own, so that a client cannot stay out of the log by hanging up.
        let _ = tokio::spawn(record_refusal(api, request).in_current_span()).await;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn handle(&self, request: HttpRequest) -> Result<HttpResponse> {
        let method = Method::find(request.uri().path());
        let outcome = match method {
            Some(method) if !method.is_internal() && !method.is_for_signing_in() => {
                self.forward(method, request).await
            }
            _ => Err(Error::plain(Reason::MethodNotDeclared)),
        };
        match (&outcome, method) {
            (Err(error), _) => self.on_failure(method, error).await,
            (Ok(_), Some(method)) => self.on_success(method),
            (Ok(_), None) => {}
        }
        outcome
    }

    async fn forward(&self, method: &'static Method, request: HttpRequest) -> Result<HttpResponse> {
        let _slot = self
            .concurrent_calls
            .acquire()
            .await
            .map_err(Error::internal)?;
        let (received, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST)
            .collect()
            .await
            .map_err(|_| Error::too_large("request", MAX_REQUEST, "bytes"))?
            .to_bytes();
        let token = self.charge(body.len())?;
        let body = masking::mask_request(method, body, &self.secrets)?;

        let api = self.caller_for(&received.headers, &token).await;
        let response = api.send(outgoing_request(method, received, body)).await;
        if let Some(status) = Status::from_header_map(response.headers())
            && status.code() != Code::Ok
        {
            return Err(status.into());
        }
        masking::add_fetched_secret(method, response, &self.secrets).await
    }

    /// Counts a call against the run's quota, and returns the token to make it with.
    fn charge(&self, bytes: usize) -> Result<SecretString> {
        let mut state = self.state();
        state.quota.charge(bytes)?;
        Ok(state.current_token.clone())
    }

    /// Chooses the identity to forward a call with, from the token that the agent presented.
    ///
    /// Any token but the sandbox's is refused even if it is valid, as a key that the agent found in
    /// its workspace might be.
    async fn caller_for(&self, headers: &HeaderMap, current_token: &SecretString) -> Channel {
        let Some(header) = headers.get(CALLER_HEADER) else {
            return self.api.clone();
        };
        let presented = header.as_bytes().rsplit(|byte| *byte == b' ').next();
        if presented == Some(self.sandbox_token.expose_secret().as_bytes()) {
            return self.api.as_caller(current_token);
        }
        // The service cannot tell whose call this is, so its own record names no run.
        self.write_audit_record(gate::API, Reason::CredentialInvalid)
            .await;
        self.api.as_caller(&"not-this-run".into())
    }

    fn on_success(&self, method: &Method) {
        let (_service, name) = method.names();
        if method.action == RUNTIME_MANAGE || name == "FinishIssue" {
            self.notify_run_changed();
        }
        if method.action == TakeStep::NAME {
            self.state().has_taken_step = true;
        }
    }

    async fn on_failure(&self, method: Option<&'static Method>, error: &Error) {
        if error.reason == Reason::RunEnded {
            self.notify_run_changed();
        }
        if error.is_refusal() {
            let action = method.map_or("", |method| method.action);
            self.refusals.add(action, error.reason, None);
        }
        self.audit(gate::API, error).await;
    }
}

impl Quota {
    /// Counts one call of `bytes`, unless it would exceed a limit.
    fn charge(&mut self, bytes: usize) -> Result<()> {
        if self.bytes + bytes > MAX_BYTES && bytes > SMALL_REQUEST {
            let what = "all of a run's requests";
            return Err(Error::too_large(what, MAX_BYTES, "bytes"));
        }
        if self.calls == MAX_CALLS {
            return Err(Error::too_large("a run", MAX_CALLS, "calls"));
        }
        self.calls += 1;
        self.bytes += bytes;
        Ok(())
    }
}

/// Builds the request to forward. It has none of the agent's headers but [`FORWARDED_HEADERS`].
fn outgoing_request(method: &Method, received: Parts, body: Bytes) -> HttpRequest {
    let mut request = http::Request::new(Body::new(Full::new(body)));
    *request.method_mut() = received.method;
    *request.uri_mut() = http::Uri::from_static(method.path);
    for name in FORWARDED_HEADERS {
        if let Some(value) = received.headers.get(name) {
            request.headers_mut().insert(name, value.clone());
        }
    }
    request
}

async fn record_refusal(api: Channel, request: RecordRefusalRequest) {
    let recorded =
        gate::with_retries(|| async { api.steps().record_refusal(request.clone()).await }).await;
    if let Err(error) = recorded
        && error.reason != Reason::RunEnded
    {
        tracing::warn!(%error, "a refusal could not be put in the audit log");
    }
}

/// Returns whether `error` is a refusal that the gateway made, and that no service has recorded.
fn is_own_refusal(error: &Error) -> bool {
    // A service names the action that it refused, and has recorded that itself.
    if error.action.is_some() || error.reason.retryable() {
        return false;
    }
    !matches!(
        error.reason.class(),
        Class::Internal | Class::Unauthenticated
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_has_sent_too_many_bytes_can_still_send_a_small_request() {
        let mut quota = Quota::default();
        quota.charge(MAX_BYTES).unwrap();
        assert!(quota.charge(SMALL_REQUEST + 1).is_err());
        assert!(quota.charge(SMALL_REQUEST).is_ok());
    }

    #[test]
    fn a_run_that_has_made_too_many_calls_can_send_nothing() {
        let mut quota = Quota {
            calls: MAX_CALLS - 1,
            bytes: 0,
        };
        assert!(quota.charge(0).is_ok());
        assert!(quota.charge(0).is_err());
    }

    #[test]
    fn the_gateway_audits_only_the_refusals_that_it_made() {
        let refusal = Error::plain(Reason::EgressNotListed);
        assert!(is_own_refusal(&refusal));
        assert!(!is_own_refusal(&refusal.during(TakeStep::NAME)));
        assert!(!is_own_refusal(&Error::plain(Reason::Unavailable)));
    }
}
