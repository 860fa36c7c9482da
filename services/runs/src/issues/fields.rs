//! Checks what a caller gives for an issue. No I/O.

use paddock_api::{
    Error, Result,
    bounds::MAX_TITLE,
    field,
    runs::{Priority, Workspace},
};
use paddock_trust::{Reason, Standing};

/// For a description, a comment or a promoted copy.
pub const MAX_TEXT: usize = 256 << 10;
const MAX_REF: usize = 256;

pub fn title(text: &str) -> Result<String> {
    field::line("title", text, MAX_TITLE).map(str::to_owned)
}

pub fn description(text: &str) -> Result<String> {
    field::text("description", text, MAX_TEXT).map(str::to_owned)
}

/// An untrusted caller can only lower it, or an outsider could put their own work first.
pub fn priority(asked: Option<Priority>, current: Priority, caller: &Standing) -> Priority {
    asked
        .filter(|asked| *asked > current || !caller.writes_untrusted_text())
        .unwrap_or(current)
}

pub fn workspace(workspace: &Workspace, caller: &Standing) -> Result<Workspace> {
    if caller.writes_untrusted_text() {
        let error = Error::new(
            Reason::ActionNotPermitted,
            "an untrusted caller cannot choose what is checked out",
        );
        return Err(error.next("leave the workspace out"));
    }
    field::optional_name("workspace.repository", &workspace.repository)?;
    for (name, reference) in [
        ("workspace.ref", &workspace.r#ref),
        ("workspace.base", &workspace.base),
    ] {
        if field::text(name, reference, MAX_REF)?
            .contains(|c: char| c.is_whitespace() || c.is_control())
        {
            return Err(Error::invalid(name, "must name a commit"));
        }
    }
    if workspace.pull > 0 && !workspace.r#ref.is_empty() {
        return Err(Error::invalid("workspace.pull", "stands in for a `ref`"));
    }
    Ok(workspace.clone())
}
