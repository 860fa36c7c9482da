//! Finds out who is signed in. Every page but those for signing in begins here.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Query},
    http::request::Parts,
    response::{IntoResponse, Redirect, Response},
};
use paddock_api::{
    Channel, Error, Result,
    interactions::{CardState, ListCardsRequest},
    policy::{GetCallerRequest, Role, identity::Kind},
};
use paddock_trust::{Class, Reason};

use crate::{Site, error::PageError, form::FormData, names::Names, session::Session};

/// A higher count of pending cards is shown as this number and a plus sign.
pub const MAX_COUNTED_CARDS: usize = 9;

/// What every page needs to know about its request. A handler that takes one requires a session.
pub struct PageContext {
    /// The API, with the person's own credential.
    pub api: Channel,
    pub site: Arc<Site>,
    pub person_id: String,
    /// The person's role. It decides only which buttons are offered: the services decide what is
    /// done.
    pub role: Role,
    pub names: Names,
    /// How many cards are pending, up to one more than [`MAX_COUNTED_CARDS`].
    pub pending_cards: usize,
    /// The page's path, without the session's.
    pub path: String,
    pub query: FormData,
}

impl PageContext {
    pub fn may_approve(&self) -> bool {
        self.role >= Role::Approver
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// Sends the browser back to this page, after its form has been handled.
    pub fn redirect_to_self(&self) -> Response {
        Redirect::to(&self.path).into_response()
    }

    async fn load(request: &Parts, site: &Arc<Site>) -> Result<Self> {
        let session = request.extensions.get::<Session>();
        let Some(token) = session.and_then(|session| session.token.as_ref()) else {
            return Err(Error::plain(Reason::CredentialMissing));
        };
        let api = site.api.as_caller(token);
        let response = api.policy().get_caller(GetCallerRequest {}).await?;
        let caller = response.into_inner().identity.unwrap_or_default();
        let Some(Kind::Person(person)) = caller.kind else {
            return Err(Error::plain(Reason::CredentialInvalid));
        };

        let (names, pending_cards) = tokio::join!(Names::load(&api), count_pending_cards(&api));
        let Query(query) = Query::try_from_uri(&request.uri).unwrap_or_default();
        Ok(Self {
            api,
            site: site.clone(),
            person_id: caller.id,
            role: person.role(),
            names: names?,
            // A page about something else still works while cards cannot be read.
            pending_cards: pending_cards.unwrap_or(0),
            path: request.uri.path().into(),
            query,
        })
    }
}

impl FromRequestParts<Arc<Site>> for PageContext {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, site: &Arc<Site>) -> Result<Self, Response> {
        let loaded = Self::load(request, site).await;
        loaded.map_err(|error| rejection(request, error))
    }
}

async fn count_pending_cards(api: &Channel) -> Result<usize> {
    let request = ListCardsRequest {
        state: CardState::Pending.into(),
        page_size: MAX_COUNTED_CARDS as i32 + 1,
        ..Default::default()
    };
    let page = api.cards().list_cards(request).await?;
    Ok(page.into_inner().cards.len())
}

/// Sends someone who is not signed in to the sign-in page, unless they have sent a form.
fn rejection(request: &Parts, error: Error) -> Response {
    if error.reason.class() != Class::Unauthenticated {
        return PageError(error).into_response();
    }
    if !request.method.is_safe() {
        let message = "you have been signed out, so nothing was done";
        let next = "go back, and reload that page to sign in again";
        return PageError(Error::new(error.reason, message).next(next)).into_response();
    }
    let wanted = request.uri.path_and_query();
    let wanted = wanted.map_or("/", |wanted| wanted.as_str());
    let query = FormData::default().query_with("next", wanted);
    Redirect::to(&format!("/sign-in{query}")).into_response()
}
