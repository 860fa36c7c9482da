//! What is wrong with a file, and where.

use std::fmt;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct Fault {
    pub line: u64,
    pub problem: String,
}

/// Every fault that was found, so that one round of editing can fix them all.
#[derive(Debug, Default, thiserror::Error)]
pub struct Faults(pub Vec<Fault>);

impl Fault {
    pub(crate) fn new(line: u64, problem: impl ToString) -> Self {
        Self {
            line,
            problem: problem.to_string(),
        }
    }

    pub(crate) fn unknown_key(line: u64, key: &str, known: &[&str]) -> Self {
        let nearest = nearest(key, known.iter().copied())
            .map(|near| format!("; the nearest known key is `{near}`"));
        Self::new(
            line,
            format!("unknown key `{key}`{}", nearest.unwrap_or_default()),
        )
    }
}

pub(crate) fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |other: &str| strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase());
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

impl Faults {
    /// Notes a fault, and lets the work go on with a stand-in so that later ones are found too.
    pub(crate) fn or_default<T: Default>(&mut self, result: Result<T, Fault>) -> T {
        result.unwrap_or_else(|fault| {
            self.0.push(fault);
            T::default()
        })
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut faults: Vec<_> = self.0.iter().collect();
        faults.sort_by_key(|fault| fault.line);
        f.write_str(
            &faults
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join("\n  "),
        )
    }
}
