//! Reads request fields into checked values. An error names the field and never repeats its
//! content.

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use paddock_trust::{Id, Reason};

use crate::{Error, Result, common};

/// The most items in one list of ids or names.
pub const MAX_LIST: usize = 1_000;
pub const MAX_WAIT: Duration = Duration::from_secs(25);
/// The coding agents that a runner can start by name.
pub const CODING_AGENTS: &[&str] = &["codex", "claude", "gemini", "pi"];
/// The name of the repository that has no files.
pub const NO_REPOSITORY: &str = "none";
const MAX_NAME: usize = 64;
const MAX_VARIABLES: usize = 256;
const MAX_VARIABLE_NAME: usize = 128;
const MAX_VARIABLE_VALUE: usize = 32 << 10;

pub fn id<T: Id>(field: &str, text: &str) -> Result<T> {
    text.parse()
        .ok()
        .filter(|id| *id != T::NONEXISTENT)
        .ok_or_else(|| Error::invalid(field, "must be a UUID"))
}

pub fn optional_id<T: Id>(field: &str, text: &str) -> Result<Option<T>> {
    given(text).map(|text| id(field, text)).transpose()
}

/// An optional id that takes part in authorization. See [`Id::target`].
pub fn optional_target<T: Id>(text: &str) -> Option<T> {
    given(text).map(T::target)
}

pub fn ids<T: Id>(field: &str, texts: &[String]) -> Result<BTreeSet<T>> {
    count(field, texts.len(), MAX_LIST)?;
    texts.iter().map(|text| id(field, text)).collect()
}

/// The wire form of an optional id.
pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn strings<'a, T: ToString + 'a>(items: impl IntoIterator<Item = &'a T>) -> Vec<String> {
    items.into_iter().map(T::to_string).collect()
}

/// Returns `None` for empty text, which is how protobuf sends a missing string.
pub fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn required<T>(field: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(field, "is required"))
}

/// An enum's value, or `None` for "unspecified". A number that the enum lacks is an error.
pub fn choice<T: TryFrom<i32>>(field: &str, number: i32) -> Result<Option<T>> {
    if number == 0 {
        return Ok(None);
    }
    match T::try_from(number) {
        Ok(value) => Ok(Some(value)),
        Err(_) => Err(Error::invalid(field, "is not a known value")),
    }
}

/// Checks the length of a list.
pub fn count(field: &str, count: usize, limit: usize) -> Result<()> {
    if count > limit {
        Err(Error::too_large(field, limit, "items"))
    } else {
        Ok(())
    }
}

/// Reads text of up to `limit` bytes. NUL is refused, because PostgreSQL cannot store it and a
/// process cannot be given it.
pub fn text<'a>(field: &str, text: &'a str, limit: usize) -> Result<&'a str> {
    if text.len() > limit {
        return Err(Error::too_large(field, limit, "bytes"));
    }
    if text.contains('\0') {
        Err(Error::invalid(field, "must not contain NUL"))
    } else {
        Ok(text)
    }
}

/// Reads text that must not be blank.
pub fn filled<'a>(field: &str, value: &'a str, limit: usize) -> Result<&'a str> {
    required(field, given(value.trim()))?;
    text(field, value, limit)
}

/// Reads one line of text that must not be blank.
pub fn line<'a>(field: &str, value: &'a str, limit: usize) -> Result<&'a str> {
    if value.contains(['\n', '\r']) {
        Err(Error::invalid(field, "must be one line"))
    } else {
        filled(field, value, limit)
    }
}

/// Reads a name. The rule keeps one from being mistaken for an id, an option or a path.
pub fn name<'a>(field: &str, text: &'a str) -> Result<&'a str> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_name = text.len() <= MAX_NAME
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "._-".contains(c))
        && text.parse::<paddock_trust::AnyId>().is_err();
    let rule = "must be 1 to 64 lower-case letters, digits, `.`, `_` or `-`, begin with a letter \
                or digit, and not be a UUID";
    if is_name {
        Ok(text)
    } else {
        Err(Error::invalid(field, rule))
    }
}

pub fn optional_name<'a>(field: &str, text: &'a str) -> Result<Option<&'a str>> {
    given(text).map(|text| name(field, text)).transpose()
}

/// Reads an optional duration that must lie in `range`.
pub fn duration(
    field: &str,
    value: Option<prost_types::Duration>,
    range: RangeInclusive<Duration>,
) -> Result<Option<Duration>> {
    let Some(value) = value else { return Ok(None) };
    match Duration::try_from(value) {
        Ok(duration) if range.contains(&duration) => Ok(Some(duration)),
        _ => {
            let least = show_duration(*range.start());
            let most = show_duration(*range.end());
            Err(Error::invalid(
                field,
                format!("must be from {least} to {most}"),
            ))
        }
    }
}

/// Shows whole days as `90d`, which `humantime` would spell in months.
fn show_duration(duration: Duration) -> String {
    const DAY: u64 = 86_400;
    let seconds = duration.as_secs();
    if seconds >= DAY && seconds.is_multiple_of(DAY) {
        format!("{}d", seconds / DAY)
    } else {
        humantime::format_duration(duration).to_string()
    }
}

/// Checks a write's etag, if it gave one.
pub fn etag(given: &str, version: i64) -> Result<()> {
    if given.is_empty() || given == version.to_string() {
        Ok(())
    } else {
        Err(Error::plain(Reason::EtagMismatch))
    }
}

pub fn variable_name<'a>(field: &str, name: &'a str) -> Result<&'a str> {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.len() <= MAX_VARIABLE_NAME
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        return Err(Error::invalid(
            field,
            "must name a variable with up to 128 letters, digits and `_`",
        ));
    }
    if name.starts_with("PADDOCK_") {
        Err(Error::invalid(field, "must not begin with `PADDOCK_`"))
    } else {
        Ok(name)
    }
}

pub fn variables(field: &str, variables: &[common::Variable]) -> Result<()> {
    count(field, variables.len(), MAX_VARIABLES)?;
    let mut seen = BTreeSet::new();
    for variable in variables {
        let field = format!("{field}.{}", variable_name(field, &variable.name)?);
        if !seen.insert(&variable.name) {
            return Err(Error::invalid(&field, "is given twice"));
        }
        match required(&field, variable.source.as_ref())? {
            common::variable::Source::Value(value) => {
                text(&field, value, MAX_VARIABLE_VALUE)?;
            }
            common::variable::Source::SecretId(secret) => {
                id::<paddock_trust::SecretId>(&field, secret)?;
            }
        }
    }
    Ok(())
}

/// Reads how long a call may be held open. The limit leaves it time to answer before its deadline.
pub fn wait(value: Option<prost_types::Duration>) -> Result<Duration> {
    Ok(duration("wait", value, Duration::ZERO..=MAX_WAIT)?.unwrap_or_default())
}

pub fn relative_path<'a>(name: &str, value: &'a str, max: usize) -> Result<&'a str> {
    let path = line(name, value, max)?;
    if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(Error::invalid(
            name,
            "must be relative, with no `.` or `..`",
        ));
    }
    Ok(path)
}
