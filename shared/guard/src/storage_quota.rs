//! Keeps an untrusted run or bridge key from filling a service's database, or the queue of
//! transactions that wait for it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use paddock_api::{Error, Result};
use paddock_trust::{AnyId, Identity, Reason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Permit;

/// How many transactions one owner may have open. Its others wait in memory, so nobody else ever
/// queues behind more than this many of them.
const TRANSACTIONS_AT_ONCE: usize = 2;

/// About what the audit record of a write takes up.
pub(crate) const AUDIT_RECORD_BYTES: u64 = 300;

pub(crate) struct StorageQuotas {
    /// How much each owner may store in a day.
    pub daily_bytes: u64,
    slots: Mutex<HashMap<AnyId, Weak<Semaphore>>>,
}

impl StorageQuotas {
    pub fn new(daily_bytes: u64) -> Self {
        Self {
            daily_bytes,
            slots: Mutex::default(),
        }
    }

    /// Waits until `owner` may begin another transaction.
    pub async fn wait_for_slot(&self, owner: AnyId) -> Result<OwnedSemaphorePermit> {
        self.slots_of(owner)
            .acquire_owned()
            .await
            .map_err(Error::internal)
    }

    fn slots_of(&self, owner: AnyId) -> Arc<Semaphore> {
        let mut all = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(slots) = all.get(&owner).and_then(Weak::upgrade) {
            return slots;
        }
        all.retain(|_, slots| slots.strong_count() > 0);
        let slots = Arc::new(Semaphore::new(TRANSACTIONS_AT_ONCE));
        all.insert(owner, Arc::downgrade(&slots));
        slots
    }

    /// Makes the error for a write that is past its quota, and notes it in the audit record.
    pub fn refuse<A>(&self, permit: &Permit<A>) -> Error {
        permit.amend(|summary| summary.reason = Some(Reason::LimitExceeded));
        let owner = match permit.standing().identity {
            Identity::Bridge { .. } => "a task-bridge key",
            _ => "an untrusted run, with the work that it creates,",
        };
        let message = format!(
            "{owner} may store {} MiB in a day, and this is past that",
            self.daily_bytes >> 20
        );
        Error::new(Reason::LimitExceeded, message).next(
            "finish with a verdict, wait until midnight UTC, or have an operator raise \
             PADDOCK_STORAGE_QUOTA",
        )
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    #[tokio::test]
    async fn an_owner_waits_for_its_own_transactions_and_for_nobody_elses() {
        let quotas = StorageQuotas::new(0);
        let busy = AnyId::generate();
        let first = quotas.wait_for_slot(busy).await.unwrap();
        let _second = quotas.wait_for_slot(busy).await.unwrap();

        assert!(quotas.slots_of(busy).try_acquire().is_err());
        assert!(quotas.slots_of(AnyId::generate()).try_acquire().is_ok());
        drop(first);
        assert!(quotas.slots_of(busy).try_acquire().is_ok());
    }
}
