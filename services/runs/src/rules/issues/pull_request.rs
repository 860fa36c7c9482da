//! Recognises a workspace that names a pull request.
//!
//! An issue that checks one out holds an outsider's words, so it is contained unless an admin says
//! otherwise.

use paddock_api::{Error, Result, runs::Workspace};
use paddock_trust::{Identity, Reason, Role, Standing, is_pull_request_ref};

use super::issue::Issue;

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
