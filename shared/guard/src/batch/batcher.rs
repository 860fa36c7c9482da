//! Queues writes, and runs each queue as one batch after another.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use paddock_api::{Error, Result};
use paddock_store::Transaction;
use paddock_trust::AnyId;
use tokio::sync::oneshot;

use super::{Batch, BatchFailed, BatchedWrite, Outcome};
use crate::Guard;

pub(super) const MAX_BATCH_SIZE: usize = 128;

type Lane = Option<AnyId>;

struct QueuedWrite<W: BatchedWrite> {
    write: W,
    reply: oneshot::Sender<Outcome<W::Output>>,
}

/// Groups the writes of one kind into batches.
pub struct Batcher<W: BatchedWrite> {
    guard: Guard,
    /// A lane has an entry exactly while a task is working through its queue.
    queues: Mutex<HashMap<Lane, Vec<QueuedWrite<W>>>>,
}

impl<W: BatchedWrite> Batcher<W> {
    pub fn new(guard: &Guard) -> Arc<Self> {
        Arc::new(Self {
            guard: guard.clone(),
            queues: Mutex::default(),
        })
    }

    /// Queues `write`, and returns its outcome once its batch has committed.
    pub async fn submit(self: &Arc<Self>, write: W) -> Outcome<W::Output> {
        let (reply, outcome) = oneshot::channel();
        let lane = write.lane();
        let queued = QueuedWrite { write, reply };
        match self.queues().entry(lane) {
            Entry::Occupied(queue) => queue.into_mut().push(queued),
            Entry::Vacant(idle) => {
                idle.insert(vec![queued]);
                self.guard.db.spawn_writer(self.clone().drain(lane));
            }
        }
        outcome.await.map_err(Error::internal)?
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<Lane, Vec<QueuedWrite<W>>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs batches until the lane's queue is empty.
    async fn drain(self: Arc<Self>, lane: Lane) {
        loop {
            // In a task of its own, so that the lane outlives a panic in it.
            let _ = tokio::spawn(self.clone().run_next_batch(lane)).await;
            let mut queues = self.queues();
            if queues.get(&lane).is_none_or(Vec::is_empty) {
                queues.remove(&lane);
                return;
            }
        }
    }

    async fn run_next_batch(self: Arc<Self>, lane: Lane) {
        // Begin first, so that the writes which arrive during that wait join this batch.
        let begun = self.guard.db.begin().await;
        let mut writes = Vec::new();
        let mut replies = Vec::new();
        for queued in self.take_batch(lane) {
            writes.push(queued.write);
            replies.push(queued.reply);
        }
        if writes.is_empty() {
            return;
        }
        metrics::counter!("paddock_batches_total", "kind" => W::KIND).increment(1);
        metrics::counter!("paddock_batched_writes_total", "kind" => W::KIND)
            .increment(writes.len() as u64);

        match self.run_and_commit(begun, writes).await {
            Ok(outcomes) => {
                for (reply, outcome) in replies.into_iter().zip(outcomes) {
                    let _ = reply.send(outcome);
                }
            }
            Err(BatchFailed(error)) => {
                for reply in replies {
                    let _ = reply.send(Err(error.clone()));
                }
            }
        }
    }

    async fn run_and_commit(
        &self,
        begun: Result<Transaction>,
        writes: Vec<W>,
    ) -> Result<Vec<Outcome<W::Output>>, BatchFailed> {
        let quota_owners = writes.iter().filter_map(W::quota_owner).collect();
        let mut batch = Batch::start(&self.guard, begun?, quota_owners).await?;
        let outcomes = W::run_batch(&mut batch, writes).await?;
        batch.commit().await?;
        Ok(outcomes)
    }

    /// Takes the oldest writes of the lane, one for each subject. It drops those whose callers have
    /// left.
    fn take_batch(&self, lane: Lane) -> Vec<QueuedWrite<W>> {
        let mut queues = self.queues();
        let queue = queues.entry(lane).or_default();
        let mut batch = Vec::new();
        let mut subjects = HashSet::new();
        for queued in std::mem::take(queue) {
            if queued.reply.is_closed() {
                continue;
            }
            let subject = queued.write.subject();
            let is_subject_taken = subject.is_some_and(|subject| subjects.contains(&subject));
            if is_subject_taken || batch.len() == MAX_BATCH_SIZE {
                queue.push(queued);
            } else {
                subjects.extend(subject);
                batch.push(queued);
            }
        }
        batch
    }
}
