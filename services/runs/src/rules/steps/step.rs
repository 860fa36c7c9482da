//! A step's record, and what becomes of its approval.

use std::time::Duration;

use paddock_api::{
    Result, Time,
    interactions::{CardState, Ending},
    runs::{self as pb, Executor, Ruling, StepState as State},
};
use paddock_guard::{Permit, Stamped};
use paddock_trust::{
    CompanyId, IssueId, Reader, Reason, RunId, Service, Standing, StepId, table::TakeStep,
};
use prost::Message;

use super::rulings::deny;

/// How long a card stays open, and then how long a yes stays good.
pub const APPROVAL_LASTS: Duration = Duration::from_secs(15 * 60);
/// The bytes of the ids, digests and index entries of a step's row.
const ROW_BYTES: usize = 700;

pub struct Step {
    pub id: StepId,
    pub company: CompanyId,
    pub run: RunId,
    pub issue: IssueId,
    pub state: State,
    /// The digest of the id of the request that began it.
    pub request: Option<Vec<u8>>,
    /// The digest of exactly what its card asks about.
    pub approval: Option<Vec<u8>>,
    pub tool: Stamped,
    pub intent: Stamped,
    pub details: StepDetails,
    /// It is kept only for a tool with an outside effect.
    pub result: Option<Stamped>,
    pub created: Time,
}

/// The parts of a step that no query needs. They are stored as one protobuf message.
#[derive(Clone, prost::Message)]
pub struct StepDetails {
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
    /// The person's yes covers the same step for as long as the run lasts.
    #[prost(bool, tag = "6")]
    pub for_rest_of_run: bool,
    /// Its approval expired or was refused, and the run has not been told.
    #[prost(bool, tag = "7")]
    pub denial_unreported: bool,
    /// Its result was longer than what is kept.
    #[prost(bool, tag = "8")]
    pub truncated: bool,
    /// It is a model call that the gateway began, so only the gateway may say what it used.
    #[prost(bool, tag = "9")]
    pub metered: bool,
}

/// What a step belongs to, which is what the decision table needs to know of it.
#[derive(Clone, Copy)]
pub struct StepRef {
    pub id: StepId,
    pub run: RunId,
    pub issue: IssueId,
    pub company: CompanyId,
}

/// The run that asks about a step, and who carries the step out.
#[derive(Clone, Copy)]
pub struct StepCaller<'a> {
    pub standing: &'a Standing,
    pub executor: Executor,
}

impl<'a> StepCaller<'a> {
    pub fn of(permit: &'a Permit<TakeStep>) -> Self {
        let executor = if permit.via() == Some(Service::Gateway) {
            Executor::Gateway
        } else {
            Executor::Agent
        };
        Self {
            standing: permit.standing(),
            executor,
        }
    }

    pub fn is_gateway(self) -> bool {
        self.executor == Executor::Gateway
    }
}

/// What keeps a step with an outside effect from being done twice on one issue.
#[derive(Clone, Copy)]
pub struct StepKey {
    pub issue: IssueId,
    pub digest: [u8; 32],
}

/// The ways to name a stored step. The first that leads to one counts.
#[derive(Default)]
pub struct StepLookup {
    pub id: Option<StepId>,
    pub request: Option<Vec<u8>>,
    /// It leads to the step that was last granted it.
    pub key: Option<StepKey>,
}

impl StepLookup {
    pub fn is_empty(&self) -> bool {
        self.id.is_none() && self.request.is_none() && self.key.is_none()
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

    /// Records the answer that it gets, and the state that this puts it in.
    pub fn set_ruling(&mut self, state: State, ruling: Ruling, now: Time) {
        self.state = state;
        self.details.shown.ruling = Some(ruling);
        match state {
            State::Running => self.details.shown.start_time = Some(now.into()),
            State::AwaitingApproval => self.details.lapses_at = (now + APPROVAL_LASTS).0,
            _ => self.details.shown.end_time = Some(now.into()),
        }
    }

    /// Whether it was allowed to begin, and has ended since.
    pub fn has_finished(&self) -> bool {
        self.details.shown.start_time.is_some() && self.state != State::Running
    }

    /// Keeps none of its result. A replay then says that there was more.
    pub fn drop_result(&mut self) {
        if self
            .result
            .as_ref()
            .is_some_and(|result| !result.is_empty())
        {
            self.details.truncated = true;
        }
        self.result = None;
    }

    /// An estimate of the space that its latest move adds. All but its result is counted when it is
    /// first stored.
    pub fn stored_bytes(&self) -> u64 {
        let bytes = match &self.result {
            Some(result) => result.stored_len(),
            None if self.has_finished() => 0,
            None => {
                ROW_BYTES
                    + self.tool.stored_len()
                    + self.intent.stored_len()
                    + self.details.encoded_len()
            }
        };
        bytes as u64
    }

    /// Whether it waits for an approval, or has one that it has not used.
    pub fn has_open_approval(&self) -> bool {
        matches!(self.state, State::AwaitingApproval | State::Approved)
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        self.has_open_approval()
            && !self.details.for_rest_of_run
            && Time(self.details.lapses_at) <= now
    }

    /// Denies it for lack of an approval. Silence is a no.
    pub fn expire(&mut self, now: Time) {
        let message = "nobody agreed to this step in time; go on without it";
        self.deny_approval(Reason::ApprovalExpired, message, now);
    }

    pub fn was_rejected(&self) -> bool {
        let ruling = self.details.shown.ruling.as_ref();
        ruling.is_some_and(|ruling| ruling.reason.parse() == Ok(Reason::ApprovalRejected))
    }

    /// Applies the ending of its card. The card only supplies the answer: a yes counts if it is
    /// about this very step, and if whoever gave it still has the right.
    pub fn take_answer(&mut self, ending: &Ending, resolver_may_approve: bool, now: Time) {
        if self.state != State::AwaitingApproval {
            return;
        }
        self.details.shown.decided_by.clone_from(&ending.resolver);
        let yes_counts = resolver_may_approve && ending.target_digest == self.details.card_digest;
        match ending.state() {
            CardState::Accepted if yes_counts => {
                self.state = State::Approved;
                self.details.lapses_at = (now + APPROVAL_LASTS).0;
                self.details.for_rest_of_run = ending.for_rest_of_run;
            }
            CardState::Rejected => {
                let message = "a person said no to this step; do not try it again";
                self.deny_approval(Reason::ApprovalRejected, message, now);
            }
            _ => self.expire(now),
        }
    }

    fn deny_approval(&mut self, reason: Reason, message: &str, now: Time) {
        self.set_ruling(State::Denied, deny(reason, "", message), now);
        self.details.denial_unreported = true;
    }

    pub fn message(&self, reader: Reader<'_>) -> Result<pb::Step> {
        let intent = if self.intent.is_empty() {
            None
        } else {
            self.intent.text(reader)?
        };
        Ok(pb::Step {
            id: self.id.to_string(),
            run_id: self.run.to_string(),
            tool: self.tool.text(reader)?,
            intent,
            state: self.state.into(),
            create_time: Some(self.created.into()),
            ..self.details.shown.clone()
        })
    }
}
