//! The table of watchdogs, and what a watchdog needs to know of its subtree. The graph's lock
//! covers it.

use paddock_api::{Result, Time};
use paddock_guard::Stamped;
use paddock_store::{Conn, In, Transaction, row, statements};
use paddock_trust::{AgentId, IssueId};

use super::{
    issues::IssueRefRow,
    locks::{Graph, HeldLock},
    readiness::is_ready,
};
use crate::rules::{
    issues::{IssueRef, UNTIL_A_PERSON_ACTS},
    watchdogs::Watchdog,
};

row! {
    struct WatchdogRow {
        agent_id: AgentId,
        instructions: Stamped,
        set_at: Time,
    }
}

statements! {
    fn insert_watchdog(
        issue: IssueId,
        agent: AgentId,
        instructions: &Stamped,
        set_at: Time,
    ) -> Write {
        "INSERT INTO watchdogs (issue_id, agent_id, instructions, set_at, check_at)
         VALUES ({issue}, {agent}, {instructions}, {set_at}, {set_at})"
    }

    fn delete_watchdog(issue: IssueId) -> Write {
        "DELETE FROM watchdogs WHERE issue_id = {issue}"
    }

    fn update_due(now: Time, in_issues: In<IssueId>) -> Write {
        "UPDATE watchdogs SET check_at = {now}
         WHERE issue_id IN (SELECT root_id FROM subtrees WHERE issue_id {in_issues})"
    }

    fn update_checked(issue: IssueId) -> Write {
        "UPDATE watchdogs SET check_at = NULL WHERE issue_id = {issue}"
    }

    fn select_watchdog(issue: IssueId) -> Read<WatchdogRow> {
        "SELECT * FROM watchdogs WHERE issue_id = {issue}"
    }

    fn select_due() -> Read<IssueRefRow> {
        "SELECT i.id, i.company_id FROM watchdogs w JOIN issues i ON i.id = w.issue_id
         WHERE w.check_at IS NOT NULL LIMIT 1000"
    }

    fn select_subtree_state(root: IssueId) -> Read<String> {
        "SELECT i.id || ' ' || i.status || ' ' || COALESCE(i.assignee_id, '')
         FROM subtrees s JOIN issues i ON i.id = s.issue_id WHERE s.root_id = {root}
         UNION ALL
         SELECT b.issue_id || ' waits for ' || b.blocker_id
         FROM subtrees s JOIN blockers b ON b.issue_id = s.issue_id WHERE s.root_id = {root}
         UNION ALL
         SELECT c.issue_id || ' asks ' || c.card_id
         FROM subtrees s JOIN pending_cards c ON c.issue_id = s.issue_id WHERE s.root_id = {root}"
    }

    fn select_moving_issue(root: IssueId, now: Time, never: Time) -> Read<IssueId> {
        "SELECT i.id FROM subtrees s JOIN issues i ON i.id = s.issue_id
         WHERE s.root_id = {root} AND (
             i.check_at <= {now}
             OR EXISTS (SELECT 1 FROM runs r
                        WHERE r.issue_id = i.id AND r.lease_expires_at IS NOT NULL)
             OR (i.rest_until <> {never} AND EXISTS (
                 SELECT 1 FROM queue q WHERE q.issue_id = i.id AND NOT q.is_watchdog AND {is_ready}
             )))
         LIMIT 1",
        is_ready = is_ready()
    }
}

pub async fn find(conn: &mut Conn, issue: IssueId) -> Result<Option<Watchdog>> {
    let row = select_watchdog(issue).optional(conn).await?;
    Ok(row.map(|row| Watchdog {
        agent: row.agent_id,
        instructions: row.instructions,
        set_at: row.set_at,
    }))
}

/// Gives the issue another watchdog, or none.
pub async fn replace(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    issue: IssueId,
    watchdog: Option<Watchdog>,
) -> Result<()> {
    delete_watchdog(issue).execute(tx).await?;
    if let Some(watchdog) = watchdog {
        insert_watchdog(
            issue,
            watchdog.agent,
            &watchdog.instructions,
            watchdog.set_at,
        )
        .execute(tx)
        .await?;
    }
    Ok(())
}

/// Has the sweep check the watchdogs of `issues` and of their ancestors.
pub async fn recheck_above(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    issues: Vec<IssueId>,
) -> Result<()> {
    update_due(Time::now(), In(issues)).execute(tx).await?;
    Ok(())
}

pub async fn mark_checked(tx: &mut Transaction, _: HeldLock<Graph>, issue: IssueId) -> Result<()> {
    update_checked(issue).execute(tx).await?;
    Ok(())
}

/// Some of the issues whose watchdogs the sweep is to check.
pub async fn due_for_check(conn: &mut Conn) -> Result<Vec<IssueRef>> {
    let rows = select_due().all(conn).await?;
    Ok(rows.into_iter().map(IssueRef::from).collect())
}

/// A digest of the status, assignee, blockers and pending cards of each issue under `root`. It
/// covers no comment and no time.
pub async fn fingerprint(conn: &mut Conn, root: IssueId) -> Result<[u8; 32]> {
    let mut lines = select_subtree_state(root).all(conn).await?;
    lines.sort_unstable();
    let parts: Vec<_> = lines.iter().map(String::as_bytes).collect();
    Ok(paddock_keys::digest(&parts))
}

/// Whether anything under `root` is running, will run by itself, or is still to be checked.
pub async fn is_subtree_moving(conn: &mut Conn, root: IssueId) -> Result<bool> {
    let query = select_moving_issue(root, Time::now(), UNTIL_A_PERSON_ACTS);
    Ok(query.optional(conn).await?.is_some())
}
