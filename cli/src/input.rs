//! Reads what a user gives on the command line, in a file or on standard input.

use std::{
    fmt::Display,
    fs::File,
    io::{BufRead, BufReader, Read, stdin},
    ops::RangeInclusive,
    path::Path,
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

/// This is above every limit of the API, so that a user meets the server's limit first.
const MAX_FILE_BYTES: u64 = 8 << 20;
/// The path or argument that stands for standard input.
const STDIN: &str = "-";
/// Some editors put this at the start of a UTF-8 file.
pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// An error in what the user gave, which makes the command exit with
/// [`BAD_INPUT`](crate::failure::BAD_INPUT).
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(String);

/// Makes a [`BadInput`] error.
pub fn bad(problem: impl ToString) -> anyhow::Error {
    BadInput(problem.to_string()).into()
}

/// The path by which the functions here read standard input.
pub fn stdin_path() -> &'static Path {
    Path::new(STDIN)
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    if path == stdin_path() {
        return Ok(Box::new(stdin().lock()));
    }
    let file = File::open(path).with_context(|| cannot_read(path))?;
    Ok(Box::new(BufReader::new(file)))
}

/// Reads a whole file, or standard input for `-`.
pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .with_context(|| cannot_read(path))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "`{}` is larger than {MAX_FILE_BYTES} bytes",
        path.display()
    );
    Ok(bytes)
}

/// Reads a whole file as UTF-8, without its byte order mark.
pub fn text(path: &Path) -> Result<String> {
    let Ok(text) = String::from_utf8(bytes(path)?) else {
        return Err(wrong_encoding(path, "is not UTF-8 text"));
    };
    if text.contains('\0') {
        let problem = "has a NUL byte, as UTF-16 and binary files do";
        return Err(wrong_encoding(path, problem));
    }
    Ok(text.trim_start_matches(BYTE_ORDER_MARK).to_owned())
}

pub fn json(path: &Path) -> Result<serde_json::Value> {
    serde_json::from_str(&text(path)?).map_err(|error| bad_file(path, error))
}

/// Makes a [`BadInput`] error about the content of a file.
pub fn bad_file(path: &Path, problem: impl Display) -> anyhow::Error {
    bad(format!("`{}`: {problem}", path.display()))
}

/// Returns the argument itself, or standard input if the argument is `-`.
pub fn text_or_stdin(argument: String) -> Result<String> {
    if argument == STDIN {
        text(stdin_path())
    } else {
        Ok(argument)
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read `{}`", path.display())
}

fn wrong_encoding(path: &Path, problem: &str) -> anyhow::Error {
    bad(format!("`{}` {problem}; save it as UTF-8", path.display()))
}

/// Parses an enum by any spelling that it accepts. The error lists the usual spellings.
pub fn named<T: VariantArray + Display + FromStr>(word: &str) -> Result<T> {
    if let Ok(value) = word.parse() {
        return Ok(value);
    }
    let words: Vec<String> = T::VARIANTS.iter().map(T::to_string).collect();
    bail!("expected one of {}", words.join(", "))
}

/// A parser for the values of one of the API's enums, except its first, which is `unspecified`.
pub fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Display + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    one_of(&T::VARIANTS[1..])
}

/// A parser for `values`, which the help also lists.
pub fn one_of<T>(values: &'static [T]) -> impl TypedValueParser<Value = T>
where
    T: Display + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(values.iter().map(T::to_string))
        .try_map(|word| word.to_lowercase().parse::<T>())
}

/// Parses a duration that is longer than zero.
pub fn duration(text: &str) -> Result<Duration> {
    match humantime::parse_duration(text) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => bail!("expected a time such as 30s, 15m or 2h"),
    }
}

/// A parser for a duration within `range`. It uses the API's own check, so the two always agree.
pub fn duration_in(range: RangeInclusive<Duration>) -> impl Fn(&str) -> Result<Duration> + Clone {
    move |text| {
        let parsed = duration(text)?;
        if let Err(error) = paddock_api::field::duration("it", wire(Some(parsed))?, range.clone()) {
            bail!("{}", error.message.replace('`', ""));
        }
        Ok(parsed)
    }
}

/// Converts a duration to the API's type.
pub fn wire(duration: Option<Duration>) -> Result<Option<prost_types::Duration>> {
    let converted = duration.map(prost_types::Duration::try_from).transpose();
    converted.context("that time is too long")
}

/// Parses `NAME=VALUE`. The value may contain `=` too.
pub fn assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text
        .split_once('=')
        .context("expected two parts with `=` between them")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_text(content: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), content).unwrap();
        text(file.path())
    }

    #[test]
    fn text_loses_its_byte_order_mark_and_must_be_utf_8() {
        assert_eq!(read_text("\u{feff}a: 1\n".as_bytes()).unwrap(), "a: 1\n");
        assert!(read_text(b"\xff\xfea\0").unwrap_err().is::<BadInput>());
        assert!(read_text(b"a\0:\0").unwrap_err().is::<BadInput>());
    }

    #[test]
    fn a_duration_needs_a_unit_and_may_not_be_zero() {
        assert_eq!(duration("15m").unwrap(), Duration::from_secs(900));
        assert!(duration("15").is_err());
        assert!(duration("0s").is_err());
    }
}
