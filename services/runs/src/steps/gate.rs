//! Decides one judged step, under the locks of its run and its accounts.

use std::sync::Arc;

use paddock_api::{
    Error, Result, Time,
    field::{self, or_empty},
    interactions::{Confirmation, Payload, payload::Kind},
    policy::Tool,
    runs::{BeginStepResponse, Decision, Executor, Replay, Ruling, StepState as State},
};
use paddock_guard::{Batch, Permit, Stamped};
use paddock_store::audit::StepSummary;
use paddock_trust::{Id, Identity, IssueId, Reader, Reason, Standing, StepId, table::TakeStep};

use super::{
    desk::Papers,
    judge::{Judgement, confirm, deny, proceed},
    proposal::Proposal,
    record::{Details, Step, executor},
    store::{self, Names},
};
use crate::{budgets::rules::Ledger, runs::rules::Run};

/// A card must show the exact action, so a larger one cannot be approved.
const MAX_SHOWN: usize = 200 << 10;
/// Of an untrusted run's steps with an outside effect that are running or unknown. Each may end up before a person.
const MAX_OPEN_EFFECTS: u32 = 100;

pub struct Decided {
    pub response: BeginStepResponse,
    /// The card that is still to be opened for the step.
    pub card: Option<Confirmation>,
    /// Policy must hear that the run is tainted before the response goes out.
    pub taints: bool,
}

pub struct Asked {
    /// The digest of the request's id.
    pub request: Option<Vec<u8>>,
    pub unattended: bool,
    pub proposal: Arc<Proposal>,
    pub judgement: Judgement,
}

struct Gate<'a> {
    tx: &'a mut Batch,
    permit: &'a Permit<TakeStep>,
    run: &'a mut Run,
    ledger: &'a mut Ledger,
    step: &'a mut Option<Step>,
    proposal: &'a Proposal,
    judgement: &'a Judgement,
    tool: Tool,
    now: Time,
    decided: Decided,
    budget_percent: u32,
}

/// What is known of a step's key.
enum Key {
    /// The step may take it, after the one that had it last, if any did.
    Free(Option<StepId>),
    /// It was done, and the caller asks to do it again.
    Again(StepId),
    Answered,
}

impl Asked {
    pub fn names(&self, issue: IssueId) -> Names {
        let has_key = self
            .judgement
            .tool
            .as_ref()
            .is_some_and(|tool| tool.outside_effect);
        Names {
            id: None,
            request: self.request.clone(),
            key: has_key.then(|| (issue, self.proposal.key())),
        }
    }
}

/// `earlier` is the step that [`Asked::names`] leads to.
pub async fn decide(
    tx: &mut Batch,
    permit: &Permit<TakeStep>,
    papers: &mut Papers,
    asked: &Asked,
    earlier: Option<Step>,
) -> Result<Decided> {
    let Papers { run, ledger, step } = papers;
    let Asked {
        proposal,
        judgement,
        ..
    } = asked;
    let tool = judgement.tool.clone().unwrap_or_default();
    let decided = Decided {
        response: Default::default(),
        card: None,
        taints: false,
    };
    let mut gate = Gate {
        tx,
        permit,
        run,
        ledger,
        step,
        proposal,
        judgement,
        tool,
        now: Time::now(),
        decided,
        budget_percent: 0,
    };
    match earlier {
        Some(first) if asked.request.is_some() && first.request == asked.request => {
            gate.repeat_answer(&first)?
        }
        holder => {
            gate.tx.check_quota(permit)?;
            gate.pass(asked.request.clone(), asked.unattended, holder)
                .await?
        }
    }

    let Gate {
        decided,
        budget_percent,
        ..
    } = gate;
    let ruling = decided.response.ruling.clone().unwrap_or_default();
    permit.amend(|summary| {
        let tool = judgement.tool.as_ref().map(|tool| tool.name.clone());
        let rule = field::given(&ruling.rule).map(str::to_owned);
        summary.step = Some(StepSummary {
            tool,
            decision: ruling.decision().to_string(),
            rule,
            budget_percent,
        });
        summary.reason = ruling.reason.parse().ok();
        summary.subject = decided.response.step_id.parse().ok();
    });
    Ok(decided)
}

impl Gate<'_> {
    /// `holder` is the step that was last granted the key.
    async fn pass(
        &mut self,
        request: Option<Vec<u8>>,
        unattended: bool,
        holder: Option<Step>,
    ) -> Result<()> {
        if let Some(halt) = self.run.details.halt.clone() {
            self.decided.response.ruling = Some(halt);
            return Ok(());
        }
        let judged = self.judgement.ruling.clone();
        if judged.decision() == Decision::Deny {
            return self.refuse(self.new_step(), judged);
        }

        let (after, held) = match self.weigh_key(holder)? {
            Key::Answered => return Ok(()),
            Key::Again(first) => (
                Some(first),
                Some(confirm(
                    "repeat",
                    "this step has been done before, and the run asks to do it again",
                )),
            ),
            Key::Free(after) => (
                after,
                Some(judged).filter(|judged| judged.decision() == Decision::Confirm),
            ),
        };
        let step = match held {
            Some(held) if unattended => {
                let message = format!(
                    "this needs a person, and there is none to ask: {}",
                    held.message
                );
                return self.refuse(
                    self.new_step(),
                    deny(Reason::ApprovalRequired, &held.rule, message),
                );
            }
            Some(held) => self.approved_step(held, after).await?,
            None => Some(self.new_step()),
        };
        let Some(step) = step else { return Ok(()) };
        self.admit(step, request)
    }

    fn standing(&self) -> &Standing {
        self.permit.standing()
    }

    fn new_step(&self) -> Step {
        let Run {
            id: run,
            company,
            issue,
            ..
        } = &*self.run;
        let asked = &self.proposal.asked;
        let stamp = |text: &str| Stamped::by(self.standing(), *issue, text.to_owned());
        let mut step = Step {
            id: StepId::generate(),
            company: *company,
            run: *run,
            issue: *issue,
            state: State::Unspecified,
            request: None,
            approval: None,
            tool: self.judgement.tool.as_ref().map_or_else(
                || stamp(&asked.tool),
                |tool| Stamped::declared(tool.name.clone()),
            ),
            intent: stamp(&asked.intent),
            details: Details {
                action: self.proposal.action().into(),
                outside_effect: self.tool.outside_effect,
                metered: self.judgement.metered,
                ..Details::default()
            },
            result: None,
            created: self.now,
        };
        step.details.shown.set_executor(executor(self.permit));
        step
    }

    fn answer_with(&mut self, step: &Step) {
        let response = &mut self.decided.response;
        let shown = &step.details.shown;
        response.ruling = shown.ruling.clone();
        response.step_id = step.id.to_string();
        response.card_id = shown.card_id.clone();
    }

    fn record(&mut self, mut step: Step, state: State, ruling: Ruling) -> Result<()> {
        step.rule(state, ruling, self.now);
        self.answer_with(&step);
        *self.step = Some(step);
        Ok(())
    }

    fn refuse(&mut self, step: Step, ruling: Ruling) -> Result<()> {
        if !ruling.retryable {
            self.run.note_setback(&step.details.action);
        }
        self.record(step, State::Denied, ruling)
    }

    /// The answer to a call whose reply was lost. A finished effect is never granted again, even so.
    fn repeat_answer(&mut self, first: &Step) -> Result<()> {
        if first.details.action != self.proposal.action() || self.is_of_other_executor(first) {
            return Err(Error::plain(Reason::RequestIdReused));
        }
        self.answer_with(first);
        self.take_in_result();
        self.decided.response.ruling = Some(match first.state {
            State::Succeeded | State::Failed if first.details.outside_effect => {
                self.replay(first)?
            }
            State::Unknown | State::NotDone => {
                return Err(Error::new(
                    Reason::IllegalTransition,
                    format!("that step is {}", first.state),
                ));
            }
            _ => proceed(),
        });
        Ok(())
    }

    fn is_of_other_executor(&self, step: &Step) -> bool {
        ![Executor::Unspecified, executor(self.permit)].contains(&step.executor())
    }

    fn weigh_key(&mut self, holder: Option<Step>) -> Result<Key> {
        let Some(first) = holder else {
            return Ok(Key::Free(None));
        };
        let is_foreign = self.is_of_other_executor(&first);
        // The agent's word that it did something says nothing of what the gateway has done.
        if is_foreign && first.executor() == Executor::Agent {
            return Ok(Key::Free(None));
        }
        if first.details.action != self.proposal.action() {
            return Err(Error::plain(Reason::StepKeyReused).next("give a new key for a new action"));
        }
        let mut step = self.new_step();
        step.details.shown.original_step_id = first.id.to_string();
        let not_yet = |reason, message| Ruling {
            retryable: true,
            ..deny(reason, "", message)
        };
        match first.state {
            State::NotDone => return Ok(Key::Free(Some(first.id))),
            // If the agent could take the gateway's key, the gateway would forget what it has done.
            State::Succeeded | State::Failed if self.proposal.asked.repeat && !is_foreign => {
                return Ok(Key::Again(first.id));
            }
            State::Succeeded | State::Failed => {
                self.take_in_result();
                let ruling = self.replay(&first)?;
                self.record(step, State::Replayed, ruling)?;
            }
            State::Running => self.refuse(
                step,
                not_yet(
                    Reason::StepInProgress,
                    "this step has begun already; wait for it",
                ),
            )?,
            _ => {
                let message = format!(
                    "this step may or may not have happened; a person must run `paddock step settle {}`",
                    first.id
                );
                self.refuse(
                    step,
                    Ruling {
                        retryable: true,
                        ..deny(Reason::StepOutcomeUnknown, "", message)
                    },
                )?;
            }
        }
        Ok(Key::Answered)
    }

    /// A standard run is tainted before it can have a result that is an outsider's text.
    fn take_in_result(&mut self) {
        let standing = self.permit.standing();
        if self.tool.untrusted_output && !standing.run().is_some_and(|run| run.stays_untrusted()) {
            self.run.tainted = true;
            self.decided.taints = true;
        }
    }

    fn replay(&mut self, first: &Step) -> Result<Ruling> {
        let mut reader = self.standing().clone();
        if let Identity::Run(run) = &mut reader.identity {
            run.tainted |= self.decided.taints;
        }
        self.decided.response.replay = Some(Replay {
            step_id: first.id.to_string(),
            state: first.state.into(),
            result: first.result.as_ref().map_or(Ok(None), |result| {
                result.text(Reader::on_own_issue(&reader))
            })?,
            truncated: first.details.truncated,
        });
        let message = "this step was done before, and this is its recorded result".into();
        Ok(Ruling {
            decision: Decision::Replay.into(),
            message,
            ..Ruling::default()
        })
    }

    /// The step that a person has agreed to. With none, the answer has been given here.
    async fn approved_step(&mut self, held: Ruling, after: Option<StepId>) -> Result<Option<Step>> {
        let approval = self
            .proposal
            .approval(self.run.id, executor(self.permit), after);
        let mut fresh = self.new_step();
        fresh.details.shown.held_for = Some(held.clone());
        fresh.details.shown.original_step_id = or_empty(after);

        if let Some(mut asked) = store::by_approval(self.tx, approval).await? {
            if asked.has_lapsed(self.now) {
                asked.expire(self.now);
            }
            let earlier = &asked.details.shown;
            match asked.state {
                State::Approved => return Ok(Some(asked)),
                State::AwaitingApproval if earlier.card_id.is_empty() => {
                    return self.ask(asked, held).map(|()| None);
                }
                State::AwaitingApproval => {
                    self.answer_with(&asked);
                    return Ok(None);
                }
                State::Denied if asked.details.untold => {
                    asked.details.untold = false;
                    let ruling = earlier.ruling.clone().unwrap_or_default();
                    return self.refuse(asked, ruling).map(|()| None);
                }
                _ if asked.was_rejected() || asked.details.for_rest_of_run => {
                    fresh.details.shown.card_id = earlier.card_id.clone();
                    fresh.details.shown.decided_by = earlier.decided_by.clone();
                    if asked.details.for_rest_of_run {
                        return Ok(Some(fresh));
                    }
                    return self
                        .refuse(fresh, earlier.ruling.clone().unwrap_or_default())
                        .map(|()| None);
                }
                _ => {}
            }
        }
        if self.proposal.canonical.len() > MAX_SHOWN || self.proposal.asked.abridged {
            let message = "this step needs a person, and is too large to show to one; split it";
            return self
                .refuse(fresh, deny(Reason::LimitExceeded, &held.rule, message))
                .map(|()| None);
        }
        fresh.approval = Some(approval.into());
        self.ask(fresh, held).map(|()| None)
    }

    fn ask(&mut self, mut step: Step, held: Ruling) -> Result<()> {
        let mut details = format!("Held by the rule `{}`: {}", held.rule, held.message);
        if let Some(part) = self.judgement.part.as_deref().and_then(field::given) {
            details += &format!("\nThe part: {part}");
        }
        if !self.tool.shell_argument.is_empty() || !self.tool.path_argument.is_empty() {
            details += &format!("\nIn: {}", self.proposal.place.cwd);
        }
        if self.proposal.asked.on_host {
            details += "\nIt is carried out as shown, outside any sandbox.";
        }
        let card = Confirmation {
            prompt: format!("Allow the tool `{}`?", self.tool.name),
            details,
            target: self.proposal.canonical.clone(),
        };
        step.details.card_digest = Payload {
            kind: Some(Kind::RequestConfirmation(card.clone())),
        }
        .digest();
        self.decided.card = Some(card);
        self.record(step, State::AwaitingApproval, held)
    }

    /// Uses up the approval, claims the key and reserves the budget, or does none of that.
    fn admit(&mut self, mut step: Step, request: Option<Vec<u8>>) -> Result<()> {
        let wanted = self.proposal.reservation(self.tool.cost);
        let ledger = &mut *self.ledger;
        if self.proposal.asked.unpriced && ledger.has_set_money_limit(self.run.details.limits) {
            let message = "a budget for money covers this run, and the model has no price; see `paddock price set`";
            return self.refuse(step, deny(Reason::ModelNotPriced, "", message));
        }
        let is_limited =
            self.tool.outside_effect && self.permit.standing().untrusted_run().is_some();
        if is_limited && ledger.open_effects() >= MAX_OPEN_EFFECTS {
            let message = format!(
                "{MAX_OPEN_EFFECTS} of this run's outside effects are running or unknown; finish them, or have a person settle them"
            );
            return self.refuse(
                self.new_step(),
                Ruling {
                    retryable: true,
                    ..deny(Reason::LimitExceeded, "", message)
                },
            );
        }
        let stop = ledger.refusal(wanted, &self.run.payer());
        if stop.is_none() {
            ledger.reserve(wanted);
        }
        self.budget_percent = ledger.percent();
        self.decided.response.warnings = ledger.warnings();
        if let Some(stop) = stop {
            self.run.details.halt = Some(stop.clone()).filter(|stop| !stop.retryable);
            // An approval keeps, for after the budget has been raised.
            return self.record(self.new_step(), State::Stopped, stop);
        }

        if self.tool.outside_effect {
            store::claim_key(self.tx, &step, self.proposal.key())?;
            self.ledger.open_effect();
        }
        step.request = request;
        step.details.shown.usage = Some(wanted);
        self.take_in_result();
        self.record(step, State::Running, proceed())
    }
}
