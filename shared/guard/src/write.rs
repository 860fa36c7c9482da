//! A permit's transaction. The change, its audit record and its stored response commit together.

use std::ops::{Deref, DerefMut};

use paddock_api::{Error, Result};
use paddock_keys::Keyring;
use paddock_store::{Transaction, audit, quotas, requests};
use paddock_trust::{AnyId, table::Changing};
use prost::Message;
use tokio::sync::OwnedSemaphorePermit;

use crate::{Permit, Reply, RequestKey, record::PendingRecord, storage_quota::AUDIT_RECORD_BYTES};

/// A transaction that a check has opened, with the keys that seal its payloads: a [`Write`] or a
/// [`Batch`](crate::batch::Batch).
pub trait Tx: DerefMut<Target = Transaction> {
    fn keys(&self) -> &Keyring;
}

/// The transaction of one caller, who was allowed the action `A`.
pub struct Write<'a, A> {
    permit: &'a Permit<A>,
    tx: TransactionRef<'a>,
    request: Option<RequestKey>,
    quota_owner: Option<AnyId>,
    may_pass_quota: bool,
    /// One of the quota owner's few slots for transactions, held until this one has ended.
    slot: Option<OwnedSemaphorePermit>,
}

enum TransactionRef<'a> {
    Owned(Transaction),
    /// It belongs to a batch, which commits it.
    Borrowed(&'a mut Transaction),
}

/// What [`Permit::begin`] found.
pub enum Begun<'a, A, R> {
    Fresh(Write<'a, A>),
    /// The request was made before, and this was its response.
    Replay(R),
}

impl<A: Changing> Permit<A> {
    /// Opens a write that is safe to repeat by its nature, and so has no request id.
    pub async fn begin_write(&self) -> Result<Write<'_, A>> {
        let quota_owner = self.standing().quota_owner();
        let slot = match quota_owner {
            Some(owner) => Some(self.guard.quotas.wait_for_slot(owner).await?),
            None => None,
        };
        Ok(Write {
            permit: self,
            tx: TransactionRef::Owned(self.guard.db.begin().await?),
            request: None,
            quota_owner,
            may_pass_quota: false,
            slot,
        })
    }

    /// Opens a write for a request that has a request id, unless it is a retry. See
    /// [`begin!`](crate::begin).
    pub async fn begin<R: Message + Default>(
        &self,
        request_id: &str,
        request: &impl Message,
    ) -> Result<Begun<'_, A, R>> {
        let key = self.key_of_request(request_id, request)?;
        let mut write = self.begin_write().await?;
        write.request = key;
        if let Some(key) = key
            && let Some(first) = requests::claim(&mut write, key.id, key.digest).await?
        {
            // On SQLite, the first attempt may still be waiting for a commit that the two share.
            write.into_transaction()?.commit().await?;
            return Ok(Begun::Replay(key.replay(self.keys(), &first)?));
        }
        Ok(Begun::Fresh(write))
    }
}

impl<'a, A> Write<'a, A> {
    pub(crate) fn in_batch(permit: &'a Permit<A>, tx: &'a mut Transaction) -> Self {
        Self {
            permit,
            tx: TransactionRef::Borrowed(tx),
            request: None,
            quota_owner: None,
            may_pass_quota: false,
            slot: None,
        }
    }

    fn into_transaction(self) -> Result<Transaction> {
        match self.tx {
            TransactionRef::Owned(tx) => Ok(tx),
            TransactionRef::Borrowed(_) => Err(Error::internal("only a batch commits its writes")),
        }
    }

    pub fn permit(&self) -> &'a Permit<A> {
        self.permit
    }

    /// Counts this write against `owner`'s storage quota. Use it when a trusted caller stores
    /// something on a run's behalf.
    pub fn count_against(&mut self, owner: Option<AnyId>) {
        self.quota_owner = owner;
    }

    /// Whether some of the storage quota that this write counts against is left, or it has none.
    pub async fn has_quota(&mut self) -> Result<bool> {
        let Some(owner) = self.quota_owner else {
            return Ok(true);
        };
        let used: u64 = quotas::used(self, vec![owner]).await?.into_values().sum();
        Ok(used < self.permit.guard.quotas.daily_bytes)
    }

    /// Lets this write commit although its storage quota is used up. Use it only for a write that
    /// safety depends on, and that the caller cannot repeat at will.
    pub fn allow_past_quota(&mut self) {
        self.may_pass_quota = true;
    }

    /// Stores `response` for a retry, commits, and returns it as the handler's reply.
    pub async fn reply<R: Message>(mut self, response: R) -> Reply<R> {
        if let Some(key) = self.request {
            key.save_response(&mut self, &response)?;
        }
        self.commit().await?;
        Ok(tonic::Response::new(response))
    }

    /// Commits the change together with the permit's audit record.
    pub async fn commit(mut self) -> Result<()> {
        self.charge_quota().await?;
        let permit = self.permit;
        let slot = self.slot.take();
        let mut tx = self.into_transaction()?;
        let record = permit.take_record();
        let summary = record.as_ref().map(|record| &record.summary);
        audit::append(&mut tx, permit.keys(), summary)?;

        // In a task of its own. Otherwise a caller who left during the commit would have the record
        // both committed and queued.
        let committing = tokio::spawn(async move {
            let result = tx.commit().await;
            drop(slot);
            match (result, record) {
                (Ok(()), Some(record)) => record.mark_committed(),
                (Ok(()), None) => {}
                (Err(error), record) => return Err(FailedCommit { error, record }),
            }
            Ok(())
        });
        let result = committing.await.map_err(Error::internal)?;
        result.map_err(|failed| {
            permit.restore_record(failed.record);
            failed.error
        })
    }

    async fn charge_quota(&mut self) -> Result<()> {
        let Some(owner) = self.quota_owner else {
            return Ok(());
        };
        let bytes = self.stored_bytes() + AUDIT_RECORD_BYTES;
        let total = quotas::add(self, owner, bytes).await?;
        let quotas = &self.permit.guard.quotas;
        if total > quotas.daily_bytes && !self.may_pass_quota {
            return Err(quotas.refuse(self.permit));
        }
        Ok(())
    }
}

struct FailedCommit {
    error: Error,
    /// It goes back to the permit, which still has to record its decision.
    record: Option<PendingRecord>,
}

impl<A> Tx for Write<'_, A> {
    fn keys(&self) -> &Keyring {
        self.permit.keys()
    }
}

impl<A> Deref for Write<'_, A> {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        match &self.tx {
            TransactionRef::Owned(tx) => tx,
            TransactionRef::Borrowed(tx) => tx,
        }
    }
}

impl<A> DerefMut for Write<'_, A> {
    fn deref_mut(&mut self) -> &mut Transaction {
        match &mut self.tx {
            TransactionRef::Owned(tx) => tx,
            TransactionRef::Borrowed(tx) => tx,
        }
    }
}
