//! An error of the API, as a page or as a note on one.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use paddock_api::Error;
use paddock_trust::{Class, Reason};

use crate::{frame, parts::sentence};

pub struct Fault(pub Error);

pub type Page = Result<Response, Fault>;

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl Fault {
    pub fn status(&self) -> StatusCode {
        match self.0.reason.class() {
            _ if self.0.reason == Reason::NotFoundOrDenied => StatusCode::NOT_FOUND,
            Class::Unauthenticated | Class::Denied => StatusCode::FORBIDDEN,
            Class::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Class::NotFound => StatusCode::NOT_FOUND,
            Class::Exists | Class::Precondition | Class::Contested => StatusCode::CONFLICT,
            Class::Exhausted if self.0.reason != Reason::Overloaded => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Class::Exhausted | Class::Deadline | Class::Unavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Class::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    pub fn note(&self) -> Markup {
        html! {
            p.note.bad role="alert" {
                strong { (sentence(&self.0.message)) }
                @if let Some(next) = &self.0.next { " " (sentence(next)) }
                " " code.quiet { (self.0.reason) }
            }
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let title = if self.status() == StatusCode::NOT_FOUND {
            "Not found"
        } else {
            "That did not work"
        };
        (
            self.status(),
            frame::alone(
                title,
                frame::Role::Other,
                html! { (self.note()) p { a href="/" { "Back to the inbox" } } },
            ),
        )
            .into_response()
    }
}
