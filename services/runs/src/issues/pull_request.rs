//! An issue that checks out a pull request holds an outsider's words, so it is contained unless an admin says otherwise.

use paddock_api::{Channel, Error, Result, policy::ContainIssueRequest, runs::Workspace};
use paddock_trust::{Identity, IssueId, Reason, Role, Standing};

use super::rules::Issue;
use crate::RunsServer;

/// The folders in which forges, and the usual refspecs for them, keep proposed changes by their numbers.
const REF_FOLDERS: [&str; 7] = [
    "pull",
    "pulls",
    "pr",
    "pull-requests",
    "merge-requests",
    "mr",
    "changes",
];

/// Whether the workspace names a pull request, by its number or by a ref. The base counts too, since it is in the diff.
pub fn is_named_by(workspace: &Workspace) -> bool {
    workspace.pull > 0
        || is_pull_request_ref(&workspace.r#ref)
        || is_pull_request_ref(&workspace.base)
}

fn is_pull_request_ref(reference: &str) -> bool {
    let reference = reference.to_ascii_lowercase();
    let segments: Vec<_> = reference.split('/').collect();
    let is_numbered = |pair: &[&str]| {
        REF_FOLDERS.contains(&pair[0]) && pair[1].starts_with(|c: char| c.is_ascii_digit())
    };
    // A runner's last fetch may well have been a pull request.
    reference.starts_with("fetch_head") || segments.windows(2).any(is_numbered)
}

/// Whether `workspace`, which `caller` gives an issue, contains that issue. `keep_standard` is the caller's wish that it not.
pub fn must_contain(
    workspace: Option<&Workspace>,
    caller: &Standing,
    keep_standard: bool,
) -> Result<bool> {
    if !workspace.is_some_and(is_named_by) {
        return Ok(false);
    }
    match &caller.identity {
        _ if !keep_standard => Ok(true),
        Identity::Person {
            role: Role::Admin, ..
        } => Ok(false),
        _ => {
            let error = Error::new(
                Reason::ActionNotPermitted,
                "only an admin may leave a pull request uncontained",
            );
            Err(error.next("leave out `standard`, or ask an admin"))
        }
    }
}

pub async fn contain(policy: &Channel, issue: IssueId) -> Result<()> {
    policy
        .grants()
        .contain_issue(ContainIssueRequest {
            issue_id: issue.to_string(),
        })
        .await?;
    Ok(())
}

impl RunsServer {
    /// Contains an issue of stored format 2 or earlier that names a pull request. Call it before a run on the issue is granted.
    pub(crate) async fn contain_if_unchecked(&self, issue: &Issue) -> Result<()> {
        if issue.details.workspace_checked
            || !issue.details.workspace.as_ref().is_some_and(is_named_by)
        {
            return Ok(());
        }
        contain(&self.as_itself(), issue.id).await
    }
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
