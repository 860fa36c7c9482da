//! Keeps the conversations that can be resumed, in the data directory.
//!
//! Each has two files: `RUN.json`, which Paddock writes, and `RUN.transcript`, which is the agent's.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use paddock_agents::{CodingAgent, Transcript};
use paddock_host::data_dir::{DataDir, Part};
use serde::{Deserialize, Serialize};

use super::grants::Grants;
use crate::files;

/// Saving one more removes the oldest.
const MAX_SESSIONS: usize = 50;
const RECORD: &str = "json";
const TRANSCRIPT: &str = "transcript";

/// What Paddock itself knows of a saved conversation.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SessionRecord {
    pub run_id: String,
    /// The top of the working tree.
    pub repository: OsString,
    pub agent: String,
    /// Where the transcript goes, below the sandbox's home directory.
    pub transcript_path: String,
    pub grants: Grants,
}

impl SessionRecord {
    pub fn agent(&self) -> Result<CodingAgent> {
        let agent = self.agent.parse();
        agent.context("that conversation is with an agent that this version does not know")
    }
}

pub struct SavedSessions {
    directory: PathBuf,
}

impl SavedSessions {
    pub fn open(data: &DataDir) -> Result<Self> {
        let directory = data.part(Part::Sessions)?;
        Ok(Self { directory })
    }

    pub fn save(&self, record: &SessionRecord, transcript: &Transcript) -> Result<()> {
        // The record comes last, so that none is ever without its transcript.
        files::write(&self.file(&record.run_id, TRANSCRIPT), transcript.content())?;
        let json = serde_json::to_vec(record)?;
        files::write(&self.file(&record.run_id, RECORD), &json)?;
        for old in self.newest_first()?.iter().skip(MAX_SESSIONS) {
            // Another session that ends now may remove the same files.
            let _ = fs::remove_file(self.file(old, TRANSCRIPT));
            let _ = fs::remove_file(self.file(old, RECORD));
        }
        Ok(())
    }

    /// The conversation of `run_id` in this repository, or with `None` the latest there.
    pub fn find(&self, repository: &Path, run_id: Option<&str>) -> Result<SessionRecord> {
        for saved_id in self.newest_first()? {
            if run_id.is_some_and(|wanted| wanted != saved_id) {
                continue;
            }
            let path = self.file(&saved_id, RECORD);
            let record: SessionRecord = serde_json::from_slice(&fs::read(&path)?)
                .with_context(|| format!("cannot read `{}`; remove it", path.display()))?;
            if record.repository == repository {
                return Ok(record);
            }
        }
        match run_id {
            Some(_) => bail!("that run left no conversation to resume in this repository"),
            None => bail!("this repository has no conversation to resume; start one with --agent"),
        }
    }

    pub fn transcript(&self, record: &SessionRecord) -> Result<Transcript> {
        let path = self.file(&record.run_id, TRANSCRIPT);
        let file =
            File::open(&path).with_context(|| format!("cannot read `{}`", path.display()))?;
        let mut content = Vec::new();
        file.take(Transcript::MAX_BYTES as u64 + 1)
            .read_to_end(&mut content)?;
        Transcript::new(record.agent()?, record.transcript_path.clone(), content)
    }

    /// The ids of the saved runs. An id sorts by the time at which its run was created.
    fn newest_first(&self) -> Result<Vec<String>> {
        let mut run_ids = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let name = entry?.file_name();
            if let Some((run_id, RECORD)) = name.to_string_lossy().rsplit_once('.') {
                run_ids.push(run_id.to_owned());
            }
        }
        run_ids.sort_by(|first, second| second.cmp(first));
        Ok(run_ids)
    }

    fn file(&self, run_id: &str, extension: &str) -> PathBuf {
        self.directory.join(format!("{run_id}.{extension}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_conversations_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let data = DataDir::locate(Some(directory.path())).unwrap();
        let sessions = SavedSessions::open(&data).unwrap();
        for number in 100..=100 + MAX_SESSIONS {
            let record = SessionRecord {
                run_id: number.to_string(),
                repository: "/repo".into(),
                agent: "claude".into(),
                transcript_path: ".claude/projects/-workspace/a.jsonl".into(),
                grants: Grants::default(),
            };
            let path = record.transcript_path.clone();
            let transcript = Transcript::new(record.agent().unwrap(), path, Vec::new());
            sessions.save(&record, &transcript.unwrap()).unwrap();
        }
        let repository = Path::new("/repo");
        assert_eq!(sessions.find(repository, None).unwrap().run_id, "150");
        assert!(sessions.find(repository, Some("101")).is_ok());
        assert!(sessions.find(repository, Some("100")).is_err());
        assert!(sessions.find(Path::new("/other"), None).is_err());
    }
}
