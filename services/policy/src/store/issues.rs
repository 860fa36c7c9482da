//! The table of issues, which holds each one's lineage and policy. A lineage never changes.

use paddock_api::Result;
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Json, Transaction, row, statements};
use paddock_trust::{
    Actor, CompanyId, Containment, IssueId, Lineage, Policy, ProjectId,
    table::{CreateIssue, ReadIssuePolicy},
};

use super::{
    changes,
    policies::{self, PolicyColumn},
};
use crate::rules::{IssuePolicy, NewIssue};

row! {
    struct LineageRow {
        company_id: CompanyId,
        project_id: Option<ProjectId>,
        ancestors: Json<Vec<IssueId>>,
        creator: Json<Option<Actor>>,
    }

    struct PolicyRow {
        policy: PolicyColumn,
        inherited: Json<Option<Containment>>,
        version: i64,
    }
}

statements! {
    fn select_lineage(id: IssueId) -> Read<LineageRow> {
        "SELECT company_id, project_id, ancestors, creator FROM issues WHERE id = {id}"
    }

    fn select_if_tainted(id: IssueId) -> Read<IssueId> {
        "SELECT id FROM issues WHERE id = {id} AND tainted"
    }

    fn insert_issue(
        id: IssueId,
        company: CompanyId,
        project: Option<ProjectId>,
        parent: Option<IssueId>,
        ancestors: Json<&[IssueId]>,
        creator: Json<Option<Actor>>,
        policy: Json<Option<&Policy>>,
        inherited: Json<Option<&Containment>>,
        tainted: bool,
        digest: [u8; 32],
    ) -> Write {
        "INSERT INTO issues (id, company_id, project_id, parent_id, ancestors, creator, policy,
                             inherited, tainted, digest, version)
         VALUES ({id}, {company}, {project}, {parent}, {ancestors}, {creator}, {policy},
                 {inherited}, {tainted}, {digest}, 1)
         ON CONFLICT DO NOTHING"
    }

    fn update_from_retry(
        id: IssueId,
        tainted: bool,
        inherited: Json<Option<&Containment>>,
        digest: [u8; 32],
        creator: Json<Option<Actor>>,
    ) -> Write {
        "UPDATE issues
         SET tainted = tainted OR {tainted}, inherited = COALESCE({inherited}, inherited)
         WHERE id = {id} AND digest = {digest} AND creator = {creator}"
    }

    fn select_policy(id: IssueId) -> Read<PolicyRow> {
        "SELECT policy, inherited, version FROM issues WHERE id = {id}"
    }

    fn select_policy_for_update(id: IssueId) -> Lock<PolicyColumn> {
        "SELECT policy FROM issues WHERE id = {id}"
    }

    fn update_policy(id: IssueId, policy: Json<Option<&Policy>>) -> Write<i64> {
        "UPDATE issues SET policy = {policy}, version = version + 1 WHERE id = {id}
         RETURNING version"
    }
}

/// The lineage of an issue of any company.
pub async fn lineage(conn: &mut Conn, issue: IssueId) -> Result<Option<Lineage>> {
    let row = select_lineage(issue).optional(conn).await?;
    Ok(row.map(|row| Lineage {
        issue,
        company: row.company_id,
        project: row.project_id,
        ancestors: row.ancestors.0,
        creator: row.creator.0,
    }))
}

/// The lineage of an issue, if it is in `company`.
pub async fn lineage_in(
    conn: &mut Conn,
    company: CompanyId,
    issue: IssueId,
) -> Result<Option<Lineage>> {
    let found = lineage(conn, issue).await?;
    Ok(found.filter(|lineage| lineage.company == company))
}

/// Whether a tainted run made the issue or one of its ancestors.
pub async fn is_tainted(conn: &mut Conn, issue: IssueId) -> Result<bool> {
    let found = select_if_tainted(issue).optional(conn).await?;
    Ok(found.is_some())
}

/// Adds an issue, which inherits the caller's boundary. Returns false, and adds nothing, if its id
/// is taken.
pub async fn insert(tx: &mut Write<'_, CreateIssue>, issue: &NewIssue) -> Result<bool> {
    let inherited = tx.permit().standing().resolution.containment();
    let lineage = &issue.lineage;
    let insert = insert_issue(
        lineage.issue,
        lineage.company,
        lineage.project,
        lineage.parent(),
        Json(&lineage.ancestors),
        Json(lineage.creator),
        policies::to_column(&issue.policy),
        Json(inherited),
        issue.tainted,
        issue.request_digest,
    );
    Ok(insert.execute(tx).await? == 1)
}

/// Gives the issue that an earlier attempt of this request added the taint and the boundary that
/// the caller has got since. Returns false, and changes nothing, if another request added it.
pub async fn narrow_on_retry(tx: &mut Write<'_, CreateIssue>, issue: &NewIssue) -> Result<bool> {
    let inherited = tx.permit().standing().resolution.containment();
    let id = issue.lineage.issue;
    let update = update_from_retry(
        id,
        issue.tainted,
        Json(inherited),
        issue.request_digest,
        Json(issue.lineage.creator),
    );
    if update.execute(tx).await? == 0 {
        return Ok(false);
    }
    changes::record(tx, vec![id.any()]).await?;
    Ok(true)
}

pub async fn policy(permit: &Permit<ReadIssuePolicy>) -> Result<IssuePolicy> {
    let ReadIssuePolicy(issue) = *permit.action();
    let row = select_policy(issue).one(&mut permit.reader()).await?;
    Ok(IssuePolicy {
        policy: policies::from_column(row.policy),
        inherited: row.inherited.0,
        version: row.version,
    })
}

/// Reads the issue's own policy, and keeps every other writer off it until `tx` ends.
pub async fn lock_policy(tx: &mut Transaction, issue: IssueId) -> Result<Policy> {
    let column = select_policy_for_update(issue).one(tx).await?;
    Ok(policies::from_column(column))
}

/// Replaces the issue's own policy, and returns its new version, which is one more than the last.
pub async fn set_policy(tx: &mut Transaction, issue: IssueId, policy: &Policy) -> Result<i64> {
    let update = update_policy(issue, policies::to_column(policy));
    let version = update.one(tx).await?;
    changes::record(tx, vec![issue.any()]).await?;
    Ok(version)
}
