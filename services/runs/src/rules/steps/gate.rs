//! Decides one judged step, from the state of its run, its accounts and earlier steps.
//!
//! A [`Gate`] is used once. [`Gate::repeat_answer`] answers a request that was made before. Any
//! other goes to [`Gate::decide`] and, if that asks for it, to [`Gate::decide_approval`]. Then
//! [`Gate::finish`] says what to store and what to answer.

use std::sync::Arc;

use paddock_api::{
    Error, Result, Time,
    field::{self, or_empty},
    interactions::{Confirmation, Payload, payload::Kind},
    policy::Tool,
    runs::{BeginStepResponse, Decision, Executor, Replay, Ruling, StepState as State},
};
use paddock_guard::Stamped;
use paddock_trust::{Id, Identity, IssueId, Reader, Reason, StepId};

use super::{
    judge::Judgement,
    proposal::Proposal,
    rulings::{confirm, deny, deny_for_now, proceed},
    step::{Step, StepCaller, StepDetails, StepKey, StepLookup},
};
use crate::rules::{budgets::Ledger, runs::Run};

/// A card must show the exact action, so a larger one cannot be approved.
const MAX_SHOWN: usize = 200 << 10;
/// The most steps with an outside effect that an untrusted run may have running or unknown. Each
/// may end up before a person.
const MAX_OPEN_EFFECTS: u32 = 100;

/// A request to begin a step, after it has been judged.
pub struct JudgedStep {
    /// The digest of the request's id.
    pub request: Option<Vec<u8>>,
    /// There is no person to ask, so a step that needs one is denied.
    pub unattended: bool,
    pub proposal: Arc<Proposal>,
    pub judgement: Judgement,
}

impl JudgedStep {
    /// How to find the earlier step that bears on this one: its first attempt, or its key's holder.
    pub fn lookup(&self, issue: IssueId) -> StepLookup {
        let tool = self.judgement.tool.as_ref();
        let has_key = tool.is_some_and(|tool| tool.outside_effect);
        StepLookup {
            id: None,
            request: self.request.clone(),
            key: has_key.then(|| self.key(issue)),
        }
    }

    /// Whether `earlier` was begun by this very request.
    pub fn repeats(&self, earlier: &Step) -> bool {
        self.request.is_some() && earlier.request == self.request
    }

    fn key(&self, issue: IssueId) -> StepKey {
        StepKey {
            issue,
            digest: self.proposal.key(),
        }
    }
}

/// The answer to a step, with what the other services must be told before it goes out.
#[derive(Default)]
pub struct StepAnswer {
    pub response: BeginStepResponse,
    /// The card that is still to be opened for the step.
    pub card: Option<Confirmation>,
    /// Policy must hear that the run is tainted.
    pub taints: bool,
}

/// What the gate has decided. It has changed the run and the ledger in place.
#[derive(Default)]
pub struct GateOutcome {
    pub answer: StepAnswer,
    /// The step to store.
    pub step: Option<Step>,
    /// The key to grant to that step.
    pub key: Option<StepKey>,
    /// How full the fullest budget is, for the audit record.
    pub budget_percent: u32,
}

/// A step that needs a person, and that cannot be decided without knowing whether one was asked.
pub struct ApprovalNeeded {
    /// The digest of exactly what the person is asked.
    pub digest: [u8; 32],
    held_for: Ruling,
    /// The step that last had the key.
    after: Option<StepId>,
}

/// What is known of a step's key.
enum KeyState {
    /// The step may take it, after the one that had it last, if any did.
    Free { after: Option<StepId> },
    /// That step was done, and the caller asks to do it again.
    Repeated { after: StepId },
    /// Another step has it, and this one has been answered accordingly.
    Taken,
}

pub struct Gate<'a> {
    caller: StepCaller<'a>,
    asked: &'a JudgedStep,
    run: &'a mut Run,
    ledger: &'a mut Ledger,
    /// The default, for a tool that is not declared.
    tool: Tool,
    now: Time,
    outcome: GateOutcome,
}

impl<'a> Gate<'a> {
    pub fn new(
        caller: StepCaller<'a>,
        asked: &'a JudgedStep,
        run: &'a mut Run,
        ledger: &'a mut Ledger,
        now: Time,
    ) -> Self {
        Self {
            caller,
            asked,
            run,
            ledger,
            tool: asked.judgement.tool.clone().unwrap_or_default(),
            now,
            outcome: GateOutcome::default(),
        }
    }

    /// Answers a call whose reply was lost. A finished effect is never granted again, even so.
    pub fn repeat_answer(&mut self, first: &Step) -> Result<()> {
        if !self.is_same_action(first) || self.is_of_other_executor(first) {
            return Err(Error::plain(Reason::RequestIdReused));
        }
        self.answer_with(first);
        self.taint_if_output_is_untrusted();
        let ruling = match first.state {
            State::Succeeded | State::Failed if first.details.outside_effect => {
                self.replay(first)?
            }
            State::Unknown | State::NotDone => {
                let message = format!("that step is {}", first.state);
                return Err(Error::new(Reason::IllegalTransition, message));
            }
            _ => proceed(),
        };
        self.outcome.answer.response.ruling = Some(ruling);
        Ok(())
    }

    /// Decides a new request, unless it needs a person. `key_holder` is the step that was last
    /// granted its key.
    pub fn decide(&mut self, key_holder: Option<Step>) -> Result<Option<ApprovalNeeded>> {
        if let Some(halt) = &self.run.details.halt {
            self.outcome.answer.response.ruling = Some(halt.clone());
            return Ok(None);
        }
        let judged = self.asked.judgement.ruling.clone();
        if judged.decision() == Decision::Deny {
            self.refuse(self.new_step(), judged);
            return Ok(None);
        }
        match self.check_key(key_holder)? {
            KeyState::Taken => Ok(None),
            KeyState::Repeated { after } => {
                let message = "this step has been done before, and the run asks to do it again";
                Ok(self.require_approval(confirm("repeat", message), Some(after)))
            }
            KeyState::Free { after } if judged.decision() == Decision::Confirm => {
                Ok(self.require_approval(judged, after))
            }
            KeyState::Free { .. } => {
                self.admit(self.new_step());
                Ok(None)
            }
        }
    }

    /// Decides a step that needs a person. `earlier` is the last step for which one was asked
    /// exactly this.
    pub fn decide_approval(&mut self, needed: ApprovalNeeded, earlier: Option<Step>) {
        let Some(mut earlier) = earlier else {
            return self.ask_for_the_first_time(needed);
        };
        if earlier.has_lapsed(self.now) {
            earlier.expire(self.now);
        }
        let earlier_ruling = earlier.details.shown.ruling.clone().unwrap_or_default();
        match earlier.state {
            State::Approved => self.admit(earlier),
            // The call that was to open its card got no further.
            State::AwaitingApproval if earlier.details.shown.card_id.is_empty() => {
                self.ask(earlier, needed.held_for)
            }
            State::AwaitingApproval => self.answer_with(&earlier),
            State::Denied if earlier.details.denial_unreported => {
                earlier.details.denial_unreported = false;
                self.refuse(earlier, earlier_ruling);
            }
            _ if earlier.details.for_rest_of_run => {
                self.admit(self.step_decided_with(&earlier, &needed))
            }
            _ if earlier.was_rejected() => {
                self.refuse(self.step_decided_with(&earlier, &needed), earlier_ruling)
            }
            _ => self.ask_for_the_first_time(needed),
        }
    }

    pub fn finish(self) -> GateOutcome {
        self.outcome
    }
}

/// The key.
impl Gate<'_> {
    fn check_key(&mut self, holder: Option<Step>) -> Result<KeyState> {
        let Some(holder) = holder else {
            return Ok(KeyState::Free { after: None });
        };
        let is_foreign = self.is_of_other_executor(&holder);
        // The agent's word that it did something says nothing of what the gateway has done.
        if is_foreign && holder.executor() == Executor::Agent {
            return Ok(KeyState::Free { after: None });
        }
        if !self.is_same_action(&holder) {
            return Err(Error::plain(Reason::StepKeyReused).next("give a new key for a new action"));
        }

        let mut step = self.new_step();
        step.details.shown.original_step_id = holder.id.to_string();
        match holder.state {
            State::NotDone => {
                return Ok(KeyState::Free {
                    after: Some(holder.id),
                });
            }
            // If the agent could take the gateway's key, the gateway would forget what it has done.
            State::Succeeded | State::Failed if self.asked.proposal.asked.repeat && !is_foreign => {
                return Ok(KeyState::Repeated { after: holder.id });
            }
            State::Succeeded | State::Failed => {
                self.taint_if_output_is_untrusted();
                let ruling = self.replay(&holder)?;
                self.record(step, State::Replayed, ruling);
            }
            State::Running => {
                let message = "this step has begun already; wait for it";
                self.refuse(step, deny_for_now(Reason::StepInProgress, message));
            }
            _ => {
                let message = format!(
                    "this step may or may not have happened; \
                     a person must run `paddock step settle {}`",
                    holder.id
                );
                self.refuse(step, deny_for_now(Reason::StepOutcomeUnknown, message));
            }
        }
        Ok(KeyState::Taken)
    }

    fn is_same_action(&self, step: &Step) -> bool {
        step.details.action == self.asked.proposal.action()
    }

    fn is_of_other_executor(&self, step: &Step) -> bool {
        step.executor() != Executor::Unspecified && step.executor() != self.caller.executor
    }

    /// Puts the recorded result of `first` into the response, and returns the ruling to go with it.
    fn replay(&mut self, first: &Step) -> Result<Ruling> {
        // The run reads the result as what it is about to be.
        let mut reader = self.caller.standing.clone();
        if let Identity::Run(run) = &mut reader.identity {
            run.tainted |= self.outcome.answer.taints;
        }
        let result = match &first.result {
            Some(result) => result.text(Reader::on_own_issue(&reader))?,
            None => None,
        };
        self.outcome.answer.response.replay = Some(Replay {
            step_id: first.id.to_string(),
            state: first.state.into(),
            result,
            truncated: first.details.truncated,
        });
        Ok(Ruling {
            decision: Decision::Replay.into(),
            message: "this step was done before, and this is its recorded result".into(),
            ..Ruling::default()
        })
    }
}

/// The approval.
impl Gate<'_> {
    /// Returns `None` if there is no person to ask, in which case the step has been denied.
    fn require_approval(
        &mut self,
        held_for: Ruling,
        after: Option<StepId>,
    ) -> Option<ApprovalNeeded> {
        if self.asked.unattended {
            let message = format!(
                "this needs a person, and there is none to ask: {}",
                held_for.message
            );
            self.refuse(
                self.new_step(),
                deny(Reason::ApprovalRequired, &held_for.rule, message),
            );
            return None;
        }
        let digest = self
            .asked
            .proposal
            .approval(self.run.id, self.caller.executor, after);
        Some(ApprovalNeeded {
            digest,
            held_for,
            after,
        })
    }

    fn held_step(&self, needed: &ApprovalNeeded) -> Step {
        let mut step = self.new_step();
        step.details.shown.held_for = Some(needed.held_for.clone());
        step.details.shown.original_step_id = or_empty(needed.after);
        step
    }

    /// A new step that the answer to the card of `earlier` covers.
    fn step_decided_with(&self, earlier: &Step, needed: &ApprovalNeeded) -> Step {
        let mut step = self.held_step(needed);
        step.details.shown.card_id = earlier.details.shown.card_id.clone();
        step.details.shown.decided_by = earlier.details.shown.decided_by.clone();
        step
    }

    fn ask_for_the_first_time(&mut self, needed: ApprovalNeeded) {
        let mut step = self.held_step(&needed);
        let proposal = &self.asked.proposal;
        if proposal.canonical.len() > MAX_SHOWN || proposal.asked.abridged {
            let message = "this step needs a person, and is too large to show to one; split it";
            return self.refuse(
                step,
                deny(Reason::LimitExceeded, &needed.held_for.rule, message),
            );
        }
        step.approval = Some(needed.digest.into());
        self.ask(step, needed.held_for);
    }

    fn ask(&mut self, mut step: Step, held_for: Ruling) {
        let card = self.card(&held_for);
        let payload = Payload {
            kind: Some(Kind::RequestConfirmation(card.clone())),
        };
        step.details.card_digest = payload.digest();
        self.outcome.answer.card = Some(card);
        self.record(step, State::AwaitingApproval, held_for);
    }

    fn card(&self, held_for: &Ruling) -> Confirmation {
        let proposal = &self.asked.proposal;
        let mut details = format!("Held by the rule `{}`: {}", held_for.rule, held_for.message);
        if let Some(part) = self.asked.judgement.part.as_deref().and_then(field::given) {
            details += &format!("\nThe part: {part}");
        }
        if !self.tool.shell_argument.is_empty() || !self.tool.path_argument.is_empty() {
            details += &format!("\nIn: {}", proposal.place.cwd);
        }
        if proposal.asked.on_host {
            details += "\nIt is carried out as shown, outside any sandbox.";
        }
        Confirmation {
            prompt: format!("Allow the tool `{}`?", self.tool.name),
            details,
            target: proposal.canonical.clone(),
        }
    }
}

/// The budget, and the step's record.
impl Gate<'_> {
    /// Uses up the approval, takes the key and reserves the budget, or does none of that.
    fn admit(&mut self, mut step: Step) {
        let asked = self.asked;
        if asked.proposal.asked.unpriced && self.ledger.has_set_money_limit(self.run.details.limits)
        {
            let message = "a budget for money covers this run, and the model has no price; \
                run `paddock price set`, with --free for a local model";
            return self.refuse(step, deny(Reason::ModelNotPriced, "", message));
        }
        let is_limited = self.tool.outside_effect && self.caller.standing.untrusted_run().is_some();
        if is_limited && self.ledger.open_effects() >= MAX_OPEN_EFFECTS {
            let message = format!(
                "{MAX_OPEN_EFFECTS} of this run's outside effects are running or unknown; \
                 finish them, or have a person settle them"
            );
            return self.refuse(
                self.new_step(),
                deny_for_now(Reason::LimitExceeded, message),
            );
        }

        let mut wanted = asked.proposal.reservation(self.tool.cost);
        if asked.judgement.metered
            && let Some(least) = asked.proposal.asked.least
        {
            wanted = self.ledger.shrink_to_fit(wanted, least);
        }
        if let Some(stop) = self.ledger.refusal(wanted, &self.run.payer()) {
            self.report_budget();
            if !stop.retryable {
                self.run.details.halt = Some(stop.clone());
            }
            // A new step records this, so an approval keeps for after the budget has been raised.
            return self.record(self.new_step(), State::Stopped, stop);
        }
        self.ledger.reserve(wanted);
        self.report_budget();

        if self.tool.outside_effect {
            self.outcome.key = Some(asked.key(step.issue));
            self.ledger.open_effect();
        }
        step.request = asked.request.clone();
        step.details.shown.usage = Some(wanted);
        self.taint_if_output_is_untrusted();
        self.record(step, State::Running, proceed());
    }

    fn report_budget(&mut self) {
        self.outcome.budget_percent = self.ledger.percent_used();
        self.outcome.answer.response.warnings = self.ledger.warnings();
    }

    /// A standard run is tainted before it can have a result that is an outsider's text.
    fn taint_if_output_is_untrusted(&mut self) {
        let stays_untrusted = self
            .caller
            .standing
            .run()
            .is_some_and(|run| run.stays_untrusted());
        if self.tool.untrusted_output && !stays_untrusted {
            self.run.tainted = true;
            self.outcome.answer.taints = true;
        }
    }

    fn new_step(&self) -> Step {
        let JudgedStep {
            proposal,
            judgement,
            ..
        } = self.asked;
        let author = self.caller.standing;
        let issue = self.run.issue;
        // The name of a declared tool is the operator's text, and any other is the run's.
        let tool = match &judgement.tool {
            Some(tool) => Stamped::declared(tool.name.clone()),
            None => Stamped::by(author, issue, proposal.asked.tool.clone()),
        };
        let mut details = StepDetails {
            action: proposal.action().into(),
            outside_effect: self.tool.outside_effect,
            metered: judgement.metered,
            ..StepDetails::default()
        };
        details.shown.set_executor(self.caller.executor);
        Step {
            id: StepId::generate(),
            company: self.run.company,
            run: self.run.id,
            issue,
            state: State::Unspecified,
            request: None,
            approval: None,
            tool,
            intent: Stamped::by(author, issue, proposal.asked.intent.clone()),
            details,
            result: None,
            created: self.now,
        }
    }

    fn refuse(&mut self, step: Step, ruling: Ruling) {
        if !ruling.retryable {
            self.run.note_step_failed(&step.details.action);
        }
        self.record(step, State::Denied, ruling);
    }

    fn record(&mut self, mut step: Step, state: State, ruling: Ruling) {
        step.set_ruling(state, ruling, self.now);
        self.answer_with(&step);
        self.outcome.step = Some(step);
    }

    fn answer_with(&mut self, step: &Step) {
        let response = &mut self.outcome.answer.response;
        response.ruling = step.details.shown.ruling.clone();
        response.step_id = step.id.to_string();
        response.card_id = step.details.shown.card_id.clone();
        if step.details.metered && step.state == State::Running {
            response.reserved = step.details.shown.usage;
            response.unspent = Some(self.ledger.unspent());
        }
    }
}

#[cfg(test)]
mod tests;
