//! The task watchdog: an agent that is woken once for each way in which a subtree has stopped.

mod grpc;
pub mod store;

use paddock_api::{
    Error, Result, Time,
    runs::{Need, WakeReason},
};
use paddock_guard::Write;
use paddock_store::{Conn, sql};
use paddock_trust::{AnyId, Id, IssueId, Reason, RunKind, table::Upkeep};

use crate::{
    RunsServer,
    dispatch::queue,
    issues::{
        self,
        graph::{self, By},
        rules::Issue,
        wakes::{self, Cause},
    },
    runs::rules::Run,
};

/// Each repair makes a new stop, so repairs too could go on for ever. After this many, a person is told.
const MAX_WAKES: i64 = 10;

/// Covers each issue's status, assignee, blockers and pending cards, and no comment or time.
pub async fn fingerprint(conn: &mut Conn, root: IssueId) -> Result<[u8; 32]> {
    let facts = "
        SELECT i.id || ' ' || i.status || ' ' || COALESCE(i.assignee_id, '') AS fact
        FROM subtrees s JOIN issues i ON i.id = s.issue_id WHERE s.root_id = $1
        UNION ALL
        SELECT b.issue_id || ' waits for ' || b.blocker_id FROM subtrees s JOIN blockers b ON b.issue_id = s.issue_id WHERE s.root_id = $1
        UNION ALL
        SELECT c.issue_id || ' asks ' || c.card_id FROM subtrees s JOIN pending_cards c ON c.issue_id = s.issue_id WHERE s.root_id = $1";
    let mut facts: Vec<String> = sql!(facts, root)
        .all(conn)
        .await?
        .iter()
        .map(|row| row.get("fact"))
        .collect::<Result<_>>()?;
    facts.sort_unstable();
    Ok(paddock_keys::digest(
        &facts.iter().map(String::as_bytes).collect::<Vec<_>>(),
    ))
}

/// What every write by a watchdog's run must pass, under the graph's lock. Its target was checked by its permit.
pub async fn check_write(tx: &mut Conn, run: &Run) -> Result<()> {
    if run.kind != RunKind::Watchdog.into() {
        return Ok(());
    }
    if store::get(tx, run.issue)
        .await?
        .is_none_or(|watchdog| watchdog.agent != run.agent)
    {
        return Err(Error::new(
            Reason::SubtreeChanged,
            "the issue does not have this agent as its watchdog",
        )
        .next("exit"));
    }
    if fingerprint(tx, run.issue).await? != *run.details.fingerprint {
        let error = Error::new(
            Reason::SubtreeChanged,
            "the subtree has changed since this run started",
        );
        return Err(error.next("exit; make all repairs in one `paddock watchdog repair`"));
    }
    Ok(())
}

/// Has the watchdogs above `issue` look again.
pub async fn stir(tx: &mut Conn, issues: Vec<IssueId>) -> Result<()> {
    let update = "UPDATE watchdogs SET check_at = $1 WHERE issue_id IN (SELECT root_id FROM subtrees WHERE issue_id IN (?))";
    sql!(update, Time::now())
        .among(issues)
        .execute(tx)
        .await
        .map(drop)
}

impl RunsServer {
    pub(crate) async fn check_watchdogs(&self) -> Result<()> {
        let due = "SELECT i.id, i.company_id FROM watchdogs w JOIN issues i ON i.id = w.issue_id WHERE w.check_at IS NOT NULL LIMIT 1000";
        for row in sql!(due).all(&mut self.guard.facts()).await? {
            let permit = self.upkeep().await?;
            let mut tx = permit.write().await?;
            graph::lock(&mut tx, row.parse("company_id")?).await?;
            check(&mut tx, row.parse("id")?).await?;
            tx.commit().await?;
            self.work.ring();
        }
        Ok(())
    }
}

/// Tells a person that the watchdog of the locked `root` is getting nowhere.
pub async fn give_up<A>(
    tx: &mut Write<'_, A>,
    mut root: Issue,
    need: Need,
    cause: Cause,
) -> Result<()> {
    wakes::tell(
        tx,
        &root,
        None,
        WakeReason::TaskWatchdogStoppedSubtree,
        cause,
    )
    .await?;
    if root.is_active() && root.checkout.is_none() && !root.is_for_person() {
        graph::escalate(tx, &mut root, need).await?;
        graph::save(tx, &mut root, By::System).await?;
    }
    Ok(())
}

async fn check(tx: &mut Write<'_, Upkeep>, root: IssueId) -> Result<()> {
    sql!(
        "UPDATE watchdogs SET check_at = NULL WHERE issue_id = $1",
        root
    )
    .execute(tx)
    .await?;
    let (issue, Some(watchdog)) = (
        issues::store::lock(tx, root).await?,
        store::get(tx, root).await?,
    ) else {
        return Ok(());
    };
    // Whatever is going on will stir the watchdog again when it ends.
    if store::is_moving(tx, root).await? {
        for run in store::queued(tx, root).await? {
            // The stop that it was woken for is over, and was not reviewed.
            sql!("DELETE FROM wakes WHERE run_id = $1", run)
                .execute(tx)
                .await?;
            queue::supersede(tx, run).await?;
        }
        return Ok(());
    }
    let stop = Cause {
        occasion: watchdog.set.0,
        ..Cause::once(AnyId::derived(paddock_keys::array(
            &fingerprint(tx, root).await?,
        )))
    };
    let count = "SELECT COUNT(*) AS woken FROM wakes WHERE issue_id = $1 AND reason = 'task_watchdog_stopped_subtree' AND created_at >= $2";
    match sql!(count, root, watchdog.set)
        .one(tx)
        .await?
        .get::<i64>("woken")?
    {
        ..MAX_WAKES => {
            wakes::tell(
                tx,
                &issue,
                Some(watchdog.agent),
                WakeReason::TaskWatchdogStoppedSubtree,
                stop,
            )
            .await
        }
        MAX_WAKES => give_up(tx, issue, Need::NoProgress, stop).await,
        _ => Ok(()),
    }
}
