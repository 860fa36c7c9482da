//! The table of the issues that untrusted runs and bridge keys have put before people. The graph's
//! lock covers it.

use paddock_api::{Result, Time};
use paddock_store::{Conn, Text, Transaction, row, statements};
use paddock_trust::{AnyId, CompanyId, IssueId};

use super::locks::{Graph, HeldLock};
use crate::rules::issues::{
    Issue,
    inbox::{EntryState, InboxOwner, PLACES, WITHDRAWN_COUNTS_FOR},
};

/// The condition on `issues` for one that the inbox lists.
pub(super) const IS_LISTED: &str = "for_person AND NOT EXISTS (
    SELECT 1 FROM inbox_entries e WHERE e.issue_id = issues.id AND e.state = 'held')";

row! {
    struct OwnerRow {
        company_id: CompanyId,
        owner_id: AnyId,
    }
}

statements! {
    fn insert_entry(
        issue: IssueId,
        company: CompanyId,
        owner: AnyId,
        state: Text<EntryState>,
        now: Time,
    ) -> Write {
        "INSERT INTO inbox_entries (issue_id, company_id, owner_id, state, created_at)
         VALUES ({issue}, {company}, {owner}, {state}, {now})"
    }

    fn update_withdrawn(issue: IssueId) -> Write {
        "UPDATE inbox_entries SET state = 'withdrawn' WHERE issue_id = {issue}"
    }

    fn update_shown(owner: AnyId, limit: u32) -> Write<IssueId> {
        "UPDATE inbox_entries SET state = 'shown' WHERE issue_id IN (
             SELECT issue_id FROM inbox_entries WHERE owner_id = {owner} AND state = 'held'
             ORDER BY created_at LIMIT {limit})
         RETURNING issue_id"
    }

    fn delete_entry(issue: IssueId) -> Write {
        "DELETE FROM inbox_entries WHERE issue_id = {issue}"
    }

    fn count_taken_places(owner: AnyId, withdrawn_since: Time) -> Read<u32> {
        "SELECT (SELECT COUNT(*) FROM inbox_entries WHERE owner_id = {owner} AND state = 'shown')
              + (SELECT COUNT(*) FROM inbox_entries
                 WHERE owner_id = {owner} AND state = 'withdrawn'
                   AND created_at > {withdrawn_since})"
    }

    fn count_held_entries(company: CompanyId) -> Read<u32> {
        "SELECT COUNT(*) FROM inbox_entries WHERE company_id = {company} AND state = 'held'"
    }

    fn select_owners_with_held() -> Read<OwnerRow> {
        "SELECT DISTINCT company_id, owner_id FROM inbox_entries WHERE state = 'held'"
    }
}

pub async fn insert(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    issue: &Issue,
    owner: AnyId,
    state: EntryState,
) -> Result<()> {
    insert_entry(issue.id, issue.company, owner, Text(state), Time::now())
        .execute(tx)
        .await?;
    Ok(())
}

/// Takes the issue out of the inbox, while it goes on counting against its owner's places.
pub async fn withdraw(tx: &mut Transaction, _: HeldLock<Graph>, issue: IssueId) -> Result<()> {
    update_withdrawn(issue).execute(tx).await?;
    Ok(())
}

pub async fn remove(tx: &mut Transaction, _: HeldLock<Graph>, issue: IssueId) -> Result<()> {
    delete_entry(issue).execute(tx).await?;
    Ok(())
}

/// Shows up to `limit` of the owner's issues that were held back, and returns them.
pub async fn show_oldest_held(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    owner: AnyId,
    limit: u32,
) -> Result<Vec<IssueId>> {
    update_shown(owner, limit).all(tx).await
}

pub async fn free_places(conn: &mut Conn, owner: AnyId) -> Result<u32> {
    let taken = count_taken_places(owner, Time::now() - WITHDRAWN_COUNTS_FOR)
        .one(conn)
        .await?;
    Ok(PLACES.saturating_sub(taken))
}

/// How many of the company's issues wait for a person and are not listed yet.
pub async fn count_held(conn: &mut Conn, company: CompanyId) -> Result<u32> {
    count_held_entries(company).one(conn).await
}

pub async fn owners_with_held_issues(conn: &mut Conn) -> Result<Vec<InboxOwner>> {
    let rows = select_owners_with_held().all(conn).await?;
    let owners = rows.into_iter().map(|row| InboxOwner {
        company: row.company_id,
        id: row.owner_id,
    });
    Ok(owners.collect())
}
