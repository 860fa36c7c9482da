//! What an issue is waiting for. The sweep acts on this, and `paddock issue why` shows it.

use paddock_api::{
    Result, Time,
    runs::{NextStep, Situation},
};
use paddock_guard::Permit;
use paddock_store::{Conn, sql};
use paddock_trust::{Reader, table::ListIssues};

use super::{
    blockers::{self, Blocker},
    pace::HELD,
    rules::Issue,
    store, wakes,
};
use crate::dispatch::queue::{self, Entry};

pub struct Facts {
    pub queued: Vec<Entry>,
    pub cards: u32,
    pub blockers: Vec<Blocker>,
}

impl Facts {
    pub async fn of(conn: &mut Conn, issue: &Issue) -> Result<Self> {
        let cards = sql!(
            "SELECT COUNT(*) AS cards FROM pending_cards WHERE issue_id = $1",
            issue.id
        )
        .one(conn)
        .await?;
        Ok(Self {
            queued: queue::of_issue(conn, issue.id).await?,
            cards: cards.get("cards")?,
            blockers: blockers::unresolved(conn, issue.id).await?,
        })
    }

    /// The queued run that only a rest or a hold on the issue keeps from starting.
    pub fn wanting_to_run(&self, issue: &Issue) -> Option<&Entry> {
        self.queued
            .iter()
            .find(|entry| entry.urgent || (self.blockers.is_empty() && !issue.is_handed_on()))
    }

    pub fn has_moving_blocker(&self) -> bool {
        self.blockers.iter().any(|blocker| blocker.is_moving)
    }

    pub fn next_step(&self, issue: &Issue) -> NextStep {
        let is_queued = self.wanting_to_run(issue).is_some() && issue.rest_until != HELD;
        let steps = [
            (!issue.is_active(), NextStep::NoneNeeded),
            (issue.checkout.is_some(), NextStep::Running),
            (is_queued, NextStep::Queued),
            (issue.is_for_person(), NextStep::Person),
            (self.cards > 0, NextStep::Card),
            (self.has_moving_blocker(), NextStep::Blockers),
            (
                issue.assignee.or(issue.helper()).is_none() && self.blockers.is_empty(),
                NextStep::Unassigned,
            ),
        ];
        steps
            .into_iter()
            .find(|(applies, _)| *applies)
            .map_or(NextStep::Stranded, |(_, step)| step)
    }
}

pub async fn describe(
    permit: &Permit<ListIssues>,
    issue: &Issue,
    reader: Reader<'_>,
) -> Result<Situation> {
    let conn = &mut permit.reader();
    let facts = Facts::of(conn, issue).await?;
    let mut situation = Situation {
        issue: issue.message(reader)?,
        next_step: facts.next_step(issue).into(),
        pending_cards: facts.cards,
        ..Situation::default()
    };
    if let Some(entry) = facts.wanting_to_run(issue).or(facts.queued.first()) {
        situation.queued_run_id = entry.run.to_string();
        situation.wake_reasons = wakes::of_run(conn, entry.run)
            .await?
            .iter()
            .map(|wake| wake.reason)
            .collect();
        situation.wake_reasons.sort_unstable();
        situation.wake_reasons.dedup();
        situation.rest_time = Some(issue.rest_until)
            .filter(|until| *until > Time::now() && *until != HELD)
            .map(Into::into);
    }
    if !facts.blockers.is_empty() {
        let readable = store::readable(
            permit,
            facts.blockers.iter().map(|blocker| blocker.id).collect(),
        )
        .await?;
        let shown = facts
            .blockers
            .iter()
            .filter(|blocker| readable.contains(&blocker.id));
        situation.blockers = shown.map(|blocker| blocker.outcome.clone()).collect();
        situation.hidden_blockers = facts.blockers.len().saturating_sub(readable.len()) as u32;
    }
    Ok(situation)
}
