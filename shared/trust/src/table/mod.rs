//! The decision table. Each action is a row, each kind of identity a column, and [`decide`] reads
//! one cell.
//!
//! A run can stand in two columns, such as "watchdog" and "contained". Both must then allow it,
//! because a scope applies together with the trust policy and never instead of it.

mod cards;
mod changing;
mod config;
mod issues;
mod runs;
mod secrets;
mod steps;

pub use cards::*;
pub use changing::*;
pub use config::*;
pub use issues::*;
pub use runs::*;
pub use secrets::*;
pub use steps::*;

use crate::{
    AgentId, BridgeScope, Containment, Identity, IssueId, Lineage, Reason, Refusal, Resolution,
    Role, Run, RunKind, Service, Standing,
};

pub type Ruling = Result<(), Refusal>;

/// One row of the table. The value holds its target and the facts that only its service knows.
pub trait Action: Send + Sync {
    /// The name in errors, spans and audit records.
    const NAME: &'static str;

    /// The issue whose lineage the rule needs.
    fn issue(&self) -> Option<IssueId> {
        None
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling;
}

/// What policy says about a call.
#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub standing: &'a Standing,
    /// The service that passes the call on, if one does.
    pub via: Option<Service>,
    /// The lineage of [`Action::issue`], if that exists.
    pub target: Option<&'a Lineage>,
}

#[derive(Clone, Copy, Debug)]
pub enum Column<'a> {
    Person(Role),
    AgentKey(AgentId),
    StandardRun(&'a Run),
    ContainedRun(&'a Run, &'a Containment),
    Bridge(&'a BridgeScope),
    SkillTest(&'a Run),
    Watchdog(&'a Run),
    Service(Service),
}

/// The one decision function, which every service runs for every call.
pub fn decide<A: Action>(case: Case<'_>, action: &A) -> Ruling {
    let standing = case.standing;
    // Another company's issue is treated exactly as one that does not exist.
    let target = case
        .target
        .filter(|target| standing.reaches(target.company));
    let cell = |column| action.rule(&Case { target, ..case }, column);
    match &standing.identity {
        Identity::Person { role, .. } => cell(Column::Person(*role)),
        Identity::AgentKey { agent, .. } => cell(Column::AgentKey(*agent)),
        Identity::Bridge { scope, .. } => cell(Column::Bridge(scope)),
        Identity::Service { service, .. } => cell(Column::Service(*service)),
        Identity::Run(run) => {
            match &standing.resolution {
                Resolution::Denied(denial) => return Err(denial.refusal()),
                Resolution::Contained(containment) => cell(Column::ContainedRun(run, containment))?,
                Resolution::Standard if run.kind == RunKind::Task => {
                    cell(Column::StandardRun(run))?
                }
                Resolution::Standard => {}
            }
            match run.kind {
                RunKind::Task => Ok(()),
                RunKind::SkillTest => cell(Column::SkillTest(run)),
                RunKind::Watchdog => cell(Column::Watchdog(run)),
            }
        }
    }
}

const NOT_FOUND_OR_DENIED: Refusal = Refusal::new(
    Reason::NotFoundOrDenied,
    "that does not exist, or you may not see it",
    "check the id",
);

const REPORT_BY_VERDICT: &str =
    "finish your own issue with a verdict: `paddock issue done $PADDOCK_ISSUE_ID --verdict V`";

fn require(holds: bool, refusal: Refusal) -> Ruling {
    if holds { Ok(()) } else { Err(refusal) }
}

fn needs_role(held: Role, needed: Role) -> Ruling {
    let rule = match needed {
        Role::Admin => "only an admin may do this",
        _ => "only an approver or an admin may do this",
    };
    require(
        held >= needed,
        Refusal::new(
            Reason::RoleTooLow,
            rule,
            "ask an admin to do it, or to change your role",
        ),
    )
}

/// The cell is a plain "no".
fn never(column: Column<'_>) -> Ruling {
    let (rule, next) = match column {
        Column::ContainedRun(_, containment) => {
            let refusal = Refusal::new(
                Reason::ActionNotPermitted,
                "a contained run may never do this",
                REPORT_BY_VERDICT,
            );
            return Err(refusal.by(containment.ceiling));
        }
        Column::Person(_) => (
            "this is not for people",
            "use the credential of the run or service that it is for",
        ),
        Column::AgentKey(_) => (
            "an agent key may not do this",
            "open a run and use its token, or ask a person",
        ),
        Column::StandardRun(_) => (
            "a run may not do this",
            "propose it to a person with a card",
        ),
        Column::Bridge(_) => (
            "a task-bridge key may not do this",
            "file an issue within the key's scope",
        ),
        Column::SkillTest(_) => (
            "a skill test may not do this",
            "keep to the test's own issue",
        ),
        Column::Watchdog(_) => (
            "a watchdog may not do this",
            "propose it to a person with a card",
        ),
        Column::Service(_) => (
            "a service has no such right of its own",
            "pass on the original caller's credential",
        ),
    };
    Err(Refusal::new(Reason::ActionNotPermitted, rule, next))
}

fn only_runs(column: Column<'_>) -> Ruling {
    match column {
        Column::StandardRun(_)
        | Column::ContainedRun(..)
        | Column::SkillTest(_)
        | Column::Watchdog(_) => Ok(()),
        _ => never(column),
    }
}

impl Case<'_> {
    fn is_trusted_run(&self) -> Ruling {
        let rule = "this run has taken in untrusted text";
        let refusal = Refusal::new(
            Reason::RunTainted,
            rule,
            "leave it to a person or to a fresh run",
        );
        require(self.standing.untrusted_run().is_none(), refusal)
    }

    fn known_target(&self) -> Result<&Lineage, Refusal> {
        self.target.ok_or(NOT_FOUND_OR_DENIED)
    }

    /// The cell of a person who needs `needed` and an issue that exists.
    fn person_on_issue(&self, held: Role, needed: Role) -> Ruling {
        needs_role(held, needed)?;
        self.known_target().map(drop)
    }

    /// A missing issue is blamed on a source too, or the answer would tell it from one that exists.
    /// For the same reason the source is always the first clause's; `policy explain` names the
    /// exact one.
    fn inside(&self, containment: &Containment) -> Ruling {
        let refusal = Refusal::new(
            Reason::OutsideTrustBoundary,
            "that issue is not inside your trust boundary",
            "keep to your own issue, and report by finishing it with a verdict",
        );
        let inside = self
            .target
            .is_some_and(|target| containment.excluded_by(target).is_none());
        require(
            inside,
            refusal.by(containment.clauses.first().map(|clause| clause.source)),
        )
    }

    fn in_subtree(&self, run: &Run) -> Ruling {
        let rule = "a run writes only to its own issue and that issue's descendants";
        let refusal = Refusal::new(
            Reason::OutsideSubtree,
            rule,
            "work in your own issue, or create a child of it",
        );
        require(
            self.target.is_some_and(|target| target.is_under(run.issue)),
            refusal,
        )
    }

    fn is_own_issue(&self, run: &Run) -> Ruling {
        require(
            self.target.is_some_and(|target| target.issue == run.issue),
            NOT_FOUND_OR_DENIED,
        )
    }

    fn was_created_by_caller(&self) -> Ruling {
        let rule = "a task-bridge key reaches only the issues that it created";
        let refusal = Refusal::new(
            Reason::OutsideBridgeScope,
            rule,
            "use an issue that this key filed",
        );
        require(
            self.target
                .is_some_and(|target| target.creator == Some(self.standing.actor())),
            refusal,
        )
    }

    fn passed_on_by(&self, service: Service) -> Ruling {
        let refusal = Refusal::new(
            Reason::ServiceCredentialRequired,
            "only one of Paddock's own services may do this for a run",
            "use the public methods",
        );
        require(self.via == Some(service), refusal)
    }
}
