//! What a caller can narrow each list by. A filter that is `None` or false is not applied.

use paddock_api::runs::{IssueStatus, RunStatus, StepState};
use paddock_trust::{AgentId, IssueId, ProjectId, RunId};

#[derive(Default)]
pub struct IssueFilter {
    pub id: Option<IssueId>,
    pub parent: Option<IssueId>,
    /// Only this issue and its descendants.
    pub subtree: Option<IssueId>,
    pub project: Option<ProjectId>,
    pub assignee: Option<AgentId>,
    pub status: Option<IssueStatus>,
    pub in_inbox_only: bool,
    pub roots_only: bool,
    pub newest_first: bool,
}

pub struct WakeFilter {
    pub issue: Option<IssueId>,
    pub agent: Option<AgentId>,
    pub run: Option<RunId>,
}

pub struct RunFilter {
    pub issue: Option<IssueId>,
    pub agent: Option<AgentId>,
    pub status: Option<RunStatus>,
    pub halted_only: bool,
    pub newest_first: bool,
}

pub struct StepFilter {
    pub run: Option<RunId>,
    pub state: Option<StepState>,
    pub newest_first: bool,
}

pub struct ArtifactFilter {
    pub issue: Option<IssueId>,
    pub run: Option<RunId>,
    pub unpromoted_only: bool,
    pub newest_first: bool,
}
