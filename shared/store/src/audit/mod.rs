//! One record for each decision.
//!
//! A write's record commits with the write. Any other record goes to a queue that is written in batches.
//! Room in the queue is taken before the decision is made, so load slows callers down and drops nothing.

mod summary;

use std::time::Duration;

use paddock_api::{Error, Result, Time};
use paddock_trust::{AnyId, Id};
pub use summary::Summary;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

use crate::{Conn, Db, Json, Query, Value, requests};

const QUEUE: usize = 8_192;
const BATCH: usize = 256;
/// Leaves time for the write itself within the 100 ms that a record may wait.
const LINGER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(500);
const TIDY_EVERY: Duration = Duration::from_secs(60);

enum Message {
    Record(Time, Box<Summary>),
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
    pub fn start(db: Db) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE);
        tokio::spawn(write_batches(db, receiver));
        Self(sender)
    }

    pub async fn reserve(&self) -> Result<Slot> {
        self.0.clone().reserve_owned().await.map(Slot).map_err(closed)
    }

    /// Returns once every record queued so far is stored.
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
}

/// Stores a record as part of `tx`.
pub async fn append(tx: &mut Conn, summary: &Summary) -> Result<()> {
    insert(tx, vec![columns(Time::now(), summary)]).await
}

fn columns(time: Time, summary: &Summary) -> [Value; 5] {
    [AnyId::generate().into(), time.into(), summary.company.into(), summary.run.into(), Json(summary).into()]
}

async fn insert(tx: &mut Conn, rows: Vec<[Value; 5]>) -> Result<()> {
    Query::insert_all("INSERT INTO audit (id, created_at, company_id, run_id, summary)", rows)
        .execute(tx)
        .await
        .map(drop)
}

async fn write_batches(db: Db, mut queue: mpsc::Receiver<Message>) {
    let mut next_tidy = Instant::now();
    while let Some(mut message) = queue.recv().await {
        let deadline = Instant::now() + LINGER;
        let (mut rows, mut flush) = (Vec::new(), None);
        loop {
            match message {
                Message::Record(time, summary) => rows.push(columns(time, &summary)),
                Message::Flush(done) => flush = Some(done),
            }
            if flush.is_some() || rows.len() == BATCH {
                break;
            }
            let Ok(Some(next)) = timeout_at(deadline, queue.recv()).await else { break };
            message = next;
        }
        let tidy = Instant::now() >= next_tidy;
        if tidy {
            next_tidy = Instant::now() + TIDY_EVERY;
        }
        // The batch is kept until it is stored. Meanwhile the queue fills, and then callers wait.
        while let Err(error) = write_batch(&db, &rows, tidy).await {
            flush.take().map(|done| done.send(Err(error)));
            tokio::time::sleep(RETRY).await;
        }
        flush.map(|done| done.send(Ok(())));
    }
}

/// Old request ids are cleared here, so that an idle service does no work and an active one keeps up.
async fn write_batch(db: &Db, rows: &[[Value; 5]], tidy: bool) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut tx = db.begin().await?;
    insert(&mut tx, rows.to_vec()).await?;
    if tidy {
        requests::forget_old(&mut tx).await?;
    }
    tx.commit().await
}
