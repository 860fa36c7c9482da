//! The secrets service's tables.

pub mod access;
pub mod bindings;
pub mod secrets;

use paddock_store::Value;
use paddock_trust::Run;

/// The agent, project and environment whose bindings apply to `run`.
fn targets(run: &Run) -> [Value; 3] {
    [run.agent.into(), run.project.into(), run.environment.into()]
}

/// Holds for a row of `bindings` when `$2`, `$3` and `$4` are [`targets`].
macro_rules! applies_to_run {
    () => {
        "((owner = 'agent' AND target_id = $2) OR (owner = 'project' AND target_id = $3)
          OR (owner = 'environment' AND target_id = $4))"
    };
}
use applies_to_run;
