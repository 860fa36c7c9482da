//! Creates and answers cards, by handing each change to the [batcher](super::batch).

use std::sync::Arc;

use paddock_api::{Channel, Result, field, interactions as pb, policy::CheckTargetsRequest};
use paddock_guard::{Call, Guard, Permit, RequestKey, batch::Batcher};
use paddock_store::ChangeNotifier;
use paddock_trust::{
    AnyId, CardId,
    table::{Changing, CreateCard, OpenStepCard},
};
use tracing::Span;

use super::batch::{CardChange, CardWrite};
use crate::rules::{CardDraft, Submission};

/// Each method returns the card as the caller may see it after the change.
#[derive(Clone)]
pub struct CardWriter {
    batcher: Arc<Batcher<CardWrite>>,
    /// Policy, under this service's credential.
    policy: Channel,
    notifier: ChangeNotifier,
}

impl CardWriter {
    pub fn new(guard: &Guard, policy: Channel, notifier: ChangeNotifier) -> Self {
        Self {
            batcher: Batcher::new(guard),
            policy,
            notifier,
        }
    }

    pub async fn create(
        &self,
        call: &Call,
        permit: Permit<CreateCard>,
        request_key: Option<RequestKey>,
        draft: CardDraft,
    ) -> Result<Option<pb::Card>> {
        self.check_addressee(call, &draft.audience).await?;
        self.submit(permit, request_key, CardChange::Create(draft))
            .await
    }

    /// Creates the card of a step. A second call for the same step returns the first card.
    pub async fn create_for_step(
        &self,
        permit: Permit<OpenStepCard>,
        draft: CardDraft,
    ) -> Result<Option<pb::Card>> {
        self.submit(permit, None, CardChange::Create(draft)).await
    }

    /// Answers or withdraws a card on the permit's issue.
    pub async fn answer<A: Changing>(
        &self,
        permit: Permit<A>,
        request_key: Option<RequestKey>,
        card: CardId,
        submission: Submission,
    ) -> Result<Option<pb::Card>> {
        let change = CardChange::Answer { card, submission };
        self.submit(permit, request_key, change).await
    }

    /// Asks policy whether the addressee, if there is one, is a person or agent of the company.
    async fn check_addressee(&self, call: &Call, audience: &pb::Audience) -> Result<()> {
        let addressee =
            field::optional_id::<AnyId>("audience.addressee_id", &audience.addressee_id);
        let Some(addressee) = addressee? else {
            return Ok(());
        };
        let targets = CheckTargetsRequest {
            addressee_ids: vec![addressee.to_string()],
            ..CheckTargetsRequest::default()
        };
        let mut policy = call.forward(&self.policy).grants();
        policy.check_targets(targets).await?;
        Ok(())
    }

    async fn submit<A: Changing>(
        &self,
        permit: Permit<A>,
        request_key: Option<RequestKey>,
        change: CardChange,
    ) -> Result<Option<pb::Card>> {
        let write = CardWrite {
            permit: permit.into_any_change(),
            request_key,
            change,
            span: Span::current(),
        };
        let card = self.batcher.submit(write).await?;
        self.notifier.notify();
        Ok(card)
    }
}
