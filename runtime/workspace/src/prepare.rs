//! Stages a run's input on the host, and tells the sandbox what to do with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use paddock_sandbox::inside::{HOME, INPUT_DIR, STATE_DIR, WORKSPACE};
use paddock_sandbox::{Spec, Step};

use crate::git::Git;
use crate::history::History;
use crate::load_guard::{self, StandIn};
use crate::staging::Staging;
use crate::tree::Tree;
use crate::{Error, Provenance, Source, archive, layout, notes};

const COMMON: &str = include_str!("common.sh");
const SETUP_TIMEOUT: Duration = Duration::from_secs(600);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Put the base revision's instruction files where agents load them. Its settings and hooks stay
    /// withheld. Without a base this does nothing.
    pub load_base_instructions: bool,
    /// Withhold nothing. Only a standard run may be given such a workspace.
    pub load_guarded: bool,
    /// A larger patch is reported as too large, never cut short.
    pub max_patch_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            load_base_instructions: false,
            load_guarded: false,
            max_patch_bytes: 32 << 20,
        }
    }
}

/// A staged workspace. Keep it until its sandbox has ended: dropping it removes what the sandbox reads.
#[derive(Debug)]
pub struct Workspace {
    pub provenance: Provenance,
    /// What the load guard keeps out, relative to the repository's root. These names are untrusted text.
    pub withheld_files: Vec<String>,
    /// Stands for the exact content of what is withheld, and for nothing else of the commit.
    pub guarded_content: Vec<u8>,
    /// Whether the load guard was lifted.
    pub loads_guarded: bool,
    /// The base revision's instruction files that are loaded in their place.
    pub loaded_from_base: Vec<String>,
    /// One line for each thing that the person should know about what this run covers.
    pub notes: Vec<String>,
    staging: Staging,
    hidden: Vec<PathBuf>,
    pub has_diff: bool,
    max_patch_bytes: u64,
}

impl Source {
    /// Stages the run in a new directory inside `staging_dir`, which any number of runs may share.
    pub async fn prepare(&self, staging_dir: &Path, options: Options) -> Result<Workspace, Error> {
        let staging = Staging::create(staging_dir)?;
        let shallow = self.shallow_commits();
        layout::write_scratch(&staging, self, &shallow)?;
        let git = Git::in_scratch(&staging.path("scratch"), &self.common_dir.join("objects"));

        let stage = async {
            // The listing comes before any other walk of the tree, since it alone is bounded.
            let (tree, mut history) = tokio::try_join!(
                Tree::read(&git, &self.commit),
                History::choose(&git, self, &shallow)
            )?;
            let stand_ins = match self
                .base
                .as_ref()
                .filter(|_| options.load_base_instructions)
            {
                Some(base) => load_guard::stand_ins(&git, base, &tree).await?,
                None => Vec::new(),
            };

            let mut notes = notes::on_commits(self, &history);
            let fork = history.fork.clone();
            let (is_cut, diff_note, content_notes) = tokio::try_join!(
                self.pack(&git, &staging, &mut history, &stand_ins),
                self.diff(&git, &staging, fork.as_deref()),
                async { Ok(notes::on_content(&git, &tree).await) },
            )?;
            notes.extend(diff_note.into_iter().chain(content_notes));
            notes.extend(is_cut.then(|| {
                "this is a partial clone, so `git log` shows no history in this run".into()
            }));
            layout::write_git_directory(&staging, self, &history)?;
            Ok((tree, stand_ins, notes))
        };
        let (staged, checkout_notes) =
            tokio::join!(stage, notes::on_checkout(&git, &staging, self));
        let (tree, stand_ins, notes) = staged.map_err(|error| self.explain(error, staging_dir))?;

        let (withheld, shown): (Vec<_>, Vec<_>) = tree
            .files()
            .partition(|e| !options.load_guarded && load_guard::classify(*e).is_some());
        layout::write_lists(&staging, &shown, &withheld, &stand_ins)?;
        staging.share("input")?;

        let text = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
        Ok(Workspace {
            provenance: self.provenance(),
            withheld_files: withheld.iter().map(|entry| text(entry.path)).collect(),
            guarded_content: load_guard::content(&withheld, &self.commit),
            loads_guarded: options.load_guarded,
            loaded_from_base: stand_ins.iter().map(|file| text(&file.path)).collect(),
            notes: [checkout_notes, notes].concat(),
            hidden: vec![
                self.root.clone(),
                self.common_dir.clone(),
                staging.path(".."),
            ],
            has_diff: self.base.is_some(),
            max_patch_bytes: options.max_patch_bytes,
            staging,
        })
    }

    /// Returns whether the history had to be left out.
    async fn pack(
        &self,
        git: &Git,
        staging: &Staging,
        history: &mut History,
        more: &[StandIn],
    ) -> Result<bool, Error> {
        let wanted = history
            .tips(self)
            .chain(more.iter().map(|file| file.id.as_str()));
        let wanted: String = wanted.map(|id| format!("{id}\n")).collect();
        // What is packed already is copied as it is. Nothing else is worth compressing for one run.
        let arguments = [
            "pack-objects",
            "--revs",
            "--quiet",
            "--delta-base-offset",
            "--window=0",
            "--compression=0",
            "../input/objects/pack/pack",
        ];
        // In a file of its own, because other commands are reading the scratch's at the same time.
        let git = git
            .clone()
            .with("GIT_SHALLOW_FILE", staging.path("scratch/packed-shallow"));

        staging.write("scratch/packed-shallow", history.shallow_file())?;
        match git.bytes(&arguments, wanted.as_bytes()).await {
            Err(Error::Git { .. }) if self.is_partial() => history.cut_to_tips(self),
            result => return result.map(|_| false),
        }
        staging.write("scratch/packed-shallow", history.shallow_file())?;
        git.bytes(&arguments, wanted.as_bytes()).await.map(|_| true)
    }

    /// Returns a note on what the diff cannot show.
    async fn diff(
        &self,
        git: &Git,
        staging: &Staging,
        fork: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let Some(fork) = fork else { return Ok(None) };
        let arguments = [
            "diff-tree",
            "--patch",
            "--find-renames",
            "--ignore-submodules=none",
            fork,
            &self.commit,
        ];
        let diff = git.bytes(&arguments, b"").await?;
        staging.write("input/review.diff", &diff)?;
        Ok(notes::on_diff(&diff))
    }

    fn is_partial(&self) -> bool {
        let mut packs = fs::read_dir(self.common_dir.join("objects/pack"))
            .into_iter()
            .flatten()
            .flatten();
        packs.any(|pack| {
            pack.path()
                .extension()
                .is_some_and(|extension| extension == "promisor")
        })
    }

    fn explain(&self, error: Error, staging_dir: &Path) -> Error {
        match error {
            Error::Git { message, .. }
                if message.contains("No space left") || message.contains("diskspace") =>
            {
                Error::Staging {
                    path: staging_dir.into(),
                    cause: std::io::ErrorKind::StorageFull.into(),
                }
            }
            Error::Git { .. } if self.is_partial() => {
                // Each of these makes git fetch what it reads.
                let mut fetch = format!("git archive {} >/dev/null", self.commit);
                if let Some(base) = &self.base {
                    fetch += &format!(" && git diff {base}...{} >/dev/null", self.commit);
                }
                Error::PartialClone { fetch }
            }
            error => error,
        }
    }
}

/// What a runner elsewhere must know, besides the files.
#[derive(serde::Serialize, serde::Deserialize)]
struct Label {
    #[serde(default)]
    provenance: Provenance,
    withheld_files: Vec<String>,
    loaded_from_base: Vec<String>,
    loads_guarded: bool,
    has_diff: bool,
}

const LABEL: &str = "input/label.json";

impl Workspace {
    /// The change under review, if there is a base.
    pub fn diff(&self) -> Option<fs::File> {
        self.has_diff
            .then(|| fs::File::open(self.staging.path("input/review.diff")).ok())
            .flatten()
    }

    /// Everything that [`Workspace::receive`] needs, in a file with no name.
    pub fn send(&self) -> std::io::Result<fs::File> {
        let withheld_files = self.withheld_files.clone();
        let loaded_from_base = self.loaded_from_base.clone();
        let label = Label {
            provenance: self.provenance.clone(),
            withheld_files,
            loaded_from_base,
            loads_guarded: self.loads_guarded,
            has_diff: self.has_diff,
        };
        fs::write(self.staging.path(LABEL), serde_json::to_vec(&label)?)?;
        let mut file = tempfile::tempfile_in(self.staging.path(""))?;
        archive::pack(&self.staging.path("input"), &file)?;
        std::io::Seek::rewind(&mut file).map(|()| file)
    }

    pub fn receive(sent: impl std::io::Read, staging_dir: &Path) -> Result<Self, Error> {
        let staging = Staging::create(staging_dir)?;
        let read = || {
            archive::unpack(sent, &staging.path("input"))?;
            Ok(serde_json::from_slice(&fs::read(staging.path(LABEL))?)?)
        };
        let Label {
            provenance,
            withheld_files,
            loaded_from_base,
            loads_guarded,
            has_diff,
        } = read().map_err(|cause| Error::Staging {
            path: staging_dir.into(),
            cause,
        })?;
        // An older `paddock run` sends neither list.
        for list in ["input/guarded", "input/submodules"]
            .into_iter()
            .filter(|list| !staging.path(list).exists())
        {
            staging.write(list, "")?;
        }
        staging.share("input")?;
        Ok(Self {
            provenance,
            withheld_files,
            guarded_content: Vec::new(),
            loads_guarded,
            loaded_from_base,
            notes: Vec::new(),
            hidden: vec![staging_dir.into()],
            has_diff,
            max_patch_bytes: Options::default().max_patch_bytes,
            staging,
        })
    }

    /// Adds a copy of a host's program, and returns its path in the sandbox.
    pub fn supply_program(&self, program: &Path) -> Result<String, Error> {
        let name = format!(
            "program/{}",
            program.file_name().unwrap_or_default().to_string_lossy()
        );
        self.staging.make_directory("input/program")?;
        fs::copy(program, self.staging.path(&format!("input/{name}"))).map_err(|cause| {
            Error::Staging {
                path: program.into(),
                cause,
            }
        })?;
        Ok(format!("{INPUT_DIR}/{name}"))
    }

    /// Adds a read-only directory of `files`, whose names are trusted, and returns its path in the sandbox.
    /// The one called `home` is also copied into the home directory.
    pub fn supply(
        &self,
        directory: &str,
        files: impl IntoIterator<Item = (String, String)>,
    ) -> Result<String, Error> {
        for (name, content) in files {
            self.staging
                .write(&format!("input/{directory}/{name}"), content)?;
        }
        self.staging.share(&format!("input/{directory}"))?;
        Ok(format!("{INPUT_DIR}/{directory}"))
    }

    /// Makes `spec` check this workspace out, and hides the user's repository from it. [`Changes`](crate::Changes)
    /// then reads [`Outcome::closing`](paddock_sandbox::Outcome).
    pub fn configure(&self, spec: &mut Spec) {
        let step = |script: &str, timeout| Step {
            script: format!(
                "input={INPUT_DIR} state={STATE_DIR} workspace={WORKSPACE} home={HOME}\n{COMMON}{script}"
            ),
            timeout,
            max_output_bytes: self.max_patch_bytes,
        };
        spec.setup = Some(step(include_str!("setup.sh"), SETUP_TIMEOUT));
        spec.closing = Some(step(include_str!("closing.sh"), CLOSING_TIMEOUT));
        spec.input = Some(self.staging.path("input"));
        spec.tools.push("git".into());
        spec.hidden.extend(self.hidden.iter().cloned());
        spec.set_env("PADDOCK_WITHHELD_DIR", format!("{STATE_DIR}/withheld"));
        if self.has_diff {
            spec.set_env("PADDOCK_DIFF", format!("{INPUT_DIR}/review.diff"));
        }
    }
}
