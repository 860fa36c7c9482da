//! Stages a run's input on the host: the packed commits, the diff, and the lists of files to check
//! out and to withhold.

use std::path::Path;
use std::{fs, io};

use crate::changed_files::{LIST_FILE, split_from_patch};
use crate::git::Git;
use crate::history::ShallowHistory;
use crate::load_guard::{self, LoadGuard, StandIn};
use crate::staging::StagingDir;
use crate::tags::Tags;
use crate::tree::{GitTree, GitTreeEntry};
use crate::{Error, SourceRepository, Workspace, layout, notes};

/// What is packed already is copied as it is. Nothing else is worth compressing for one run.
pub(crate) const PACK_OBJECTS: [&str; 7] = [
    "pack-objects",
    "--revs",
    "--quiet",
    "--delta-base-offset",
    "--window=0",
    "--compression=0",
    "../input/objects/pack/pack",
];

/// How a workspace is prepared.
#[derive(Clone, Copy, Debug)]
pub struct WorkspaceOptions {
    /// Put the base revision's instruction files where agents load them. Its settings and hooks
    /// stay withheld. Without a base this does nothing.
    pub load_base_instructions: bool,
    /// Withhold nothing. Only a standard run may be given such a workspace.
    pub load_guarded: bool,
    /// The size limit of the agent's patch. A larger one is reported as too large, never cut short.
    pub max_patch_bytes: u64,
}

impl Default for WorkspaceOptions {
    fn default() -> Self {
        Self {
            load_base_instructions: false,
            load_guarded: false,
            max_patch_bytes: 32 << 20,
        }
    }
}

/// The staging of one run, while it is under way.
struct Stager<'a> {
    source: &'a SourceRepository,
    staging: &'a StagingDir,
    guard: &'a LoadGuard,
    /// Git in the scratch repository.
    git: Git,
}

/// What was learnt while the commits were staged.
struct StagedCommits {
    tree: GitTree,
    stand_ins: Vec<StandIn>,
    notes: Vec<String>,
}

/// The history that went into the pack.
struct PackedHistory {
    history: ShallowHistory,
    /// Whether it had to be cut to the two ends of the diff.
    was_cut: bool,
}

impl SourceRepository {
    /// Stages the run in a new directory inside `staging_dir`, which any number of runs may share.
    /// The files that `guard` names are withheld.
    pub async fn prepare(
        &self,
        staging_dir: &Path,
        guard: &LoadGuard,
        options: WorkspaceOptions,
    ) -> Result<Workspace, Error> {
        let staging = StagingDir::create(staging_dir)?;
        let shallow = self.shallow_commits();
        layout::write_scratch(&staging, self, &shallow)?;
        let stager = Stager {
            source: self,
            staging: &staging,
            guard,
            git: self.scratch_git(&staging),
        };

        let (staged, mut notes) = tokio::join!(
            stager.stage_commits(&shallow, options),
            notes::on_checkout(&stager.git, &staging, self),
        );
        let staged = staged.map_err(|error| self.explain_staging_error(error, staging_dir))?;
        notes.extend(staged.notes);

        let submodules = self.submodules(&staged.tree, &staging, staging_dir).await;
        notes.extend(submodules.notes.iter().cloned());
        let nested = submodules
            .stage(&staging, &self.object_format, |entry| {
                is_withheld(entry, guard, options)
            })
            .await?;

        let (mut withheld, shown): (Vec<_>, Vec<_>) = staged
            .tree
            .files()
            .partition(|entry| is_withheld(*entry, guard, options));
        layout::write_lists(&staging, &shown, &withheld, &staged.stand_ins, &nested)?;
        staging.write(crate::listing::TREE_FILE, staged.tree.listing())?;
        withheld.extend(nested.withheld());
        staging.make_readable("input")?;

        Ok(Workspace {
            provenance: self.provenance(),
            withheld_files: withheld.iter().map(|entry| path_text(entry.path)).collect(),
            guarded_content: load_guard::content(&withheld, &self.commit),
            loads_guarded: options.load_guarded,
            loaded_from_base: staged
                .stand_ins
                .iter()
                .map(|file| path_text(&file.path))
                .collect(),
            notes,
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

    /// Whether this is a partial clone, which lacks some objects and fetches them on demand.
    pub(crate) fn is_partial_clone(&self) -> bool {
        let Ok(packs) = fs::read_dir(self.common_dir.join("objects/pack")) else {
            return false;
        };
        packs
            .filter_map(Result::ok)
            .any(|pack| pack.path().extension() == Some("promisor".as_ref()))
    }

    /// Replaces a failure of git with an error that says what to do, if its cause is known.
    fn explain_staging_error(&self, error: Error, staging_dir: &Path) -> Error {
        let Error::Git { message, .. } = &error else {
            return error;
        };
        if message.contains("No space left") || message.contains("diskspace") {
            return Error::staging(staging_dir, io::ErrorKind::StorageFull.into());
        }
        if !self.is_partial_clone() {
            return error;
        }
        // Each of these commands makes git fetch what it reads.
        let mut fetch = format!("git archive {} >/dev/null", self.commit);
        if let Some(base) = &self.base {
            fetch += &format!(" && git diff {base}...{} >/dev/null", self.commit);
        }
        Error::PartialClone { fetch }
    }
}

impl Stager<'_> {
    /// Writes the pack, the diff and the workspace's `.git`.
    async fn stage_commits(
        &self,
        shallow: &str,
        options: WorkspaceOptions,
    ) -> Result<StagedCommits, Error> {
        let Self {
            source,
            staging,
            guard,
            git,
        } = self;
        // The listing comes before any other walk of the tree, since it alone is bounded.
        let (tree, (history, tags)) =
            tokio::try_join!(GitTree::read(git, &source.commit), async {
                let tags = Tags::read(&source.git()).await;
                Ok((
                    ShallowHistory::choose(git, source, shallow, &tags).await?,
                    tags,
                ))
            })?;
        let stand_ins = match &source.base {
            Some(base) if options.load_base_instructions => {
                guard.stand_ins(git, base, &tree).await?
            }
            _ => Vec::new(),
        };

        let (packed, diff_note, content_notes) = tokio::try_join!(
            self.pack_what_is_available(history, &tags, &stand_ins),
            self.write_diff(),
            async { Ok(notes::on_content(git, &tree).await) },
        )?;
        layout::write_git_directory(
            staging,
            source,
            &packed.history,
            &tags.within(&packed.history),
        )?;

        let mut notes = notes::on_commits(source);
        notes.extend(diff_note);
        notes.extend(content_notes);
        if packed.was_cut {
            notes.push(notes::PARTIAL_CLONE.into());
        }
        Ok(StagedCommits {
            tree,
            stand_ins,
            notes,
        })
    }

    /// Packs `history` or, if a partial clone lacks some of it, only the two ends of the diff.
    async fn pack_what_is_available(
        &self,
        history: ShallowHistory,
        tags: &Tags,
        stand_ins: &[StandIn],
    ) -> Result<PackedHistory, Error> {
        match self.pack(&history, tags, stand_ins).await {
            Ok(()) => Ok(PackedHistory {
                history,
                was_cut: false,
            }),
            Err(Error::Git { .. }) if self.source.is_partial_clone() => {
                let history = ShallowHistory::tips_only(self.source);
                self.pack(&history, tags, stand_ins).await?;
                Ok(PackedHistory {
                    history,
                    was_cut: true,
                })
            }
            Err(error) => Err(error),
        }
    }

    async fn pack(
        &self,
        history: &ShallowHistory,
        tags: &Tags,
        stand_ins: &[StandIn],
    ) -> Result<(), Error> {
        // The pack has a `shallow` file of its own, because other commands are reading the scratch
        // repository's at the same time.
        const SHALLOW_FILE: &str = "scratch/packed-shallow";
        self.staging.write(SHALLOW_FILE, history.shallow_file())?;
        let git = self
            .git
            .clone()
            .with_env("GIT_SHALLOW_FILE", self.staging.path(SHALLOW_FILE));

        let mut wanted = String::new();
        for commit in self.source.tips() {
            wanted += &format!("{commit}\n");
        }
        for file in stand_ins {
            wanted += &format!("{}\n", file.id);
        }
        for tag in tags.within(history) {
            wanted += &format!("{}\n", tag.id);
        }
        git.bytes(&PACK_OBJECTS, wanted.as_bytes()).await?;
        Ok(())
    }

    /// Writes the diff, if there is a base. Returns a note on what the diff cannot show.
    async fn write_diff(&self) -> Result<Option<String>, Error> {
        let Some(merge_base) = &self.source.merge_base else {
            return Ok(None);
        };
        let arguments = [
            "diff-tree",
            "--raw",
            "-z",
            "--patch",
            "--find-renames",
            "--ignore-submodules=none",
            merge_base,
            &self.source.commit,
        ];
        let output = self.git.bytes(&arguments, b"").await?;
        let (list, diff) = split_from_patch(&output);
        self.staging.write(&format!("input/{LIST_FILE}"), list)?;
        self.staging.write("input/review.diff", diff)?;
        Ok(notes::on_diff(diff))
    }
}

fn is_withheld(entry: GitTreeEntry<'_>, guard: &LoadGuard, options: WorkspaceOptions) -> bool {
    !options.load_guarded && guard.classify(entry).is_some()
}

fn path_text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}
