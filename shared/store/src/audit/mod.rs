//! One record for each decision, in a keyed chain.
//!
//! A write's record commits with the write. Any other record goes to a queue that is written in batches.
//! Room in the queue is taken before the decision is made, so load slows callers down and drops nothing.

mod chain;
mod list;
mod summary;

use std::time::Duration;

pub use chain::verify;
pub use list::list;
use paddock_api::{Error, Result, Time};
use paddock_keys::Keyring;
pub use summary::{StepSummary, Summary};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

use crate::{Conn, Db, requests};

const QUEUE: usize = 8_192;
const BATCH: usize = 512;
/// Leaves time for the write itself within the 100 ms that a record may wait.
const LINGER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(500);
const TIDY_EVERY: Duration = Duration::from_secs(1);

enum Message {
    Record(Time, Box<Summary>),
    /// A write has stored its own record, which is still to be chained.
    Stored,
    Flush(oneshot::Sender<Result<()>>),
}

#[derive(Clone)]
pub struct Log(mpsc::Sender<Message>);

/// Room for one record.
pub struct Slot(mpsc::OwnedPermit<Message>);

fn closed<E>(_: E) -> Error {
    Error::internal("the audit log has stopped")
}

impl Log {
    /// Records older than `retention` are removed as new ones are written.
    pub fn start(db: Db, keys: Keyring, retention: Duration) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE);
        tokio::spawn(Writer { db, keys, retention }.run(receiver));
        Self(sender)
    }

    pub async fn reserve(&self) -> Result<Slot> {
        self.0.clone().reserve_owned().await.map(Slot).map_err(closed)
    }

    /// Returns once every record of this process so far is stored and chained.
    pub async fn flush(&self) -> Result<()> {
        let (done, flushed) = oneshot::channel();
        self.0.send(Message::Flush(done)).await.map_err(closed)?;
        flushed.await.map_err(closed)?
    }
}

impl Slot {
    pub fn fill(self, summary: Summary) {
        self.0.send(Message::Record(Time::now(), Box::new(summary)));
    }

    /// The record was committed with [`append`].
    pub fn stored(self) {
        self.0.send(Message::Stored);
    }
}

/// Stores a record as part of `tx`.
pub async fn append(tx: &mut Conn, keys: &Keyring, summary: &Summary) -> Result<()> {
    chain::insert(tx, vec![chain::columns(keys, Time::now(), summary)]).await
}

struct Writer {
    db: Db,
    keys: Keyring,
    retention: Duration,
}

impl Writer {
    async fn run(self, mut queue: mpsc::Receiver<Message>) {
        let mut next_tidy = Instant::now();
        while let Some(mut message) = queue.recv().await {
            let deadline = Instant::now() + LINGER;
            let (mut rows, mut count, mut flush) = (Vec::new(), 0, None);
            loop {
                match message {
                    Message::Record(time, summary) => rows.push(chain::columns(&self.keys, time, &summary)),
                    Message::Stored => {}
                    Message::Flush(done) => break flush = Some(done),
                }
                count += 1;
                let next = if count < BATCH {
                    timeout_at(deadline, queue.recv()).await.ok().flatten()
                } else {
                    None
                };
                let Some(next) = next else { break };
                message = next;
            }
            let tidy = Instant::now() >= next_tidy;
            if tidy {
                next_tidy = Instant::now() + TIDY_EVERY;
            }
            // The batch is kept until it is stored. Meanwhile the queue fills, and then callers wait.
            let mut is_pending = count > 0;
            while is_pending {
                match self.write(&rows, tidy).await {
                    Ok(has_more) => (rows, is_pending) = (Vec::new(), has_more),
                    Err(error) => {
                        metrics::counter!("paddock_audit_write_failures_total").increment(1);
                        flush.take().map(|done| done.send(Err(error)));
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
            flush.map(|done| done.send(Ok(())));
        }
    }

    /// What is old is cleared here, so that an idle service does no work and an active one keeps up.
    async fn write(&self, rows: &[chain::Columns], tidy: bool) -> Result<bool> {
        let mut tx = self.db.begin().await?;
        if !rows.is_empty() {
            chain::insert(&mut tx, rows.to_vec()).await?;
        }
        let has_more = chain::extend(&mut tx, &self.keys, tidy.then_some(self.retention)).await?;
        if tidy {
            requests::forget_old(&mut tx).await?;
        }
        tx.commit().await.map(|()| has_more)
    }
}
