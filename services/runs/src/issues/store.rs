//! The table of issues.

use paddock_api::{Error, Result, field, runs::Priority};
use paddock_guard::{Permit, Tx, Write};
use paddock_store::{Conn, Json, Proto, Query, Row, Select, Value, sql};
use paddock_trust::{Actor, ActorKind, AgentId, IssueId, Lineage, table::ListIssues};

use super::rules::{Issue, Mark};
use crate::visibility;

/// What can change is left to [`save`].
pub async fn insert<A>(
    tx: &mut Write<'_, A>,
    issue: &Issue,
    lineage: &Lineage,
    key: Option<[u8; 32]>,
) -> Result<()> {
    tx.permit().concerns(issue.id.any());
    sql!(
        "INSERT INTO issues (id, company_id, project_id, parent_id, title, description, status, assignee_id, creator, version,
                             created_at, updated_at, origin_id, idempotency_key)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11, $12, $13)",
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
        issue.origin,
        key,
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
    found(sql!("SELECT * FROM issues WHERE id = $1", id).locking().optional(tx).await?)
}

/// The caller holds the lock of their graphs.
pub async fn lock_all(tx: &mut impl Tx, ids: Vec<IssueId>) -> Result<Vec<Issue>> {
    sql!("SELECT * FROM issues WHERE id IN (?) ORDER BY id")
        .among(ids)
        .locking()
        .all(tx)
        .await?
        .iter()
        .map(read)
        .collect()
}

/// Locks an issue that the caller has been allowed to change.
pub async fn edit<A>(tx: &mut Write<'_, A>, id: IssueId, etag: &str) -> Result<Issue> {
    let issue = lock(tx, id).await?;
    field::etag(etag, issue.version)?;
    Ok(issue)
}

/// Stores a locked issue as it is. [`super::graph::save`] is for a change that others must hear of.
pub async fn save<A>(tx: &mut Write<'_, A>, issue: &Issue) -> Result<()> {
    sql!(
        "UPDATE issues SET title = $2, description = $3, status = $4, assignee_id = $5, checkout_run_id = $6, verdict = $7,
                           findings = $8, version = $9, updated_at = $10, details = $11, action = $12, priority = $13,
                           for_person = $14, borrowed = $15, rest_until = $16, check_at = $17, handed_on = $18, repository = $19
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
        Proto(&issue.details),
        issue.action.as_ref().map_or(Value::from(None::<Vec<u8>>), Value::from),
        i32::from(issue.priority),
        issue.is_for_person(),
        issue.borrowed,
        issue.rest_until,
        issue.check_at,
        issue.is_handed_on(),
        issue.details.workspace.as_ref().map_or("", |workspace| &workspace.repository),
    )
    .execute(tx)
    .await
    .map(drop)
}

pub async fn find(conn: &mut Conn, id: IssueId) -> Result<Option<Issue>> {
    sql!("SELECT * FROM issues WHERE id = $1", id).optional(conn).await?.as_ref().map(read).transpose()
}

pub async fn by_key(conn: &mut Conn, key: [u8; 32]) -> Result<Option<Issue>> {
    sql!("SELECT * FROM issues WHERE idempotency_key = $1", key)
        .optional(conn)
        .await?
        .as_ref()
        .map(read)
        .transpose()
}

pub async fn count_from(conn: &mut Conn, origin: IssueId) -> Result<i64> {
    sql!("SELECT COUNT(*) AS made FROM issues WHERE origin_id = $1", origin).one(conn).await?.get("made")
}

/// The person who made the issue, else the one who made its nearest ancestor or its origin.
pub async fn nearest_person(conn: &mut Conn, issue: &Issue) -> Result<Option<Actor>> {
    let above = "
        SELECT creator FROM issues WHERE id IN (SELECT root_id FROM subtrees WHERE issue_id = $1) OR id = $2
        ORDER BY created_at DESC";
    let creators: Vec<Actor> = sql!(above, issue.id, issue.origin)
        .all(conn)
        .await?
        .iter()
        .map(|row| row.json("creator"))
        .collect::<Result<_>>()?;
    Ok(creators.into_iter().find(|creator| creator.kind == ActorKind::Person))
}

pub async fn has_open_children<A>(tx: &mut Write<'_, A>, parent: IssueId) -> Result<bool> {
    let any = "SELECT id FROM issues WHERE parent_id = $1 AND status NOT IN ('done', 'cancelled') LIMIT 1";
    Ok(sql!(any, parent).optional(tx).await?.is_some())
}

pub fn visible(permit: &Permit<ListIssues>) -> Select {
    let company = Select::of_company("issues", permit.company());
    visibility::narrow(company, permit, visibility::OF_ISSUES)
}

pub fn read(row: &Row) -> Result<Issue> {
    let issue = Issue {
        id: row.parse("id")?,
        company: row.parse("company_id")?,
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
        priority: Priority::try_from(row.get::<u32>("priority")?.cast_signed()).map_err(Error::internal)?,
        details: row.proto("details")?,
        action: row.maybe("action")?,
        borrowed: row.get("borrowed")?,
        rest_until: row.get("rest_until")?,
        check_at: row.maybe("check_at")?,
        origin: row.maybe_parse("origin_id")?,
        before: Mark::default(),
    };
    Ok(Issue { before: issue.mark(), ..issue })
}

pub async fn assignee(conn: &mut Conn, id: IssueId) -> Result<Option<AgentId>> {
    let row = sql!("SELECT assignee_id FROM issues WHERE id = $1", id).optional(conn).await?;
    row.map_or(Ok(None), |row| row.maybe_parse("assignee_id"))
}
