//! Finds the `.paddock.yaml` that applies to a run, and the commit that its set-up runs on.
//!
//! Both come from the tip of the branch that the change is for. Nothing here reads the change.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use paddock_config::RepositoryFile;
use paddock_workspace::{
    LoadGuard, SourceRepository, TargetTip, TrackedFile, Workspace, WorkspaceOptions,
};

use crate::UserConfig;

pub const FILE_NAME: &str = ".paddock.yaml";
const OTHER_FILE_NAME: &str = ".paddock.yml";

/// The names under which the file and the trusted commit travel with a workspace that is sent.
const SENT_FILE: &str = "paddock.yaml";
const SENT_COMMIT: &str = "trusted.tar";

/// What a run's repository says about building it.
pub struct RepositoryBuild {
    pub file: RepositoryFile,
    /// Where the file came from. There is none if the repository has no file.
    pub origin: Option<FileOrigin>,
    /// The file as it was written.
    pub text: String,
    /// There is none if the repository has no default branch, and no base was given.
    pub trusted: Option<TrustedCommit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileOrigin {
    /// The tip of the branch that the change is for.
    Branch,
    /// The copy that `paddock init` saved.
    Saved,
    /// The client that submitted the run.
    Sent,
}

/// The commit that set-up runs on.
pub enum TrustedCommit {
    /// In a repository on this host.
    Local {
        source: Box<SourceRepository>,
        tip: TargetTip,
    },
    /// As a client has staged it. Only that client vouches for it, so its set-up is never cached.
    Sent(Box<Workspace>),
}

impl RepositoryBuild {
    /// Reads the file of the branch that `source`'s change is for, or else the user's saved copy.
    pub async fn read(source: &SourceRepository, user: &UserConfig) -> Result<Self> {
        let mut build = Self::empty();
        if let Some(tip) = source.target_tip().await? {
            let at_tip = source.at(&tip);
            if let Some(content) = file_in(&at_tip).await? {
                let place = format!("{FILE_NAME} in {:.12}", tip.commit);
                build.parse(content, FileOrigin::Branch, &place)?;
            }
            build.trusted = Some(TrustedCommit::Local {
                source: Box::new(at_tip),
                tip,
            });
        }
        if build.origin.is_none()
            && let Some(path) = user.saved_file(source)
            && path.exists()
        {
            let place = format!("`{}`", path.display());
            let content = std::fs::read(&path).with_context(|| format!("cannot read {place}"))?;
            build.parse(content, FileOrigin::Saved, &place)?;
        }
        Ok(build)
    }

    fn empty() -> Self {
        Self {
            file: RepositoryFile::default(),
            origin: None,
            text: String::new(),
            trusted: None,
        }
    }

    /// `place` names the file in an error.
    fn parse(&mut self, content: Vec<u8>, origin: FileOrigin, place: &str) -> Result<()> {
        let limit = RepositoryFile::MAX_BYTES;
        if content.len() > limit {
            bail!("{place} is larger than {limit} bytes");
        }
        let text = String::from_utf8(content).ok();
        let Some(text) = text.filter(|text| !text.contains('\0')) else {
            bail!("{place} is not UTF-8 text; save it as UTF-8");
        };
        self.file = RepositoryFile::parse(&text).map_err(|errors| anyhow!("{place}: {errors}"))?;
        self.text = text;
        self.origin = Some(origin);
        Ok(())
    }

    /// A note for someone who may expect the file in the working tree at `root` to apply.
    pub fn note_on_working_tree(&self, root: &Path) -> Option<&'static str> {
        let path = root.join(FILE_NAME);
        let metadata = path.symlink_metadata().ok()?;
        let is_readable = metadata.is_file() && metadata.len() <= RepositoryFile::MAX_BYTES as u64;
        if is_readable
            && let Ok(text) = std::fs::read_to_string(&path)
            && RepositoryFile::parse(&text).is_ok_and(|file| file == self.file)
        {
            return None;
        }
        Some(match self.origin {
            Some(FileOrigin::Branch) => {
                "the .paddock.yaml in the working tree is not used, since the base branch has its own"
            }
            _ => {
                "the .paddock.yaml in the working tree is not used; if it is yours, run \
                 `paddock init --save`"
            }
        })
    }

    /// Adds the file to a workspace that is about to be sent. `trusted` is the staged commit, if
    /// the run has a set-up.
    pub fn attach_to(&self, workspace: &Workspace, trusted: Option<&Workspace>) -> Result<()> {
        workspace.attach(SENT_FILE, self.text.as_bytes())?;
        if let Some(trusted) = trusted {
            workspace.attach(SENT_COMMIT, trusted.send()?)?;
        }
        Ok(())
    }

    /// Takes out what [`Self::attach_to`] added. Returns `None` if the client wants no set-up. It
    /// blocks.
    pub fn detach_from(workspace: &Workspace, staging: &Path) -> Result<Option<Self>> {
        let Some(file) = workspace.detach(SENT_FILE)? else {
            return Ok(None);
        };
        let mut content = Vec::new();
        let mut bounded = std::io::Read::take(file, RepositoryFile::MAX_BYTES as u64 + 1);
        std::io::copy(&mut bounded, &mut content)?;
        let mut build = Self::empty();
        build.parse(content, FileOrigin::Sent, FILE_NAME)?;
        if let Some(sent) = workspace.detach(SENT_COMMIT)? {
            let trusted = Workspace::receive(sent, staging)?;
            build.trusted = Some(TrustedCommit::Sent(Box::new(trusted)));
        }
        Ok(Some(build))
    }
}

/// The content of the file at the top of `source`'s commit, in whichever spelling it has.
async fn file_in(source: &SourceRepository) -> Result<Option<Vec<u8>>> {
    let mut files = source.top_files().await?;
    files.retain(|file| {
        file.path.eq_ignore_ascii_case(FILE_NAME) || file.path.eq_ignore_ascii_case(OTHER_FILE_NAME)
    });
    match files.as_slice() {
        [] => Ok(None),
        [file] => Ok(Some(source.read_file(file).await?)),
        [first, second, ..] => bail!(
            "{:.12} has both `{}` and `{}`; keep one",
            source.commit,
            first.path,
            second.path
        ),
    }
}

impl TrustedCommit {
    pub async fn files(&self) -> Result<Vec<TrackedFile>> {
        match self {
            Self::Local { source, .. } => Ok(source.files().await?),
            Self::Sent(workspace) => Ok(workspace.files()?),
        }
    }

    /// Stages a commit that is on this host. One that was sent is staged already.
    pub async fn stage(
        source: &SourceRepository,
        staging: &Path,
        guard: &LoadGuard,
    ) -> Result<Workspace> {
        let options = WorkspaceOptions::default();
        Ok(source.prepare(staging, guard, options).await?)
    }
}
