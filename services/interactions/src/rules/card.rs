//! A card's life: made, answered in one step or several, and ended exactly once.

use std::time::Duration;

use paddock_api::{
    Error, Result, Time,
    field::{self, or_empty},
    interactions::{self as pb, CardState, Expiry, Outcome, Payload},
};
use paddock_guard::Stamped;
use paddock_trust::{
    Actor, AgentId, AnyId, CardId, CompanyId, IssueId, Place, Reader, Reason, Standing, StepId,
    table::Audience,
};
use prost::Message;

use super::{Verb, answers::MAX_TEXT, payloads};

/// The target key of a card that is about its issue's title and description.
pub const ISSUE_TARGET: &str = "issue";
const MAX_KEY: usize = 256;
const LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);

pub struct Card {
    pub id: CardId,
    pub company: CompanyId,
    pub issue: IssueId,
    /// Those of its issue.
    pub ancestors: Vec<IssueId>,
    /// The untrusted run whose quotas it counts against, if one made it.
    pub quota_owner: Option<AnyId>,
    pub kind: String,
    pub state: CardState,
    pub expiry: Option<Expiry>,
    pub payload: Stamped<Payload>,
    pub outcome: Stamped<Outcome>,
    pub digest: String,
    pub step: Option<StepId>,
    pub quiet: bool,
    pub audience: Audience,
    pub created: Time,
    pub expires: Option<Time>,
    pub resolved: Option<Time>,
    pub ending: Option<Ending>,
    pub trace_parent: String,
}

/// Who ended a card, if anyone did.
pub struct Ending {
    pub by: Actor,
    pub agent: Option<AgentId>,
    pub reason: Stamped,
}

/// What a creator asks for.
#[derive(Default)]
pub struct Draft {
    pub payload: Payload,
    pub audience: pb::Audience,
    pub ttl: Option<prost_types::Duration>,
    pub step: Option<StepId>,
    pub quiet: bool,
}

pub fn key_digest(name: &str, key: &str) -> Result<Option<[u8; 32]>> {
    Ok(field::given(field::text(name, key, MAX_KEY)?)
        .map(|key| paddock_keys::digest(&[key.as_bytes()])))
}

impl Card {
    pub fn new(
        id: CardId,
        on: &paddock_trust::Lineage,
        creator: &Standing,
        draft: Draft,
        now: Time,
    ) -> Result<Self> {
        let kind = payloads::check(&draft.payload)?;
        let digest = draft.payload.digest();
        let payload = Stamped::by(creator, on.issue, draft.payload);
        Ok(Self {
            id,
            company: on.company,
            issue: on.issue,
            ancestors: on.ancestors.clone(),
            quota_owner: creator.quota_owner(),
            kind: kind.into(),
            state: CardState::Pending,
            expiry: None,
            outcome: payload.derive(|_| Ok(Outcome::default()))?,
            payload,
            digest,
            step: draft.step,
            quiet: draft.quiet,
            audience: Audience {
                creator: Some(creator.actor()),
                creator_agent: creator.agent(),
                human_only: draft.audience.human_only,
                allow_creator: draft.audience.allow_creator,
                addressee: field::optional_id(
                    "audience.addressee_id",
                    &draft.audience.addressee_id,
                )?,
            },
            created: now,
            expires: field::duration("ttl", draft.ttl, LIFETIMES)?.map(|ttl| now + ttl),
            resolved: None,
            ending: None,
            trace_parent: String::new(),
        })
    }

    /// Whether `again` is the same agent or person asking the same thing of the same audience.
    pub fn is_repeated_by(&self, again: &Self) -> bool {
        let asks = |card: &Self| {
            let Audience {
                creator,
                creator_agent,
                human_only,
                allow_creator,
                addressee,
            } = card.audience;
            (
                card.digest.clone(),
                creator_agent
                    .map(AgentId::any)
                    .or(creator.map(|actor| actor.id)),
                human_only,
                allow_creator,
                addressee,
            )
        };
        asks(self) == asks(again)
    }

    pub fn state_at(&self, now: Time) -> (CardState, Option<Expiry>) {
        let is_overdue =
            self.state == CardState::Pending && self.expires.is_some_and(|expires| expires <= now);
        if is_overdue {
            (CardState::Expired, Some(Expiry::Deadline))
        } else {
            (self.state, self.expiry)
        }
    }

    /// `seen` is the digest of what the resolver was shown. Withdrawing needs none.
    pub fn answer(
        &mut self,
        verb: Verb,
        by: &Standing,
        seen: Option<&str>,
        reason: &str,
        now: Time,
    ) -> Result<()> {
        match self.state_at(now) {
            (CardState::Pending, _) if seen.is_none_or(|seen| seen == self.digest) => {}
            (CardState::Pending, _) => {
                return Err(Error::plain(Reason::StaleTarget)
                    .next("read the card again, and echo its `target_digest`"));
            }
            (_, Some(Expiry::StaleTarget)) => {
                return Err(Error::new(
                    Reason::StaleTarget,
                    "what the card asks about has changed",
                ));
            }
            (state, _) => {
                return Err(Error::new(
                    Reason::IllegalTransition,
                    format!("the card is already {state}"),
                ));
            }
        }
        if matches!(&verb, Verb::Accept(outcome) if outcome.for_rest_of_run && self.step.is_none())
        {
            return Err(Error::invalid(
                "for_rest_of_run",
                "is only for a step's card",
            ));
        }
        let reason = Stamped::by(
            by,
            self.issue,
            field::text("reason", reason, MAX_TEXT)?.to_owned(),
        );
        self.outcome = self.payload.combine(&self.outcome, |payload, so_far| {
            let (state, outcome) = verb.apply(payload, so_far)?;
            self.state = state;
            Ok(outcome)
        })?;
        if self.state != CardState::Pending {
            self.resolved = Some(now);
            self.ending = Some(Ending {
                by: by.actor(),
                agent: by.agent(),
                reason,
            });
        }
        Ok(())
    }

    fn place_for(&self, standing: &Standing) -> Place {
        match standing.run() {
            Some(run) if run.issue == self.issue || self.ancestors.contains(&run.issue) => {
                Place::OwnSubtree
            }
            _ => Place::Elsewhere,
        }
    }

    pub fn message(&self, standing: &Standing) -> Result<Option<pb::Card>> {
        let reader = Reader {
            standing,
            place: self.place_for(standing),
        };
        let payload = self.payload.show(reader)?;
        let ending = self.ending.as_ref();
        let (state, expiry) = self.state_at(Time::now());
        let withheld = payload.content.is_none();
        Ok(Some(pb::Card {
            id: self.id.to_string(),
            issue_id: self.issue.to_string(),
            kind: self.kind.clone(),
            state: state.into(),
            expiry: expiry.unwrap_or_default().into(),
            payload: payload.content,
            outcome: self
                .outcome
                .show(reader)?
                .content
                .filter(|outcome| outcome.encoded_len() > 0),
            source_trust: payload.stamp,
            withheld,
            // Without the digest, a reader cannot answer what it was not shown.
            target_digest: if withheld {
                String::new()
            } else {
                self.digest.clone()
            },
            step_id: or_empty(self.step),
            audience: Some(pb::Audience {
                human_only: self.audience.human_only,
                allow_creator: self.audience.allow_creator,
                // An id is 16 bytes of the creator's choosing.
                addressee_id: or_empty(self.audience.addressee.filter(|_| !withheld)),
            }),
            creator: self.audience.creator.map(Into::into),
            resolver: ending.map(|ending| ending.by.into()),
            reason: ending
                .filter(|ending| !ending.reason.is_empty())
                .map_or(Ok(None), |ending| ending.reason.text(reader))?,
            create_time: Some(self.created.into()),
            expire_time: self.expires.map(Into::into),
            resolve_time: self.resolved.map(Into::into),
        }))
    }

    /// How it ended, for runs.
    pub fn ending(&self) -> pb::Ending {
        pb::Ending {
            cursor: 0,
            creator_agent_id: or_empty(self.audience.creator_agent),
            trace_parent: self.trace_parent.clone(),
            card_id: self.id.to_string(),
            company_id: self.company.to_string(),
            issue_id: self.issue.to_string(),
            state: self.state.into(),
            target_digest: self.digest.clone(),
            step_id: or_empty(self.step),
            resolver: self.ending.as_ref().map(|ending| ending.by.into()),
            resolver_agent_id: or_empty(self.ending.as_ref().and_then(|ending| ending.agent)),
            for_rest_of_run: self.outcome.holds(|outcome| outcome.for_rest_of_run),
            quiet: self.quiet,
        }
    }
}
