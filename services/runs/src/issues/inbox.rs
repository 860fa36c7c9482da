//! Limits how many issues one untrusted run or bridge key can put before people.
//!
//! An owner has a fixed number of places in the inbox. An issue that it takes back before any person has acted keeps its place
//! for a day, so asking and withdrawing cannot flood people with notifications. Past the limit, the owner's own request is
//! refused. An issue that Paddock itself must hand to a person is held back, and is shown when a place is free.

use std::time::Duration;

use paddock_api::{Error, Result, Time};
use paddock_guard::Write;
use paddock_store::{Conn, sql};
use paddock_trust::{AnyId, CompanyId, IssueId, Reason};

use super::{
    graph::{self, By},
    rules::Issue,
    store,
};
use crate::{
    RunsServer,
    notices::{Event, Notice},
};

const PLACES: u32 = 100;
const WITHDRAWN_COUNTS_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// The condition for an issue that the inbox lists.
pub const IS_LISTED: &str = "for_person AND NOT EXISTS (SELECT 1 FROM inbox_entries e WHERE e.issue_id = issues.id AND e.state = 'held')";

/// Keeps the inbox in step with a locked issue whose handoff has changed. The caller then stores the issue.
pub async fn note_handoff<A>(tx: &mut Write<'_, A>, issue: &mut Issue, by: By) -> Result<()> {
    if !issue.is_for_person() && !issue.before.is_for_person() {
        return Ok(());
    }
    let owner = match by {
        By::Caller => tx.permit().standing().quota_owner(),
        By::System => issue.quota_owner,
    };
    let Some(owner) = owner else {
        remove(tx, issue.id).await?;
        issue.details.announced = false;
        return announce(tx, issue).await;
    };
    if issue.is_for_person() {
        enter(tx, issue, owner, by).await
    } else if issue.details.announced {
        let withdraw = "UPDATE inbox_entries SET state = 'withdrawn' WHERE issue_id = $1";
        sql!(withdraw, issue.id).execute(tx).await.map(drop)
    } else {
        remove(tx, issue.id).await
    }
}

async fn enter<A>(tx: &mut Write<'_, A>, issue: &mut Issue, owner: AnyId, by: By) -> Result<()> {
    remove(tx, issue.id).await?;
    let has_place = free_places(tx, owner).await? > 0;
    if !has_place && by == By::Caller {
        let message = format!(
            "an untrusted run or key may have {PLACES} issues waiting for people, and this is one more"
        );
        return Err(Error::new(Reason::LimitExceeded, message)
            .next("wait until a person has dealt with one"));
    }
    let insert = "INSERT INTO inbox_entries (issue_id, company_id, owner_id, state, created_at) VALUES ($1, $2, $3, $4, $5)";
    let state = if has_place { "shown" } else { "held" };
    sql!(insert, issue.id, issue.company, owner, state, Time::now())
        .execute(tx)
        .await?;

    if has_place && !issue.details.announced {
        announce(tx, issue).await?;
    }
    issue.details.announced = has_place;
    Ok(())
}

async fn remove(tx: &mut Conn, issue: IssueId) -> Result<()> {
    sql!("DELETE FROM inbox_entries WHERE issue_id = $1", issue)
        .execute(tx)
        .await
        .map(drop)
}

async fn free_places(conn: &mut Conn, owner: AnyId) -> Result<u32> {
    let query = "
        SELECT (SELECT COUNT(*) FROM inbox_entries WHERE owner_id = $1 AND state = 'shown')
             + (SELECT COUNT(*) FROM inbox_entries WHERE owner_id = $1 AND state = 'withdrawn' AND created_at > $2) AS taken";
    let taken = sql!(query, owner, Time::now() - WITHDRAWN_COUNTS_FOR)
        .one(conn)
        .await?
        .get("taken")?;
    Ok(PLACES.saturating_sub(taken))
}

/// Notifies people, if the issue waits for one.
async fn announce(tx: &mut Conn, issue: &Issue) -> Result<()> {
    let Some(handoff) = issue
        .details
        .handoff
        .as_ref()
        .filter(|_| issue.is_for_person())
    else {
        return Ok(());
    };
    let notice = Notice::new(
        Event::IssueWaiting,
        issue.company,
        issue.id.any(),
        handoff.need(),
    );
    notice.on(Some(issue.id), issue.assignee).post(tx).await
}

/// How many of the company's issues wait for a person and are not listed yet.
pub async fn count_held(conn: &mut Conn, company: CompanyId) -> Result<u32> {
    let query =
        "SELECT COUNT(*) AS held FROM inbox_entries WHERE company_id = $1 AND state = 'held'";
    sql!(query, company).one(conn).await?.get("held")
}

impl RunsServer {
    /// Shows the oldest issues that were held back, wherever their owners have a place again.
    pub(crate) async fn refill_inbox(&self) -> Result<()> {
        let owners =
            sql!("SELECT DISTINCT company_id, owner_id FROM inbox_entries WHERE state = 'held'");
        for row in owners.all(&mut self.guard.facts()).await? {
            let owner = row.parse("owner_id")?;
            if free_places(&mut self.guard.facts(), owner).await? == 0 {
                continue;
            }
            let permit = self.upkeep().await?;
            let mut tx = permit.write().await?;
            graph::lock(&mut tx, row.parse("company_id")?).await?;
            show_held(&mut tx, owner).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

async fn show_held<A>(tx: &mut Write<'_, A>, owner: AnyId) -> Result<()> {
    let show = "
        UPDATE inbox_entries SET state = 'shown' WHERE issue_id IN (
            SELECT issue_id FROM inbox_entries WHERE owner_id = $1 AND state = 'held' ORDER BY created_at LIMIT $2
        ) RETURNING issue_id";
    let places = free_places(tx, owner).await?;
    for row in sql!(show, owner, places).all(tx).await? {
        let mut issue = store::lock(tx, row.parse("issue_id")?).await?;
        issue.details.announced = true;
        store::save(tx, &issue).await?;
        announce(tx, &issue).await?;
    }
    Ok(())
}
