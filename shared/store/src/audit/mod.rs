//! The audit log: one record for each decision, in a chain that shows tampering.
//!
//! ```text
//! a write's record --commits with the write--> audit_new --+
//!                                                          +--writer--> audit --> chain
//! any other record ----------------------------> queue ----+
//! ```
//!
//! A place in the queue is reserved before the decision is made. So load slows callers down, and
//! no record is dropped.

mod chain;
mod entry;
mod list;
mod summary;
mod tables;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use paddock_api::{Error, Result};
use paddock_keys::Keyring;
use tokio::sync::{Notify, mpsc, oneshot};

pub use self::{
    chain::{continue_under_new_key, lost_key, verify},
    entry::unpack,
    list::{AuditScope, list},
    summary::{Correction, StepSummary, Summary},
};
use self::{entry::Entry, writer::Writer};
use crate::{Db, Transaction, Values};

const QUEUE_CAPACITY: usize = 16_384;

enum Message {
    Record(Box<Entry>),
    /// A write has committed its own record, which has yet to be moved to the log.
    Committed,
    Flush(oneshot::Sender<Result<()>>),
}

/// The queue of one service's audit log.
#[derive(Clone)]
pub struct AuditLog {
    queue: mpsc::Sender<Message>,
    write_now: Arc<Notify>,
}

/// A place in the queue, reserved for one record.
pub struct QueueSlot(mpsc::OwnedPermit<Message>);

fn stopped<E>(_: E) -> Error {
    Error::internal("the audit log has stopped")
}

impl AuditLog {
    /// Starts the task that writes the log. It also removes the records older than `retention`.
    pub fn start(db: Db, keys: Keyring, retention: Duration) -> Self {
        let (queue, receiver) = mpsc::channel(QUEUE_CAPACITY);
        let write_now = Arc::new(Notify::new());
        let writer = Writer::new(db, keys, retention, write_now.clone());
        tokio::spawn(writer.run(receiver));
        Self { queue, write_now }
    }

    /// Waits for a place in the queue.
    pub async fn reserve(&self) -> Result<QueueSlot> {
        let permit = self.queue.clone().reserve_owned().await;
        Ok(QueueSlot(permit.map_err(stopped)?))
    }

    /// Returns once every record of this process so far is stored and chained.
    pub async fn flush(&self) -> Result<()> {
        let (done, flushed) = oneshot::channel();
        let sent = self.queue.send(Message::Flush(done)).await;
        sent.map_err(stopped)?;
        self.write_now.notify_one();
        flushed.await.map_err(stopped)?
    }
}

impl QueueSlot {
    /// Queues the record.
    pub fn fill(self, summary: &Summary) {
        self.0.send(Message::Record(Box::new(Entry::new(summary))));
    }

    /// Tells the writer that the record was committed with [`append`].
    pub fn mark_committed(self) {
        self.0.send(Message::Committed);
    }
}

/// Stores records as part of `tx`.
pub fn append<'a>(
    tx: &mut Transaction,
    keys: &Keyring,
    summaries: impl IntoIterator<Item = &'a Summary>,
) -> Result<()> {
    let rows = summaries
        .into_iter()
        .map(|summary| Entry::new(summary).into_row(keys));
    tables::insert_new(Values(rows.collect())).defer(tx)
}
