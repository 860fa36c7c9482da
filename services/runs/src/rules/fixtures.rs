//! Callers, issues and runs for the unit tests of the rules.

use paddock_api::{
    Time,
    runs::{Findings, IssueStatus, Priority},
};
use paddock_guard::Stamped;
use paddock_trust::{Actor, Id, Identity, Resolution, Role, RunKind, Standing};

use super::{
    issues::{Issue, IssueDetails, IssueState},
    runs::Run,
};

pub const NOW: Time = Time(1_800_000_000_000_000);

pub fn person() -> Standing {
    Standing {
        company: Some(Id::generate()),
        identity: Identity::Person {
            id: Id::generate(),
            role: Role::Admin,
            operator: false,
        },
        resolution: Resolution::Standard,
    }
}

/// `run` as a caller.
pub fn standing_of(run: &Run) -> Standing {
    let identity = Identity::Run(paddock_trust::Run {
        id: run.id,
        kind: RunKind::Task,
        agent: run.agent,
        issue: run.issue,
        parent: None,
        project: None,
        environment: None,
        tainted: run.tainted,
        started_contained: false,
        sponsor: None,
    });
    Standing {
        company: Some(run.company),
        identity,
        resolution: Resolution::Standard,
    }
}

/// An assigned issue, as if it had just been read from the store.
pub fn issue(status: IssueStatus) -> Issue {
    let mut issue = Issue {
        id: Id::generate(),
        company: Id::generate(),
        project: None,
        parent: None,
        title: Stamped::declared("title".into()),
        description: Stamped::declared(String::new()),
        status,
        assignee: Some(Id::generate()),
        checkout: None,
        verdict: None,
        findings: Findings::default(),
        creator: Actor::SYSTEM,
        version: 1,
        created: NOW,
        updated: NOW,
        priority: Priority::Medium,
        details: IssueDetails::default(),
        action: None,
        borrowed: false,
        rest_until: Time(0),
        check_at: None,
        origin: None,
        quota_owner: None,
        saved: IssueState::default(),
    };
    issue.saved = issue.state();
    issue
}

/// A run of the issue's assignee, which a wake has queued.
pub fn run_on(issue: &Issue) -> Run {
    let mut run = Run::queued(issue.scope(), issue.assignee.unwrap(), Actor::SYSTEM, NOW);
    run.details.woken = true;
    run
}
