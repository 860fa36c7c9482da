//! Keeps an untrusted run or bridge key from filling a service's database, or its queue of transactions.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use paddock_api::{Error, Result};
use paddock_trust::{AnyId, Identity, Reason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Permit;

/// An owner's further transactions wait here, so that nobody else ever queues behind more than this many of them.
const TRANSACTIONS_AT_ONCE: usize = 2;

/// About what the audit record of a write takes up.
pub(crate) const AUDIT_RECORD_BYTES: u64 = 300;

pub(crate) struct Quotas {
    /// In bytes, for each owner and day.
    pub storage_limit: u64,
    turns: Mutex<HashMap<AnyId, Weak<Semaphore>>>,
}

impl Quotas {
    pub fn new(storage_limit: u64) -> Self {
        Self {
            storage_limit,
            turns: Mutex::default(),
        }
    }

    /// Waits until `owner` may begin another transaction.
    pub async fn take_turn(&self, owner: AnyId) -> Result<OwnedSemaphorePermit> {
        self.turns_of(owner)
            .acquire_owned()
            .await
            .map_err(Error::internal)
    }

    fn turns_of(&self, owner: AnyId) -> Arc<Semaphore> {
        let mut all = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(turns) = all.get(&owner).and_then(Weak::upgrade) {
            return turns;
        }
        all.retain(|_, turns| turns.strong_count() > 0);
        let turns = Arc::new(Semaphore::new(TRANSACTIONS_AT_ONCE));
        all.insert(owner, Arc::downgrade(&turns));
        turns
    }

    /// The refusal of a write that is past the storage limit. It goes into the permit's audit record too.
    pub fn refuse<A>(&self, permit: &Permit<A>) -> Error {
        permit.amend(|summary| summary.reason = Some(Reason::LimitExceeded));
        let owner = match permit.standing().identity {
            Identity::Bridge { .. } => "a task-bridge key",
            _ => "an untrusted run, with the work that it creates,",
        };
        let message = format!(
            "{owner} may store {} MiB in a day, and this is past that",
            self.storage_limit >> 20
        );
        Error::new(Reason::LimitExceeded, message).next(
            "finish with a verdict, wait until midnight UTC, or have an operator raise PADDOCK_STORAGE_QUOTA",
        )
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    #[tokio::test]
    async fn an_owner_waits_for_its_own_transactions_and_for_nobody_elses() {
        let quotas = Quotas::new(0);
        let busy = AnyId::generate();
        let first = quotas.take_turn(busy).await.unwrap();
        let _second = quotas.take_turn(busy).await.unwrap();

        assert!(quotas.turns_of(busy).try_acquire().is_err());
        assert!(quotas.turns_of(AnyId::generate()).try_acquire().is_ok());
        drop(first);
        assert!(quotas.turns_of(busy).try_acquire().is_ok());
    }
}
