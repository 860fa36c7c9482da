//! The secrets service's tables.

pub mod access;
pub mod bindings;
pub mod secrets;

use paddock_trust::{AnyId, EnvOwner, Run};

/// Whose bindings apply to `run`, the nearest first.
fn targets(run: &Run) -> [(EnvOwner, Option<AnyId>); 3] {
    [
        (EnvOwner::Agent, Some(run.agent.any())),
        (EnvOwner::Project, run.project.map(|id| id.any())),
        (EnvOwner::Environment, run.environment.map(|id| id.any())),
    ]
}

/// Holds for a row of `bindings` when `$2`, `$3` and `$4` are the ids of [`targets`].
macro_rules! applies_to_run {
    () => {
        "((owner = 'agent' AND target_id = $2) OR (owner = 'project' AND target_id = $3)
          OR (owner = 'environment' AND target_id = $4))"
    };
}
use applies_to_run;
