//! The pieces that pages are made of.

use std::{
    fmt::Display,
    sync::LazyLock,
    time::{Duration, UNIX_EPOCH},
};

use maud::{Markup, html};
use paddock_api::{
    Time,
    common::{Disposition, Preset, SourceTrust, Text},
    runs::{Run, RunStatus, StopReason, Verdict},
};
use paddock_display::amounts::Gauge;
use paddock_trust::{AnyId, Id};
use prost_types::Timestamp;
use regex_lite::Regex;
use strum::VariantArray;

use crate::fields::Fields;

pub const PAGE: i32 = 50;

#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|\\r\b)+").unwrap());

/// Text that anyone may have written. What was hidden in it is spelled out and marked, and it cannot reorder what is around it.
pub fn words(text: &str) -> Markup {
    let text = paddock_text::inert(text);
    let mut parts = Vec::new();
    let mut from = 0;
    for found in text
        .contains('\\')
        .then(|| ESCAPE.find_iter(&text))
        .into_iter()
        .flatten()
    {
        parts.push((&text[from..found.start()], found.as_str()));
        from = found.end();
    }
    html! { bdi.words { @for (plain, escape) in parts { (plain) mark title="A hidden character" { (escape) } } (&text[from..]) } }
}

pub fn is_untrusted(stamp: Option<&SourceTrust>) -> bool {
    stamp.is_some_and(|stamp| stamp.disposition() != Disposition::Promoted)
}

/// On one line, with its mark.
pub fn line(text: &Option<Text>) -> Markup {
    let Text {
        text, source_trust, ..
    } = text.clone().unwrap_or_default();
    html! { @if is_untrusted(source_trust.as_ref()) { (tag("warn", "untrusted")) } (words(&text)) }
}

/// In a box that says whether it can be trusted.
pub fn block(text: &Option<Text>) -> Markup {
    let Text {
        text, source_trust, ..
    } = text.clone().unwrap_or_default();
    html! { @if !text.is_empty() { (boxed(is_untrusted(source_trust.as_ref()), html! { div.text { (words(&text)) } })) } }
}

pub fn boxed(is_untrusted: bool, content: Markup) -> Markup {
    html! {
        @if is_untrusted {
            div.untrusted { p.label { "Untrusted: an outsider may have chosen these words" } (content) }
        } @else { (content) }
    }
}

pub fn spaced(word: impl Display) -> String {
    word.to_string().replace('_', " ")
}

pub fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// One of Paddock's own messages, with what it has in backticks as code.
pub fn prose(text: &str) -> Markup {
    html! { @for (number, part) in paddock_text::inert(text).split('`').enumerate() { @if number % 2 == 0 { (part) } @else { code { (part) } } } }
}

pub fn sentence(text: &str) -> Markup {
    prose(&format!("{}.", capital(text.trim_end_matches('.'))))
}

/// The end of an id, since ids that were made together begin alike.
pub fn short(id: &str) -> &str {
    id.get(id.len().saturating_sub(8)..).unwrap_or(id)
}

pub fn link(section: &str, id: &str) -> Markup {
    html! { @if !id.is_empty() { a.id href={ "/" (section) "/" (id) } { (short(id)) } } }
}

pub fn tag(tone: &str, word: impl Display) -> Markup {
    html! { span.tag.(tone) { (spaced(word)) } }
}

pub fn verdict(verdict: Verdict) -> Markup {
    match verdict {
        Verdict::Unspecified => html! {},
        Verdict::Approve => tag("good", verdict),
        Verdict::Reject => tag("bad", verdict),
        _ => tag("warn", verdict),
    }
}

pub fn run_state(run: &Run) -> Markup {
    match run.status() {
        RunStatus::Running if run.halt() != StopReason::Unspecified => tag("warn", "halted"),
        RunStatus::Running => tag("busy", run.status()),
        RunStatus::Succeeded => tag("good", run.status()),
        RunStatus::Failed | RunStatus::TimedOut => tag("bad", run.status()),
        status => tag("plain", status),
    }
}

pub fn trust(preset: Preset, tainted: bool) -> Markup {
    html! {
        @match preset {
            Preset::Unspecified => {},
            Preset::Standard => span.tag.plain { (preset) },
            Preset::LowTrustReview => span.tag.busy title="Contained" { (preset) },
        }
        @if tainted { " " (tag("warn", "tainted")) }
    }
}

pub fn outcome(allowed: bool, reason: &str) -> Markup {
    html! { @if allowed { (tag("good", "allowed")) } @else if reason == "approval_required" { (tag("warn", "held for a person")) } @else { (tag("bad", "refused")) " " code { (reason) } } }
}

fn iso(time: Timestamp) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Time::from(time).since(Time(0))).to_string()
}

/// The script turns it into how long ago that was.
pub fn ago(time: Option<Timestamp>) -> Markup {
    html! { @if let Some(time) = time.map(iso) { time datetime=(time) title=(time) data-show="ago" { (time[..19].replace('T', " ")) "Z" } } }
}

/// The script turns it into local time.
pub fn moment(time: Option<Timestamp>) -> Markup {
    html! { @if let Some(time) = time.map(iso) { time datetime=(time) title=(time) data-show="clock" { (time[..19].replace('T', " ")) "Z" } } }
}

/// The script counts it down, by the server's clock.
pub fn left(until: Timestamp) -> Markup {
    let seconds = Time::from(until).since(Time::now()).as_secs();
    html! { time datetime=(iso(until)) data-left=(seconds) { (humantime::format_duration(Duration::from_secs(seconds))) " left" } }
}

/// With the thousands set apart.
pub fn figures(gauge: &Gauge) -> String {
    let grouped = |word: &str| match word.parse::<u64>() {
        Ok(_) => word
            .as_bytes()
            .rchunks(3)
            .rev()
            .map(String::from_utf8_lossy)
            .collect::<Vec<_>>()
            .join(","),
        Err(_) => word.into(),
    };
    gauge
        .to_string()
        .split(' ')
        .map(grouped)
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn gauge(gauge: &Gauge) -> Markup {
    let percent = gauge
        .limit
        .map(|limit| u128::from(gauge.spent) * 100 / u128::from(limit.max(1)));
    html! {
        div.gauge {
            span { (capital(gauge.name)) } span.quiet { (figures(gauge)) }
            @if let Some(percent) = percent { (bar(match percent { 100.. => "bad", 80.. => "warn", _ => "busy" }, gauge.spent, gauge.limit.unwrap_or(0))) }
        }
    }
}

/// Its figures stand beside it as text.
pub fn bar(tone: &str, part: u64, whole: u64) -> Markup {
    let width =
        (part as f64 * 100.0 / whole.max(1) as f64).clamp(if part > 0 { 0.7 } else { 0.0 }, 100.0);
    html! { svg.bar.(tone) aria-hidden="true" { rect width=(format!("{width:.1}%")) height="100%" rx="3" {} } }
}

pub fn heading(title: &str, about: &str) -> Markup {
    html! { header.top { h1 { (title) } p.quiet { (about) } } }
}

pub fn empty(title: &str, about: &str) -> Markup {
    html! { div.empty { p { strong { (title) } } p.quiet { (prose(about)) } } }
}

/// On a narrow screen, it scrolls sideways.
pub fn table(label: &str, columns: &[&str], rows: Markup) -> Markup {
    html! {
        div.table role="region" aria-label=(label) tabindex="0" {
            table { thead { tr { @for column in columns { th scope="col" { (column) } } } } tbody { (rows) } }
        }
    }
}

pub fn more(query: &Fields, name: &str, token: &str, label: &str) -> Markup {
    html! { @if !token.is_empty() { p.more { a.button rel="next" href=(query.with(name, token)) { (label) } } } }
}

pub fn filters(fields: Markup) -> Markup {
    html! { form.filters method="get" { (fields) button { "Show" } } }
}

/// Each option is a value and its label.
pub fn select(
    query: &Fields,
    (name, label): (&str, &str),
    options: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Markup {
    html! {
        div.field {
            label for=(name) { (label) }
            select id=(name) name=(name) { @for (value, text) in options { option value=(value.as_ref()) selected[query.has(name, value.as_ref())] { (text.as_ref()) } } }
        }
    }
}

pub fn or_any(
    options: impl IntoIterator<Item = (String, String)>,
) -> impl Iterator<Item = (String, String)> {
    [(String::new(), "any".into())].into_iter().chain(options)
}

/// An API enum's values, as options.
pub fn variants<T: VariantArray + Display>() -> impl Iterator<Item = (String, String)> {
    T::VARIANTS[1..]
        .iter()
        .map(|value| (value.to_string(), spaced(value)))
}

pub fn id_field(query: &Fields, name: &str, label: &str) -> Markup {
    html! { div.field { label for=(name) { (label) } input id=(name) name=(name) value=(query.get(name)) placeholder="Its whole id" pattern=r"\s*[0-9a-fA-F\-]{36}\s*" title="The whole id, which is on its own page" spellcheck="false" autocomplete="off"; } }
}

/// Makes a form that is sent twice count once.
pub fn once() -> Markup {
    html! { input type="hidden" name="once" value=(AnyId::generate()); }
}

/// A button that is a form of its own.
pub fn action(to: &str, fields: &[(&str, &str)], label: &str, confirm: Option<&str>) -> Markup {
    html! {
        form.inline method="post" action=(to) data-confirm=[confirm] {
            @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
            button.danger[confirm.is_some()] { (label) }
        }
    }
}
