//! The rows for steps and budgets.

use super::{
    Action, Case, Column, Ruling,
    config::{company_wide, people_only},
    issues::on_issue,
    never, only_runs, require,
};
use crate::{EGRESS, Reason, Refusal, Role};

company_wide!(
    /// Put one of the run's own steps to the gate, or report on it.
    TakeStep, "step.take", |_, column| match column {
        Column::Person(_) => {
            Err(Refusal::new(Reason::ActionNotPermitted, "only a run takes steps", "call this inside `paddock run`"))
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

on_issue!(
    /// Settle a step on this issue, or resume a run on it.
    SettleStep, "step.settle", |case, column| match column {
        Column::Person(role) => case.person_on_issue(role, Role::Approver),
        _ => never(column),
    }
);

company_wide!(ChangeBudget, "budget.write", |_, column| people_only(Role::Admin, column));

company_wide!(
    /// Pause an agent, a project or the company. Lifting a pause widens, so that takes an admin.
    Pause, "run.pause", |_, column| people_only(Role::Approver, column)
);
