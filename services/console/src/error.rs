//! Shows an error of the API, as a page of its own or as a note on another page.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use paddock_api::Error;
use paddock_trust::{Class, Reason};

use crate::{
    layout::{self, PageKind},
    widgets::text::sentence,
};

/// An error that a handler can return, and that becomes an error page.
pub struct PageError(pub Error);

pub type PageResult = Result<Response, PageError>;

impl<E: Into<Error>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl PageError {
    pub fn status(&self) -> StatusCode {
        let reason = self.0.reason;
        match reason.class() {
            _ if reason == Reason::NotFoundOrDenied => StatusCode::NOT_FOUND,
            Class::Exhausted if reason == Reason::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            Class::Unauthenticated | Class::Denied => StatusCode::FORBIDDEN,
            Class::Invalid | Class::Exhausted => StatusCode::UNPROCESSABLE_ENTITY,
            Class::NotFound => StatusCode::NOT_FOUND,
            Class::Exists | Class::Precondition | Class::Contested => StatusCode::CONFLICT,
            Class::Deadline | Class::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Class::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// Renders the error as a note, with the way forward and the reason's code.
    pub fn note(&self) -> Markup {
        let error = &self.0;
        html! {
            p.note.bad role="alert" {
                strong { (sentence(&error.message)) }
                @if let Some(next) = &error.next { " " (sentence(next)) }
                " " code.quiet { (error.reason) }
            }
        }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let title = match self.status() {
            StatusCode::NOT_FOUND => "Not found",
            _ => "That did not work",
        };
        let content = html! {
            (self.note())
            p { a href="/" { "Back to the inbox" } }
        };
        let page = layout::without_navigation(title, PageKind::Other, content);
        (self.status(), page).into_response()
    }
}
