//! One transaction for many callers.
//!
//! Some writes all need one lock, such as that of a company's budget. Taken in turn, they would go no faster than one
//! commit after another. So those that arrive while a transaction is under way wait for the next, and share its lock, its
//! statements and its commit. Each is still decided by itself, and none is answered before that commit.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque, hash_map::Entry},
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use paddock_api::{Error, Result};
use paddock_keys::Keyring;
use paddock_store::{
    Transaction, audit, quotas,
    requests::{self, StoredResponse},
};
use paddock_trust::{AnyId, Class, Reason};
use prost::Message;
use tokio::sync::oneshot;

use crate::{
    Guard, Permit, RequestKey, Tx, Write, record::PendingRecord, storage_quota::AUDIT_RECORD_BYTES,
};

const MAX_ERRANDS: usize = 128;

/// A write that can share a transaction. It makes all its checks before it changes anything.
pub trait BatchedWrite: Send + Sized + 'static {
    type Done: Send;

    /// Batcher share only within a lane.
    fn lane(&self) -> Option<AnyId> {
        None
    }

    /// No transaction has two errands with one subject. So none needs to see another's rows, and a caller with many
    /// waits for itself and holds up nobody else.
    fn subject(&self) -> Option<AnyId> {
        None
    }

    /// Whose storage quota it counts against, if it counts. It must call [`Batch::check_quota`] before it writes.
    fn quota_owner(&self) -> Option<AnyId> {
        None
    }

    /// An outcome for each, in order.
    fn run_all(
        tx: &mut Batch,
        all: Vec<Self>,
    ) -> impl Future<Output = Result<Vec<Result<Self::Done>>>> + Send;
}

type Waiting<E> = VecDeque<(E, oneshot::Sender<Result<<E as BatchedWrite>::Done>>)>;

/// A lane is here for as long as a task is working through it.
pub struct Batcher<E: BatchedWrite> {
    guard: Guard,
    lanes: Mutex<HashMap<Option<AnyId>, Waiting<E>>>,
}

impl<E: BatchedWrite> Batcher<E> {
    pub fn new(guard: &Guard) -> Arc<Self> {
        Arc::new(Self {
            guard: guard.clone(),
            lanes: Mutex::default(),
        })
    }

    fn lanes(&self) -> MutexGuard<'_, HashMap<Option<AnyId>, Waiting<E>>> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run(self: &Arc<Self>, errand: E) -> Result<E::Done> {
        let (sender, outcome) = oneshot::channel();
        let lane = errand.lane();
        match self.lanes().entry(lane) {
            Entry::Occupied(waiting) => waiting.into_mut().push_back((errand, sender)),
            Entry::Vacant(idle) => {
                idle.insert([(errand, sender)].into());
                self.guard.db.spawn_writer(self.clone().work(lane));
            }
        }
        outcome.await.map_err(Error::internal)?
    }

    async fn work(self: Arc<Self>, lane: Option<AnyId>) {
        loop {
            // In a task of its own, so that the lane outlives a fault in it.
            let _ = tokio::spawn(self.clone().turn(lane)).await;
            if let Entry::Occupied(waiting) = self.lanes().entry(lane)
                && waiting.get().is_empty()
            {
                return drop(waiting.remove());
            }
        }
    }

    fn take(&self, lane: Option<AnyId>) -> Waiting<E> {
        let mut lanes = self.lanes();
        let mut subjects = HashSet::new();
        let mut taken = VecDeque::new();
        let waiting = lanes.entry(lane).or_default();
        for (errand, sender) in std::mem::take(waiting)
            .into_iter()
            .filter(|(_, sender)| !sender.is_closed())
        {
            let has_turn = taken.len() < MAX_ERRANDS
                && errand
                    .subject()
                    .is_none_or(|subject| subjects.insert(subject));
            if has_turn { &mut taken } else { &mut *waiting }.push_back((errand, sender));
        }
        taken
    }

    async fn turn(self: Arc<Self>, lane: Option<AnyId>) {
        let begun = self.guard.db.begin().await;
        let (errands, senders): (Vec<_>, Vec<_>) = self.take(lane).into_iter().unzip();
        let outcomes = async {
            let mut tx = begun?;
            let owners = errands.iter().filter_map(E::quota_owner).collect();
            let stored_before = quotas::used(&mut tx, owners).await?;
            let mut shared = Batch {
                guard: self.guard.clone(),
                tx,
                records: Vec::new(),
                answered: HashMap::new(),
                stored_before,
                stored_now: BTreeMap::new(),
                counted: 0,
            };
            let outcomes = E::run_all(&mut shared, errands).await?;
            quotas::add_all(&mut shared.tx, &shared.stored_now)?;
            audit::append(
                &mut shared.tx,
                self.guard.keys(),
                shared.records.iter().map(|record| &record.summary),
            )?;
            shared.tx.commit().await?;
            shared
                .records
                .into_iter()
                .for_each(PendingRecord::mark_committed);
            Result::<_>::Ok(outcomes)
        };
        match outcomes.await {
            Ok(outcomes) => senders
                .into_iter()
                .zip(outcomes)
                .for_each(|(sender, outcome)| drop(sender.send(outcome))),
            Err(error) => senders
                .into_iter()
                .for_each(|sender| drop(sender.send(Err(error.clone())))),
        }
    }
}

pub struct Batch {
    guard: Guard,
    tx: Transaction,
    records: Vec<PendingRecord>,
    /// By their request ids.
    answered: HashMap<[u8; 32], StoredResponse>,
    /// The bytes that each quota's owner had stored today when this transaction began.
    stored_before: BTreeMap<AnyId, u64>,
    /// The bytes that each has added in this transaction.
    stored_now: BTreeMap<AnyId, u64>,
    /// How much of what the transaction has written is accounted for.
    counted: u64,
}

impl Batch {
    /// Whether the caller's storage quota is not used up yet. One errand cannot be undone alone, so the last one that is
    /// admitted may pass the quota by its own size.
    pub fn has_quota<A>(&self, permit: &Permit<A>) -> bool {
        let Some(owner) = permit.standing().quota_owner() else {
            return true;
        };
        let stored = |counts: &BTreeMap<AnyId, u64>| counts.get(&owner).copied().unwrap_or(0);
        stored(&self.stored_before) + stored(&self.stored_now) < self.guard.quotas.daily_bytes
    }

    /// Refuses a caller whose storage quota is used up.
    pub fn check_quota<A>(&self, permit: &Permit<A>) -> Result<()> {
        if self.has_quota(permit) {
            Ok(())
        } else {
            Err(self.guard.quotas.refuse(permit))
        }
    }

    /// Counts the bytes of a row that is written later, together with those of the other errands. What an errand writes at
    /// once is counted by [`Batch::conclude`].
    pub fn count_stored<A>(&mut self, permit: &Permit<A>, bytes: u64) {
        if let Some(owner) = permit.standing().quota_owner() {
            *self.stored_now.entry(owner).or_default() += bytes;
        }
    }

    /// Ends one errand. If it succeeded, its record commits with it. A refusal is its own affair, but a failure of the
    /// database fails them all.
    pub fn conclude<A, T>(&mut self, permit: &Permit<A>, outcome: Result<T>) -> Result<Result<T>> {
        let written = self.tx.stored_bytes() - self.counted;
        self.counted += written;
        self.count_stored(permit, written + AUDIT_RECORD_BYTES);
        match &outcome {
            Ok(_) => self.records.extend(permit.take_record()),
            Err(error)
                if matches!(error.reason.class(), Class::Internal | Class::Unavailable)
                    || error.reason == Reason::StorageUnwritable =>
            {
                return Err(error.clone());
            }
            Err(_) => {}
        }
        Ok(outcome)
    }

    /// For code that also runs in a caller's own transaction. It cannot be undone alone, so its error must fail them all.
    pub fn write_as<'a, A>(&'a mut self, permit: &'a Permit<A>) -> Write<'a, A> {
        Write::in_batch(permit, &mut self.tx)
    }

    /// Comes before any [`Batch::replay`], and after a lock that every such request needs.
    pub async fn look_up(&mut self, requests: Vec<RequestKey>) -> Result<()> {
        self.answered =
            requests::find(&mut self.tx, requests.iter().map(|once| once.id).collect()).await?;
        Ok(())
    }

    /// The response to the first request with that id.
    pub fn replay<R: Message + Default>(&self, once: Option<RequestKey>) -> Result<Option<R>> {
        once.and_then(|once| Some(once.replay(self.keys(), self.answered.get(&once.id)?)))
            .transpose()
    }

    pub fn remember(&mut self, once: Option<RequestKey>, response: &impl Message) -> Result<()> {
        if let Some(once) = once {
            let answered = once.save_response(self, response)?;
            self.answered.insert(once.id, answered);
        }
        Ok(())
    }
}

impl Tx for Batch {
    fn keys(&self) -> &Keyring {
        self.guard.keys()
    }
}

impl Deref for Batch {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        &self.tx
    }
}

impl DerefMut for Batch {
    fn deref_mut(&mut self) -> &mut Transaction {
        &mut self.tx
    }
}
