//! Tells interactions which cards can no longer be answered.
//!
//! Each message commits with its cause, and is deleted once interactions has had it.

use paddock_api::{Channel, Result};
use paddock_guard::Housekeeping;
use paddock_trust::IssueId;

use crate::store;

pub struct Outbox {
    housekeeping: Housekeeping,
    interactions: Channel,
}

impl Outbox {
    pub fn new(housekeeping: Housekeeping, interactions: Channel) -> Self {
        Self {
            housekeeping,
            interactions,
        }
    }

    /// Delivers an issue's messages before its caller gets a reply. If that fails, a sweep does it.
    pub async fn try_deliver_for(&self, issue: IssueId) {
        if let Err(error) = self.deliver(Some(issue)).await {
            tracing::warn!(%error, "some cards will expire later");
        }
    }

    pub async fn deliver_all(&self) -> Result<()> {
        self.deliver(None).await
    }

    async fn deliver(&self, issue: Option<IssueId>) -> Result<()> {
        for message in store::cards::outbox(&mut self.housekeeping.reader(), issue).await? {
            self.interactions
                .cards()
                .expire_cards(message.request)
                .await?;
            let mut tx = self.housekeeping.begin_write().await?;
            store::cards::remove_from_outbox(&mut tx, message.id).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
