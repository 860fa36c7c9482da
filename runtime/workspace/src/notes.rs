//! What a person might expect to find in the run, and will not.

use crate::Source;
use crate::git::Git;
use crate::history::History;
use crate::staging::Staging;
use crate::tree::Tree;

pub(crate) fn on_commits(source: &Source, history: &History) -> Vec<String> {
    let mut notes = Vec::new();
    if source.given != source.root && !source.given.starts_with(&source.common_dir) {
        notes.push(format!(
            "the run covers the whole repository at `{}`",
            source.root.display()
        ));
    }
    if history.fork.as_ref() == Some(&source.commit) {
        notes.push("the base already contains the ref, so the diff is empty".into());
    }
    notes
}

/// One NUL byte makes git take a source file for binary, so this is worth a person's attention.
pub(crate) fn on_diff(diff: &[u8]) -> Option<String> {
    let count = diff
        .split(|&byte| byte == b'\n')
        .filter(|line| line.starts_with(b"Binary files "))
        .count();
    let files = if count == 1 { "file" } else { "files" };
    (count > 0)
        .then(|| format!("the diff names {count} changed binary {files}, without the content"))
}

pub(crate) async fn on_content(scratch: &Git, tree: &Tree) -> Vec<String> {
    let mut notes = Vec::new();
    if tree.files().any(|entry| entry.is_submodule()) {
        notes.push(
            "submodules are empty directories in this run; give one as `--repo` to review it"
                .into(),
        );
    }
    let attribute_files = tree
        .files()
        .filter(|entry| entry.path.ends_with(b".gitattributes"));
    let ids: String = attribute_files
        .map(|entry| format!("{}\n", entry.id))
        .collect();
    if !ids.is_empty()
        && let Ok(content) = scratch
            .bytes(&["cat-file", "--batch"], ids.as_bytes())
            .await
        && String::from_utf8_lossy(&content).contains("filter=lfs")
    {
        notes.push("files kept in git lfs are pointers in this run, without their content".into());
    }
    notes
}

/// A courtesy: when git cannot tell, there is no note.
pub(crate) async fn on_checkout(scratch: &Git, staging: &Staging, source: &Source) -> Vec<String> {
    // A copy is newer than every file, so git trusts their times and reads none that looks unchanged.
    let index = staging.path("scratch/index");
    if source
        .index
        .as_ref()
        .is_none_or(|original| std::fs::copy(original, &index).is_err())
    {
        return Vec::new();
    }
    // From the scratch, because comparing a file in the user's repository would run its filter.
    let tracked = scratch.clone().with("GIT_WORK_TREE", &source.root);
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
