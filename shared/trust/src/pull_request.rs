//! Recognises the git refs that hold an outsider's proposed change.

/// The folders in which forges, and the usual refspecs for them, keep proposed changes by number.
const REF_FOLDERS: [&str; 7] = [
    "pull",
    "pulls",
    "pr",
    "pull-requests",
    "merge-requests",
    "mr",
    "changes",
];

/// Whether a ref's name says that it is a pull request.
pub fn is_pull_request_ref(reference: &str) -> bool {
    let reference = reference.to_ascii_lowercase();
    // A runner's last fetch may well have been a pull request.
    if reference.starts_with("fetch_head") {
        return true;
    }
    let segments: Vec<_> = reference.split('/').collect();
    segments.windows(2).any(|pair| {
        REF_FOLDERS.contains(&pair[0]) && pair[1].starts_with(|c: char| c.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::is_pull_request_ref;

    #[test]
    fn a_pull_request_is_known_by_the_refs_that_forges_give_it() {
        let pull_requests = [
            "refs/pull/7/head",
            "pull/7/merge",
            "refs/merge-requests/7/head",
            "refs/pull-requests/7/from",
            "refs/changes/07/107/2",
            "origin/pr/7~1",
            "refs/remotes/origin/PR/7",
            "FETCH_HEAD",
        ];
        for reference in pull_requests {
            assert!(is_pull_request_ref(reference), "{reference}");
        }
        for reference in ["", "main", "origin/release/7", "pr/fix-typo", "pull", "v7"] {
            assert!(!is_pull_request_ref(reference), "{reference}");
        }
    }
}
