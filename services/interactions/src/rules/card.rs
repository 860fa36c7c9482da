//! A card and its states. It is created pending, answered in one call or several, and ends exactly
//! once: accepted, rejected, answered, cancelled or expired.

use std::{ops::RangeInclusive, time::Duration};

use paddock_api::{
    Error, Result, Time, field,
    interactions::{self as pb, CardState, Confirmation, Expiry, Outcome, Payload, payload::Kind},
};
use paddock_guard::Stamped;
use paddock_trust::{
    Actor, AgentId, AnyId, CardId, CompanyId, Id, IssueId, Lineage, Reason, Standing, StepId,
    table::Audience,
};

use super::{KeyDigests, Verb, answers::MAX_TEXT, payloads};

const LIFETIMES: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);

/// How long a step's card lasts, unless the runs service says otherwise.
const STEP_TTL: prost_types::Duration = prost_types::Duration {
    seconds: 15 * 60,
    nanos: 0,
};

/// A question on an issue, for a person or an agent to answer.
pub struct Card {
    pub id: CardId,
    pub company: CompanyId,
    pub issue: IssueId,
    /// The ancestors of the card's issue.
    pub ancestors: Vec<IssueId>,
    /// The untrusted run whose quotas the card counts against, if one made it.
    pub quota_owner: Option<AnyId>,
    /// The name of the payload's kind.
    pub kind: String,
    /// The stored state, which may not show a passed deadline yet. See [`Card::state_at`].
    pub state: CardState,
    /// Why the card expired, if it is stored as expired.
    pub expiry: Option<Expiry>,
    pub payload: Stamped<Payload>,
    /// The answer so far. It has the payload's stamp, because it repeats the payload's ids.
    pub outcome: Stamped<Outcome>,
    /// The digest of the payload, which a resolver echoes to show what it saw.
    pub digest: String,
    /// The step that waits for this card, if it is a step's card.
    pub step: Option<StepId>,
    /// Whether the issue's assignee is left asleep when the card ends.
    pub quiet: bool,
    pub audience: Audience,
    pub created: Time,
    pub expires: Option<Time>,
    pub resolved: Option<Time>,
    /// `None` while the card is pending, and if it expired.
    pub ended_by: Option<EndedBy>,
    /// The trace context of the call that last changed the card.
    pub trace_parent: String,
}

/// Who ended a card, and why.
pub struct EndedBy {
    pub actor: Actor,
    pub agent: Option<AgentId>,
    pub reason: Stamped,
}

/// What the decision table needs to know of a card.
pub struct CardAccess {
    pub issue: IssueId,
    pub audience: Audience,
}

impl CardAccess {
    /// Stands for a card that does not exist. The table refuses it as it does a card that the
    /// caller may not see, so a refusal does not tell which it was.
    pub fn nonexistent() -> Self {
        Self {
            issue: IssueId::NONEXISTENT,
            audience: Audience::default(),
        }
    }
}

/// The card that a creator asks for. [`Card::new`] checks it.
#[derive(Default)]
pub struct CardDraft {
    pub payload: Payload,
    pub audience: pb::Audience,
    pub ttl: Option<prost_types::Duration>,
    pub step: Option<StepId>,
    pub quiet: bool,
    pub keys: KeyDigests,
}

impl CardDraft {
    /// The card that asks a person to approve `step`.
    pub fn for_step(
        step: StepId,
        confirmation: Option<Confirmation>,
        ttl: Option<prost_types::Duration>,
    ) -> Self {
        Self {
            payload: Payload {
                kind: confirmation.map(Kind::RequestConfirmation),
            },
            audience: pb::Audience {
                human_only: true,
                ..pb::Audience::default()
            },
            ttl: Some(ttl.unwrap_or(STEP_TTL)),
            step: Some(step),
            quiet: true,
            keys: KeyDigests::for_step(step),
        }
    }
}

/// What a caller submits to answer or withdraw a card.
pub struct Submission {
    pub verb: Verb,
    /// The digest of the payload that the caller was shown. Withdrawing needs none.
    pub seen_digest: Option<String>,
    pub reason: String,
}

impl Card {
    /// Checks `draft`, and makes of it a pending card on `issue`.
    pub fn new(
        id: CardId,
        issue: &Lineage,
        creator: &Standing,
        draft: CardDraft,
        now: Time,
    ) -> Result<Self> {
        let kind = payloads::check(&draft.payload)?;
        let addressee = field::optional_id("audience.addressee_id", &draft.audience.addressee_id)?;
        let ttl = field::duration("ttl", draft.ttl, LIFETIMES)?;
        let digest = draft.payload.digest();
        let payload = Stamped::by(creator, issue.issue, draft.payload);
        let outcome = payload.derive(|_| Ok(Outcome::default()))?;
        Ok(Self {
            id,
            company: issue.company,
            issue: issue.issue,
            ancestors: issue.ancestors.clone(),
            quota_owner: creator.quota_owner(),
            kind: kind.into(),
            state: CardState::Pending,
            expiry: None,
            payload,
            outcome,
            digest,
            step: draft.step,
            quiet: draft.quiet,
            audience: Audience {
                creator: Some(creator.actor()),
                creator_agent: creator.agent(),
                human_only: draft.audience.human_only,
                allow_creator: draft.audience.allow_creator,
                addressee,
            },
            created: now,
            expires: ttl.map(|ttl| now + ttl),
            resolved: None,
            ended_by: None,
            trace_parent: String::new(),
        })
    }

    /// Checks that `again`, which has this card's idempotency key, is a repeat of it: the same
    /// agent or person asks the same thing of the same audience.
    pub fn check_repeat(&self, again: &Self) -> Result<()> {
        let is_repeat = self.digest == again.digest
            && self.step == again.step
            && self.asker() == again.asker()
            && self.audience.human_only == again.audience.human_only
            && self.audience.allow_creator == again.audience.allow_creator
            && self.audience.addressee == again.audience.addressee;
        if is_repeat {
            return Ok(());
        }
        let message = "another card on the issue has that idempotency key";
        Err(Error::new(Reason::AlreadyExists, message).next("use a new key"))
    }

    /// Who asks. All runs and keys of one agent count as that agent.
    fn asker(&self) -> Option<AnyId> {
        match self.audience.creator_agent {
            Some(agent) => Some(agent.any()),
            None => self.audience.creator.map(|creator| creator.id),
        }
    }

    /// The card's state at `now`. It is expired from its deadline on, before any sweep stores that.
    pub fn state_at(&self, now: Time) -> CardState {
        if self.is_overdue(now) {
            CardState::Expired
        } else {
            self.state
        }
    }

    /// Why the card is expired at `now`, if it is.
    pub fn expiry_at(&self, now: Time) -> Option<Expiry> {
        if self.is_overdue(now) {
            Some(Expiry::Deadline)
        } else {
            self.expiry
        }
    }

    fn is_overdue(&self, now: Time) -> bool {
        self.state == CardState::Pending && self.expires.is_some_and(|expires| expires <= now)
    }

    /// Applies a submission of `resolver`, whom the guard has already allowed to make it.
    pub fn answer(&mut self, submission: Submission, resolver: &Standing, now: Time) -> Result<()> {
        let Submission {
            verb,
            seen_digest,
            reason,
        } = submission;
        self.check_pending(now)?;
        if seen_digest.is_some_and(|seen| seen != self.digest) {
            return Err(Error::plain(Reason::StaleTarget)
                .next("read the card again, and echo its `target_digest`"));
        }
        if let Verb::Accept(outcome) = &verb
            && outcome.for_rest_of_run
            && self.step.is_none()
        {
            return Err(Error::invalid(
                "for_rest_of_run",
                "is only for a step's card",
            ));
        }
        field::text("reason", &reason, MAX_TEXT)?;

        self.outcome = self.payload.combine(&self.outcome, |payload, so_far| {
            let transition = verb.apply(payload, so_far)?;
            self.state = transition.state;
            Ok(transition.outcome)
        })?;
        if self.state != CardState::Pending {
            self.resolved = Some(now);
            self.ended_by = Some(EndedBy {
                actor: resolver.actor(),
                agent: resolver.agent(),
                reason: Stamped::by(resolver, self.issue, reason),
            });
        }
        Ok(())
    }

    fn check_pending(&self, now: Time) -> Result<()> {
        let state = self.state_at(now);
        if state == CardState::Pending {
            return Ok(());
        }
        if self.expiry_at(now) == Some(Expiry::StaleTarget) {
            let message = "what the card asks about has changed";
            return Err(Error::new(Reason::StaleTarget, message));
        }
        let message = format!("the card is already {state}");
        Err(Error::new(Reason::IllegalTransition, message))
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::interactions::{ItemVerdict, Judgement};

    use super::*;
    use crate::rules::{
        CardEvent,
        testing::{card, confirmation, draft, items, person, run_of},
    };

    fn confirmation_card() -> Card {
        card(&person(), draft(confirmation("ok?")))
    }

    fn step_card() -> Card {
        let question = Confirmation {
            prompt: "ok?".into(),
            ..Confirmation::default()
        };
        let draft = CardDraft::for_step(Id::generate(), Some(question), None);
        card(&run_of(Id::generate()), draft)
    }

    fn submission(card: &Card, verb: Verb) -> Submission {
        Submission {
            verb,
            seen_digest: Some(card.digest.clone()),
            reason: String::new(),
        }
    }

    fn answer(card: &mut Card, verb: Verb, now: Time) -> Result<(), Reason> {
        let submission = submission(card, verb);
        card.answer(submission, &person(), now)
            .map_err(|error| error.reason)
    }

    #[test]
    fn a_card_ends_once_and_records_who_ended_it() {
        let mut card = confirmation_card();
        let resolver = person();
        card.answer(submission(&card, Verb::Reject), &resolver, Time(5))
            .unwrap();
        assert_eq!(card.state, CardState::Rejected);
        assert_eq!(card.resolved, Some(Time(5)));
        assert_eq!(card.ended_by.as_ref().unwrap().actor, resolver.actor());

        let again = answer(&mut card, Verb::Accept(Outcome::default()), Time(6));
        assert_eq!(again, Err(Reason::IllegalTransition));
        assert_eq!(card.state, CardState::Rejected);
    }

    #[test]
    fn an_answer_to_another_payload_changes_nothing() {
        let mut card = confirmation_card();
        let stale = Submission {
            seen_digest: Some(String::new()),
            ..submission(&card, Verb::Reject)
        };
        let refusal = card.answer(stale, &person(), Time(1)).unwrap_err();
        assert_eq!(refusal.reason, Reason::StaleTarget);
        assert_eq!(card.state, CardState::Pending);
    }

    #[test]
    fn a_card_is_expired_from_its_deadline_on() {
        let mut card = step_card();
        let deadline = Time(0) + Duration::from_secs(15 * 60);
        assert_eq!(card.state_at(Time(deadline.0 - 1)), CardState::Pending);
        assert_eq!(card.state_at(deadline), CardState::Expired);
        assert_eq!(card.expiry_at(deadline), Some(Expiry::Deadline));
        let late = answer(&mut card, Verb::Reject, deadline);
        assert_eq!(late, Err(Reason::IllegalTransition));
    }

    #[test]
    fn a_card_that_was_answered_in_time_does_not_expire() {
        let mut card = step_card();
        answer(&mut card, Verb::Reject, Time(1)).unwrap();
        assert_eq!(card.state_at(Time(i64::MAX)), CardState::Rejected);
        assert_eq!(card.expiry_at(Time(i64::MAX)), None);
    }

    #[test]
    fn a_superseded_card_says_that_its_target_changed() {
        let mut card = confirmation_card();
        card.state = CardState::Expired;
        card.expiry = Some(Expiry::StaleTarget);
        let late = answer(&mut card, Verb::Reject, Time(1));
        assert_eq!(late, Err(Reason::StaleTarget));
    }

    #[test]
    fn only_the_card_of_a_step_is_accepted_for_the_rest_of_the_run() {
        let verb = || {
            Verb::Accept(Outcome {
                for_rest_of_run: true,
                ..Outcome::default()
            })
        };
        let refused = answer(&mut confirmation_card(), verb(), Time(1));
        assert_eq!(refused, Err(Reason::InvalidArgument));

        let mut card = step_card();
        answer(&mut card, verb(), Time(1)).unwrap();
        assert!(card.outcome.holds(|outcome| outcome.for_rest_of_run));
    }

    #[test]
    fn some_verdicts_leave_the_card_pending() {
        let mut card = card(&person(), draft(items(&["a", "b"])));
        let verdict = ItemVerdict {
            item_id: "a".into(),
            judgement: Judgement::Approve.into(),
            reason: String::new(),
        };
        answer(&mut card, Verb::Judge(vec![verdict]), Time(1)).unwrap();
        assert_eq!(card.state, CardState::Pending);
        assert!(card.resolved.is_none() && card.ended_by.is_none());
        assert!(CardEvent::answered(&card).is_partial);
    }

    #[test]
    fn a_repeat_is_the_same_question_from_the_same_agent_to_the_same_audience() {
        let agent = AgentId::generate();
        let first = card(&run_of(agent), draft(confirmation("ok?")));
        let is_repeat = |agent, draft| first.check_repeat(&card(&run_of(agent), draft)).is_ok();

        assert!(is_repeat(agent, draft(confirmation("ok?"))));
        assert!(!is_repeat(agent, draft(confirmation("sure?"))));
        assert!(!is_repeat(AgentId::generate(), draft(confirmation("ok?"))));
        let mut for_people = draft(confirmation("ok?"));
        for_people.audience.human_only = true;
        assert!(!is_repeat(agent, for_people));
    }
}
