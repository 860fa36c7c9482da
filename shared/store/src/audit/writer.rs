//! The task that moves records into the log, in batches.
//!
//! It also runs the database's clean-up. A command that hosts the services may live for only a few
//! milliseconds, and its last flush is the one moment at which it is sure to do its share.

use std::{collections::HashSet, sync::Arc, time::Duration};

use paddock_api::{Result, Time};
use paddock_keys::Keyring;
use paddock_trust::{AnyId, Id};
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{Instant, sleep, timeout},
};

use super::{
    Message, QUEUE_CAPACITY,
    chain::{self, ChainEnds},
    entry::{self, Entry},
    tables::{self, AuditRow, RunBucketRow, bucket_of},
};
use crate::{Db, Values, cleanup};

/// How long the writer waits for more records. A record is on disk within 100 ms, and this leaves
/// time for the write itself.
const LINGER: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(1);
/// A service that no call reaches cleans up this often.
const IDLE_CLEAN_UP_EVERY: Duration = Duration::from_secs(60);
const MOVED_AT_ONCE: i64 = 4_096;

pub(super) struct Writer {
    db: Db,
    keys: Keyring,
    retention: Duration,
    /// Signalled when a flush is waiting.
    write_now: Arc<Notify>,
    /// The latest rows that this process has put in `audit_runs`, which need no second insert.
    known_buckets: HashSet<RunBucketRow>,
}

/// The messages that were taken from the queue together.
#[derive(Default)]
struct Pending {
    records: Vec<Entry>,
    flushes: Vec<oneshot::Sender<Result<()>>>,
    needs_write: bool,
}

impl Pending {
    fn take(first: Message, queue: &mut mpsc::Receiver<Message>) -> Self {
        let mut pending = Self::default();
        pending.add(first);
        for _ in 0..QUEUE_CAPACITY {
            match queue.try_recv() {
                Ok(message) => pending.add(message),
                Err(_) => break,
            }
        }
        pending
    }

    fn add(&mut self, message: Message) {
        match message {
            Message::Record(record) => {
                self.records.push(*record);
                self.needs_write = true;
            }
            Message::Committed => self.needs_write = true,
            Message::Flush(done) => self.flushes.push(done),
        }
    }

    fn answer_flushes(&mut self, result: &Result<()>) {
        for done in self.flushes.drain(..) {
            let _ = done.send(result.clone());
        }
    }
}

impl Writer {
    pub fn new(db: Db, keys: Keyring, retention: Duration, write_now: Arc<Notify>) -> Self {
        Self {
            db,
            keys,
            retention,
            write_now,
            known_buckets: HashSet::new(),
        }
    }

    pub async fn run(mut self, mut queue: mpsc::Receiver<Message>) {
        let mut next_cleanup = Instant::now();
        let mut idle_wait = IDLE_CLEAN_UP_EVERY;
        loop {
            let first = match timeout(idle_wait, queue.recv()).await {
                Ok(Some(first)) => first,
                Ok(None) => return,
                Err(_) => {
                    idle_wait = self.clean_up().await;
                    continue;
                }
            };
            let _ = timeout(LINGER, self.write_now.notified()).await;
            let mut pending = Pending::take(first, &mut queue);

            if Instant::now() >= next_cleanup {
                next_cleanup = Instant::now() + CLEAN_UP_EVERY;
                self.write_all(&mut pending, Some(self.retention)).await;
                self.forget_past_buckets();
                idle_wait = self.clean_up().await;
            } else {
                self.write_all(&mut pending, None).await;
            }
            pending.answer_flushes(&Ok(()));
        }
    }

    /// Does one round of clean-up, and returns how long the next may wait if no record arrives.
    async fn clean_up(&self) -> Duration {
        match cleanup::run_once(&self.db).await {
            Ok(true) => LINGER,
            Ok(false) => IDLE_CLEAN_UP_EVERY,
            Err(error) => {
                tracing::debug!(%error, "the database's clean-up failed, and will be tried again");
                IDLE_CLEAN_UP_EVERY
            }
        }
    }

    fn forget_past_buckets(&mut self) {
        let current = bucket_of(Time::now());
        self.known_buckets.retain(|row| row.created_at >= current);
    }

    /// Retries until the records are stored. Meanwhile the queue fills, and then callers wait.
    async fn write_all(&mut self, pending: &mut Pending, retention: Option<Duration>) {
        while pending.needs_write {
            match self.write(pending.records.clone(), retention).await {
                Ok(has_more) => {
                    pending.records.clear();
                    pending.needs_write = has_more;
                }
                Err(error) => {
                    metrics::counter!("paddock_audit_write_failures_total").increment(1);
                    pending.answer_flushes(&Err(error));
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// Stores and chains `records`, with those that writes have committed. It also removes the rows
    /// older than `retention`, if that is given. Returns whether more are waiting in the database.
    async fn write(
        &mut self,
        mut records: Vec<Entry>,
        retention: Option<Duration>,
    ) -> Result<bool> {
        let mut tx = self.db.begin().await?;
        let ends = ChainEnds::lock(&mut tx, &self.keys).await?;

        let committed = tables::take_new(MOVED_AT_ONCE).all(&mut tx).await?;
        let mut has_more = committed.len() as i64 >= MOVED_AT_ONCE;
        let mut rows = Vec::new();
        for row in committed {
            let key = self.keys.find(&row.key_id);
            if key.is_ok_and(|key| row.is_intact(key)) {
                records.push(row.into());
            } else {
                // A damaged row keeps its own tag, so that a check of the chain names it.
                let id = AnyId::generate().to_string();
                rows.push(AuditRow { id, ..row });
            }
        }

        let packed = entry::pack(records);
        for entry in packed.entries {
            rows.push(entry.into_row(&self.keys));
        }
        tables::insert(Values(rows)).defer(&mut tx)?;
        let new_buckets = packed.run_buckets.difference(&self.known_buckets);
        tables::insert_run_buckets(Values(new_buckets.cloned().collect())).defer(&mut tx)?;

        // Damaged ends stop the chain, but not the service: rows still get their tags.
        if let Some(ends) = ends {
            has_more |= chain::extend(&mut tx, ends, &self.keys, retention).await?;
        }
        tx.commit().await?;
        self.known_buckets.extend(packed.run_buckets);
        Ok(has_more)
    }
}
