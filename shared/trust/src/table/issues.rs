//! The rows for issues, comments and quarantine.

use super::{Action, Case, Column, REPORT_BY_VERDICT, Ruling, needs_role, never, require};
use crate::{
    Actor, AgentId, Id, Identity, IssueId, Lineage, ProjectId, Reason, Refusal, Resolution, Role,
    RunKind, Scope, Service, Standing,
};

/// Defines a row whose only target is an issue.
macro_rules! on_issue {
    ($(#[$doc:meta])* $name:ident, $label:literal, $rule:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name(pub $crate::IssueId);

        impl Action for $name {
            const NAME: &'static str = $label;

            fn issue(&self) -> Option<$crate::IssueId> {
                Some(self.0)
            }

            fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
                let rule: fn(&Case<'_>, Column<'_>) -> Ruling = $rule;
                rule(case, column)
            }
        }
    };
}
pub(super) use on_issue;

pub(super) fn may_read(case: &Case<'_>, column: Column<'_>) -> Ruling {
    match column {
        Column::Person(_) | Column::StandardRun(_) | Column::Watchdog(_) => {
            case.known_target().map(drop)
        }
        Column::AgentKey(_) => match &case.standing.resolution {
            Resolution::Standard => case.known_target().map(drop),
            Resolution::Contained(containment) => case.inside(containment),
            Resolution::Denied(denial) => Err(denial.refusal()),
        },
        Column::ContainedRun(_, containment) => case.inside(containment),
        Column::Bridge(_) => case.was_created_by_caller(),
        Column::SkillTest(run) => case.is_own_issue(run),
        Column::Service(_) => never(column),
    }
}

pub(super) fn may_change(case: &Case<'_>, column: Column<'_>) -> Ruling {
    match column {
        Column::Person(role) => case.person_on_issue(role, Role::Approver),
        Column::StandardRun(run) | Column::Watchdog(run) => case.in_subtree(run),
        Column::ContainedRun(run, containment) => {
            case.inside(containment).and_then(|()| case.in_subtree(run))
        }
        Column::Bridge(_) => case.was_created_by_caller(),
        Column::SkillTest(run) => case.is_own_issue(run),
        Column::AgentKey(_) | Column::Service(_) => never(column),
    }
}

on_issue!(
    /// Read an issue and its comments.
    ReadIssue, "issue.read", may_read
);

on_issue!(
    /// Edit an issue or move it to another status.
    ChangeIssue, "issue.mutate", may_change
);

on_issue!(
    /// Contain an issue, because it now names a pull request.
    ContainIssue, "issue.contain", |case, column| match column {
        Column::Service(Service::Runs) => case.known_target().map(drop),
        _ => may_change(case, column),
    }
);

on_issue!(ReopenIssue, "issue.reopen", |case, column| match column {
    Column::ContainedRun(..) => never(column),
    _ => may_change(case, column),
});

on_issue!(ChangeBlockers, "issue.block", |case, column| match column {
    Column::ContainedRun(..) => never(column),
    _ => may_change(case, column),
});

on_issue!(
    /// Give an issue a watchdog, or take it away.
    ChangeWatchdog, "issue.watch", |case, column| match column {
        Column::Person(_) => may_change(case, column),
        // The watchdog's runs would not have the taint.
        Column::StandardRun(_) => case.is_trusted_run().and_then(|()| may_change(case, column)),
        _ => never(column),
    }
);

on_issue!(Comment, "issue.comment", |case, column| {
    let is_parent = |parent| {
        case.target
            .is_some_and(|target| Some(target.issue) == parent)
    };
    match column {
        Column::StandardRun(run) if is_parent(run.parent) => Ok(()),
        Column::ContainedRun(run, containment) if is_parent(run.parent) => {
            let rule = "a contained run never comments on its parent";
            Err(
                Refusal::new(Reason::ParentCommentDenied, rule, REPORT_BY_VERDICT)
                    .by(containment.ceiling),
            )
        }
        _ => may_change(case, column),
    }
});

on_issue!(
    /// Make a cleaned copy of something quarantined on this issue.
    Promote, "quarantine.promote", |case, column| match column {
        Column::Person(role) => case.person_on_issue(role, Role::Approver),
        _ => never(column),
    }
);

/// List or read what is held in quarantine.
#[derive(Clone, Copy, Debug)]
pub struct ReadQuarantine;

impl Action for ReadQuarantine {
    const NAME: &'static str = "quarantine.read";

    fn rule(&self, _: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Person(_) => Ok(()),
            _ => never(column),
        }
    }
}

/// List issues. The list holds what [`Visibility`] says, which is what [`ReadIssue`] allows.
#[derive(Clone, Copy, Debug)]
pub struct ListIssues;

impl Action for ListIssues {
    const NAME: &'static str = "issue.list";

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match (column, &case.standing.resolution) {
            (Column::Service(_), _) => never(column),
            (_, Resolution::Denied(denial)) => Err(denial.refusal()),
            _ => Ok(()),
        }
    }
}

/// The issues of its company that a caller may read, in a form that a query can filter by.
#[derive(Clone, Debug, Default)]
pub struct Visibility {
    /// Each must admit the issue.
    pub scopes: Vec<Scope>,
    pub created_by: Option<Actor>,
}

impl Visibility {
    pub fn of(standing: &Standing) -> Self {
        let mut scopes = match &standing.resolution {
            Resolution::Standard => Vec::new(),
            Resolution::Contained(containment) => containment
                .clauses
                .iter()
                .map(|c| c.scope.clone())
                .collect(),
            Resolution::Denied(_) => vec![Scope::default()],
        };
        if let Some(run) = standing.run().filter(|run| run.kind == RunKind::SkillTest) {
            scopes.push(Scope {
                issues: [run.issue].into(),
                ..Scope::default()
            });
        }
        let created_by =
            matches!(standing.identity, Identity::Bridge { .. }).then(|| standing.actor());
        Self { scopes, created_by }
    }
}

/// Give an issue to an agent, or to nobody.
#[derive(Clone, Copy, Debug)]
pub struct Assign {
    pub issue: IssueId,
    pub agent: Option<AgentId>,
}

impl Action for Assign {
    const NAME: &'static str = "issue.assign";

    fn issue(&self) -> Option<IssueId> {
        Some(self.issue)
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        if let Column::SkillTest(_) = column {
            return never(column);
        }
        may_change(case, column)?;
        may_pick(self.agent, column)
    }
}

fn may_pick(agent: Option<AgentId>, column: Column<'_>) -> Ruling {
    let refusal = Refusal::new(
        Reason::AgentNotAllowed,
        "that agent is not listed for you",
        "pick a listed agent",
    );
    match (agent, column) {
        (Some(agent), Column::ContainedRun(run, containment)) => require(
            agent == run.agent || containment.agents.contains(&agent),
            refusal.by(containment.ceiling),
        ),
        (Some(agent), Column::Bridge(scope)) => require(scope.assignees.contains(&agent), refusal),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CreateIssue {
    pub parent: Option<IssueId>,
    pub project: Option<ProjectId>,
    pub assignee: Option<AgentId>,
}

impl CreateIssue {
    /// The project that the new issue will be in. An agent cannot choose one, because a project
    /// brings its own policy and secrets.
    pub fn project_for(&self, standing: &Standing, parent: Option<&Lineage>) -> Option<ProjectId> {
        self.project.or(
            parent.map_or(standing.run().and_then(|run| run.project), |parent| {
                parent.project
            }),
        )
    }
}

impl Action for CreateIssue {
    const NAME: &'static str = "issue.create";

    fn issue(&self) -> Option<IssueId> {
        self.parent
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match (column, self.parent) {
            (Column::Person(role), None) => return needs_role(role, Role::Approver),
            (Column::Person(role), Some(_)) => return case.person_on_issue(role, Role::Approver),
            (Column::AgentKey(_) | Column::SkillTest(_) | Column::Service(_), _) => {
                return never(column);
            }
            (Column::Bridge(scope), parent) => {
                let in_scope = match parent {
                    None => self
                        .project
                        .is_some_and(|project| scope.projects.contains(&project)),
                    Some(parent) if scope.parents.contains(&parent) => case.target.is_some(),
                    Some(_) => case.was_created_by_caller().is_ok(),
                };
                let next = "name a project or a parent issue from the key's scope";
                require(
                    in_scope,
                    Refusal::new(
                        Reason::OutsideBridgeScope,
                        "that is outside the key's scope",
                        next,
                    ),
                )?;
                if parent.is_none() {
                    return may_pick(self.assignee, column);
                }
            }
            (Column::StandardRun(run), None) => {
                let rule = "a run's new issue is a child in its subtree, or is for another agent";
                let refusal = Refusal::new(
                    Reason::OutsideSubtree,
                    rule,
                    "name a parent, or assign it to a peer",
                );
                require(
                    self.assignee.is_some_and(|agent| agent != run.agent),
                    refusal,
                )?;
            }
            (Column::StandardRun(_) | Column::Watchdog(_) | Column::ContainedRun(..), _) => {
                may_change(case, column)?
            }
        }

        let inherited = Self {
            project: None,
            ..*self
        }
        .project_for(case.standing, case.target);
        let rule = "only a person may put an issue in another project than its parent's";
        let refusal = Refusal::new(Reason::ActionNotPermitted, rule, "leave the project out");
        require(self.project.is_none() || self.project == inherited, refusal)?;

        if let (Column::ContainedRun(_, containment), Some(parent)) = (column, case.target) {
            let child = Lineage::of_new(IssueId::NONEXISTENT, parent.company, Some(parent), None);
            Case {
                target: Some(&child),
                ..*case
            }
            .inside(containment)?;
        }
        may_pick(self.assignee, column)
    }
}
