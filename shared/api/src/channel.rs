//! Reaches Paddock's services, in this process or over a socket, with a caller's credentials.

use std::{
    collections::BTreeMap,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::HeaderValue;
use paddock_trust::Reason;
use secrecy::{ExposeSecret, SecretString};
use tonic::{Status, body::Body};
use tower::Service;

use crate::{Error, ServiceName, interactions, policy, runs, secrets};

/// Carries `Bearer` and the caller's token.
pub const CALLER_HEADER: &str = "authorization";
/// Carries the token of the service that passes a call on.
pub const SERVICE_HEADER: &str = "paddock-service";

pub type HttpRequest = http::Request<Body>;
pub type HttpResponse = http::Response<Body>;

type Handler = dyn Fn(HttpRequest) -> BoxFuture<'static, HttpResponse> + Send + Sync;

/// The transport of every generated client. It is cheap to clone, and it never fails: a failure is
/// a response with a gRPC status.
#[derive(Clone)]
pub struct Channel {
    handler: std::sync::Arc<Handler>,
    caller: Option<HeaderValue>,
    service: Option<HeaderValue>,
}

/// Makes a credential's header. A token that no header can hold becomes one that is refused, and
/// never a missing one.
fn header(text: &str) -> HeaderValue {
    let mut value = HeaderValue::from_str(text).unwrap_or(HeaderValue::from_static("malformed"));
    value.set_sensitive(true);
    value
}

impl Channel {
    pub fn new<F>(handler: impl Fn(HttpRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<HttpResponse, Error>> + Send + 'static,
    {
        let handler = move |request| -> BoxFuture<'static, _> {
            let response = handler(request);
            Box::pin(async {
                response
                    .await
                    .unwrap_or_else(|error| Status::from(error).into_http())
            })
        };
        Self {
            handler: std::sync::Arc::new(handler),
            caller: None,
            service: None,
        }
    }

    /// Makes a channel that sends each call to the service that its path names.
    pub fn route(services: BTreeMap<ServiceName, Self>) -> Self {
        Self::new(move |request| {
            let service = ServiceName::of_path(request.uri().path());
            let channel = service.and_then(|service| services.get(&service));
            let response = channel.map(|channel| channel.send(request));
            async {
                match response {
                    Some(response) => Ok(response.await),
                    None => Err(Error::plain(Reason::MethodNotDeclared)),
                }
            }
        })
    }

    /// The same channel, with `token` as the caller.
    pub fn as_caller(&self, token: &SecretString) -> Self {
        Self {
            caller: Some(header(&format!("Bearer {}", token.expose_secret()))),
            ..self.clone()
        }
    }

    /// The same channel, with `token` as the service that passes calls on.
    pub fn via(&self, token: &SecretString) -> Self {
        Self {
            service: Some(header(token.expose_secret())),
            ..self.clone()
        }
    }

    /// Adds the credentials to a request, and sends it.
    pub fn send(&self, mut request: HttpRequest) -> BoxFuture<'static, HttpResponse> {
        let headers = request.headers_mut();
        if let Some(caller) = &self.caller {
            headers.insert(CALLER_HEADER, caller.clone());
        }
        if let Some(service) = &self.service {
            headers.insert(SERVICE_HEADER, service.clone());
        }
        (self.handler)(request)
    }
}

impl Service<HttpRequest> for Channel {
    type Response = HttpResponse;
    type Error = std::convert::Infallible;
    type Future = BoxFuture<'static, Result<HttpResponse, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: HttpRequest) -> Self::Future {
        let response = self.send(request);
        Box::pin(async { Ok(response.await) })
    }
}

/// Collects every item of a list, over as many pages as it has.
#[macro_export]
macro_rules! all {
    ($client:expr, $method:ident, $request:expr, $items:ident) => {{
        let mut client = $client;
        let mut request = $request;
        let mut items = Vec::new();
        request.page_size = 200;
        loop {
            let page = client.$method(request.clone()).await?.into_inner();
            items.extend(page.$items);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break items;
            }
        }
    }};
}

macro_rules! clients {
    ($($name:ident: $package:ident::$module:ident::$client:ident,)*) => {
        impl Channel {$(
            pub fn $name(&self) -> $package::$module::$client<Self> {
                $package::$module::$client::new(self.clone())
            }
        )*}
    };
}

clients! {
    access: policy::access_service_client::AccessServiceClient,
    config: policy::config_service_client::ConfigServiceClient,
    grants: policy::grant_service_client::GrantServiceClient,
    sessions: policy::session_service_client::SessionServiceClient,
    policy: policy::policy_service_client::PolicyServiceClient,
    secrets: secrets::secret_service_client::SecretServiceClient,
    cards: interactions::card_service_client::CardServiceClient,
    issues: runs::issue_service_client::IssueServiceClient,
    documents: runs::document_service_client::DocumentServiceClient,
    watchdogs: runs::watchdog_service_client::WatchdogServiceClient,
    quarantine: runs::quarantine_service_client::QuarantineServiceClient,
    runs: runs::run_service_client::RunServiceClient,
    steps: runs::step_service_client::StepServiceClient,
    budgets: runs::budget_service_client::BudgetServiceClient,
}
