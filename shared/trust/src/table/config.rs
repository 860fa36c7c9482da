//! The rows for agents, their configuration, policies and credentials.

use super::{
    Action, Case, Column, NOT_FOUND_OR_DENIED, Ruling, issues::on_issue, needs_role, never, require,
};
use crate::{AgentId, Identity, Reason, Refusal, Resolution, Role, Service};

/// Defines a row that has no target but the caller's company.
macro_rules! company_wide {
    ($(#[$doc:meta])* $name:ident, $label:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Action for $name {
            const NAME: &'static str = $label;

            fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
                let rule: fn(&Case<'_>, Column<'_>) -> Ruling = $rule;
                rule(case, column)
            }
        }
    };
}
pub(super) use company_wide;

pub(super) fn people_only(needed: Role, column: Column<'_>) -> Ruling {
    match column {
        Column::Person(role) => needs_role(role, needed),
        _ => never(column),
    }
}

company_wide!(
    /// Learn one's own identity and rights.
    ReadSelf, "caller.read", |_, _| Ok(())
);

company_wide!(
    /// A guard asks policy about its caller.
    Identify, "caller.identify", |_, column| match column {
        Column::Service(_) => Ok(()),
        _ => never(column),
    }
);

company_wide!(
    /// A service asks whether the ids in its caller's write name anything in the caller's company.
    CheckTargets, "target.check", |_, column| match column {
        Column::Service(_) => never(column),
        _ => Ok(()),
    }
);

company_wide!(
    /// Runs keeps its records in step with those of the other services.
    Upkeep, "service.upkeep", |_, column| match column {
        Column::Service(crate::Service::Runs) => Ok(()),
        _ => never(column),
    }
);

company_wide!(
    /// Pass one's own rights on to a browser or a terminal, or end such a session.
    ManageSession,
    "session.manage",
    |_, column| people_only(Role::Viewer, column)
);

company_wide!(ReadAudit, "audit.read", |_, column| people_only(
    Role::Viewer,
    column
));

company_wide!(
    /// Read the company's projects, environments, people and policies, and ask what-if questions
    /// about them.
    ReadPolicy, "policy.read", |_, column| people_only(Role::Viewer, column)
);

company_wide!(
    /// Change an agent, project, environment or skill, with its policy.
    ChangeConfig, "config.write", |_, column| people_only(Role::Admin, column)
);

company_wide!(
    /// Manage the company's people and keys.
    ManageAccess, "access.manage", |_, column| people_only(Role::Admin, column)
);

company_wide!(
    /// Manage what all companies share: companies, service keys, signing keys and the master key.
    Operate, "installation.manage", |case, column| {
        people_only(Role::Admin, column)?;
        let rule = "only an operator may do this";
        let refusal = Refusal::new(Reason::RoleTooLow, rule, "use the first admin's key");
        require(matches!(case.standing.identity, Identity::Person { operator: true, .. }), refusal)
    }
);

company_wide!(VerifyAudit, "audit.verify", |case, column| Operate
    .rule(case, column));

company_wide!(ListKeys, "key.list", |case, column| ManageAccess
    .rule(case, column));

company_wide!(
    /// List companies. A runner's list holds those that its key may serve.
    ListCompanies, "company.list", |case, column| match column {
        Column::Service(Service::Runner) => Ok(()),
        _ => Operate.rule(case, column),
    }
);

company_wide!(
    /// List agents. The list holds those that [`ReadAgent`] allows.
    ListAgents, "agent.list", |_, column| match column {
        Column::Bridge(_) | Column::SkillTest(_) | Column::Service(_) => never(column),
        _ => Ok(()),
    }
);

company_wide!(
    /// Read company skills. An agent gets only those that its own configuration names.
    ReadSkills, "skill.read", |case, column| {
        ReadAgentConfig(case.standing.agent().unwrap_or(crate::Id::NONEXISTENT)).rule(case, column)
    }
);

on_issue!(ReadIssuePolicy, "policy.read", |case, column| {
    people_only(Role::Viewer, column)?;
    case.known_target().map(drop)
});

on_issue!(ChangeIssuePolicy, "policy.write", |case, column| {
    people_only(Role::Admin, column)?;
    case.known_target().map(drop)
});

/// Read an agent's name and status.
#[derive(Clone, Copy, Debug)]
pub struct ReadAgent(pub AgentId);

impl Action for ReadAgent {
    const NAME: &'static str = "agent.read";

    fn rule(&self, _: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Person(_) | Column::StandardRun(_) | Column::Watchdog(_) => Ok(()),
            Column::AgentKey(own) => require(own == self.0, NOT_FOUND_OR_DENIED),
            Column::ContainedRun(run, containment) => require(
                run.agent == self.0 || containment.agents.contains(&self.0),
                NOT_FOUND_OR_DENIED,
            ),
            Column::Bridge(_) | Column::SkillTest(_) | Column::Service(_) => never(column),
        }
    }
}

/// Read an agent's configuration, instructions and policy.
#[derive(Clone, Copy, Debug)]
pub struct ReadAgentConfig(pub AgentId);

impl Action for ReadAgentConfig {
    const NAME: &'static str = "agent.config.read";

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Person(_) => Ok(()),
            Column::AgentKey(own) if case.standing.resolution == Resolution::Standard => {
                require(own == self.0, NOT_FOUND_OR_DENIED)
            }
            Column::StandardRun(run) | Column::Watchdog(run) => {
                require(run.agent == self.0, NOT_FOUND_OR_DENIED)
            }
            _ => never(column),
        }
    }
}
