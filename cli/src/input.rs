//! Reads what a user gives on the command line, in a file or on standard input.

use std::{
    fmt::Display,
    fs::File,
    io::{BufRead, BufReader, Read, stdin},
    path::Path,
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

/// Above every limit of the API, so that the server's own is the one that a user meets.
const MAX_FILE: u64 = 8 << 20;

/// What the user gave is at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Bad(String);

pub fn bad(problem: impl ToString) -> anyhow::Error {
    Bad(problem.to_string()).into()
}

/// `-` is standard input.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    if path == Path::new("-") {
        return Ok(Box::new(stdin().lock()));
    }
    Ok(Box::new(BufReader::new(File::open(path).with_context(
        || format!("cannot read `{}`", path.display()),
    )?)))
}

pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?
        .take(MAX_FILE + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read `{}`", path.display()))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE,
        "`{}` is larger than {MAX_FILE} bytes",
        path.display()
    );
    Ok(bytes)
}

pub fn text(path: &Path) -> Result<String> {
    let unfit = |problem| bad(format!("`{}` {problem}; save it as UTF-8", path.display()));
    let text = String::from_utf8(bytes(path)?).map_err(|_| unfit("is not UTF-8 text"))?;
    if text.contains('\0') {
        return Err(unfit("has a NUL byte, as UTF-16 and binary files do"));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn json(path: &Path) -> Result<serde_json::Value> {
    serde_json::from_str(&text(path)?)
        .map_err(|error| bad(format!("`{}`: {error}", path.display())))
}

/// Parses one of a list of words, or any other spelling that the type takes.
pub fn named<T: VariantArray + Display + FromStr>(word: &str) -> Result<T> {
    let words: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
    word.parse()
        .ok()
        .with_context(|| format!("expected one of {}", words.join(", ")))
}

/// An argument's own text, or standard input for `-`.
pub fn text_or_stdin(argument: String) -> Result<String> {
    if argument == "-" {
        text(Path::new("-"))
    } else {
        Ok(argument)
    }
}

/// Parses one of an API enum's words, in any letter case.
pub fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Display + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    one_of(&T::VARIANTS[1..])
}

pub fn one_of<T>(values: &'static [T]) -> impl TypedValueParser<Value = T>
where
    T: Display + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(values.iter().map(T::to_string))
        .try_map(|word| word.to_lowercase().parse::<T>())
}

pub fn duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text)
        .ok()
        .filter(|duration| !duration.is_zero())
        .context("expected a time such as 30s, 15m or 2h")
}

pub fn duration_in(
    range: std::ops::RangeInclusive<Duration>,
) -> impl Fn(&str) -> Result<Duration> + Clone {
    move |text| {
        let time = duration(text)?;
        paddock_api::field::duration("it", wire(Some(time))?, range.clone())
            .map(|_| time)
            .map_err(|error| anyhow::anyhow!("{}", error.message.replace('`', "")))
    }
}

pub fn wire(duration: Option<Duration>) -> Result<Option<prost_types::Duration>> {
    duration
        .map(TryInto::try_into)
        .transpose()
        .context("that time is too long")
}

pub fn assignment(text: &str) -> Result<(String, String)> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .context("expected two parts with `=` between them")
}
