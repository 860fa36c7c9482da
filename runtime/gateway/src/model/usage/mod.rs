//! Reads what a model call used from the provider's own figures, as its response goes by.

mod events;
mod figures;
mod framing;

use paddock_api::json::check_values;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

pub use self::{
    figures::{Reported, Tokens},
    framing::read_response,
};
use super::{
    endpoint::Format,
    features::walk::{JsonObject, as_list},
};

/// What is known about a call's usage once its response has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Used {
    /// The provider did no work that it charges for.
    Nothing,
    /// The provider has given its final figures.
    Reported(Reported),
    /// The figures are missing. It has the provider's count of the input, if there was one.
    Unknown(Option<Tokens>),
}

/// Collects the usage figures from one response.
pub struct UsageReader {
    format: Format,
    /// These are running totals, so a later figure replaces an earlier one.
    figures: JsonObject,
    /// Whether no output has come since the latest figures.
    figures_are_current: bool,
    /// Whether the model has finished, so that the figures are the last.
    is_final: bool,
    has_output: bool,
    used_nothing: bool,
    /// The name of the error that the provider sent in place of the rest of its answer.
    error: Option<String>,
}

impl UsageReader {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            figures: JsonObject::new(),
            figures_are_current: false,
            is_final: false,
            has_output: false,
            used_nothing: false,
            error: None,
        }
    }

    /// Records that the provider is known to have done no work.
    pub fn set_nothing_used(&mut self) {
        self.used_nothing = true;
    }

    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub fn used(&self) -> Used {
        if self.used_nothing {
            return Used::Nothing;
        }
        let figures = Value::Object(self.figures.clone());
        let reported = figures::read(self.format, &figures);
        match reported {
            Some(reported) if self.is_final => Used::Reported(reported),
            _ if self.error.is_some() && !self.has_output => Used::Nothing,
            _ => {
                let input = reported.map(|reported| reported.tokens);
                Used::Unknown(input.filter(|tokens| tokens.all_input() > 0))
            }
        }
    }

    /// Reads the data of one event of a stream.
    fn read_event_data(&mut self, data: &str) {
        if data.trim() == "[DONE]" {
            return self.read_end();
        }
        // Most events are a few more words of text, and need no parsing.
        let is_more_output = self.has_output
            && !self.figures_are_current
            && !data.contains("usage")
            && !data.contains("error");
        if is_more_output || data.trim().is_empty() {
            return;
        }
        match parse(data.as_bytes()) {
            Some(event) => self.read_event(&event),
            None => self.note_output(),
        }
    }

    /// Reads a response that is one JSON value.
    fn read_whole(&mut self, body: &[u8]) {
        let Some(body) = parse(body) else {
            return;
        };
        for part in as_list(&body) {
            self.read_event(part);
        }
        self.is_final |= self.figures_are_current;
    }

    /// Records that a stream has come to its proper end.
    fn read_end(&mut self) {
        // Some servers send their figures beside a choice that they never mark as finished.
        if self.format == Format::Chat {
            self.is_final |= self.figures_are_current;
        }
    }

    fn read_error(&mut self, name: &str) {
        self.error = Some(events::plain_name(name));
        self.read_end();
    }

    fn read_event(&mut self, event: &Value) {
        if events::is_output(self.format, event) {
            self.note_output();
        }
        if let Some(figures) = events::figures_in(event) {
            for (name, value) in figures {
                // Some servers repeat earlier figures as zeros.
                let is_blank = value.is_null() || (*value == 0 && self.figures.contains_key(name));
                if !is_blank {
                    self.figures.insert(name.clone(), value.clone());
                }
            }
            self.figures_are_current = true;
            self.is_final |= events::is_last(self.format, event);
        }
        if let Some(name) = events::error_name(event) {
            self.read_error(name);
        }
    }

    fn note_output(&mut self) {
        self.has_output = true;
        self.figures_are_current = false;
        self.is_final = false;
    }
}

/// Parses a response or an event.
///
/// If it has too many values to hold, as with long lists of probabilities, only its usage is kept.
fn parse(text: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct OnlyUsage<'a> {
        #[serde(borrow, alias = "usageMetadata")]
        usage: &'a RawValue,
    }

    if check_values("response", text).is_ok() {
        return serde_json::from_slice(text).ok();
    }
    let only_usage: OnlyUsage = serde_json::from_slice(text).ok()?;
    let usage = only_usage.usage.get();
    check_values("usage", usage.as_bytes()).ok()?;
    let usage: Value = serde_json::from_str(usage).ok()?;
    Some(json!({"usage": usage}))
}

#[cfg(test)]
mod tests;
