//! The table of issues.

use std::collections::BTreeSet;

use paddock_api::{Error, Result, field, runs::Priority};
use paddock_guard::{Permit, Tx, Write};
use paddock_store::{Conn, Json, Proto, Query, Row, Select, Value, sql};
use paddock_trust::{Actor, ActorKind, AgentId, AnyId, IssueId, Lineage, table::ListIssues};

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
                             created_at, updated_at, origin_id, idempotency_key, quota_owner_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11, $12, $13, $14)",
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
        issue.quota_owner,
    )
    .execute(tx)
    .await?;
    let roots = lineage
        .ancestors
        .iter()
        .chain([&issue.id])
        .map(|root| [(*root).into(), issue.id.into()]);
    Query::with_rows(
        "INSERT INTO subtrees (root_id, issue_id) VALUES ?",
        roots.collect(),
    )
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

/// Fails unless the issue that the permit is for has been stored here.
pub async fn check_exists<A>(permit: &Permit<A>) -> Result<()> {
    let query = sql!(
        "SELECT id FROM issues WHERE id = $1",
        permit.target()?.issue
    );
    query
        .optional(&mut permit.reader())
        .await?
        .map(drop)
        .ok_or_else(|| Error::not_found("issue"))
}

/// Reads the issue and keeps every other writer off it until `tx` ends.
pub async fn lock<A>(tx: &mut Write<'_, A>, id: IssueId) -> Result<Issue> {
    found(
        sql!("SELECT * FROM issues WHERE id = $1", id)
            .locking()
            .optional(tx)
            .await?,
    )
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

/// Stores the title of a locked issue.
pub async fn save_title<A>(tx: &mut Write<'_, A>, issue: &Issue) -> Result<()> {
    sql!(
        "UPDATE issues SET title = $2 WHERE id = $1",
        issue.id,
        &issue.title
    )
    .execute(tx)
    .await
    .map(drop)
}

/// Stores the description of a locked issue.
pub async fn save_description<A>(tx: &mut Write<'_, A>, issue: &Issue) -> Result<()> {
    let update = "UPDATE issues SET description = $2 WHERE id = $1";
    sql!(update, issue.id, &issue.description)
        .execute(tx)
        .await
        .map(drop)
}

/// Stores a locked issue as it is, except for its title and description. [`super::graph::save`] is for a change that others
/// must hear of.
pub async fn save<A>(tx: &mut Write<'_, A>, issue: &Issue) -> Result<()> {
    sql!(
        "UPDATE issues SET status = $2, assignee_id = $3, checkout_run_id = $4, verdict = $5, findings = $6, version = $7,
                           updated_at = $8, details = $9, action = $10, priority = $11, for_person = $12, borrowed = $13,
                           rest_until = $14, check_at = $15, handed_on = $16, repository = $17
         WHERE id = $1",
        issue.id,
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
    sql!("SELECT * FROM issues WHERE id = $1", id)
        .optional(conn)
        .await?
        .as_ref()
        .map(read)
        .transpose()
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
    sql!(
        "SELECT COUNT(*) AS made FROM issues WHERE origin_id = $1",
        origin
    )
    .one(conn)
    .await?
    .get("made")
}

/// How many issues `owner` and the runs that it sponsors have made.
pub async fn count_of_quota_owner(conn: &mut Conn, owner: AnyId) -> Result<i64> {
    sql!(
        "SELECT COUNT(*) AS made FROM issues WHERE quota_owner_id = $1",
        owner
    )
    .one(conn)
    .await?
    .get("made")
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
    Ok(creators
        .into_iter()
        .find(|creator| creator.kind == ActorKind::Person))
}

pub async fn has_open_children<A>(tx: &mut Write<'_, A>, parent: IssueId) -> Result<bool> {
    let any = "SELECT id FROM issues WHERE parent_id = $1 AND status NOT IN ('done', 'cancelled') LIMIT 1";
    Ok(sql!(any, parent).optional(tx).await?.is_some())
}

/// The issues that the caller may read. Show each to [`visibility::reader_of`] its row.
pub fn visible(permit: &Permit<ListIssues>) -> Select {
    let query = "
        SELECT *, EXISTS (SELECT 1 FROM subtrees WHERE root_id = $2 AND issue_id = issues.id) AS in_own_subtree
        FROM issues WHERE company_id = $1";
    let company = Select::new(sql!(query, permit.company(), visibility::own_issue(permit)));
    visibility::narrow(company, permit, visibility::OF_ISSUES)
}

/// Those of `ids` that the caller may read.
pub async fn readable(permit: &Permit<ListIssues>, ids: Vec<IssueId>) -> Result<BTreeSet<IssueId>> {
    let company = Select::new(sql!(
        "SELECT id FROM issues WHERE company_id = $1",
        permit.company()
    ));
    let wanted = visibility::narrow(company, permit, visibility::OF_ISSUES)
        .narrow_first(true)
        .require_any([("id IN (?)", ids.into_iter().map(Into::into).collect())]);
    wanted
        .all(&mut permit.reader(), "")
        .await?
        .iter()
        .map(|row| row.parse("id"))
        .collect()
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
        priority: Priority::try_from(row.get::<u32>("priority")?.cast_signed())
            .map_err(Error::internal)?,
        details: row.proto("details")?,
        action: row.maybe("action")?,
        borrowed: row.get("borrowed")?,
        rest_until: row.get("rest_until")?,
        check_at: row.maybe("check_at")?,
        origin: row.maybe_parse("origin_id")?,
        quota_owner: row.maybe_parse("quota_owner_id")?,
        before: Mark::default(),
    };
    Ok(Issue {
        before: issue.mark(),
        ..issue
    })
}

pub async fn assignee(conn: &mut Conn, id: IssueId) -> Result<Option<AgentId>> {
    let row = sql!("SELECT assignee_id FROM issues WHERE id = $1", id)
        .optional(conn)
        .await?;
    row.map_or(Ok(None), |row| row.maybe_parse("assignee_id"))
}
