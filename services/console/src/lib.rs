//! The console: the web pages where people answer cards, promote output and follow runs.
//!
//! It is a gRPC client that has no credential but that of the person who is signed in. A request
//! passes through these modules in turn:
//!
//! ```text
//! security  checks the host and the origin, and adds headers to the response
//! session   finds the session's token, from the request's path and cookie
//! context   asks who is signed in
//! pages     calls the API as that person, and renders HTML with `layout` and `widgets`
//! ```
//!
//! Every page is rendered whole on the server. Every value goes through an escaping template, and
//! whatever an agent may have written goes through [`widgets::text::inert_text`] too. The scripts
//! only keep pages current, add keyboard shortcuts, and lead a plain link to its session.

mod assets;
mod context;
mod cookies;
mod diff;
mod error;
mod form;
mod layout;
mod names;
mod pages;
mod security;
mod session;
mod sign_in;
mod widgets;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware::from_fn_with_state,
    routing::{get, post},
};
use paddock_api::{Channel, Error};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub use crate::security::origin;
use crate::{
    error::PageError,
    pages::{
        artifact, audit, cards, inbox, issue, issues, policy, quarantine, run, run_actions, runs,
        secrets, spend, terminal,
    },
};

/// The address that the console listens on by default.
pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7400);
/// This is above the largest answer to a card, as a browser encodes it.
const MAX_FORM: usize = 4 << 20;
/// The limit on the one form that anyone may send.
const MAX_SIGN_IN_FORM: usize = 16 << 10;

/// The console's settings, which every request shares.
pub struct Site {
    /// The API. The channel must carry no credential.
    pub api: Channel,
    /// The console's public address, as [`origin`] returns it.
    pub url: String,
    /// The address of a trace in the operator's tracing tool, with `{id}` for the trace's id.
    pub trace_url: Option<String>,
    /// Ends the open streams of events, so that the server can shut down.
    pub stop: CancellationToken,
}

impl Site {
    /// Returns the console as an HTTP service.
    pub fn pages(self) -> Channel {
        let site = Arc::new(self);
        // The session's middleware changes the path, so it wraps the routes from outside.
        let router = Router::new()
            .fallback_service(routes().with_state(site.clone()))
            .layer(from_fn_with_state(site.clone(), session::middleware))
            .layer(from_fn_with_state(site, security::middleware));
        Channel::new(move |request| {
            let response = router.clone().oneshot(request);
            async {
                let Ok(response) = response.await;
                Ok(response.map(tonic::body::Body::new))
            }
        })
    }
}

fn routes() -> Router<Arc<Site>> {
    let sign_in_form = get(sign_in::show)
        .post(sign_in::with_code)
        .layer(DefaultBodyLimit::max(MAX_SIGN_IN_FORM));
    Router::new()
        .route("/", get(inbox::show))
        .route("/events", get(inbox::events))
        .route("/cards/{id}", get(cards::show).post(cards::answer))
        .route("/quarantine", get(quarantine::list))
        .route(
            "/quarantine/{id}",
            get(artifact::show).post(artifact::promote),
        )
        .route("/runs", get(runs::list))
        .route("/runs/{id}", get(run::show).post(run_actions::act))
        .route("/issues", get(issues::list))
        .route("/issues/{id}", get(issue::show).post(issue::act))
        .route("/policy", get(policy::show))
        .route("/spend", get(spend::show).post(spend::set_paused))
        .route("/secrets", get(secrets::show))
        .route("/audit", get(audit::show))
        .route("/terminal", get(terminal::show).post(terminal::create_code))
        .route("/sign-in", sign_in_form)
        .route("/sign-in/start", get(sign_in::go_to_provider))
        .route("/sign-in/callback", get(sign_in::return_from_provider))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/assets/{version}/{name}", get(assets::serve))
        .fallback(async || PageError(Error::not_found("page")))
        .layer(DefaultBodyLimit::max(MAX_FORM))
}
