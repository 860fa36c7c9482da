//! Prints results, as JSON or for people. Whatever is printed for people is made inert first.

use std::{
    fmt::Display,
    io::{ErrorKind, IsTerminal, Write, stderr, stdout},
};

use anyhow::Result;
use paddock_api::json;
use paddock_text::{inert, inert_line};
use prost::{Message, Name};
use serde_json::Value;

const MAX_CELL: usize = 72;
/// A longer cell pushes the rest of its own row aside, and no other.
const MAX_PADDING: usize = 80;

/// A line on standard error. If that is closed, there is nobody to tell.
pub fn note(line: impl Display) {
    let _ = writeln!(stderr(), "{line}");
}

/// A line on standard output. A reader that has seen enough, such as `head`, is not a failure.
pub fn line(line: impl Display) -> Result<()> {
    match writeln!(stdout(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// As they are for a file or a pipe, and inert for a terminal.
pub fn untrusted_bytes(bytes: &[u8]) -> Result<()> {
    if stdout().is_terminal() {
        return line(inert(String::from_utf8_lossy(bytes).trim_end()));
    }
    Ok(stdout().write_all(bytes).and_then(|()| stdout().flush())?)
}

/// GitHub Actions obeys lines such as `::add-mask::` in a step's output, but not while this lives.
pub struct WorkflowCommandsOff(Option<String>);

impl WorkflowCommandsOff {
    pub fn new() -> Self {
        let word = std::env::var_os("GITHUB_ACTIONS")
            .and_then(|_| paddock_keys::random::<16>().ok())
            .map(hex::encode);
        Self(word.inspect(|word| note(format_args!("::stop-commands::{word}"))))
    }
}

impl Drop for WorkflowCommandsOff {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|word| note(format_args!("\n::{word}::")));
    }
}

#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
}

impl Printer {
    /// Every field that has a value.
    pub fn details<M: Message + Name + Default>(self, message: Option<M>) -> Result<()> {
        self.value(&json::of(&message.unwrap_or_default())?)
    }

    pub fn value(self, value: &Value) -> Result<()> {
        if self.json {
            line(value)
        } else {
            line(describe(value, 0).trim_end())
        }
    }

    /// For people, only the named fields, on one line.
    pub fn brief<M: Message + Name + Default>(
        self,
        message: Option<M>,
        fields: &[&str],
    ) -> Result<()> {
        let value = json::of(&message.unwrap_or_default())?;
        let cells: Vec<_> = fields
            .iter()
            .map(|field| cell(&value, field))
            .filter(|cell| cell != "-")
            .collect();
        if self.json {
            line(value)
        } else {
            line(cells.join("  "))
        }
    }

    /// For people, each one's details in turn.
    pub fn each<M: Message + Name>(self, messages: &[M]) -> Result<()> {
        let values: Vec<_> = messages.iter().map(json::of).collect::<Result<_, _>>()?;
        if self.json {
            line(Value::from(values))
        } else {
            values.iter().try_for_each(|value| line(describe(value, 0)))
        }
    }

    /// A column is a field, or a path of fields joined by `/`, in which `*` is the only field there.
    pub fn table<M: Message + Name>(self, messages: &[M], columns: &[&str]) -> Result<()> {
        let values: Vec<_> = messages.iter().map(json::of).collect::<Result<_, _>>()?;
        if self.json {
            return line(Value::from(values));
        }
        if values.is_empty() {
            note("none");
            return Ok(());
        }
        let heading = |column: &&str| {
            column
                .rsplit('/')
                .next()
                .unwrap_or(column)
                .trim_end_matches("_id")
                .to_uppercase()
        };
        let rows = values
            .iter()
            .map(|value| columns.iter().map(|column| cell(value, column)).collect());
        let rows: Vec<Vec<String>> = [columns.iter().map(heading).collect()]
            .into_iter()
            .chain(rows)
            .collect();
        let widths: Vec<_> = (0..columns.len())
            .map(|i| {
                rows.iter()
                    .map(|row| row[i].chars().count())
                    .max()
                    .unwrap_or(0)
                    .min(MAX_PADDING)
            })
            .collect();
        rows.iter().try_for_each(|row| {
            line(
                row.iter()
                    .zip(&widths)
                    .map(|(cell, width)| format!("{cell:width$}  "))
                    .collect::<String>()
                    .trim_end(),
            )
        })
    }
}

fn is_quarantined(stamp: &Value) -> bool {
    stamp["disposition"] == "quarantined"
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "" || other == false,
    }
}

fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(scalar).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

pub fn cell(row: &Value, column: &str) -> String {
    let step = |value, key| {
        if key == "*" {
            Value::as_object(value)?.values().next()
        } else {
            Value::get(value, key)
        }
    };
    let Some(value) = column
        .split('/')
        .try_fold(row, step)
        .filter(|value| !is_blank(value))
    else {
        return "-".into();
    };
    let is_untrusted = is_quarantined(&row[format!("{column}_source_trust")])
        || (column.starts_with("payload/") && is_quarantined(&row["source_trust"]));
    let mut text = format!(
        "{}{}",
        if is_untrusted { "[untrusted] " } else { "" },
        inert_line(&scalar(value))
    );
    // A card's payload is what a person says yes to, so it is never cut.
    let is_whole = value.is_array() || column.starts_with("payload/");
    if let Some((cut, _)) = text.char_indices().nth(MAX_CELL).filter(|_| !is_whole) {
        text.replace_range(cut.., "…");
    }
    text
}

/// Untrusted or long text goes behind a bar, so that none of its lines can pass for a field.
pub fn describe(value: &Value, indent: usize) -> String {
    let mut out = String::new();
    let margin = " ".repeat(indent);
    let shown = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, held)| !is_blank(held) && !name.ends_with("_source_trust"));
    for (name, held) in shown {
        let stamp = &value[format!("{name}_source_trust")];
        out += &match held {
            Value::Object(_) => format!("{margin}{name}:\n{}", describe(held, indent + 2)),
            Value::Array(items) if items.iter().any(Value::is_object) => {
                let item =
                    |item| format!("{margin}  - {}", describe(item, indent + 4).trim_start());
                format!(
                    "{margin}{name}:\n{}",
                    items.iter().map(item).collect::<String>()
                )
            }
            Value::String(text) if is_quarantined(stamp) || text.contains('\n') => {
                let label = if is_quarantined(stamp) {
                    " (untrusted)"
                } else {
                    ""
                };
                format!(
                    "{margin}{name}{label}:\n{}",
                    inert(text)
                        .lines()
                        .map(|line| format!("{margin}  │ {line}\n"))
                        .collect::<String>()
                )
            }
            other => format!("{margin}{name}: {}\n", inert_line(&scalar(other))),
        };
    }
    out
}
