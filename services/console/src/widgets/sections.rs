//! The larger parts of a page: its heading, its tables, and what stands in for an empty list.

use maud::{Markup, html};

use super::text::prose;
use crate::form::FormData;

/// How many rows a long table has on each page.
pub const PAGE_SIZE: i32 = 50;

pub fn heading(title: &str, description: &str) -> Markup {
    html! {
        header.top {
            h1 { (title) }
            p.quiet { (description) }
        }
    }
}

/// Renders what a page shows in place of an empty list.
pub fn empty_state(title: &str, advice: &str) -> Markup {
    html! {
        div.empty {
            p { strong { (title) } }
            p.quiet { (prose(advice)) }
        }
    }
}

/// Renders a table, which scrolls sideways on a narrow screen.
pub fn table(label: &str, columns: &[&str], rows: Markup) -> Markup {
    html! {
        div.table role="region" aria-label=(label) tabindex="0" {
            table {
                thead {
                    tr {
                        @for column in columns { th scope="col" { (column) } }
                    }
                }
                tbody { (rows) }
            }
        }
    }
}

/// Renders a link to this page with `token` in the query's field `name`, unless `token` is empty.
pub fn next_page_link(query: &FormData, name: &str, token: &str, label: &str) -> Markup {
    html! {
        @if !token.is_empty() {
            p.more {
                a.button rel="next" href=(query.query_with(name, token)) { (label) }
            }
        }
    }
}
