//! One run's door.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use http_body_util::{BodyExt, Full, Limited};
use paddock_api::{
    CALLER_HEADER, Channel, Error, HttpRequest, HttpResponse, MAX_REQUEST, Method, Result, gate,
    runs::RecordRefusalRequest,
};
use paddock_text::Secrets;
use paddock_trust::{Action, Class, RUNTIME_MANAGE, Reason, table::TakeStep};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Notify, Semaphore};
use tonic::{Status, body::Body};
use tracing::{Instrument, Span};

use crate::{masking, refusals::Refusals};

/// These three bound what one run can make the control plane hold in memory and on disk.
const MAX_CONCURRENT_CALLS: usize = 64;
const MAX_CALLS: usize = 200_000;
const MAX_BYTES: usize = 256 << 20;
const SMALL_REQUEST: usize = 256;
const PASSED_HEADERS: [&str; 3] = ["content-type", "te", "grpc-timeout"];

pub struct Door {
    api: Channel,
    /// The token in the sandbox's environment. It stands for the current one, which is renewed out here.
    handed_out: SecretString,
    /// The values that have been issued to the run.
    pub(crate) secrets: Secrets,
    /// Calls through the door belong to the run's trace, whatever the agent says.
    pub(crate) span: Span,
    pub refusals: Refusals,
    /// The gateway's, for recording refusals. No call of the agent's goes out with it.
    credential: OnceLock<SecretString>,
    turns: Semaphore,
    state: Mutex<State>,
    pub(crate) news: Notify,
}

struct State {
    token: SecretString,
    calls: usize,
    bytes: usize,
    has_used_gate: bool,
}

impl Door {
    /// `api` carries no credentials. Values that the run fetches are added to `secrets`.
    pub fn new(api: Channel, token: SecretString, secrets: Secrets) -> Arc<Self> {
        Arc::new(Self {
            api,
            handed_out: token.clone(),
            secrets,
            span: Span::current(),
            turns: Semaphore::new(MAX_CONCURRENT_CALLS),
            state: Mutex::new(State {
                token,
                calls: 0,
                bytes: 0,
                has_used_gate: false,
            }),
            refusals: Refusals::default(),
            credential: OnceLock::new(),
            news: Notify::new(),
        })
    }

    pub fn channel(self: &Arc<Self>) -> Channel {
        let door = self.clone();
        Channel::new(move |request| {
            let (door, span) = (door.clone(), door.span.clone());
            async move {
                let method = Method::find(request.uri().path());
                let outcome = door
                    .pass(
                        method
                            .filter(|method| !method.is_internal() && !method.is_for_signing_in()),
                        request,
                    )
                    .await;
                door.observe(method, outcome.as_ref().err());
                if let Err(error) = &outcome {
                    door.audit(gate::API, error).await;
                }
                outcome
            }
            .instrument(span)
        })
    }

    pub fn renew(&self, token: SecretString) {
        self.state().token = token;
    }

    /// Resolves when a call suggests that the run's record has changed.
    pub async fn news(&self) {
        self.news.notified().await;
    }

    /// The API through this door, as the agent has it.
    pub fn as_agent(self: &Arc<Self>) -> Channel {
        self.channel().as_caller(&self.handed_out)
    }

    /// The API as the run, for what the gateway does on its behalf.
    pub(crate) fn as_run(&self) -> Channel {
        self.api.as_caller(&self.state().token)
    }

    /// Counts something that the gateway does for the run against the run's limit on calls.
    pub(crate) fn count_call(&self) -> Result<()> {
        self.charge(0).map(drop)
    }

    pub(crate) fn audit_with(&self, credential: SecretString) {
        self.credential.get_or_init(|| credential);
    }

    /// Puts `error` in the run's audit log, if it is a refusal of the gateway's own.
    pub(crate) async fn audit(&self, action: &'static str, error: &Error) {
        if is_own_refusal(error) {
            self.record(action, error.reason).await;
        }
    }

    /// Counts and audits a call that the door's listener refused, and that so never came through [`Door::channel`].
    pub async fn note_turned_away(self: Arc<Self>, error: Error) {
        if is_own_refusal(&error) {
            self.refusals.add(gate::API, error.reason, None);
            self.record(gate::API, error.reason)
                .instrument(self.span.clone())
                .await;
        }
    }

    async fn record(&self, action: &'static str, reason: Reason) {
        let Some(credential) = self.credential.get() else {
            return;
        };
        if !self.refusals.take_record(action, reason) {
            return;
        }
        let api = self.as_run().via(credential);
        let request = RecordRefusalRequest {
            action: action.into(),
            reason: reason.to_string(),
        };
        let recording = async move {
            let recorded =
                gate::patiently(|| async { api.steps().record_refusal(request.clone()).await });
            if let Err(error) = recorded.await
                && error.reason != Reason::RunEnded
            {
                tracing::warn!(%error, "a refusal could not be put in the audit log");
            }
        };
        // In a task of its own, so that hanging up does not keep it out of the log.
        let _ = tokio::spawn(recording.in_current_span()).await;
    }

    pub(crate) fn has_used_gate(&self) -> bool {
        self.state().has_used_gate
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn pass(
        &self,
        method: Option<&'static Method>,
        request: HttpRequest,
    ) -> Result<HttpResponse> {
        let method = method.ok_or_else(|| Error::plain(Reason::MethodNotDeclared))?;
        let _turn = self.turns.acquire().await.map_err(Error::internal)?;
        let (received, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST)
            .collect()
            .await
            .map_err(|_| Error::too_large("request", MAX_REQUEST, "bytes"))?;
        let body = body.to_bytes();
        let token = self.charge(body.len())?;

        let mut request = http::Request::new(Body::new(Full::new(masking::request(
            method,
            body,
            &self.secrets,
        )?)));
        *request.method_mut() = received.method;
        *request.uri_mut() = http::Uri::from_static(method.path);
        for name in PASSED_HEADERS {
            received
                .headers
                .get(name)
                .map(|value| request.headers_mut().insert(name, value.clone()));
        }
        // Another identity's token is refused here even if it is good, such as a key found in the workspace.
        let presented = received
            .headers
            .get(CALLER_HEADER)
            .map(|value| value.as_bytes().rsplit(|byte| *byte == b' ').next());
        let api = match presented {
            Some(Some(presented)) if presented == self.handed_out.expose_secret().as_bytes() => {
                self.api.as_caller(&token)
            }
            Some(_) => {
                // The service cannot tell whose call this is, so its own record names no run.
                self.record(gate::API, Reason::CredentialInvalid).await;
                self.api.as_caller(&"not-this-run".into())
            }
            None => self.api.clone(),
        };

        let response = api.send(request).await;
        match Status::from_header_map(response.headers())
            .filter(|status| status.code() != tonic::Code::Ok)
        {
            Some(status) => Err(status.into()),
            None => masking::learn(method, response, &self.secrets).await,
        }
    }

    /// Counts a call against the run's limits, and gives the token to make it with.
    fn charge(&self, bytes: usize) -> Result<SecretString> {
        let mut state = self.state();
        // A small request always fits, so a run that has sent too much can still give its verdict.
        if state.bytes + bytes > MAX_BYTES && bytes > SMALL_REQUEST {
            return Err(Error::too_large(
                "all of a run's requests",
                MAX_BYTES,
                "bytes",
            ));
        }
        if state.calls == MAX_CALLS {
            return Err(Error::too_large("a run", MAX_CALLS, "calls"));
        }
        (state.calls, state.bytes) = (state.calls + 1, state.bytes + bytes);
        Ok(state.token.clone())
    }

    fn observe(&self, method: Option<&'static Method>, error: Option<&Error>) {
        let action = method.map_or("", |method| method.action);
        let changes_the_run = action == RUNTIME_MANAGE
            || method.is_some_and(|method| method.names().1 == "FinishIssue");
        if error.map_or(changes_the_run, |error| error.reason == Reason::RunEnded) {
            self.news.notify_one();
        }
        match error {
            Some(error) if error.is_refusal() => {
                self.refusals.add(action, error.reason, None);
            }
            None if action == TakeStep::NAME => self.state().has_used_gate = true,
            _ => {}
        }
    }
}

fn is_own_refusal(error: &Error) -> bool {
    // A service names the action that it refused, and has recorded that itself.
    let is_recorded = error.action.is_some();
    let is_fault = error.reason.retryable()
        || matches!(
            error.reason.class(),
            Class::Internal | Class::Unauthenticated
        );
    !is_recorded && !is_fault
}
