//! What each reader sees of a card. Quarantine is applied here.

use paddock_api::{Result, Time, field::or_empty, interactions as pb};
use paddock_trust::{IssueId, Place, Reader, RunKind, Standing};
use prost::Message;

use super::{Card, RecordedEvent};

/// The one issue whose cards `reader` may list, if it may not list all of its company's.
pub fn only_readable_issue(reader: &Standing) -> Option<IssueId> {
    match reader.run() {
        Some(run) if run.kind == RunKind::SkillTest => Some(run.issue),
        _ => None,
    }
}

impl Card {
    /// The card as `standing` may see it at `now`. The guard has already allowed the read.
    pub fn shown_to(&self, standing: &Standing, now: Time) -> Result<pb::Card> {
        let reader = Reader {
            standing,
            place: self.place_for(standing),
        };
        let payload = self.payload.show(reader)?;
        let outcome = self.outcome.show(reader)?.content;
        let reason = match &self.ended_by {
            Some(ended_by) if !ended_by.reason.is_empty() => ended_by.reason.text(reader)?,
            _ => None,
        };

        let withheld = payload.content.is_none();
        let mut target_digest = String::new();
        let mut addressee_id = String::new();
        if !withheld {
            // Without the digest, a reader cannot answer what it was not shown.
            target_digest.clone_from(&self.digest);
            // An id is 16 bytes of the creator's choosing, so it is withheld with the text.
            addressee_id = or_empty(self.audience.addressee);
        }

        Ok(pb::Card {
            id: self.id.to_string(),
            issue_id: self.issue.to_string(),
            kind: self.kind.clone(),
            state: self.state_at(now).into(),
            expiry: self.expiry_at(now).unwrap_or_default().into(),
            payload: payload.content,
            outcome: outcome.filter(|outcome| outcome.encoded_len() > 0),
            source_trust: payload.stamp,
            withheld,
            target_digest,
            step_id: or_empty(self.step),
            audience: Some(pb::Audience {
                human_only: self.audience.human_only,
                allow_creator: self.audience.allow_creator,
                addressee_id,
            }),
            creator: self.audience.creator.map(Into::into),
            resolver: self.ended_by.as_ref().map(|ended_by| ended_by.actor.into()),
            reason,
            create_time: Some(self.created.into()),
            expire_time: self.expires.map(Into::into),
            resolve_time: self.resolved.map(Into::into),
        })
    }

    /// Where the card is, seen from the reader's own issue.
    fn place_for(&self, reader: &Standing) -> Place {
        match reader.run() {
            Some(run) if run.issue == self.issue || self.ancestors.contains(&run.issue) => {
                Place::OwnSubtree
            }
            _ => Place::Elsewhere,
        }
    }
}

impl RecordedEvent {
    /// The event as the runs service sees it, which is without any of the card's text.
    pub fn for_runs_service(&self) -> pb::Ending {
        let card = &self.card;
        let ended_by = card.ended_by.as_ref();
        pb::Ending {
            cursor: self.cursor,
            state: self.state.into(),
            creator_agent_id: or_empty(card.audience.creator_agent),
            trace_parent: card.trace_parent.clone(),
            card_id: card.id.to_string(),
            company_id: card.company.to_string(),
            issue_id: card.issue.to_string(),
            target_digest: card.digest.clone(),
            step_id: or_empty(card.step),
            resolver: ended_by.map(|ended_by| ended_by.actor.into()),
            resolver_agent_id: or_empty(ended_by.and_then(|ended_by| ended_by.agent)),
            for_rest_of_run: card.outcome.holds(|outcome| outcome.for_rest_of_run),
            quiet: card.quiet,
        }
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::{AnyId, Id, Identity};

    use super::*;
    use crate::rules::testing::{card, confirmation, draft, person, run_of};

    #[test]
    fn an_untrusted_card_is_shown_to_people_and_withheld_from_standard_agents() {
        let mut creator = run_of(Id::generate());
        if let Identity::Run(run) = &mut creator.identity {
            run.tainted = true;
        }
        let addressee = AnyId::generate().to_string();
        let mut draft = draft(confirmation("ok?"));
        draft.audience.addressee_id.clone_from(&addressee);
        let card = card(&creator, draft);

        let shown = card.shown_to(&person(), Time(1)).unwrap();
        assert_eq!(shown.payload, Some(confirmation("ok?")));
        assert_eq!(shown.target_digest, card.digest);
        assert_eq!(shown.audience.unwrap().addressee_id, addressee);

        let hidden = card.shown_to(&run_of(Id::generate()), Time(1)).unwrap();
        assert!(hidden.withheld);
        assert_eq!(hidden.payload, None);
        assert_eq!(hidden.target_digest, "");
        assert_eq!(hidden.audience.unwrap().addressee_id, "");
    }
}
