//! Takes a coding agent's record of one conversation out of a sandbox, and checks it.
//!
//! The agent wrote the file and chose its name, so both are untrusted. Paddock never parses the
//! content. It only puts the file back, at a path where nothing else would be loaded from.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use glob::{MatchOptions, Pattern};
use paddock_sandbox::{SandboxScript, inside};

use crate::CodingAgent;

const MAX_PATH_BYTES: usize = 255;
const EXPORT_TIMEOUT: Duration = Duration::from_secs(30);

/// One conversation of one coding agent.
#[derive(Clone)]
pub struct Transcript {
    path: String,
    content: Vec<u8>,
}

impl Transcript {
    pub const MAX_BYTES: usize = 64 << 20;

    /// Fails unless `path`, below the home directory, is that of one of the agent's transcripts.
    pub fn new(agent: CodingAgent, path: String, content: Vec<u8>) -> Result<Self> {
        // With the second option, no `*` matches `..`.
        let options = MatchOptions {
            require_literal_separator: true,
            require_literal_leading_dot: true,
            case_sensitive: true,
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
        let is_transcript = path.len() <= MAX_PATH_BYTES
            && path.bytes().all(is_plain)
            && !path.contains("//")
            && Pattern::new(agent.profile.transcripts)?.matches_with(&path, options);
        ensure!(
            is_transcript,
            "its file is not named as {agent} names a transcript"
        );
        ensure!(
            content.len() <= Self::MAX_BYTES,
            "its transcript is larger than {} MiB",
            Self::MAX_BYTES >> 20
        );
        Ok(Self { path, content })
    }

    /// The script that prints the path and the content of the agent's newest transcript.
    pub fn export_script(agent: CodingAgent) -> SandboxScript {
        // One byte more shows that the file is too large.
        let max_bytes = Self::MAX_BYTES + 1;
        let variables = format!(
            "home={} pattern='{}' max_bytes={max_bytes}",
            inside::HOME,
            agent.profile.transcripts
        );
        SandboxScript {
            script: format!("{variables}\n{}", include_str!("transcript.sh")),
            timeout: EXPORT_TIMEOUT,
            max_output_bytes: (MAX_PATH_BYTES + 1 + max_bytes) as u64,
        }
    }

    /// Reads what [`Self::export_script`] has printed, which must not be empty.
    pub fn from_export(agent: CodingAgent, output: &[u8]) -> Result<Self> {
        let path_end = output.iter().position(|byte| *byte == 0);
        let path_end = path_end.context("its transcript has no name")?;
        let path = String::from_utf8_lossy(&output[..path_end]).into_owned();
        Self::new(agent, path, output[path_end + 1..].to_vec())
    }

    /// Its path below the home directory.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn content(&self) -> &[u8] {
        &self.content
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(agent: &str, path: &str) -> bool {
        Transcript::new(agent.parse().unwrap(), path.into(), Vec::new()).is_ok()
    }

    #[test]
    fn only_a_transcripts_own_path_is_accepted() {
        assert!(accepts("claude", ".claude/projects/-workspace/1-a.jsonl"));
        assert!(accepts("codex", ".codex/sessions/1/2/3/rollout-a.jsonl"));
        for (agent, path) in [
            ("claude", ".claude/settings.json"),
            ("claude", ".claude/projects/-workspace/memory/a.jsonl"),
            ("claude", ".claude/projects/-workspace/a\x1b.jsonl"),
            ("claude", "/.claude/projects/-workspace/a.jsonl"),
            ("codex", ".codex/sessions/../../../rollout-a.jsonl"),
            ("codex", ".codex/sessions////rollout-a.jsonl"),
            ("pi", ".claude/projects/-workspace/a.jsonl"),
        ] {
            assert!(!accepts(agent, path), "{path}");
        }
    }

    #[test]
    fn a_transcript_has_a_size_limit() {
        let of_size = |size| {
            let path = ".claude/projects/-workspace/a.jsonl".into();
            Transcript::new("claude".parse().unwrap(), path, vec![0; size])
        };
        assert!(of_size(Transcript::MAX_BYTES).is_ok());
        assert!(of_size(Transcript::MAX_BYTES + 1).is_err());
    }
}
