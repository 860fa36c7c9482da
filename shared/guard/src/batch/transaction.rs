//! The transaction that a batch's writes share, with their audit records and storage quotas.

use std::{
    collections::BTreeMap,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use paddock_api::{Error, Result};
use paddock_keys::Keyring;
use paddock_store::{Transaction, audit, quotas};
use paddock_trust::{AnyId, Class, Reason};

use super::{BatchFailed, Outcome};
use crate::{Guard, Permit, Tx, Write, record::PendingRecord, storage_quota::AUDIT_RECORD_BYTES};

/// The transaction of one batch, whose writes each have a permit for the action `A`.
pub struct Batch<A> {
    guard: Guard,
    tx: Transaction,
    /// The audit records of the writes that have succeeded.
    records: Vec<PendingRecord>,
    /// The bytes that each quota owner had stored today when the batch began.
    stored_before: BTreeMap<AnyId, u64>,
    /// The bytes that each quota owner has added in this batch.
    stored_in_batch: BTreeMap<AnyId, u64>,
    /// How many of the bytes that the transaction has written are charged to some write.
    charged_bytes: u64,
    action: PhantomData<fn(A)>,
}

impl<A> Batch<A> {
    pub(super) async fn start(
        guard: &Guard,
        mut tx: Transaction,
        quota_owners: Vec<AnyId>,
    ) -> Result<Self> {
        Ok(Self {
            guard: guard.clone(),
            stored_before: quotas::used(&mut tx, quota_owners).await?,
            tx,
            records: Vec::new(),
            stored_in_batch: BTreeMap::new(),
            charged_bytes: 0,
            action: PhantomData,
        })
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        quotas::add_all(&mut self.tx, &self.stored_in_batch)?;
        let summaries = self.records.iter().map(|record| &record.summary);
        audit::append(&mut self.tx, self.guard.keys(), summaries)?;
        self.tx.commit().await?;
        for record in self.records {
            record.mark_committed();
        }
        Ok(())
    }

    /// Whether some of the caller's storage quota is left, or it has none. A write cannot be rolled
    /// back alone, so the last one that is admitted may pass the quota by its own size.
    pub fn has_quota(&self, permit: &Permit<A>) -> bool {
        let Some(owner) = permit.standing().quota_owner() else {
            return true;
        };
        let before = self.stored_before.get(&owner).unwrap_or(&0);
        let in_batch = self.stored_in_batch.get(&owner).unwrap_or(&0);
        before + in_batch < self.guard.quotas.daily_bytes
    }

    /// Refuses a caller whose storage quota is used up.
    pub fn check_quota(&self, permit: &Permit<A>) -> Result<()> {
        if !self.has_quota(permit) {
            return Err(self.guard.quotas.refuse(permit));
        }
        Ok(())
    }

    /// Charges the caller for a row that is written later, together with those of the other writes.
    /// [`Batch::finish_write`] charges for what a write has sent by itself.
    pub fn charge_quota(&mut self, permit: &Permit<A>, bytes: u64) {
        if let Some(owner) = permit.standing().quota_owner() {
            *self.stored_in_batch.entry(owner).or_default() += bytes;
        }
    }

    /// Ends one write. If it succeeded, its audit record commits with the batch. A refusal affects
    /// only this write, but a failure of the database fails the batch.
    pub fn finish_write<T>(
        &mut self,
        permit: &Permit<A>,
        result: Result<T>,
    ) -> Result<Outcome<T>, BatchFailed> {
        let written = self.tx.stored_bytes() - self.charged_bytes;
        self.charged_bytes += written;
        self.charge_quota(permit, written + AUDIT_RECORD_BYTES);
        match result {
            Ok(output) => {
                self.records.extend(permit.take_record());
                Ok(Ok(output))
            }
            Err(error) if breaks_transaction(&error) => Err(BatchFailed(error)),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Lends the transaction as one caller's [`Write`], for code that also runs outside batches.
    /// What that code has written cannot be rolled back alone, so its error must fail the batch.
    pub fn write_as<'a>(&'a mut self, permit: &'a Permit<A>) -> Write<'a, A> {
        Write::in_batch(permit, &mut self.tx)
    }
}

fn breaks_transaction(error: &Error) -> bool {
    matches!(error.reason.class(), Class::Internal | Class::Unavailable)
        || error.reason == Reason::StorageUnwritable
}

impl<A> Tx for Batch<A> {
    fn keys(&self) -> &Keyring {
        self.guard.keys()
    }
}

impl<A> Deref for Batch<A> {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        &self.tx
    }
}

impl<A> DerefMut for Batch<A> {
    fn deref_mut(&mut self) -> &mut Transaction {
        &mut self.tx
    }
}
