//! Text: what agents and outsiders wrote, Paddock's own messages, and ids.

use std::{fmt::Display, sync::LazyLock};

use maud::{Markup, html};
use paddock_api::common::{SourceTrust, Text};
use regex_lite::Regex;

use super::tags::{Tone, tag};

const SHORT_ID_LENGTH: usize = 8;

/// Matches a run of the escapes that [`paddock_text::inert`] writes for hidden characters.
#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static ESCAPES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|\\r\b)+").unwrap());

/// Renders text that anyone may have written.
///
/// Its hidden characters are spelled out and marked, and it cannot reorder the text around it.
pub fn inert_text(text: &str) -> Markup {
    let text = paddock_text::inert(text);
    let mut pieces = Vec::new();
    let mut position = 0;
    // Most text has no escape, and this check is much faster than the pattern.
    if text.contains('\\') {
        for escapes in ESCAPES.find_iter(&text) {
            pieces.push(html! {
                (&text[position..escapes.start()])
                mark title="A hidden character" { (escapes.as_str()) }
            });
            position = escapes.end();
        }
    }
    html! {
        bdi.words {
            @for piece in pieces { (piece) }
            (&text[position..])
        }
    }
}

/// Renders stored text within a line, after a tag if it is untrusted.
pub fn stamped_inline(text: &Option<Text>) -> Markup {
    let text = text.clone().unwrap_or_default();
    html! {
        @if is_quarantined(text.source_trust.as_ref()) { (tag(Tone::Warn, "untrusted")) }
        (inert_text(&text.text))
    }
}

/// Renders stored text as a block, in a labelled box if it is untrusted.
pub fn stamped_block(text: &Option<Text>) -> Markup {
    match text {
        Some(text) if !text.text.is_empty() => {
            let content = html! { div.text { (inert_text(&text.text)) } };
            box_if_untrusted(text.source_trust.as_ref(), content)
        }
        _ => html! {},
    }
}

/// Puts `content` in a box that says that it is untrusted, if its `stamp` says so.
pub fn box_if_untrusted(stamp: Option<&SourceTrust>, content: Markup) -> Markup {
    if is_quarantined(stamp) {
        untrusted_box(content)
    } else {
        content
    }
}

/// Puts `content` in a box that says that it is untrusted.
pub fn untrusted_box(content: Markup) -> Markup {
    html! {
        div.untrusted {
            p.label { "Untrusted: an outsider may have chosen these words" }
            (content)
        }
    }
}

fn is_quarantined(stamp: Option<&SourceTrust>) -> bool {
    stamp.is_some_and(SourceTrust::is_quarantined)
}

/// Renders one of Paddock's own messages, with what it has between backticks as code.
pub fn prose(text: &str) -> Markup {
    let text = paddock_text::inert(text);
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 0 { (part) } @else { code { (part) } }
        }
    }
}

/// Renders one of Paddock's own messages with a capital letter and a full stop.
pub fn sentence(text: &str) -> Markup {
    prose(&format!("{}.", capitalize(text.trim_end_matches('.'))))
}

pub fn capitalize(text: &str) -> String {
    let mut letters = text.chars();
    match letters.next() {
        Some(first) => first.to_uppercase().chain(letters).collect(),
        None => String::new(),
    }
}

/// Writes a name such as `in_progress` with spaces in place of its underscores.
pub fn with_spaces(name: impl Display) -> String {
    name.to_string().replace('_', " ")
}

/// Returns the end of an id. Ids that were made at about the same time begin alike.
pub fn short_id(id: &str) -> &str {
    let start = id.len().saturating_sub(SHORT_ID_LENGTH);
    id.get(start..).unwrap_or(id)
}

/// Renders a run's short id as a link to its page, or nothing if the id is empty.
pub fn run_link(id: &str) -> Markup {
    id_link("/runs/", id)
}

/// Renders an issue's short id as a link to its page, or nothing if the id is empty.
pub fn issue_link(id: &str) -> Markup {
    id_link("/issues/", id)
}

fn id_link(path: &str, id: &str) -> Markup {
    html! {
        @if !id.is_empty() {
            a.id href={ (path) (id) } { (short_id(id)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::common::Disposition;

    use super::*;

    #[test]
    fn markup_is_escaped_and_hidden_characters_are_marked() {
        assert_eq!(
            inert_text("<b>\u{202e}x").into_string(),
            "<bdi class=\"words\">&lt;b&gt;<mark title=\"A hidden character\">\\u202e</mark>x</bdi>"
        );
    }

    #[test]
    fn a_message_becomes_a_sentence_with_code() {
        let html = sentence("run `paddock logs`").into_string();
        assert_eq!(html, "Run <code>paddock logs</code>.");
    }

    #[test]
    fn stamped_text_is_boxed_unless_it_was_promoted() {
        let mut stamp = SourceTrust::default();
        let boxed = box_if_untrusted(Some(&stamp), html! { "x" });
        assert!(boxed.into_string().starts_with("<div class=\"untrusted\">"));

        stamp.set_disposition(Disposition::Promoted);
        let promoted = box_if_untrusted(Some(&stamp), html! { "x" });
        assert_eq!(promoted.into_string(), "x");
    }
}
