//! Finds the pending cards that are to expire, and expires them. Each search returns at most 1,000.

use paddock_api::{
    Result, Time,
    interactions::{CardState, Expiry},
};
use paddock_store::{Conn, Json, Text, Transaction, row, statements};
use paddock_trust::{Actor, ActorKind, AgentId, CardId, CompanyId, IssueId};

use super::events::EventLock;
use crate::rules::{Card, CardEvent, ExpiringCards, ExpiryCause, KeyDigest, KeyDigests};

const FIRST_THOUSAND: &str = "ORDER BY id LIMIT 1000";

/// Selects the pending cards on `issue` that were made up to `before`.
fn pending_on(issue: &str, before: &str) -> String {
    format!(
        "SELECT id FROM cards
         WHERE issue_id = {issue} AND state = 'pending' AND created_at <= {before}"
    )
}

row! {
    struct ExpiredRow {
        company_id: CompanyId,
        issue_id: IssueId,
    }
}

statements! {
    fn select_overdue(now: Time) -> Read<CardId> {
        "SELECT id FROM cards WHERE state = 'pending' AND expires_at <= {now} {FIRST_THOUSAND}"
    }

    fn select_pending(issue: IssueId, before: Time) -> Read<CardId> {
        "{pending} {FIRST_THOUSAND}",
        pending = pending_on(&issue, &before)
    }

    fn select_on_target(issue: IssueId, before: Time, target: KeyDigest) -> Read<CardId> {
        "{pending} AND target_key = {target} {FIRST_THOUSAND}",
        pending = pending_on(&issue, &before)
    }

    fn select_of_steps(issue: IssueId, before: Time, run: Json<Actor>) -> Read<CardId> {
        "{pending} AND step_id IS NOT NULL AND creator = {run} {FIRST_THOUSAND}",
        pending = pending_on(&issue, &before)
    }

    fn select_superseded_of_agent(
        issue: IssueId,
        before: Time,
        target: KeyDigest,
        agent: AgentId,
        digest: &str,
    ) -> Read<CardId> {
        "{pending} AND target_key = {target} AND creator_agent = {agent} AND digest <> {digest}
         {FIRST_THOUSAND}",
        pending = pending_on(&issue, &before)
    }

    fn select_superseded_of_creator(
        issue: IssueId,
        before: Time,
        target: KeyDigest,
        creator: Json<Option<Actor>>,
        digest: &str,
    ) -> Read<CardId> {
        "{pending} AND target_key = {target} AND creator = {creator} AND digest <> {digest}
         {FIRST_THOUSAND}",
        pending = pending_on(&issue, &before)
    }

    fn expire_card(id: CardId, expiry: Text<Expiry>, now: Time) -> Write<ExpiredRow> {
        "UPDATE cards SET state = 'expired', expiry = {expiry}, resolved_at = {now}
         WHERE id = {id} AND state = 'pending'
         RETURNING company_id, issue_id"
    }
}

/// The pending cards whose deadline has passed.
pub async fn overdue(conn: &mut Conn, now: Time) -> Result<Vec<CardId>> {
    select_overdue(now).all(conn).await
}

pub async fn matching(conn: &mut Conn, cards: &ExpiringCards) -> Result<Vec<CardId>> {
    let ExpiringCards { issue, before, .. } = *cards;
    let query = match cards.cause {
        ExpiryCause::IssueClosed => select_pending(issue, before),
        ExpiryCause::IssueEdited => select_on_target(issue, before, KeyDigests::issue_target()),
        ExpiryCause::RunEnded(run) => {
            let creator = Actor {
                kind: ActorKind::Run,
                id: run.any(),
            };
            select_of_steps(issue, before, Json(creator))
        }
    };
    query.all(conn).await
}

/// The pending cards that `new` supersedes: those that ask something else about the same `target`.
/// A creator supersedes only its own cards, or anyone could expire anyone's.
pub async fn superseded_by(conn: &mut Conn, new: &Card, target: KeyDigest) -> Result<Vec<CardId>> {
    let Card { issue, created, .. } = *new;
    let query = match new.audience.creator_agent {
        Some(agent) => select_superseded_of_agent(issue, created, target, agent, &new.digest),
        None => {
            let creator = Json(new.audience.creator);
            select_superseded_of_creator(issue, created, target, creator, &new.digest)
        }
    };
    query.all(conn).await
}

/// Expires those of `cards` that are still pending, and returns their events for the caller to
/// append.
pub async fn expire(
    tx: &mut Transaction,
    _: &EventLock,
    cards: Vec<CardId>,
    expiry: Expiry,
) -> Result<Vec<CardEvent>> {
    let mut events = Vec::new();
    for card in cards {
        let update = expire_card(card, Text(expiry), Time::now());
        if let Some(row) = update.optional(tx).await? {
            events.push(CardEvent {
                company: row.company_id,
                issue: row.issue_id,
                card,
                state: CardState::Expired,
                is_partial: false,
            });
        }
    }
    Ok(events)
}
