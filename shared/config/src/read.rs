//! Parses YAML, and therefore JSON too, and explains the parser's errors.

use std::{panic, thread};

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, UserMessageFormatter, budget::BudgetBreach};

use crate::FileError;

/// Terms in the parser's messages, each with what it means to someone who is writing a file.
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
/// The parser recurses with large frames. This is many times what [`MAX_DEPTH`] levels need in a
/// debug build.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// Parses each YAML document in `text`.
///
/// The parser runs on a thread of its own, so the caller's stack may be of any size.
pub fn read<T: DeserializeOwned + Send>(text: &str) -> Result<Vec<T>, FileError> {
    let documents = read_any(text)?;
    if documents.is_empty() {
        return Err(FileError::new(1, "the file is empty"));
    }
    Ok(documents)
}

/// Parses a file of one document, in which everything is optional. So the file may be empty.
pub(crate) fn read_one<T: DeserializeOwned + Default + Send>(text: &str) -> Result<T, FileError> {
    let mut documents = read_any(text)?;
    if documents.len() > 1 {
        let problem = "the file has several documents; remove each `---` after the first line";
        return Err(FileError::new(1, problem));
    }
    Ok(documents.pop().unwrap_or_default())
}

fn read_any<T: DeserializeOwned + Send>(text: &str) -> Result<Vec<T>, FileError> {
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || parse(text))
            .map_err(|error| FileError::new(1, format!("cannot start the parser: {error}")))?;
        match parser.join() {
            Ok(documents) => documents,
            Err(payload) => panic::resume_unwind(payload),
        }
    })
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, FileError> {
    let options = serde_saphyr::options! {
        // A snippet would echo the file's text, and a file may hold a credential by mistake.
        with_snippet: false,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| explain(&error))
}

fn explain(error: &Error) -> FileError {
    let line = error.location().map_or(1, |location| location.line());
    match error.original_error() {
        Error::SerdeUnknownField {
            field, expected, ..
        } => FileError::unknown_key(line, field, expected),
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => too_deep(line),
        // The scanner has its own limit on nested brackets, and can reach it first.
        other if other.to_string().contains("recursion limit exceeded") => too_deep(line),
        other => FileError::new(line, in_plain_words(other)),
    }
}

fn in_plain_words(error: &Error) -> String {
    let mut message = error.render_with_formatter(&UserMessageFormatter);
    if let Some(location) = message.find(" at line ") {
        message.truncate(location);
    }
    for (term, plain) in PLAIN_WORDS {
        message = message.replace(term, plain);
    }
    message
}

fn too_deep(line: u64) -> FileError {
    let problem = format!(
        "this is nested more than {MAX_DEPTH} levels deep; look for a bracket that is not closed"
    );
    FileError::new(line, problem)
}

#[cfg(test)]
mod tests {
    use crate::File;

    fn error_of(text: &str) -> String {
        File::parse(text).err().unwrap().to_string()
    }

    #[test]
    fn yaml_and_json_are_both_read() {
        for text in ["agents:\n  - name: a\n", r#"{"agents": [{"name": "a"}]}"#] {
            assert_eq!(File::parse(text).unwrap().agents[0].name.text(), "a");
        }
    }

    #[test]
    fn a_misspelt_key_gets_its_line_and_a_suggestion() {
        assert_eq!(
            error_of("agents:\n  - name: a\n    comand: [ls]\n"),
            "line 3: unknown key `comand`; the nearest known key is `command`"
        );
    }

    #[test]
    fn a_wrong_type_is_explained_without_echoing_the_value() {
        let error = error_of("agents:\n  - name: a\n    command: hunter2\n");
        assert!(error.starts_with("line 3: "), "{error}");
        assert!(error.contains("a list here, such as [a, b]"), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }

    #[test]
    fn a_file_with_no_document_is_an_error() {
        assert_eq!(error_of("# nothing\n"), "line 1: the file is empty");
    }

    #[test]
    fn several_documents_make_one_file() {
        let file = File::parse("agents: [{name: a}]\n---\nagents: [{name: b}]\ntools: []\n");
        let file = file.unwrap();
        assert_eq!(file.agents.len(), 2);
        // To --prune, an empty list means "remove them all" and a missing one "leave them alone".
        assert_eq!(file.tools.map(|tools| tools.len()), Some(0));
        assert!(file.guardrails.is_none());
    }

    #[test]
    fn only_one_document_may_give_the_budget_of_the_company() {
        assert_eq!(
            error_of("budget: {}\n---\nbudget: {}\n"),
            "line 1: two documents give the company's `budget`"
        );
    }
}
