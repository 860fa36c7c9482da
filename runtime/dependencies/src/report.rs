//! What the sandbox sends to the host, and the files that the host makes of it.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_PACKAGES, MAX_REPORT_BYTES};

/// All of its text is untrusted. It names no file, so the sandbox has no say in where the host
/// writes.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub(crate) index: String,
    pub(crate) diffs: Vec<String>,
    pub counts: Counts,
    /// The first thing that has no diff, and why. It is empty if there is none.
    pub first_not_compared: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    /// The packages that are added or changed.
    pub changed: u32,
    pub new_packages: u32,
    /// The packages with a new or changed install script.
    pub install_scripts: u32,
    pub changed_sources: u32,
    /// The packages and the lockfiles that have no diff.
    pub not_compared: u32,
}

impl Report {
    /// Reads what `paddock inside dependencies` printed. It blocks.
    pub fn receive(stream: impl Read) -> Result<Self> {
        let mut json = Vec::new();
        stream.take(MAX_REPORT_BYTES).read_to_end(&mut json)?;
        let report: Self = serde_json::from_slice(&json).context("its report is not valid")?;
        ensure!(
            report.diffs.len() <= MAX_PACKAGES,
            "its report has too many diffs"
        );
        Ok(report)
    }

    /// The name and the content of each of the agent's files.
    pub fn files(&self) -> Vec<(String, &str)> {
        let mut files = vec![("INDEX.txt".to_owned(), self.index.as_str())];
        for (position, diff) in self.diffs.iter().enumerate() {
            files.push((diff_name(position), diff));
        }
        files
    }
}

pub fn diff_name(position: usize) -> String {
    format!("{:03}.diff", position + 1)
}
