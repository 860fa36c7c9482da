//! Recognises a workspace that names a pull request.
//!
//! An issue that checks one out holds an outsider's words, so it is contained unless an admin says
//! otherwise.

use paddock_api::{Error, Result, runs::Workspace};
use paddock_trust::{Identity, Reason, Role, Standing};

use super::issue::Issue;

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

/// Whether `workspace`, which `caller` gives an issue, contains that issue. `keep_standard` is the
/// caller's wish that it not.
pub fn must_contain(
    workspace: Option<&Workspace>,
    caller: &Standing,
    keep_standard: bool,
) -> Result<bool> {
    if !workspace.is_some_and(names_pull_request) {
        return Ok(false);
    }
    if !keep_standard {
        return Ok(true);
    }
    if matches!(
        caller.identity,
        Identity::Person {
            role: Role::Admin,
            ..
        }
    ) {
        return Ok(false);
    }
    let message = "only an admin may leave a pull request uncontained";
    Err(Error::new(Reason::ActionNotPermitted, message)
        .next("leave out `standard`, or ask an admin"))
}

/// Whether `issue` is of stored format 2 or earlier, and names a pull request.
pub fn is_unchecked(issue: &Issue) -> bool {
    !issue.details.workspace_checked
        && issue
            .details
            .workspace
            .as_ref()
            .is_some_and(names_pull_request)
}

/// The base counts too, since it is in the diff.
fn names_pull_request(workspace: &Workspace) -> bool {
    workspace.pull > 0
        || is_pull_request_ref(&workspace.r#ref)
        || is_pull_request_ref(&workspace.base)
}

fn is_pull_request_ref(reference: &str) -> bool {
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
