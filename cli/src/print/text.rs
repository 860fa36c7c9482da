//! Lays out the JSON form of a message as text for people.
//!
//! A field `x` that an agent may have written has its source stamp beside it, in `x_source_trust`.
//! Text whose stamp says that it is quarantined is labelled as untrusted.

use paddock_text::{inert, inert_line};
use serde_json::Value;

/// What a cell shows if its field has no value.
pub const EMPTY_CELL: &str = "-";
/// Longer text is cut off, except in the cells that must be shown whole.
const MAX_CELL_CHARS: usize = 72;
/// A longer cell pushes the rest of its own row aside, and does not widen the other rows.
const MAX_COLUMN_WIDTH: usize = 80;
const STAMP_SUFFIX: &str = "_source_trust";

/// Returns the lines of a table, starting with the headings.
pub fn table(values: &[Value], columns: &[&str]) -> Vec<String> {
    let mut rows: Vec<Vec<String>> = vec![columns.iter().map(|path| heading(path)).collect()];
    for value in values {
        rows.push(columns.iter().map(|path| cell(value, path)).collect());
    }

    let mut widths = vec![0; columns.len()];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, MAX_COLUMN_WIDTH);
        }
    }

    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (width, cell) in widths.iter().zip(row) {
            line += &format!("{cell:width$}  ");
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}

fn heading(path: &str) -> String {
    let field = path.rsplit('/').next().unwrap_or(path);
    field.trim_end_matches("_id").to_uppercase()
}

/// Returns one field of `row` as a single line.
///
/// `path` is a field's name, or several joined by `/` for a nested field. In a path, `*` stands for
/// the only field at that level, such as the chosen variant of a `oneof`.
pub fn cell(row: &Value, path: &str) -> String {
    let value = match find(row, path) {
        Some(value) if !is_blank(value) => value,
        _ => return EMPTY_CELL.into(),
    };
    // A card has one stamp for its whole payload.
    let is_payload = path.starts_with("payload/");
    let is_untrusted = is_quarantined(&row[format!("{path}{STAMP_SUFFIX}")])
        || (is_payload && is_quarantined(&row["source_trust"]));
    let label = if is_untrusted { "[untrusted] " } else { "" };
    let mut text = format!("{label}{}", inert_line(&plain(value)));

    // A card's payload is what a person says yes to, so it is never cut off.
    let must_be_whole = is_payload || value.is_array();
    if !must_be_whole && let Some((end, _)) = text.char_indices().nth(MAX_CELL_CHARS) {
        text.replace_range(end.., "…");
    }
    text
}

fn find<'a>(row: &'a Value, path: &str) -> Option<&'a Value> {
    let mut value = row;
    for key in path.split('/') {
        value = match key {
            "*" => value.as_object()?.values().next()?,
            _ => value.get(key)?,
        };
    }
    Some(value)
}

/// Returns a `name: value` line for each field that has a value, indented by `indent` spaces.
pub fn describe(object: &Value, indent: usize) -> String {
    let Some(fields) = object.as_object() else {
        return String::new();
    };
    let mut out = String::new();
    for (name, value) in fields {
        if !is_blank(value) && !name.ends_with(STAMP_SUFFIX) {
            let stamp = &object[format!("{name}{STAMP_SUFFIX}")];
            out += &describe_field(name, value, stamp, indent);
        }
    }
    out
}

fn describe_field(name: &str, value: &Value, stamp: &Value, indent: usize) -> String {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(_) => format!("{margin}{name}:\n{}", describe(value, indent + 2)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let mut out = format!("{margin}{name}:\n");
            for item in items {
                out += &format!("{margin}  - {}", describe(item, indent + 4).trim_start());
            }
            out
        }
        Value::String(text) if is_quarantined(stamp) => {
            format!("{margin}{name} (untrusted):\n{}", quoted(text, indent))
        }
        Value::String(text) if text.contains('\n') => {
            format!("{margin}{name}:\n{}", quoted(text, indent))
        }
        other => format!("{margin}{name}: {}\n", inert_line(&plain(other))),
    }
}

/// Puts a bar before each line of `text`, so that none of its lines can pass for a field.
pub fn quoted(text: &str, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let mut out = String::new();
    for line in inert(text).lines() {
        out += &format!("{margin}  │ {line}\n");
    }
    out
}

/// A disposition that this version does not know counts as quarantine.
fn is_quarantined(stamp: &Value) -> bool {
    stamp.is_object() && stamp["disposition"] != "promoted"
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

/// Returns a value without JSON's quotes and brackets.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_table_aligns_its_columns_and_marks_empty_cells() {
        let rows = [
            json!({"name": "reviewer", "actor": {"run_id": "7"}}),
            json!({"name": "é"}),
        ];
        assert_eq!(
            table(&rows, &["name", "actor/run_id"]),
            ["NAME      RUN", "reviewer  7", "é         -"]
        );
    }

    #[test]
    fn a_long_cell_is_cut_off_unless_it_is_in_a_payload() {
        let long = "x".repeat(100);
        let card = json!({"title": long, "payload": {"confirm": {"prompt": long}}});
        assert_eq!(cell(&card, "title"), format!("{}…", "x".repeat(72)));
        assert_eq!(cell(&card, "payload/*/prompt"), long);
    }

    #[test]
    fn quarantined_text_is_labelled_and_cannot_pass_for_a_field() {
        let issue = json!({
            "title": "hello\nstatus: done",
            "title_source_trust": {"disposition": "quarantined"},
            "description": "",
            "status": "todo",
        });
        assert_eq!(
            describe(&issue, 0),
            "title (untrusted):\n  │ hello\n  │ status: done\nstatus: todo\n"
        );
        assert!(cell(&issue, "title").starts_with("[untrusted] hello"));
    }
}
