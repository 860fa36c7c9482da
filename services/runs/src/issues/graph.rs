//! Saves a changed issue together with all that follows from the change, whoever made it.

use paddock_api::{
    Result, Time,
    interactions::Expiry,
    runs::{IssueStatus as Status, Need, WakeReason as Reason},
};
use paddock_guard::{Stamped, Write};
use paddock_store::{Conn, Work, sql};
use paddock_trust::{Actor, ActorKind, CompanyId, Id, IssueId, RunKind};

use super::{
    blockers, comments, inbox,
    rules::{Issue, Waits},
    store,
    wakes::{self, Cause},
};
use crate::{cards::outbox, dispatch::queue, runs, watchdog};

/// The author of what Paddock itself writes.
pub const SYSTEM: Actor = Actor {
    kind: ActorKind::Service,
    id: Id::UNKNOWN,
};

/// The most that one caller's change may do while the company's other changes wait for it.
pub const MAX_WORK: Work = Work {
    statements: 2_000,
    rows: 40_000,
};
/// How many of a closed issue's dependents are told in the same transaction. The sweep tells the rest.
const DEPENDENTS_TOLD_AT_ONCE: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Caller,
    /// The start or end of a run, or a sweep.
    System,
}

/// Keeps everyone else from changing how the company's issues stand until `tx` ends. It is taken first.
pub async fn lock(tx: &mut Conn, company: CompanyId) -> Result<()> {
    let lock = "
        INSERT INTO graphs (company_id, served_at, changed_at) VALUES ($1, 0, $2)
        ON CONFLICT (company_id) DO UPDATE SET changed_at = excluded.changed_at";
    sql!(lock, company, Time::now()).execute(tx).await.map(drop)
}

/// As [`lock`], for one who changes nothing that a dispatcher need look at.
pub async fn hold(tx: &mut Conn, company: CompanyId) -> Result<()> {
    match sql!(
        "SELECT served_at FROM graphs WHERE company_id = $1",
        company
    )
    .locking()
    .optional(tx)
    .await?
    {
        Some(_) => Ok(()),
        None => lock(tx, company).await,
    }
}

/// Begins a caller's change to statuses, assignees or blockers.
pub async fn enter<A>(tx: &mut Write<'_, A>) -> Result<()> {
    let company = tx.permit().company();
    lock(tx, company).await?;
    if let Some(run) = runs::store::fence(tx).await? {
        watchdog::check_write(tx, &run).await?;
    }
    tx.limit_work(MAX_WORK);
    Ok(())
}

/// Begins a caller's write that changes none of those, and locks its issue.
pub async fn enter_one<A>(tx: &mut Write<'_, A>, etag: &str) -> Result<Issue> {
    match tx.permit().standing().run() {
        Some(run) if run.kind == RunKind::Watchdog => enter(tx).await?,
        _ => drop(runs::store::fence(tx).await?),
    }
    store::edit(tx, tx.permit().target()?.issue, etag).await
}

pub async fn waits(conn: &mut Conn, issue: IssueId) -> Result<Waits> {
    let query = "
        SELECT EXISTS (SELECT 1 FROM pending_cards WHERE issue_id = $1) AS cards,
               EXISTS (SELECT 1 FROM blockers b JOIN issues i ON i.id = b.blocker_id WHERE b.issue_id = $1 AND i.status <> 'done') AS blockers";
    let row = sql!(query, issue).one(conn).await?;
    Ok(Waits {
        blockers: row.get("blockers")?,
        cards: row.get("cards")?,
    })
}

/// Hands an issue that no run holds to a person. The caller saves it.
pub async fn escalate(conn: &mut Conn, issue: &mut Issue, need: Need) -> Result<()> {
    metrics::counter!("paddock_issues_escalated_total", "need" => need.to_string()).increment(1);
    issue.escalate(need, store::nearest_person(conn, issue).await?);
    Ok(())
}

pub async fn save<A>(tx: &mut Write<'_, A>, issue: &mut Issue, by: By) -> Result<()> {
    let now = Time::now();
    let caller = tx.permit().standing();
    let before = issue.before.clone();
    let after = issue.mark();
    let is_restart = by == By::Caller
        && after.status == Status::Todo
        && (before.status, before.assignee) != (after.status, after.assignee)
        && caller
            .run()
            .is_none_or(|run| Some(run.id) != issue.checkout);
    if by == By::Caller && caller.is_person() {
        issue.note_person();
    } else if is_restart && !caller.writes_untrusted_text() {
        issue.note_progress(now);
    }
    if by == By::Caller && before != after && issue.is_active() {
        issue.note_driver(caller);
    }
    if before.handoff != after.handoff {
        inbox::note_handoff(tx, issue, by).await?;
    }
    issue.details.restarted |= is_restart && !caller.writes_untrusted_text();
    let has_stopped = after.status != before.status
        && matches!(after.status, Status::Blocked | Status::Cancelled);
    let was_restarted = has_stopped && std::mem::take(&mut issue.details.restarted);

    issue.version = issue.version + 1;
    issue.updated = now;
    issue.check_at = Some(now);
    store::save(tx, issue).await?;
    issue.before = after.clone();
    if before == after {
        return Ok(());
    }
    queue::drop_stale(tx, issue).await?;
    let this = Cause::change(issue);
    // An agent that is given a waiting issue must learn what it waits for.
    if is_restart || (by == By::Caller && after.assignee != before.assignee) {
        wakes::assignee(tx, issue, Reason::IssueAssigned, this.clone()).await?;
    }
    if after.handoff.is_some() && after.handoff != before.handoff {
        // Whoever hands on an issue that is not their run's has overruled the wakes that came before.
        if by == By::Caller
            && caller
                .run()
                .is_none_or(|run| Some(run.id) != issue.checkout)
        {
            queue::let_wait(tx, issue.id).await?;
        }
        wakes::tell(
            tx,
            issue,
            issue.helper(),
            Reason::IssueUnblockRequested,
            this,
        )
        .await?;
    }
    if has_stopped && issue.details.contained {
        relay(tx, issue, was_restarted).await?;
    }
    let dependents = blockers::stir_dependents(tx, issue.id).await?;
    if after.status != before.status && !issue.is_open() {
        outbox::post(tx, issue.id, Expiry::IssueClosed, None).await?;
        closed(tx, issue, dependents).await?;
    }
    Ok(())
}

/// Tells a contained child's parent that it has stopped, and nothing that it wrote. This changes no status, so it
/// cannot cascade.
async fn relay<A>(tx: &mut Write<'_, A>, child: &Issue, was_restarted: bool) -> Result<()> {
    let Some(parent) = child.parent else {
        return Ok(());
    };
    let parent = store::lock(tx, parent).await?;
    let id = wakes::derived_id(&[&child.id.to_string(), &child.status.to_string()]);
    let body = Stamped::declared(format!(
        "The contained issue {} is {}.",
        child.id, child.status
    ));
    let is_new = !comments::exists(tx, id).await?;
    if is_new {
        comments::insert(
            tx,
            &comments::Record {
                id,
                issue: parent.id,
                author: SYSTEM,
                body,
                artifact: None,
                created: Time::now(),
            },
        )?;
    }
    if is_new || was_restarted {
        wakes::assignee(
            tx,
            &parent,
            Reason::IssueCommented,
            Cause {
                id,
                ..Cause::outcome(child)
            },
        )
        .await?;
    }
    Ok(())
}

async fn closed<A>(tx: &mut Write<'_, A>, issue: &Issue, dependents: Vec<IssueId>) -> Result<()> {
    let affected = match issue.status {
        Status::Done => blockers::free_among(tx, &dependents).await?,
        _ => dependents.clone(),
    };
    let (first, rest) = affected.split_at(affected.len().min(DEPENDENTS_TOLD_AT_ONCE));
    for id in first {
        let mut dependent = store::lock(tx, *id).await?;
        tell_dependent(tx, &mut dependent, issue).await?;
    }
    blockers::postpone_closing(tx, issue.id, rest).await?;

    let Some(parent) = issue.parent.filter(|parent| !dependents.contains(parent)) else {
        return Ok(());
    };
    let mut parent = store::lock(tx, parent).await?;
    if parent.is_active() && !store::has_open_children(tx, parent.id).await? {
        parent.note_progress(Time::now());
        store::save(tx, &parent).await?;
        wakes::assignee(
            tx,
            &parent,
            Reason::IssueChildrenCompleted,
            Cause::outcome(issue),
        )
        .await?;
    }
    Ok(())
}

/// Tells a locked issue that `blocker` has closed, unless one of them has moved on since.
pub async fn tell_dependent<A>(
    tx: &mut Write<'_, A>,
    dependent: &mut Issue,
    blocker: &Issue,
) -> Result<()> {
    let cause = Cause::outcome(blocker);
    match blocker.status {
        _ if !dependent.is_open() => Ok(()),
        Status::Done => unblock_if_free(tx, dependent, cause).await,
        Status::Cancelled => {
            wakes::owner(tx, dependent, Reason::IssueUnblockRequested, cause).await
        }
        _ => Ok(()),
    }
}

/// If no blocker is left, wakes the issue's owner with the verdicts.
pub async fn unblock_if_free<A>(
    tx: &mut Write<'_, A>,
    issue: &mut Issue,
    cause: Cause,
) -> Result<()> {
    let waits = waits(tx, issue.id).await?;
    if waits.blockers {
        return Ok(());
    }
    issue.note_unblocked(waits, Time::now());
    // That closes nothing, so it goes no further than this issue.
    Box::pin(save(tx, issue, By::System)).await?;
    let outcomes = blockers::resolved(tx, issue.id).await?;
    wakes::owner(
        tx,
        issue,
        Reason::IssueBlockersResolved,
        Cause { outcomes, ..cause },
    )
    .await
}
