//! Reads YAML, and so JSON too.

use serde::de::DeserializeOwned;
use serde_saphyr::Error;

use crate::Fault;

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
                let said = said
                    .split(" at line ")
                    .next()
                    .unwrap_or_default()
                    .replace("sequence start", "a list here, such as [a, b]");
                Fault::new(
                    line,
                    said.replace(
                        "mapping start",
                        "keys and values here, each as `key: value` with a plain space",
                    ),
                )
            }
        }
    })?;
    if documents.is_empty() { Err(Fault::new(1, "the file is empty")) } else { Ok(documents) }
}
