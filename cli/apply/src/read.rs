//! Reads YAML, and so JSON too.

use serde::de::DeserializeOwned;
use serde_saphyr::Error;

use crate::Fault;

/// The parser's terms, and what they mean to someone who is writing a file.
const PLAIN_WORDS: [(&str, &str); 4] = [
    ("sequence start", "a list here, such as [a, b]"),
    ("mapping start", "keys and values here, each as `key: value` with a plain space"),
    ("invalid u64", "expected a whole number from 0 up, such as 2000, with no quotes or separators"),
    ("invalid u32", "expected a whole number from 0 up, with no quotes or separators"),
];

/// Each document in `text`.
pub fn read<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Fault> {
    // A snippet would echo the file's text, and a file may hold a credential by mistake.
    let options = serde_saphyr::options! { with_snippet: false, reject_unsupported_tags: true };
    let documents: Vec<T> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => Fault::unknown_key(line, field, expected),
            other => {
                let said = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let said = said.split(" at line ").next().unwrap_or_default().to_owned();
                Fault::new(
                    line,
                    PLAIN_WORDS.iter().fold(said, |said, (term, plain)| said.replace(term, plain)),
                )
            }
        }
    })?;
    if documents.is_empty() { Err(Fault::new(1, "the file is empty")) } else { Ok(documents) }
}
