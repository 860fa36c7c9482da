//! The console. It is a gRPC client that has no credential but that of the person who is signed in.
//!
//! ```text
//! request -> front (host, origin, headers) -> session (its path and token) -> Visit (who) -> a page: calls as that person, then HTML
//! ```
//!
//! Pages are made here, whole. Every value goes through an escaping template, and whatever an agent may have written
//! goes through [`parts::words`] too. The scripts only add liveness and keys, and lead a plain link to its session.

mod assets;
mod cookies;
mod diff;
mod fault;
mod fields;
mod frame;
mod front;
mod names;
mod pages;
mod parts;
mod session;
mod sign_in;
mod visit;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{get, post},
};
pub use front::origin;
use paddock_api::{Channel, Error};
use pages::{audit, cards, inbox, issues, policy, quarantine, run, runs, secrets, spend};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7400);
/// Above the largest answer to a card, as a browser encodes it.
const MAX_FORM: usize = 4 << 20;
/// For the one form that anyone may send.
const MAX_SIGN_IN_FORM: usize = 16 << 10;

pub struct Site {
    /// It carries no credential.
    pub api: Channel,
    /// As [`origin`] gives it.
    pub url: String,
    pub trace_url: Option<String>,
    pub stop: CancellationToken,
}

impl Site {
    pub fn pages(self) -> Channel {
        let site = Arc::new(self);
        let routes = Router::new()
            .route("/", get(inbox::show))
            .route("/events", get(inbox::events))
            .route("/cards/{id}", get(cards::show).post(cards::answer))
            .route("/quarantine", get(quarantine::list))
            .route(
                "/quarantine/{id}",
                get(quarantine::show).post(quarantine::promote),
            )
            .route("/runs", get(runs::list))
            .route("/runs/{id}", get(run::show).post(run::act))
            .route("/issues", get(issues::list))
            .route("/issues/{id}", get(issues::show).post(issues::act))
            .route("/policy", get(policy::show))
            .route("/spend", get(spend::show).post(spend::pause))
            .route("/secrets", get(secrets::show))
            .route("/audit", get(audit::show))
            .route(
                "/terminal",
                get(sign_in::terminal).post(sign_in::terminal_code),
            )
            .route(
                "/sign-in",
                get(sign_in::show)
                    .post(sign_in::with_code)
                    .layer(DefaultBodyLimit::max(MAX_SIGN_IN_FORM)),
            )
            .route("/sign-in/start", get(sign_in::start))
            .route("/sign-in/callback", get(sign_in::callback))
            .route("/sign-out", post(sign_in::out))
            .route("/assets/{version}/{name}", get(assets::serve))
            .fallback(async || fault::Fault(Error::not_found("page")))
            .layer(DefaultBodyLimit::max(MAX_FORM))
            .with_state(site.clone());
        let router = Router::new()
            .fallback_service(routes)
            .layer(middleware::from_fn_with_state(site.clone(), session::enter))
            .layer(middleware::from_fn_with_state(site, front::guard));
        Channel::new(move |request| {
            let response = router.clone().oneshot(request);
            async {
                let Ok(response) = response.await;
                Ok(response.map(tonic::body::Body::new))
            }
        })
    }
}
