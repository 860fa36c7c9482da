//! Filters, fields and buttons.

use std::fmt::Display;

use maud::{Markup, Render, html};
use paddock_trust::{AnyId, Id};
use strum::VariantArray;

use super::text::with_spaces;
use crate::form::FormData;

const REQUEST_ID_FIELD: &str = "once";

/// One option of a drop-down list.
#[derive(Clone)]
pub struct SelectOption {
    pub value: String,
    pub label: String,
}

impl SelectOption {
    pub fn new(value: impl Into<String>, label: impl Into<String>) -> Self {
        Self {
            value: value.into(),
            label: label.into(),
        }
    }

    /// Makes an option whose label is its value.
    pub fn plain(value: impl Display) -> Self {
        Self::new(value.to_string(), value.to_string())
    }

    /// Makes an option for each value of one of the API's enums, except the unspecified one.
    pub fn for_enum<T: VariantArray + Display>() -> impl Iterator<Item = Self> {
        let specified = T::VARIANTS[1..].iter();
        specified.map(|value| Self::new(value.to_string(), with_spaces(value)))
    }
}

/// Renders the form that filters a list.
pub fn filters(fields: Markup) -> Markup {
    html! {
        form.filters method="get" {
            (fields)
            button { "Show" }
        }
    }
}

/// Renders a drop-down list for the field `name`, with the value in `query` selected.
pub fn select(
    query: &FormData,
    name: &str,
    label: &str,
    options: impl IntoIterator<Item = SelectOption>,
) -> Markup {
    html! {
        div.field {
            label for=(name) { (label) }
            select id=(name) name=(name) {
                @for choice in options {
                    option value=(choice.value) selected[query.has(name, &choice.value)] {
                        (choice.label)
                    }
                }
            }
        }
    }
}

/// Renders a drop-down list whose first option is "any".
pub fn select_or_any(
    query: &FormData,
    name: &str,
    label: &str,
    options: impl IntoIterator<Item = SelectOption>,
) -> Markup {
    let any = SelectOption::new("", "any");
    select(query, name, label, [any].into_iter().chain(options))
}

/// Renders a field for a whole id.
pub fn id_field(query: &FormData, name: &str, label: &str) -> Markup {
    html! {
        div.field {
            label for=(name) { (label) }
            input id=(name) name=(name) value=(query.get(name))
                placeholder="Its whole id"
                pattern=r"\s*[0-9a-fA-F\-]{36}\s*"
                title="The whole id, which is on its own page"
                spellcheck="false"
                autocomplete="off";
        }
    }
}

/// Renders a hidden field with a new request id, so that a form that is sent twice counts once.
pub fn request_id_field() -> Markup {
    html! { input type="hidden" name=(REQUEST_ID_FIELD) value=(AnyId::generate()); }
}

/// Reads the id that [`request_id_field`] put in a form.
pub fn request_id(form: &FormData) -> String {
    form.get(REQUEST_ID_FIELD)
}

/// A button that posts a form of its own.
pub struct ActionButton<'a> {
    url: &'a str,
    label: &'a str,
    hidden_fields: Vec<Markup>,
    confirmation: Option<String>,
}

impl<'a> ActionButton<'a> {
    /// Makes a button that posts `action` to `url`, in the field `do`.
    pub fn new(url: &'a str, action: &str, label: &'a str) -> Self {
        let button = Self {
            url,
            label,
            hidden_fields: Vec::new(),
            confirmation: None,
        };
        button.field("do", action)
    }

    /// Adds a hidden field to the form.
    pub fn field(mut self, name: &str, value: impl Display) -> Self {
        let field = html! { input type="hidden" name=(name) value=(value); };
        self.hidden_fields.push(field);
        self
    }

    /// Marks the button as dangerous, and has the browser ask `question` before it posts.
    pub fn confirm(mut self, question: impl Into<String>) -> Self {
        self.confirmation = Some(question.into());
        self
    }
}

impl Render for ActionButton<'_> {
    fn render(&self) -> Markup {
        let confirmation = self.confirmation.as_deref();
        html! {
            form.inline method="post" action=(self.url) data-confirm=[confirmation] {
                @for field in &self.hidden_fields { (field) }
                button.danger[confirmation.is_some()] { (self.label) }
            }
        }
    }
}
