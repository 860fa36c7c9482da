//! What the host writes about submodules into the staging directory, for `submodules.sh`.
//!
//! ```text
//! input/objects/pack/         a pack for each, which has one commit
//! input/git/modules/NAME/     its git directory, before its index exists
//! input/modules/NAME/         NAME is numbered, so that a parent sorts before its children
//!   path, gitfile             its path in the workspace, and the content of its `.git`
//!   checkout, withheld        the paths in it to check out and to leave out
//!   substitute                exists if it is not at the commit that its parent names
//! input/submodule-files       the files that are checked out in all of them
//! ```

use std::collections::HashSet;

use super::{Submodule, Submodules, scratch_git};
use crate::layout::{self, path_list};
use crate::staging::StagingDir;
use crate::tree::GitTreeEntry;
use crate::{Error, prepare};

/// The files of the submodules that are checked out.
#[derive(Default)]
pub(crate) struct SubmoduleFiles<'a> {
    shown: Vec<NestedFile<'a>>,
    withheld: Vec<NestedFile<'a>>,
    checked_out: HashSet<&'a [u8]>,
}

/// An entry of a submodule's tree, with its path in the workspace.
struct NestedFile<'a> {
    entry: GitTreeEntry<'a>,
    full_path: Vec<u8>,
}

impl Submodules {
    /// Stages the submodules. `is_withheld` is given paths that are relative to the workspace.
    pub(crate) async fn stage(
        &self,
        staging: &StagingDir,
        object_format: &str,
        is_withheld: impl Fn(GitTreeEntry<'_>) -> bool,
    ) -> Result<SubmoduleFiles<'_>, Error> {
        let mut files = SubmoduleFiles::default();
        for (number, submodule) in self.found.iter().enumerate() {
            // Whatever is below a withheld path is withheld too, so this also skips its children.
            if is_withheld(GitTreeEntry::submodule(
                &submodule.stored.id,
                &submodule.path,
            )) {
                continue;
            }
            let (withheld, shown): (Vec<_>, Vec<_>) = submodule
                .files()
                .partition(|file| is_withheld(file.in_workspace()));
            let name = format!("paddock-{number:04}");
            submodule.write_lists(staging, &name, &shown, &withheld)?;
            submodule
                .write_repository(staging, &name, object_format)
                .await?;
            files.shown.extend(shown);
            files.withheld.extend(withheld);
            files.checked_out.insert(submodule.path.as_bytes());
        }
        let tracked: Vec<_> = files.shown().filter(|file| !file.is_submodule()).collect();
        staging.write("input/submodule-files", path_list(&tracked))?;
        Ok(files)
    }
}

impl SubmoduleFiles<'_> {
    pub(crate) fn shown(&self) -> impl Iterator<Item = GitTreeEntry<'_>> {
        self.shown.iter().map(NestedFile::in_workspace)
    }

    pub(crate) fn withheld(&self) -> impl Iterator<Item = GitTreeEntry<'_>> {
        self.withheld.iter().map(NestedFile::in_workspace)
    }

    /// Whether an entry of the workspace is a submodule that is not checked out.
    pub(crate) fn is_empty_submodule(&self, entry: GitTreeEntry<'_>) -> bool {
        entry.is_submodule() && !self.checked_out.contains(entry.path)
    }
}

impl NestedFile<'_> {
    fn in_workspace(&self) -> GitTreeEntry<'_> {
        GitTreeEntry {
            path: &self.full_path,
            ..self.entry
        }
    }
}

impl Submodule {
    fn files(&self) -> impl Iterator<Item = NestedFile<'_>> {
        self.stored.tree.files().map(|entry| NestedFile {
            entry,
            full_path: [self.path.as_bytes(), b"/", entry.path].concat(),
        })
    }

    fn write_lists(
        &self,
        staging: &StagingDir,
        name: &str,
        shown: &[NestedFile<'_>],
        withheld: &[NestedFile<'_>],
    ) -> Result<(), Error> {
        let write = |file: &str, content: &[u8]| {
            staging.write(&format!("input/modules/{name}/{file}"), content)
        };
        let to_workspace = "../".repeat(self.path.split('/').count());
        let gitfile = format!("gitdir: {to_workspace}.git/modules/{name}\n");
        write("gitfile", gitfile.as_bytes())?;
        write("path", format!("{}\n", self.path).as_bytes())?;
        write("checkout", &path_list(shown.iter().map(|file| &file.entry)))?;
        write(
            "withheld",
            &path_list(withheld.iter().map(|file| &file.entry)),
        )?;
        if self.is_substitute {
            write("substitute", b"")?;
        }
        Ok(())
    }

    /// Writes a shallow repository with a detached `HEAD`, and packs its one commit.
    async fn write_repository(
        &self,
        staging: &StagingDir,
        name: &str,
        object_format: &str,
    ) -> Result<(), Error> {
        let git_dir = format!("input/git/modules/{name}");
        let shallow = format!("{git_dir}/shallow");
        let commit = format!("{}\n", self.stored.id);
        layout::write_workspace_repository(staging, &git_dir, object_format)?;
        staging.write(&format!("{git_dir}/HEAD"), &commit)?;
        staging.write(&shallow, &commit)?;

        let git = scratch_git(staging, &self.stored.objects)
            .with_env("GIT_SHALLOW_FILE", staging.path(&shallow));
        git.bytes(&prepare::PACK_OBJECTS, commit.as_bytes()).await?;
        Ok(())
    }
}
