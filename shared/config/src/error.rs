//! What is wrong with a file, and on which line.

use std::fmt;

/// One mistake in a file.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct FileError {
    pub line: u64,
    pub problem: String,
}

impl FileError {
    pub(crate) fn new(line: u64, problem: impl ToString) -> Self {
        Self {
            line,
            problem: problem.to_string(),
        }
    }

    pub(crate) fn unknown_key(line: u64, key: &str, known: &[&str]) -> Self {
        let hint = match most_similar(key, known.iter().copied()) {
            Some(similar) => format!("; the nearest known key is `{similar}`"),
            None => String::new(),
        };
        Self::new(line, format!("unknown key `{key}`{hint}"))
    }
}

/// Every mistake that was found in a file, so that one round of editing can fix them all.
#[derive(Debug, Default, thiserror::Error)]
pub struct FileErrors(pub Vec<FileError>);

impl FileErrors {
    pub(crate) fn push(&mut self, error: FileError) {
        self.0.push(error);
    }

    /// Returns `value` if no error has been recorded.
    pub(crate) fn into_result<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }

    /// Returns the value, or records the error and returns a placeholder. The placeholder lets the
    /// caller go on and find later mistakes too.
    pub(crate) fn or_default<T: Default>(&mut self, result: Result<T, FileError>) -> T {
        match result {
            Ok(value) => value,
            Err(error) => {
                self.push(error);
                T::default()
            }
        }
    }
}

impl From<FileError> for FileErrors {
    fn from(error: FileError) -> Self {
        Self(vec![error])
    }
}

impl fmt::Display for FileErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut errors: Vec<&FileError> = self.0.iter().collect();
        errors.sort_by_key(|error| error.line);
        let lines: Vec<String> = errors.iter().map(ToString::to_string).collect();
        f.write_str(&lines.join("\n  "))
    }
}

/// Returns the candidate that `word` is most likely a misspelling of.
pub(crate) fn most_similar<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    candidates.max_by(|a, b| similarity(word, a).total_cmp(&similarity(word, b)))
}

fn similarity(a: &str, b: &str) -> f64 {
    strsim::jaro_winkler(&a.to_lowercase(), &b.to_lowercase())
}
