//! A staged workspace: what can be added to it, how it is sent to another machine, and how a
//! sandbox is told to check it out.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use paddock_sandbox::inside::{HOME, INPUT_DIR, STATE_DIR, WORKSPACE};
use paddock_sandbox::{SandboxScript, SandboxSpec};
use serde::{Deserialize, Serialize};

use crate::staging::StagingDir;
use crate::{Error, Provenance, WorkspaceOptions, archive};

const COMMON_SCRIPT: &str = concat!(include_str!("common.sh"), include_str!("submodules.sh"));
const SETUP_TIMEOUT: Duration = Duration::from_secs(600);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(120);
const METADATA_FILE: &str = "input/label.json";

/// A staged workspace. Keep it until its sandbox has ended: dropping it removes what the sandbox
/// reads.
#[derive(Debug)]
pub struct Workspace {
    pub provenance: Provenance,
    /// What the load guard keeps out, relative to the repository's root. These names are untrusted
    /// text.
    pub withheld_files: Vec<String>,
    /// Bytes that identify the exact content of what is withheld, and nothing else of the commit.
    pub guarded_content: Vec<u8>,
    /// Whether the load guard was lifted.
    pub loads_guarded: bool,
    /// The base revision's instruction files that are loaded in place of the withheld ones.
    pub loaded_from_base: Vec<String>,
    /// One line for each thing that the person should know about what this run covers.
    pub notes: Vec<String>,
    /// Whether there is a base, and so a diff.
    pub has_diff: bool,
    pub(crate) staging: StagingDir,
    /// The host paths that the sandbox must not show.
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) max_patch_bytes: u64,
}

/// What a runner on another machine must know about a workspace, besides its files.
#[derive(Serialize, Deserialize)]
struct WorkspaceMetadata {
    #[serde(default)]
    provenance: Provenance,
    withheld_files: Vec<String>,
    loaded_from_base: Vec<String>,
    loads_guarded: bool,
    has_diff: bool,
}

impl Workspace {
    /// Opens the change under review, if there is a base.
    pub fn diff(&self) -> Option<File> {
        if !self.has_diff {
            return None;
        }
        File::open(self.staging.path("input/review.diff")).ok()
    }

    /// The host paths that no sandbox of this run may show.
    pub fn hidden_paths(&self) -> &[PathBuf] {
        &self.hidden
    }

    /// Packs everything that [`Workspace::receive`] needs into a temporary file with no name.
    pub fn send(&self) -> io::Result<File> {
        let metadata = WorkspaceMetadata {
            provenance: self.provenance.clone(),
            withheld_files: self.withheld_files.clone(),
            loaded_from_base: self.loaded_from_base.clone(),
            loads_guarded: self.loads_guarded,
            has_diff: self.has_diff,
        };
        let metadata = serde_json::to_vec(&metadata)?;
        fs::write(self.staging.path(METADATA_FILE), metadata)?;
        let mut file = tempfile::tempfile_in(self.staging.path(""))?;
        archive::pack(&self.staging.path("input"), &file)?;
        file.rewind()?;
        Ok(file)
    }

    /// Stages a workspace that [`Workspace::send`] packed, in a new directory inside `staging_dir`.
    pub fn receive(sent: impl Read, staging_dir: &Path) -> Result<Self, Error> {
        let staging = StagingDir::create(staging_dir)?;
        let metadata =
            unpack(sent, &staging).map_err(|cause| Error::staging(staging_dir, cause))?;
        // An older `paddock run` sends none of these lists.
        for list in ["input/guarded", "input/submodules", "input/submodule-files"] {
            if !staging.path(list).exists() {
                staging.write(list, "")?;
            }
        }
        staging.make_readable("input")?;
        Ok(Self {
            provenance: metadata.provenance,
            withheld_files: metadata.withheld_files,
            guarded_content: Vec::new(),
            loads_guarded: metadata.loads_guarded,
            loaded_from_base: metadata.loaded_from_base,
            notes: Vec::new(),
            has_diff: metadata.has_diff,
            staging,
            hidden: vec![staging_dir.into()],
            max_patch_bytes: WorkspaceOptions::default().max_patch_bytes,
        })
    }

    /// Adds a copy of a host's program, and returns its path in the sandbox.
    pub fn supply_program(&self, program: &Path) -> Result<String, Error> {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        self.staging.make_directory("input/program")?;
        let copy = self.staging.path(&format!("input/program/{name}"));
        fs::copy(program, copy).map_err(|cause| Error::staging(program, cause))?;
        Ok(format!("{INPUT_DIR}/program/{name}"))
    }

    /// Adds a read-only directory of files, and returns its path in the sandbox.
    ///
    /// Each file is a name, which is trusted, and its content. A directory called `home` is also
    /// copied into the home directory.
    pub fn supply(
        &self,
        directory: &str,
        files: impl IntoIterator<Item = (String, impl AsRef<[u8]>)>,
    ) -> Result<String, Error> {
        let staged = format!("input/{directory}");
        for (name, content) in files {
            self.staging.write(&format!("{staged}/{name}"), content)?;
        }
        self.staging.make_readable(&staged)?;
        Ok(format!("{INPUT_DIR}/{directory}"))
    }

    /// Makes `spec` check this workspace out, and hides the user's repository from it.
    ///
    /// Afterwards, [`WorkspaceChanges`](crate::WorkspaceChanges) reads
    /// [`SandboxOutcome::closing`](paddock_sandbox::SandboxOutcome).
    pub fn configure(&self, spec: &mut SandboxSpec) {
        spec.setup = Some(self.script(include_str!("setup.sh"), SETUP_TIMEOUT));
        spec.closing = Some(self.script(include_str!("closing.sh"), CLOSING_TIMEOUT));
        spec.input = Some(self.staging.path("input"));
        spec.tools.push("git".into());
        spec.hidden.extend(self.hidden.iter().cloned());
        spec.set_env("PADDOCK_WITHHELD_DIR", format!("{STATE_DIR}/withheld"));
        if self.has_diff {
            spec.set_env("PADDOCK_DIFF", format!("{INPUT_DIR}/review.diff"));
        }
    }

    fn script(&self, body: &str, timeout: Duration) -> SandboxScript {
        let variables = format!(
            "input={INPUT_DIR} state={STATE_DIR} workspace={WORKSPACE} \
            home={HOME}"
        );
        SandboxScript {
            script: format!("{variables}\n{COMMON_SCRIPT}{body}"),
            timeout,
            max_output_bytes: self.max_patch_bytes,
        }
    }
}

fn unpack(sent: impl Read, staging: &StagingDir) -> io::Result<WorkspaceMetadata> {
    archive::unpack(sent, &staging.path("input"))?;
    let metadata = fs::read(staging.path(METADATA_FILE))?;
    Ok(serde_json::from_slice(&metadata)?)
}
