//! Notes for the person who starts a run, on what they might expect to find in it and will not.

use crate::git::Git;
use crate::staging::StagingDir;
use crate::tree::GitTree;
use crate::{Error, SourceRepository};

pub(crate) const PARTIAL_CLONE: &str =
    "this is a partial clone, so `git log` shows no history in this run";

/// Notes on a run that covers more than the given directory, or has an empty diff.
pub(crate) fn on_commits(source: &SourceRepository) -> Vec<String> {
    let mut notes = Vec::new();
    if source.given != source.root && !source.given.starts_with(&source.common_dir) {
        let root = source.root.display();
        notes.push(format!("the run covers the whole repository at `{root}`"));
    }
    if let Some(snapshot) = &source.snapshot {
        notes.extend(snapshot.notes.iter().cloned());
    }
    if source.is_merged() {
        notes.push("the base already contains the ref, so the diff is empty".into());
    }
    notes
}

/// A note on binary files in the diff. One NUL byte makes git take a source file for binary, so
/// this is worth a person's attention.
pub(crate) fn on_diff(diff: &[u8]) -> Option<String> {
    let count = diff
        .split(|&byte| byte == b'\n')
        .filter(|line| line.starts_with(b"Binary files "))
        .count();
    let files = match count {
        0 => return None,
        1 => "file",
        _ => "files",
    };
    Some(format!(
        "the diff names {count} changed binary {files}, without the content"
    ))
}

/// Names the first few of some paths, which are untrusted, and counts the rest.
pub(crate) fn some_of(paths: &[String]) -> String {
    const MAX_NAMED: usize = 5;
    let named = paths.iter().take(MAX_NAMED);
    let mut words: Vec<_> = named.map(|path| format!("{path:?}")).collect();
    if paths.len() > MAX_NAMED {
        words.push(format!("and {} more", paths.len() - MAX_NAMED));
    }
    words.join(", ")
}

/// Notes on Git LFS, whose content is not in the workspace.
pub(crate) async fn on_content(scratch: &Git, tree: &GitTree) -> Vec<String> {
    let mut notes = Vec::new();
    if uses_lfs(scratch, tree).await {
        notes.push("files kept in git lfs are pointers in this run, without their content".into());
    }
    notes
}

async fn uses_lfs(scratch: &Git, tree: &GitTree) -> bool {
    let ids: String = tree
        .files()
        .filter(|entry| entry.path.ends_with(b".gitattributes"))
        .map(|entry| format!("{}\n", entry.id))
        .collect();
    if ids.is_empty() {
        return false;
    }
    let attributes = scratch
        .bytes(&["cat-file", "--batch"], ids.as_bytes())
        .await;
    attributes.is_ok_and(|content| String::from_utf8_lossy(&content).contains("filter=lfs"))
}

/// Notes on uncommitted changes and untracked files. When git cannot tell, there is no note.
pub(crate) async fn on_checkout(
    scratch: &Git,
    staging: &StagingDir,
    source: &SourceRepository,
) -> Vec<String> {
    let mut notes = Vec::new();
    let Some(index) = &source.index else {
        return notes;
    };
    // A copy of the index is newer than every file, so git trusts their times and reads none that
    // looks unchanged.
    if std::fs::copy(index, staging.path("scratch/index")).is_err() {
        return notes;
    }
    let (changed, untracked) = tokio::join!(list_changed(scratch, source), list_untracked(source));
    if changed.is_ok_and(|listing| !listing.is_empty()) {
        let note = "uncommitted changes are not part of this run; pass --dirty to include them";
        notes.push(note.into());
    }
    if untracked.is_ok_and(|listing| !listing.is_empty()) {
        notes.push("untracked files are not part of this run; pass --dirty to include them".into());
    }
    notes
}

/// Runs in the scratch repository, because comparing a file in the user's would run its filter.
async fn list_changed(scratch: &Git, source: &SourceRepository) -> Result<String, Error> {
    let git = scratch.clone().with_env("GIT_WORK_TREE", &source.root);
    let arguments = [
        "status",
        "--porcelain",
        "--untracked-files=no",
        "--ignore-submodules",
        "--no-renames",
    ];
    git.text(&arguments).await
}

async fn list_untracked(source: &SourceRepository) -> Result<String, Error> {
    let arguments = [
        "ls-files",
        "--others",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
    ];
    Git::in_source(&source.root).text(&arguments).await
}
