//! Prints results, either as JSON or as text for people.
//!
//! Results go to standard output, and everything else to standard error. Text for people is made
//! inert first, so that nothing an agent wrote can control the terminal.

mod text;

use std::{
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write, stderr, stdout},
};

use anyhow::Result;
use paddock_api::json;
use paddock_text::inert;
use prost::{Message, Name};
use serde_json::Value;

pub use self::text::{EMPTY_CELL, cell, describe, quoted};

/// Prints a line on standard error. A failure is ignored, since there is nowhere to report it.
pub fn note(line: impl Display) {
    let _ = writeln!(stderr(), "{line}");
}

/// Prints a line on standard output. It is not an error if the reader has left, as `head` does.
pub fn line(line: impl Display) -> Result<()> {
    match writeln!(stdout(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes bytes to standard output exactly as they are, and flushes it.
pub fn raw(bytes: &[u8]) -> io::Result<()> {
    let mut out = stdout().lock();
    out.write_all(bytes)?;
    out.flush()
}

/// Prints bytes that an agent wrote: unchanged to a file or a pipe, and inert to a terminal.
pub fn untrusted_bytes(bytes: &[u8]) -> Result<()> {
    if stdout().is_terminal() {
        return line(inert(String::from_utf8_lossy(bytes).trim_end()));
    }
    Ok(raw(bytes)?)
}

/// Turns off GitHub Actions' workflow commands until it is dropped.
///
/// Actions obeys lines such as `::add-mask::` in a step's output, and an agent could print them.
pub struct WorkflowCommandsOff {
    /// The random word that turns them on again. There is none outside GitHub Actions.
    resume_token: Option<String>,
}

impl WorkflowCommandsOff {
    pub fn new() -> Self {
        let mut resume_token = None;
        if std::env::var_os("GITHUB_ACTIONS").is_some()
            && let Ok(random) = paddock_keys::random::<16>()
        {
            let token = hex::encode(random);
            note(format_args!("::stop-commands::{token}"));
            resume_token = Some(token);
        }
        Self { resume_token }
    }
}

impl Drop for WorkflowCommandsOff {
    fn drop(&mut self) {
        if let Some(token) = &self.resume_token {
            note(format_args!("\n::{token}::"));
        }
    }
}

/// Prints the API's messages. With `json`, every method prints them whole, as one line of JSON.
///
/// Where a method takes `fields` or `columns`, each is a path as [`cell`] describes.
#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
}

impl Printer {
    /// Prints every field that has a value.
    pub fn details<M: Message + Name + Default>(self, message: Option<M>) -> Result<()> {
        self.value(&json::of(&message.unwrap_or_default())?)
    }

    /// Like [`Self::details`], for a value that is not one of the API's messages.
    pub fn value(self, value: &Value) -> Result<()> {
        if self.json {
            line(value)
        } else {
            line(describe(value, 0).trim_end())
        }
    }

    /// Prints only the given fields, on one line.
    pub fn brief<M: Message + Name + Default>(
        self,
        message: Option<M>,
        fields: &[&str],
    ) -> Result<()> {
        let value = json::of(&message.unwrap_or_default())?;
        if self.json {
            return line(value);
        }
        let cells: Vec<String> = fields
            .iter()
            .map(|field| cell(&value, field))
            .filter(|cell| cell != EMPTY_CELL)
            .collect();
        line(cells.join("  "))
    }

    /// Prints the details of each message in turn.
    pub fn each<M: Message + Name>(self, messages: &[M]) -> Result<()> {
        let values = to_json(messages)?;
        if self.json {
            return line(Value::from(values));
        }
        for value in &values {
            line(describe(value, 0))?;
        }
        Ok(())
    }

    /// Prints a table with one row for each message.
    pub fn table<M: Message + Name>(self, messages: &[M], columns: &[&str]) -> Result<()> {
        self.rows(to_json(messages)?, columns)
    }

    /// Like [`Self::table`], for values that are not the API's messages.
    pub fn rows(self, values: Vec<Value>, columns: &[&str]) -> Result<()> {
        if self.json {
            return line(Value::from(values));
        }
        if values.is_empty() {
            note("none");
            return Ok(());
        }
        for row in text::table(&values, columns) {
            line(row)?;
        }
        Ok(())
    }
}

pub fn to_json<M: Message + Name>(messages: &[M]) -> paddock_api::Result<Vec<Value>> {
    messages.iter().map(json::of).collect()
}
