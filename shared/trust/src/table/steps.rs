//! The rows for steps and budgets.

use super::{
    Action, Case, Column, Ruling,
    config::{company_wide, people_only},
    issues::on_issue,
    never, only_runs, require,
};
use crate::{EGRESS, REGISTRIES, Reason, Refusal, Role, Service};

company_wide!(
    /// Put one of the run's own steps to the gate, or report on it.
    TakeStep, "step.take", |_, column| match column {
        Column::Person(_) => {
            let rule = "only a run takes steps";
            Err(Refusal::new(Reason::ActionNotPermitted, rule, "call this inside `paddock run`"))
        }
        _ => only_runs(column),
    }
);

company_wide!(
    /// Download from a host that is listed for the run.
    Egress, EGRESS, |_, column| match column {
        Column::ContainedRun(_, containment) => {
            let refusal = Refusal::new(
                Reason::ToolClassNotAllowed,
                "a contained run needs the tool class `egress` to download anything",
                "have an admin list it in `allowedToolClasses`",
            );
            require(containment.tool_classes.contains(EGRESS), refusal.by(containment.ceiling))
        }
        _ => only_runs(column),
    }
);

company_wide!(
    /// Have the run's set-up download from a public registry that the repository names.
    UseRegistries, REGISTRIES, |_, column| match column {
        Column::ContainedRun(_, containment) => {
            let refusal = Refusal::new(
                Reason::ToolClassNotAllowed,
                "a contained run's set-up needs the tool class `registries` to download anything",
                "have an admin list it in `allowedToolClasses`",
            );
            let classes = &containment.tool_classes;
            let is_granted = classes.contains(REGISTRIES) || classes.contains(EGRESS);
            require(is_granted, refusal.by(containment.ceiling))
        }
        _ => only_runs(column),
    }
);

/// Download from a host that the run has from its agent's `egress`.
#[derive(Clone, Copy, Debug)]
pub struct DeclaredEgress {
    /// The agent's `egress` still covers the download.
    pub is_listed: bool,
}

impl Action for DeclaredEgress {
    const NAME: &'static str = EGRESS;

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        Egress.rule(case, column)?;
        let refusal = Refusal::new(
            Reason::EgressNotListed,
            "the agent's `egress` no longer lists that host and path",
            "do without it, or have an admin list it again",
        );
        require(self.is_listed, refusal)
    }
}

company_wide!(
    /// Record what the gateway refused a run.
    ReportRefusal, "gateway.report", |case, column| {
        case.passed_on_by(Service::Gateway)?;
        only_runs(column)
    }
);

on_issue!(
    /// Settle a step on this issue.
    SettleStep, "step.settle", |case, column| match column {
        Column::Person(role) => case.person_on_issue(role, Role::Approver),
        _ => never(column),
    }
);

company_wide!(
    /// Change what a step was charged.
    CorrectCharge, "budget.correct", |_, column| people_only(Role::Admin, column)
);

company_wide!(ChangeBudget, "budget.write", |_, column| people_only(
    Role::Admin,
    column
));

company_wide!(
    /// Pause an agent, a project or the company. Lifting a pause widens, so that takes an admin.
    Pause, "run.pause", |_, column| people_only(Role::Approver, column)
);

company_wide!(Unpause, "run.unpause", |case, column| ChangeBudget
    .rule(case, column));
