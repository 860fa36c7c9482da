//! Who is asking. Every page but those for signing in begins here.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Query},
    http::request::Parts,
    response::{IntoResponse, Redirect, Response},
};
use paddock_api::{
    Channel, Error,
    interactions::{CardState, ListCardsRequest},
    policy::{GetCallerRequest, Role, identity::Kind},
};
use paddock_trust::{Class, Reason};

use crate::{Site, fault::Fault, fields::Fields, names::Names, session::Session};

/// Past this, the count of waiting cards is given as "more".
pub const COUNTED: usize = 9;

pub struct Visit {
    /// With the person's own credential.
    pub api: Channel,
    pub site: Arc<Site>,
    pub person: String,
    /// It decides only which buttons are offered. The services decide what is done.
    pub role: Role,
    pub names: Names,
    pub waiting: usize,
    pub path: String,
    pub query: Fields,
}

impl Visit {
    pub fn may_approve(&self) -> bool {
        self.role >= Role::Approver
    }

    async fn begin(parts: &Parts, site: &Arc<Site>) -> Result<Self, Error> {
        let token = parts
            .extensions
            .get::<Session>()
            .and_then(|session| session.token.clone());
        let token = token.ok_or_else(|| Error::plain(Reason::CredentialMissing))?;
        let api = site.api.as_caller(&token);
        let caller = api
            .policy()
            .get_caller(GetCallerRequest {})
            .await?
            .into_inner()
            .identity
            .unwrap_or_default();
        let Some(Kind::Person(person)) = caller.kind else {
            return Err(Error::plain(Reason::CredentialInvalid));
        };
        let pending = ListCardsRequest {
            state: CardState::Pending.into(),
            page_size: COUNTED as i32 + 1,
            ..Default::default()
        };
        let (names, pending) = tokio::join!(Names::load(&api), async {
            api.cards().list_cards(pending).await
        });
        Ok(Self {
            names: names?,
            // A page about something else still works while cards cannot be read.
            waiting: pending.map_or(0, |page| page.into_inner().cards.len()),
            query: Query::try_from_uri(&parts.uri)
                .map(|Query(fields)| fields)
                .unwrap_or_default(),
            path: parts.uri.path().into(),
            role: person.role(),
            person: caller.id,
            site: site.clone(),
            api,
        })
    }
}

impl FromRequestParts<Arc<Site>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Response> {
        Self::begin(parts, site)
            .await
            .map_err(|error| match error.reason.class() {
                Class::Unauthenticated if parts.method.is_safe() => Redirect::to(&format!(
                    "/sign-in{}",
                    Fields::default().with(
                        "next",
                        parts.uri.path_and_query().map_or("/", |own| own.as_str())
                    )
                ))
                .into_response(),
                Class::Unauthenticated => Fault(
                    Error::new(
                        error.reason,
                        "you have been signed out, so nothing was done",
                    )
                    .next("go back, and reload that page to sign in again"),
                )
                .into_response(),
                _ => Fault(error).into_response(),
            })
    }
}
