//! Checks the fields that a caller gives for an issue.

use paddock_api::{
    Error, Result,
    bounds::MAX_TITLE,
    field,
    runs::{Party, Priority, UpdateIssueRequest, Workspace, party::Who},
};
use paddock_trust::{Reason, Standing};

use super::pull_request;

/// The longest description, comment, document or promoted copy, in bytes.
pub const MAX_TEXT: usize = 256 << 10;
const MAX_REF: usize = 256;
const MAX_ACTION: usize = 4 << 10;

/// A request to edit an issue, after its fields have been checked. What is `None` stays as it is.
pub struct IssueEdit<'a> {
    pub title: Option<&'a str>,
    pub description: Option<&'a str>,
    pub priority: Option<Priority>,
    pub workspace: Option<Workspace>,
    /// The workspace names a pull request, for which the issue must be contained.
    pub names_pull_request: bool,
}

impl<'a> IssueEdit<'a> {
    pub fn parse(request: &'a UpdateIssueRequest, caller: &Standing) -> Result<Self> {
        let description = request
            .description
            .as_deref()
            .map(description)
            .transpose()?;
        let title = request.title.as_deref().map(title).transpose()?;
        let workspace = workspace(request.workspace.as_ref(), caller)?;
        let names_pull_request =
            pull_request::must_contain(workspace.as_ref(), caller, request.standard)?;
        Ok(Self {
            title,
            description,
            priority: field::choice("priority", request.priority)?,
            workspace,
            names_pull_request,
        })
    }
}

pub fn title(text: &str) -> Result<&str> {
    field::line("title", text, MAX_TITLE)
}

pub fn description(text: &str) -> Result<&str> {
    field::text("description", text, MAX_TEXT)
}

/// Checks what a handoff asks its owner to do.
pub fn action(text: &str) -> Result<&str> {
    Ok(field::text("action", text, MAX_ACTION)?.trim())
}

/// The owner that a handoff by `caller` is stored with. A person's id is the caller's own choice,
/// and no standard agent is shown an untrusted caller's choices, so that handoff is for any person.
pub fn handoff_owner(asked: Party, caller: &Standing) -> Party {
    if caller.writes_untrusted_text() && matches!(asked.who, Some(Who::PersonId(_))) {
        return Party::default();
    }
    asked
}

/// The priority that an issue has after `caller` has asked for one. An untrusted caller can only
/// lower it, or an outsider could put their own work first.
pub fn priority(asked: Option<Priority>, current: Priority, caller: &Standing) -> Priority {
    match asked {
        // A larger number is less urgent.
        Some(asked) if asked > current || !caller.writes_untrusted_text() => asked,
        _ => current,
    }
}

/// Checks the workspace that `caller` asks for, if it asks for one.
pub fn workspace(asked: Option<&Workspace>, caller: &Standing) -> Result<Option<Workspace>> {
    let Some(workspace) = asked else {
        return Ok(None);
    };
    if caller.writes_untrusted_text() {
        let message = "an untrusted caller cannot choose what is checked out";
        return Err(Error::new(Reason::ActionNotPermitted, message).next("leave the workspace out"));
    }
    field::optional_name("workspace.repository", &workspace.repository)?;
    check_ref("workspace.ref", &workspace.r#ref)?;
    check_ref("workspace.base", &workspace.base)?;
    if workspace.pull > 0 && !workspace.r#ref.is_empty() {
        return Err(Error::invalid("workspace.pull", "stands in for a `ref`"));
    }
    Ok(Some(workspace.clone()))
}

fn check_ref(name: &str, reference: &str) -> Result<()> {
    field::text(name, reference, MAX_REF)?;
    if reference.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(Error::invalid(name, "must name a commit"));
    }
    Ok(())
}
