//! The table of blockers. Only `done` resolves an edge. Whoever changes it holds the graph's lock.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, Time,
    runs::{IssueStatus, Outcome, Verdict},
};
use paddock_store::{Conn, Query, Row, sql};
use paddock_trust::{IssueId, Reason};

use super::cycles;

const MAX_OPEN: usize = 200;
const MAX_DEPENDENTS: u32 = 1_000;

/// What a waiting issue needs to know of one of its blockers. It has none of the blocker's text, which can be large.
pub struct Blocker {
    pub id: IssueId,
    pub outcome: Outcome,
    /// It is someone's, so it has a next step of its own or is about to get one.
    pub is_moving: bool,
}

/// Returns whether any of the edges is new.
pub async fn add(tx: &mut Conn, issue: IssueId, blockers: &BTreeSet<IssueId>) -> Result<bool> {
    let insert = "
        INSERT INTO blockers (issue_id, blocker_id) SELECT $1, id FROM issues WHERE id IN (?)
        ON CONFLICT DO NOTHING RETURNING blocker_id";
    let rows = sql!(insert, issue).among(blockers).all(tx).await?;
    let added: BTreeSet<IssueId> = rows
        .iter()
        .map(|row| row.parse("blocker_id"))
        .collect::<Result<_>>()?;
    if added.is_empty() {
        return Ok(false);
    }

    let open = "SELECT COUNT(*) AS open FROM blockers b JOIN issues i ON i.id = b.blocker_id WHERE b.issue_id = $1 AND i.status <> 'done'";
    if sql!(open, issue).one(tx).await?.get::<u32>("open")? as usize > MAX_OPEN {
        return Err(Error::too_large("blockers", MAX_OPEN, "that are not done"));
    }
    let crowded = "SELECT blocker_id FROM blockers WHERE blocker_id IN (?) GROUP BY blocker_id HAVING COUNT(*) > $1";
    if sql!(crowded, MAX_DEPENDENTS)
        .among(&added)
        .optional(tx)
        .await?
        .is_some()
    {
        return Err(Error::too_large(
            "a blocker",
            MAX_DEPENDENTS as usize,
            "issues that it blocks",
        ));
    }
    if cycles::would_close_cycle(tx, issue, added).await? {
        return Err(Error::plain(Reason::BlockerCycle));
    }
    Ok(true)
}

pub async fn remove(tx: &mut Conn, issue: IssueId, blockers: &BTreeSet<IssueId>) -> Result<()> {
    let delete = sql!(
        "DELETE FROM blockers WHERE issue_id = $1 AND blocker_id IN (?)",
        issue
    )
    .among(blockers);
    let removed = delete.execute(tx).await?;
    if removed < blockers.len() as u64 {
        Err(Error::not_found("blocker of that issue"))
    } else {
        Ok(())
    }
}

fn read(row: &Row) -> Result<Blocker> {
    let id: IssueId = row.parse("id")?;
    let status: IssueStatus = row.parse("status")?;
    let verdict: Option<Verdict> = row.maybe_parse("verdict")?;
    let outcome = Outcome {
        issue_id: id.to_string(),
        status: status.into(),
        verdict: verdict.unwrap_or_default().into(),
        findings: verdict.map(|_| row.proto("findings")).transpose()?,
    };
    let is_active = !matches!(
        status,
        IssueStatus::Done | IssueStatus::Cancelled | IssueStatus::Backlog
    );
    Ok(Blocker {
        id,
        outcome,
        is_moving: is_active && row.get("is_someones")?,
    })
}

pub async fn unresolved(conn: &mut Conn, issue: IssueId) -> Result<Vec<Blocker>> {
    let query = "
        SELECT i.id, i.status, i.verdict, i.findings, (i.assignee_id IS NOT NULL OR i.for_person OR i.handed_on) AS is_someones
        FROM blockers b JOIN issues i ON i.id = b.blocker_id
        WHERE b.issue_id = $1 AND i.status <> 'done' ORDER BY i.created_at";
    sql!(query, issue)
        .all(conn)
        .await?
        .iter()
        .map(read)
        .collect()
}

/// The latest to be done, oldest first.
pub async fn resolved(conn: &mut Conn, issue: IssueId) -> Result<Vec<Outcome>> {
    let query = "
        SELECT i.id, i.status, i.verdict, i.findings, FALSE AS is_someones
        FROM blockers b JOIN issues i ON i.id = b.blocker_id
        WHERE b.issue_id = $1 AND i.status = 'done' ORDER BY i.created_at DESC LIMIT 200";
    sql!(query, issue)
        .all(conn)
        .await?
        .iter()
        .rev()
        .map(|row| Ok(read(row)?.outcome))
        .collect()
}

/// Has each open issue that waits for `blocker` looked at again, and gives them.
pub async fn stir_dependents(tx: &mut Conn, blocker: IssueId) -> Result<Vec<IssueId>> {
    let update = "
        UPDATE issues SET check_at = $2
        WHERE id IN (SELECT issue_id FROM blockers WHERE blocker_id = $1) AND status NOT IN ('done', 'cancelled') RETURNING id";
    sql!(update, blocker, Time::now())
        .all(tx)
        .await?
        .iter()
        .map(|row| row.parse("id"))
        .collect()
}

/// Those of `issues` that have no blocker left that is not done.
pub async fn free_among(conn: &mut Conn, issues: &[IssueId]) -> Result<Vec<IssueId>> {
    let query = "
        SELECT id FROM issues WHERE id IN (?) AND NOT EXISTS (
            SELECT 1 FROM blockers b JOIN issues x ON x.id = b.blocker_id WHERE b.issue_id = issues.id AND x.status <> 'done')";
    sql!(query)
        .among(issues)
        .all(conn)
        .await?
        .iter()
        .map(|row| row.parse("id"))
        .collect()
}

/// Leaves it to the sweep to tell `dependents` that `blocker` has closed.
pub async fn postpone_closing(
    tx: &mut Conn,
    blocker: IssueId,
    dependents: &[IssueId],
) -> Result<()> {
    let insert =
        "INSERT INTO closed_blockers (issue_id, blocker_id) VALUES ? ON CONFLICT DO NOTHING";
    let rows = dependents
        .iter()
        .map(|dependent| [(*dependent).into(), blocker.into()])
        .collect();
    Query::with_rows(insert, rows).execute(tx).await.map(drop)
}

/// Takes the closings that `issue` has yet to be told of. Returns one of those blockers for each status, since one
/// wake of each kind says it all.
pub async fn take_closings(tx: &mut Conn, issue: IssueId) -> Result<Vec<IssueId>> {
    let one_of_each = "
        SELECT MAX(i.id) AS id FROM closed_blockers c JOIN issues i ON i.id = c.blocker_id
        WHERE c.issue_id = $1 GROUP BY i.status";
    let rows = sql!(one_of_each, issue).all(tx).await?;
    if !rows.is_empty() {
        sql!("DELETE FROM closed_blockers WHERE issue_id = $1", issue)
            .execute(tx)
            .await?;
    }
    rows.iter().map(|row| row.parse("id")).collect()
}
