//! The table of issues.

use paddock_api::{Error, Result, Time, field};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Json, Proto, Query, Row, Select, sql};
use paddock_trust::{
    AgentId, IssueId, Lineage,
    table::{CreateIssue, ListIssues},
};

use super::rules::Issue;
use crate::visibility;

pub async fn insert(tx: &mut Write<'_, CreateIssue>, issue: &Issue, lineage: &Lineage) -> Result<()> {
    tx.permit().concerns(issue.id.any());
    sql!(
        "INSERT INTO issues (id, company_id, project_id, parent_id, title, description, status, assignee_id, creator, version,
                             created_at, updated_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11)",
        issue.id,
        lineage.company,
        issue.project,
        issue.parent,
        &issue.title,
        &issue.description,
        issue.status.to_string(),
        issue.assignee,
        Json(issue.creator),
        issue.version,
        issue.created,
    )
    .execute(tx)
    .await?;
    let roots = lineage.ancestors.iter().chain([&issue.id]).map(|root| [(*root).into(), issue.id.into()]);
    Query::with_rows("INSERT INTO subtrees (root_id, issue_id) VALUES ?", roots.collect())
        .execute(tx)
        .await
        .map(drop)
}

/// Policy may know of an issue whose creation never finished here.
fn found(row: Option<Row>) -> Result<Issue> {
    read(&row.ok_or_else(|| Error::not_found("issue"))?)
}

/// The issue that the permit is for.
pub async fn get<A>(permit: &Permit<A>) -> Result<Issue> {
    found(
        sql!("SELECT * FROM issues WHERE id = $1", permit.target()?.issue)
            .optional(&mut permit.reader())
            .await?,
    )
}

/// Reads the issue and keeps every other writer off it until `tx` ends.
pub async fn lock<A>(tx: &mut Write<'_, A>, id: IssueId) -> Result<Issue> {
    found(sql!("UPDATE issues SET version = version WHERE id = $1 RETURNING *", id).optional(tx).await?)
}

/// Locks the permit's issue for a change by its caller.
pub async fn edit<A>(tx: &mut Write<'_, A>, etag: &str) -> Result<Issue> {
    crate::runs::store::fence(tx).await?;
    let issue = lock(tx, tx.permit().target()?.issue).await?;
    field::etag(etag, issue.version)?;
    Ok(issue)
}

/// Stores a locked issue under its next version.
pub async fn save<A>(tx: &mut Write<'_, A>, issue: &mut Issue) -> Result<()> {
    (issue.version, issue.updated) = (issue.version + 1, Time::now());
    sql!(
        "UPDATE issues SET title = $2, description = $3, status = $4, assignee_id = $5, checkout_run_id = $6, verdict = $7,
                           findings = $8, version = $9, updated_at = $10
         WHERE id = $1",
        issue.id,
        &issue.title,
        &issue.description,
        issue.status.to_string(),
        issue.assignee,
        issue.checkout,
        issue.verdict.map(|verdict| verdict.to_string()),
        Proto(&issue.findings),
        issue.version,
        issue.updated,
    )
    .execute(tx)
    .await
    .map(drop)
}

pub async fn has_open_children<A>(tx: &mut Write<'_, A>, parent: IssueId) -> Result<bool> {
    let any = "SELECT id FROM issues WHERE parent_id = $1 AND status NOT IN ('done', 'cancelled') LIMIT 1";
    Ok(sql!(any, parent).optional(tx).await?.is_some())
}

pub fn visible(permit: &Permit<ListIssues>) -> Select {
    let company = Select::new(sql!("SELECT * FROM issues WHERE company_id = $1", permit.company()));
    visibility::narrow(company, permit, visibility::OF_ISSUES)
}

pub fn read(row: &Row) -> Result<Issue> {
    Ok(Issue {
        id: row.parse("id")?,
        project: row.maybe_parse("project_id")?,
        parent: row.maybe_parse("parent_id")?,
        title: row.get("title")?,
        description: row.get("description")?,
        status: row.parse("status")?,
        assignee: row.maybe_parse("assignee_id")?,
        checkout: row.maybe_parse("checkout_run_id")?,
        verdict: row.maybe_parse("verdict")?,
        findings: row.proto("findings")?,
        creator: row.json("creator")?,
        version: row.get("version")?,
        created: row.get("created_at")?,
        updated: row.get("updated_at")?,
    })
}

pub async fn assignee(conn: &mut Conn, id: IssueId) -> Result<Option<AgentId>> {
    let row = sql!("SELECT assignee_id FROM issues WHERE id = $1", id).optional(conn).await?;
    row.map_or(Ok(None), |row| row.maybe_parse("assignee_id"))
}

pub async fn exists(conn: &mut Conn, id: IssueId) -> Result<bool> {
    Ok(sql!("SELECT id FROM issues WHERE id = $1", id).optional(conn).await?.is_some())
}
