//! A new issue, from a caller's request to its first version.

use paddock_api::{
    Error, Result, Time, field,
    runs::{CreateIssueRequest, Findings, IssueStatus, Priority, Workspace},
};
use paddock_guard::Stamped;
use paddock_trust::{AgentId, IssueId, Lineage, Standing, table::CreateIssue};

use super::{
    advice::Advice,
    fields,
    issue::{Issue, IssueDetails, IssueState},
    pull_request,
};

/// Counts the issues that runs make, and that those issues' runs make, and so on, starting from
/// one that no run made.
const MAX_MADE_BY_RUNS: u32 = 2_000;
/// Counts the issues that an untrusted run makes, together with the runs that it sponsors.
const MAX_MADE_BY_UNTRUSTED_RUNS: u32 = 200;
const MAX_IDEMPOTENCY_KEY: usize = 256;

/// A request for an issue, after its fields have been checked.
pub struct NewIssue {
    pub assignee: Option<AgentId>,
    pub status: IssueStatus,
    pub priority: Option<Priority>,
    pub workspace: Option<Workspace>,
    /// Its workspace names a pull request, for which it must be contained.
    pub names_pull_request: bool,
    /// The digest of the caller's idempotency key, which is scoped to the caller and the parent.
    pub key: Option<[u8; 32]>,
}

impl NewIssue {
    pub fn parse(
        request: &CreateIssueRequest,
        action: &CreateIssue,
        caller: &Standing,
    ) -> Result<Self> {
        fields::title(&request.title)?;
        fields::description(&request.description)?;
        let priority = field::choice("priority", request.priority)?;
        let workspace = fields::workspace(request.workspace.as_ref(), caller)?;
        let key = field::text(
            "idempotency_key",
            &request.idempotency_key,
            MAX_IDEMPOTENCY_KEY,
        )?;
        let names_pull_request =
            pull_request::must_contain(workspace.as_ref(), caller, request.standard)?;
        Ok(Self {
            assignee: action.assignee,
            status: if request.backlog {
                IssueStatus::Backlog
            } else {
                IssueStatus::Todo
            },
            priority,
            workspace,
            names_pull_request,
            key: field::given(key).map(|key| key_digest(key, action.parent, caller)),
        })
    }
}

fn key_digest(key: &str, parent: Option<IssueId>, caller: &Standing) -> [u8; 32] {
    let maker = caller.agent().map_or(caller.actor().id, AgentId::any);
    paddock_keys::digest(&[
        maker.to_string().as_bytes(),
        field::or_empty(parent).as_bytes(),
        key.as_bytes(),
    ])
}

/// An issue that policy knows of, and that is still to be stored.
pub struct Draft {
    pub fields: NewIssue,
    pub lineage: Lineage,
    pub title: Stamped,
    pub description: Stamped,
    pub advice: Advice,
}

impl Draft {
    /// The issue as it is first stored. It takes from its parent what it does not state itself.
    pub fn into_issue(
        self,
        parent: Option<Issue>,
        origin: Option<IssueId>,
        caller: &Standing,
        now: Time,
    ) -> Issue {
        let mut priority = Priority::Medium;
        let mut details = IssueDetails {
            contained: self.advice.contained,
            workspace_checked: true,
            ..IssueDetails::default()
        };
        if let Some(parent) = parent {
            priority = parent.priority;
            details.workspace = parent.details.workspace;
            details.workspace_checked = parent.details.workspace_checked;
        }
        if let Some(mut own) = self.fields.workspace {
            if own.repository.is_empty()
                && let Some(inherited) = details.workspace
            {
                own.repository = inherited.repository;
            }
            details.workspace = Some(own);
            details.workspace_checked = true;
        }
        Issue {
            id: self.lineage.issue,
            company: self.lineage.company,
            project: self.lineage.project,
            parent: self.lineage.parent(),
            title: self.title,
            description: self.description,
            status: self.fields.status,
            assignee: self.fields.assignee,
            checkout: None,
            verdict: None,
            findings: Findings::default(),
            creator: caller.actor(),
            version: 0,
            created: now,
            updated: now,
            priority: fields::priority(self.fields.priority, priority, caller),
            details,
            action: None,
            borrowed: false,
            rest_until: Time(0),
            check_at: None,
            origin,
            quota_owner: caller.quota_owner(),
            saved: IssueState::default(),
        }
    }
}

/// Checks that runs, which have `made` so many issues from one origin, may make one more.
pub fn check_made_by_runs(made: u32) -> Result<()> {
    if made >= MAX_MADE_BY_RUNS {
        let what = "the issues that runs have made from one";
        return Err(Error::too_large(what, MAX_MADE_BY_RUNS as usize, "issues"));
    }
    Ok(())
}

/// Checks that an untrusted run, whose quotas count `made` issues, may make one more.
pub fn check_made_by_untrusted_run(made: u32) -> Result<()> {
    if made >= MAX_MADE_BY_UNTRUSTED_RUNS {
        let what = "the issues that an untrusted run and its work have made";
        return Err(Error::too_large(
            what,
            MAX_MADE_BY_UNTRUSTED_RUNS as usize,
            "issues",
        ));
    }
    Ok(())
}
