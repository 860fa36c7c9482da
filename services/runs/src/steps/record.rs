//! A step's record, and the moves that it can make. No I/O.

use std::time::Duration;

use paddock_api::{
    Result, Time,
    interactions::{CardState, Ending},
    runs::{self as pb, Executor, Ruling, StepState as State},
};
use paddock_guard::{Permit, Stamped};
use paddock_trust::{CompanyId, IssueId, Reader, Reason, RunId, Service, StepId};
use prost::Message;

use super::judge::deny;

/// How long a card stays open, and then how long a yes stays good.
pub const APPROVAL_LASTS: Duration = Duration::from_secs(15 * 60);
/// The ids, digests and index entries of a step's row.
const ROW_BYTES: usize = 700;

pub struct Step {
    pub id: StepId,
    pub company: CompanyId,
    pub run: RunId,
    pub issue: IssueId,
    pub state: State,
    pub request: Option<Vec<u8>>,
    pub approval: Option<Vec<u8>>,
    pub tool: Stamped,
    pub intent: Stamped,
    pub details: Details,
    pub result: Option<Stamped>,
    pub created: Time,
}

#[derive(Clone, prost::Message)]
pub struct Details {
    /// The fields of the public record that have no column.
    #[prost(message, required, tag = "1")]
    pub shown: pb::Step,
    /// The digest of its tool and arguments.
    #[prost(bytes = "vec", tag = "2")]
    pub action: Vec<u8>,
    #[prost(bool, tag = "3")]
    pub outside_effect: bool,
    /// What an answer must echo in order to count.
    #[prost(string, tag = "4")]
    pub card_digest: String,
    /// When the wait for a person, or their yes, runs out.
    #[prost(int64, tag = "5")]
    pub lapses_at: i64,
    #[prost(bool, tag = "6")]
    pub for_rest_of_run: bool,
    /// Its approval expired or was refused, and the run has not been told.
    #[prost(bool, tag = "7")]
    pub untold: bool,
    #[prost(bool, tag = "8")]
    pub truncated: bool,
    /// A model call that the gateway began, so that only the gateway may say what it used.
    #[prost(bool, tag = "9")]
    pub metered: bool,
}

/// Who carries out the steps that are begun under `permit`.
pub fn executor<A>(permit: &Permit<A>) -> Executor {
    if permit.via() == Some(Service::Gateway) {
        Executor::Gateway
    } else {
        Executor::Agent
    }
}

impl Step {
    pub fn executor(&self) -> Executor {
        if self.details.metered {
            Executor::Gateway
        } else {
            self.details.shown.executor()
        }
    }

    pub fn rule(&mut self, state: State, ruling: Ruling, now: Time) {
        self.state = state;
        self.details.shown.ruling = Some(ruling);
        match state {
            State::Running => self.details.shown.start_time = Some(now.into()),
            State::AwaitingApproval => self.details.lapses_at = (now + APPROVAL_LASTS).0,
            _ => self.details.shown.end_time = Some(now.into()),
        }
    }

    /// Keeps none of its result. A replay then says that there was more.
    pub fn drop_result(&mut self) {
        if self.result.take().is_some_and(|result| !result.is_empty()) {
            self.details.truncated = true;
        }
    }

    /// An estimate of the space that its latest move adds. All but its result is counted when it is first stored.
    pub fn stored_bytes(&self) -> u64 {
        let has_finished = self.details.shown.start_time.is_some() && self.state != State::Running;
        let bytes = match &self.result {
            Some(result) => result.stored_len(),
            None if has_finished => 0,
            None => {
                ROW_BYTES
                    + self.tool.stored_len()
                    + self.intent.stored_len()
                    + self.details.encoded_len()
            }
        };
        bytes as u64
    }

    pub fn waits_on_approval(&self) -> bool {
        matches!(self.state, State::AwaitingApproval | State::Approved)
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        self.waits_on_approval()
            && !self.details.for_rest_of_run
            && Time(self.details.lapses_at) <= now
    }

    /// Silence is a no.
    pub fn expire(&mut self, now: Time) {
        self.rule(
            State::Denied,
            deny(
                Reason::ApprovalExpired,
                "",
                "nobody agreed to this step in time; go on without it",
            ),
            now,
        );
        self.details.untold = true;
    }

    pub fn was_rejected(&self) -> bool {
        self.details
            .shown
            .ruling
            .as_ref()
            .is_some_and(|ruling| ruling.reason.parse() == Ok(Reason::ApprovalRejected))
    }

    /// The card only supplies the answer. It counts if it is about this very step, and if whoever gave it
    /// still has the right.
    pub fn take_answer(&mut self, ending: &Ending, resolver_may: bool, now: Time) {
        if self.state != State::AwaitingApproval {
            return;
        }
        self.details.shown.decided_by.clone_from(&ending.resolver);
        match ending.state() {
            CardState::Accepted
                if resolver_may && ending.target_digest == self.details.card_digest =>
            {
                self.state = State::Approved;
                self.details.lapses_at = (now + APPROVAL_LASTS).0;
                self.details.for_rest_of_run = ending.for_rest_of_run;
            }
            CardState::Rejected => {
                self.rule(
                    State::Denied,
                    deny(
                        Reason::ApprovalRejected,
                        "",
                        "a person said no to this step; do not try it again",
                    ),
                    now,
                );
                self.details.untold = true;
            }
            _ => self.expire(now),
        }
    }

    pub fn message(&self, reader: Reader<'_>) -> Result<Option<pb::Step>> {
        Ok(Some(pb::Step {
            id: self.id.to_string(),
            run_id: self.run.to_string(),
            tool: self.tool.text(reader)?,
            intent: if self.intent.is_empty() {
                None
            } else {
                self.intent.text(reader)?
            },
            state: self.state.into(),
            create_time: Some(self.created.into()),
            ..self.details.shown.clone()
        }))
    }
}
