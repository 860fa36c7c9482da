//! The rows for runs, wakes and runtime services.

use super::{
    Action, Case, Column, NOT_FOUND_OR_DENIED, Ruling,
    config::company_wide,
    issues::{may_read, on_issue},
    never, require,
};
use crate::{Actor, AgentId, IssueId, RUNTIME_MANAGE, Reason, Refusal, Role, RunId, Service};

on_issue!(
    /// Read the record of a run on this issue.
    ReadRun, "run.read", |case, column| match column {
        Column::Bridge(_) => never(column),
        _ => may_read(case, column),
    }
);

company_wide!(
    /// List runs. The list holds those that [`ReadRun`] allows.
    ListRuns, "run.list", |case, column| match column {
        Column::Bridge(_) => never(column),
        _ => super::ListIssues.rule(case, column),
    }
);

company_wide!(
    /// List wakes. An agent gets only its own, on issues that it may read.
    ListWakes, "wake.list", |case, column| match column {
        Column::Person(_) | Column::AgentKey(_) | Column::StandardRun(_) | Column::Watchdog(_) => {
            super::ListIssues.rule(case, column)
        }
        _ => never(column),
    }
);

/// Queue a run of `agent` on an issue.
#[derive(Clone, Copy, Debug)]
pub struct OpenRun {
    pub issue: IssueId,
    pub agent: AgentId,
    pub assignee: Option<AgentId>,
    /// The request picks a kind of run, an environment or variables, beyond the agent's own
    /// configuration.
    pub customised: bool,
}

impl Action for OpenRun {
    const NAME: &'static str = "run.create";

    fn issue(&self) -> Option<IssueId> {
        Some(self.issue)
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Person(role) => case.person_on_issue(role, Role::Admin),
            Column::AgentKey(_) if self.customised => never(column),
            Column::AgentKey(own) => {
                let rule =
                    "an agent key opens runs only for its own agent, on issues assigned to it";
                let refusal = Refusal::new(
                    Reason::NotFoundOrDenied,
                    rule,
                    "have the issue assigned to this agent",
                );
                require(
                    case.target.is_some() && self.agent == own && self.assignee == Some(own),
                    refusal,
                )
            }
            _ => never(column),
        }
    }
}

/// Start a queued run and become its holder.
#[derive(Clone, Copy, Debug)]
pub struct ClaimRun {
    pub issue: IssueId,
    pub agent: AgentId,
}

impl Action for ClaimRun {
    const NAME: &'static str = "run.claim";

    fn issue(&self) -> Option<IssueId> {
        Some(self.issue)
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Service(Service::Runner) => case.known_target().map(drop),
            Column::AgentKey(own) => require(
                case.target.is_some() && self.agent == own,
                NOT_FOUND_OR_DENIED,
            ),
            _ => never(column),
        }
    }
}

company_wide!(
    /// Wait for runs to claim. Each is then checked as [`ClaimRun`].
    Dispatch, "run.dispatch", |_, column| match column {
        Column::Service(Service::Runner) | Column::AgentKey(_) => Ok(()),
        _ => never(column),
    }
);

on_issue!(
    /// Runs asks what would become of a run on this issue.
    PreviewRun, "run.preview", |case, column| match column {
        Column::Service(Service::Runs) => case.known_target().map(drop),
        _ => never(column),
    }
);

/// Renew a run's lease, or report how it ended.
#[derive(Clone, Copy, Debug)]
pub struct HoldRun {
    pub holder: Option<Actor>,
}

impl Action for HoldRun {
    const NAME: &'static str = "run.hold";

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Service(Service::Runner) | Column::AgentKey(_) => require(
                self.holder == Some(case.standing.actor()),
                NOT_FOUND_OR_DENIED,
            ),
            _ => never(column),
        }
    }
}

/// End a run.
#[derive(Clone, Copy, Debug)]
pub struct EndRun {
    pub issue: IssueId,
    pub agent: AgentId,
}

impl Action for EndRun {
    const NAME: &'static str = "run.end";

    fn issue(&self) -> Option<IssueId> {
        Some(self.issue)
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Person(role) => case.person_on_issue(role, Role::Approver),
            // Runs ends those whose lease has lapsed.
            Column::Service(Service::Runs) => case.known_target().map(drop),
            _ => ClaimRun {
                issue: self.issue,
                agent: self.agent,
            }
            .rule(case, column),
        }
    }
}

on_issue!(
    /// Let a halted run on this issue take steps again.
    ResumeRun, "run.resume", |case, column| match column {
        Column::Person(role) => case.person_on_issue(role, Role::Approver),
        _ => never(column),
    }
);

on_issue!(
    /// Wake this issue's agent, whatever rest or hold it is under.
    WakeIssue, "issue.wake", |case, column| match column {
        Column::Person(role) => case.person_on_issue(role, Role::Approver),
        _ => never(column),
    }
);

/// Start or stop one of a run's runtime services.
#[derive(Clone, Copy, Debug)]
pub struct ManageRuntime {
    pub run: RunId,
    pub issue: IssueId,
}

impl Action for ManageRuntime {
    const NAME: &'static str = RUNTIME_MANAGE;

    fn issue(&self) -> Option<IssueId> {
        Some(self.issue)
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Person(role) => case.person_on_issue(role, Role::Approver),
            Column::StandardRun(run) => require(run.id == self.run, NOT_FOUND_OR_DENIED),
            Column::ContainedRun(run, containment) => {
                let refusal = Refusal::new(
                    Reason::LowTrustRuntimeServicesDenied,
                    "a contained run needs the tool class `runtime.manage` for this",
                    "have an admin list it in `allowedToolClasses`",
                );
                require(
                    containment.tool_classes.contains(RUNTIME_MANAGE),
                    refusal.by(containment.ceiling),
                )?;
                require(run.id == self.run, NOT_FOUND_OR_DENIED)
            }
            _ => never(column),
        }
    }
}
