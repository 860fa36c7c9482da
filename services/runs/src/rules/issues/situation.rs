//! What an issue is waiting for. The sweep acts on this, and `paddock issue why` shows it.

use paddock_api::runs::NextStep;

use super::{
    blockers::Blocker,
    issue::{Issue, Pending},
    throttle::UNTIL_A_PERSON_ACTS,
};
use crate::rules::queue::QueuedRuns;

/// An issue's queued runs, cards and blockers.
#[derive(Default)]
pub struct Situation {
    pub queued: QueuedRuns,
    pub pending_cards: u32,
    /// The blockers that are not done.
    pub blockers: Vec<Blocker>,
}

impl Situation {
    pub fn pending(&self) -> Pending {
        Pending {
            blockers: !self.blockers.is_empty(),
            cards: self.pending_cards > 0,
        }
    }

    pub fn has_moving_blocker(&self) -> bool {
        self.blockers.iter().any(Blocker::is_moving)
    }

    pub fn next_step(&self, issue: &Issue) -> NextStep {
        if !issue.is_active() {
            NextStep::NoneNeeded
        } else if issue.checkout.is_some() {
            NextStep::Running
        } else if !self.queued.ready.is_empty() && issue.rest_until != UNTIL_A_PERSON_ACTS {
            NextStep::Queued
        } else if issue.is_for_person() {
            NextStep::Person
        } else if self.pending_cards > 0 {
            NextStep::Card
        } else if self.has_moving_blocker() {
            NextStep::Blockers
        } else if issue.acting_agent().is_none() && self.blockers.is_empty() {
            NextStep::Unassigned
        } else {
            NextStep::Stranded
        }
    }
}
