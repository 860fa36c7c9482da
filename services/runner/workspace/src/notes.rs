//! What a person might expect to find in the run, and will not.

use crate::Source;
use crate::git::Git;
use crate::history::History;
use crate::tree::Tree;

pub(crate) fn on_commits(source: &Source, history: &History) -> Vec<String> {
    let mut notes = Vec::new();
    if source.given != source.root && !source.given.starts_with(&source.common_dir) {
        notes.push(format!("the run covers the whole repository at `{}`", source.root.display()));
    }
    if history.is_unrelated && source.is_shallow {
        notes.push(
            "this shallow clone does not reach the merge base, so the diff also undoes later work on the base; \
             deepen it with `git fetch --unshallow`"
                .into(),
        );
    } else if history.is_unrelated {
        notes.push("the ref and the base share no history, so the diff compares them directly".into());
    } else if history.fork.as_ref() == Some(&source.commit) {
        notes.push("the base already contains the ref, so the diff is empty".into());
    }
    notes
}

pub(crate) async fn on_content(scratch: &Git, tree: &Tree) -> Vec<String> {
    let mut notes = Vec::new();
    if tree.files().any(|entry| entry.is_submodule()) {
        notes.push("submodules are empty directories in this run; give one as `--repo` to review it".into());
    }
    let attribute_files = tree.files().filter(|entry| entry.path.ends_with(b".gitattributes"));
    let ids: String = attribute_files.map(|entry| format!("{}\n", entry.id)).collect();
    if !ids.is_empty()
        && let Ok(content) = scratch.bytes(&["cat-file", "--batch"], ids.as_bytes()).await
        && String::from_utf8_lossy(&content).contains("filter=lfs")
    {
        notes.push("files kept in git lfs are pointers in this run, without their content".into());
    }
    notes
}

/// A courtesy: when git cannot tell, there is no note.
pub(crate) async fn on_checkout(scratch: &Git, source: &Source) -> Vec<String> {
    let Some(index) = &source.index else { return Vec::new() };
    // From the scratch, because comparing a file in the user's repository would run its filter.
    let tracked = scratch.clone().with("GIT_WORK_TREE", &source.root).with("GIT_INDEX_FILE", index);
    let untracked = Git::in_source(&source.root);
    let (changed, new) = tokio::join!(
        tracked.text(&[
            "status",
            "--porcelain",
            "--untracked-files=no",
            "--ignore-submodules",
            "--no-renames"
        ]),
        untracked.text(&[
            "ls-files",
            "--others",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory"
        ]),
    );
    [
        (
            changed,
            "uncommitted changes are not part of this run; commit them, or pass --ref $(git stash create)",
        ),
        (new, "untracked files are not part of this run; commit them to include them"),
    ]
    .into_iter()
    .filter(|(listing, _)| listing.as_ref().is_ok_and(|listing| !listing.is_empty()))
    .map(|(_, note)| note.into())
    .collect()
}
