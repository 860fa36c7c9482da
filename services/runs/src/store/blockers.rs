//! The table of blockers, and that of the closings which dependents have yet to be told of. The
//! graph's lock covers both.

use std::collections::BTreeSet;

use paddock_api::{
    Result, Time,
    runs::{Findings, IssueStatus, Outcome, Verdict},
};
use paddock_store::{Conn, In, Proto, Text, Transaction, Values, row, statements};
use paddock_trust::IssueId;

use super::{
    locks::{Graph, HeldLock},
    optional_enum,
    readiness::has_open_blocker,
};
use crate::rules::issues::blockers::{Blocker, Direction, EdgeQuery};

row! {
    struct OutcomeRow {
        id: IssueId,
        status: Text<IssueStatus>,
        verdict: Option<Text<Verdict>>,
        findings: Proto<Findings>,
    }

    struct BlockerRow {
        outcome: OutcomeRow,
        has_owner: bool,
    }

    struct ClosingRow {
        issue_id: IssueId,
        blocker_id: IssueId,
    }
}

statements! {
    fn insert_edges(issue: IssueId, in_blockers: In<IssueId>) -> Write<IssueId> {
        "INSERT INTO blockers (issue_id, blocker_id)
         SELECT {issue}, id FROM issues WHERE id {in_blockers}
         ON CONFLICT DO NOTHING RETURNING blocker_id"
    }

    fn delete_edges(issue: IssueId, in_blockers: In<IssueId>) -> Write {
        "DELETE FROM blockers WHERE issue_id = {issue} AND blocker_id {in_blockers}"
    }

    fn count_open_blockers(issue: IssueId) -> Read<u32> {
        "SELECT COUNT(*) FROM {open}", open = super::readiness::open_blockers(&issue)
    }

    fn select_crowded(limit: u32, in_blockers: In<IssueId>) -> Read<IssueId> {
        "SELECT blocker_id FROM blockers WHERE blocker_id {in_blockers}
         GROUP BY blocker_id HAVING COUNT(*) > {limit}"
    }

    fn select_blockers_of(limit: i64, in_issues: In<IssueId>) -> Read<IssueId> {
        "SELECT blocker_id FROM blockers WHERE issue_id {in_issues} LIMIT {limit}"
    }

    fn select_dependents_of(limit: i64, in_issues: In<IssueId>) -> Read<IssueId> {
        "SELECT issue_id FROM blockers WHERE blocker_id {in_issues} LIMIT {limit}"
    }

    fn select_open(issue: IssueId) -> Read<BlockerRow> {
        "SELECT x.id, x.status, x.verdict, x.findings,
                (x.assignee_id IS NOT NULL OR x.for_person OR x.handed_on) AS has_owner
         FROM {open} ORDER BY x.created_at",
        open = super::readiness::open_blockers(&issue)
    }

    fn select_done(issue: IssueId) -> Read<OutcomeRow> {
        "SELECT i.id, i.status, i.verdict, i.findings
         FROM blockers b JOIN issues i ON i.id = b.blocker_id
         WHERE b.issue_id = {issue} AND i.status = 'done' ORDER BY i.created_at DESC LIMIT 200"
    }

    fn select_unblocked(in_issues: In<IssueId>) -> Read<IssueId> {
        "SELECT id FROM issues WHERE id {in_issues} AND NOT {is_blocked}",
        is_blocked = has_open_blocker("issues.id")
    }

    fn update_dependents(blocker: IssueId, now: Time) -> Write<IssueId> {
        "UPDATE issues SET check_at = {now}
         WHERE id IN (SELECT issue_id FROM blockers WHERE blocker_id = {blocker})
           AND status NOT IN ('done', 'cancelled')
         RETURNING id"
    }

    fn insert_closings(rows: Values<ClosingRow>) -> Write {
        "INSERT INTO closed_blockers {rows} ON CONFLICT DO NOTHING"
    }

    fn select_closings(issue: IssueId) -> Read<IssueId> {
        "SELECT MAX(i.id) FROM closed_blockers c JOIN issues i ON i.id = c.blocker_id
         WHERE c.issue_id = {issue} GROUP BY i.status"
    }

    fn delete_closings(issue: IssueId) -> Write {
        "DELETE FROM closed_blockers WHERE issue_id = {issue}"
    }
}

impl OutcomeRow {
    fn into_outcome(self) -> Outcome {
        let verdict = optional_enum(self.verdict);
        Outcome {
            issue_id: self.id.to_string(),
            status: self.status.0.into(),
            verdict: verdict.unwrap_or_default().into(),
            findings: verdict.map(|_| self.findings.0),
        }
    }
}

fn one_of(ids: &BTreeSet<IssueId>) -> In<IssueId> {
    In(ids.iter().copied().collect())
}

/// Has `issue` wait for `blockers`, and returns those that it did not wait for before.
pub async fn add(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    issue: IssueId,
    blockers: &BTreeSet<IssueId>,
) -> Result<BTreeSet<IssueId>> {
    let added = insert_edges(issue, one_of(blockers)).all(tx).await?;
    Ok(added.into_iter().collect())
}

/// Returns how many of `blockers` the issue had.
pub async fn remove(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    issue: IssueId,
    blockers: &BTreeSet<IssueId>,
) -> Result<u64> {
    delete_edges(issue, one_of(blockers)).execute(tx).await
}

pub async fn count_open(conn: &mut Conn, issue: IssueId) -> Result<u32> {
    count_open_blockers(issue).one(conn).await
}

/// Whether one of `blockers` blocks more than `limit` issues.
pub async fn any_blocks_more_than(
    conn: &mut Conn,
    blockers: &BTreeSet<IssueId>,
    limit: u32,
) -> Result<bool> {
    Ok(select_crowded(limit, one_of(blockers))
        .optional(conn)
        .await?
        .is_some())
}

/// The issues at the other end of the edges that `query` names, up to `limit` of them.
pub async fn follow_edges(conn: &mut Conn, query: EdgeQuery, limit: usize) -> Result<Vec<IssueId>> {
    let select = match query.direction {
        Direction::ToBlockers => select_blockers_of(limit as i64, In(query.from)),
        Direction::ToDependents => select_dependents_of(limit as i64, In(query.from)),
    };
    select.all(conn).await
}

/// The issue's blockers that are not done, oldest first.
pub async fn open(conn: &mut Conn, issue: IssueId) -> Result<Vec<Blocker>> {
    let mut blockers = Vec::new();
    for row in select_open(issue).all(conn).await? {
        blockers.push(Blocker {
            id: row.outcome.id,
            outcome: row.outcome.into_outcome(),
            has_owner: row.has_owner,
        });
    }
    Ok(blockers)
}

/// How the latest of the issue's blockers that are done came out, oldest first.
pub async fn done(conn: &mut Conn, issue: IssueId) -> Result<Vec<Outcome>> {
    let rows = select_done(issue).all(conn).await?;
    Ok(rows
        .into_iter()
        .rev()
        .map(OutcomeRow::into_outcome)
        .collect())
}

/// Those of `issues` whose blockers are all done.
pub async fn unblocked_among(conn: &mut Conn, issues: Vec<IssueId>) -> Result<Vec<IssueId>> {
    select_unblocked(In(issues)).all(conn).await
}

/// Has the sweep check each open issue that waits for `blocker`, and returns those issues.
pub async fn recheck_dependents(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    blocker: IssueId,
) -> Result<Vec<IssueId>> {
    update_dependents(blocker, Time::now()).all(tx).await
}

/// Leaves it to the sweep to tell `dependents` that `blocker` has closed.
pub async fn postpone_closing(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    blocker: IssueId,
    dependents: &[IssueId],
) -> Result<()> {
    let rows = dependents.iter().map(|dependent| ClosingRow {
        issue_id: *dependent,
        blocker_id: blocker,
    });
    insert_closings(Values(rows.collect())).execute(tx).await?;
    Ok(())
}

/// Takes the closings that `issue` has yet to be told of. Returns one of those blockers for each
/// status, since one wake of each kind says it all.
pub async fn take_closings(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    issue: IssueId,
) -> Result<Vec<IssueId>> {
    let blockers = select_closings(issue).all(tx).await?;
    if !blockers.is_empty() {
        delete_closings(issue).execute(tx).await?;
    }
    Ok(blockers)
}
