//! Reads YAML, and so JSON too.

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, budget::BudgetBreach};

use crate::Fault;

/// The parser's terms, and what they mean to someone who is writing a file.
const PLAIN_WORDS: [(&str, &str); 4] = [
    ("sequence start", "a list here, such as [a, b]"),
    (
        "mapping start",
        "keys and values here, each as `key: value` with a plain space",
    ),
    (
        "invalid u64",
        "expected a whole number from 0 up, such as 2000, with no quotes or separators",
    ),
    (
        "invalid u32",
        "expected a whole number from 0 up, with no quotes or separators",
    ),
];

const MAX_DEPTH: usize = 64;
/// The parser recurses, with large frames. This is many times what [`MAX_DEPTH`] levels take in a debug build.
const PARSER_STACK: usize = 64 << 20;

/// Each document in `text`. It is parsed on a thread of its own, so the caller's stack may be of any size.
pub fn read<T: DeserializeOwned + Send>(text: &str) -> Result<Vec<T>, Fault> {
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new()
            .stack_size(PARSER_STACK)
            .spawn_scoped(scope, || parse(text));
        let parser =
            parser.map_err(|error| Fault::new(1, format!("cannot start the parser: {error}")))?;
        parser
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Fault> {
    // A snippet would echo the file's text, and a file may hold a credential by mistake.
    let options = serde_saphyr::options! {
        with_snippet: false,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH },
    };
    let documents: Vec<T> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            match error.original_error() {
                Error::SerdeUnknownField {
                    field, expected, ..
                } => Fault::unknown_key(line, field, expected),
                Error::Budget {
                    breach: BudgetBreach::Depth { .. },
                    ..
                } => too_deep(line),
                // The scanner has a limit of its own for brackets, and can reach it first.
                other if other.to_string().contains("recursion limit exceeded") => too_deep(line),
                other => {
                    let said = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                    let said = said
                        .split(" at line ")
                        .next()
                        .unwrap_or_default()
                        .to_owned();
                    Fault::new(
                        line,
                        PLAIN_WORDS
                            .iter()
                            .fold(said, |said, (term, plain)| said.replace(term, plain)),
                    )
                }
            }
        })?;
    if documents.is_empty() {
        Err(Fault::new(1, "the file is empty"))
    } else {
        Ok(documents)
    }
}

fn too_deep(line: u64) -> Fault {
    Fault::new(
        line,
        format!(
            "this is nested more than {MAX_DEPTH} levels deep; look for a bracket that is not closed"
        ),
    )
}
