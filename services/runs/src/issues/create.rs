//! Makes an issue: policy records its lineage first, and its row is committed here second.

use paddock_api::{
    Result, Time, field,
    policy::RegisterIssueRequest,
    runs::{ArtifactKind, Findings, IssueStatus},
};
use paddock_guard::{Call, Stamped, Write};
use paddock_trust::{AnyId, Id, Lineage, table::CreateIssue};

use super::{rules::Issue, store, wakes};
use crate::{RunsRoom, quarantine::store::Author, runs};

impl RunsRoom {
    pub(crate) async fn register(&self, call: &Call, registration: RegisterIssueRequest) -> Result<Lineage> {
        let registered = call.forward(&self.onward).grants().register_issue(registration).await?.into_inner();
        field::required("lineage", registered.lineage)?.try_into()
    }
}

pub async fn insert(
    tx: &mut Write<'_, CreateIssue>,
    lineage: &Lineage,
    title: Stamped,
    description: Stamped,
    backlog: bool,
) -> Result<Issue> {
    runs::store::fence(tx).await?;
    let (permit, now) = (tx.permit(), Time::now());
    let author = Author::of(permit, lineage.issue, lineage.parent());
    author.keep(tx, AnyId::generate(), ArtifactKind::Title, &title).await?;
    author.keep(tx, AnyId::generate(), ArtifactKind::Description, &description).await?;
    let issue = Issue {
        id: lineage.issue,
        project: lineage.project,
        parent: lineage.parent(),
        title,
        description,
        status: if backlog { IssueStatus::Backlog } else { IssueStatus::Todo },
        assignee: permit.action().assignee,
        checkout: None,
        verdict: None,
        findings: Findings::default(),
        creator: permit.actor(),
        version: 1,
        created: now,
        updated: now,
    };
    store::insert(tx, &issue, lineage).await?;
    wakes::assigned(tx, &issue).await?;
    Ok(issue)
}
