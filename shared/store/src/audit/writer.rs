//! The task that moves records into the log, in batches.

use std::{collections::HashSet, sync::Arc, time::Duration};

use paddock_api::{Result, Time};
use paddock_keys::Keyring;
use paddock_trust::{AnyId, Id};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    Message, QUEUE, chain,
    entry::{self, Entry},
    stretch,
};
use crate::{Db, Query, sql, tidy};

/// Leaves time for the write itself within the 100 ms that a record may wait.
const LINGER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(500);
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// A service that no call reaches tidies this often.
const IDLE_TIDY_EVERY: Duration = Duration::from_secs(60);
const MOVED_AT_ONCE: i64 = 4_096;

pub(super) struct Writer {
    pub db: Db,
    pub keys: Keyring,
    pub retention: Duration,
    /// Someone waits for the queue to be written.
    pub hurry: Arc<Notify>,
    /// The latest rows that this process has put in `audit_runs`.
    pub noted: HashSet<(i64, String)>,
}

impl Writer {
    pub async fn run(mut self, mut queue: mpsc::Receiver<Message>) {
        let mut next_tidy = Instant::now();
        let mut has_more_to_tidy = false;
        loop {
            let patience = if has_more_to_tidy {
                LINGER
            } else {
                IDLE_TIDY_EVERY
            };
            let first = match timeout(patience, queue.recv()).await {
                Ok(Some(first)) => first,
                Ok(None) => return,
                Err(_) => {
                    has_more_to_tidy = self.tidy().await;
                    continue;
                }
            };
            let _ = timeout(LINGER, self.hurry.notified()).await;
            let mut records = Vec::new();
            let mut flushes = Vec::new();
            let mut is_pending = false;
            for message in [first]
                .into_iter()
                .chain(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUE))
            {
                is_pending |= !matches!(message, Message::Flush(_));
                match message {
                    Message::Record(record) => records.push(*record),
                    Message::Stored => {}
                    Message::Flush(done) => flushes.push(done),
                }
            }
            let tidy = Instant::now() >= next_tidy;
            if tidy {
                next_tidy = Instant::now() + TIDY_EVERY;
            }
            // The batch is kept until it is stored. Meanwhile the queue fills, and then callers wait.
            while is_pending {
                match self.write(records.clone(), tidy).await {
                    Ok(has_more) => (records, is_pending) = (Vec::new(), has_more),
                    Err(error) => {
                        metrics::counter!("paddock_audit_write_failures_total").increment(1);
                        flushes
                            .drain(..)
                            .for_each(|done| drop(done.send(Err(error.clone()))));
                        sleep(RETRY).await;
                    }
                }
            }
            // Before the flush is answered, so that a command which then exits has done its share.
            if tidy {
                has_more_to_tidy = self.tidy().await;
            }
            flushes.into_iter().for_each(|done| drop(done.send(Ok(()))));
        }
    }

    /// Returns whether more is left to do. What fails is tried again in a later round.
    async fn tidy(&self) -> bool {
        tidy::tidy(&self.db).await.unwrap_or(false)
    }

    /// With `tidy`, also removes the records that are past their retention.
    async fn write(&mut self, mut records: Vec<Entry>, tidy: bool) -> Result<bool> {
        let mut tx = self.db.begin().await?;
        let ends = chain::lock(&mut tx).await?;
        let mut rows = Vec::new();
        let mut runs = HashSet::new();
        let take = "
            DELETE FROM audit_new
            WHERE created_at <= (SELECT MAX(created_at) FROM (SELECT created_at FROM audit_new ORDER BY created_at LIMIT $1) AS first) RETURNING *";
        let committed = sql!(take, MOVED_AT_ONCE).all(&mut tx).await?;
        for row in &committed {
            let record = Entry::read(row)?;
            let key_id = row.text("key_id")?;
            match self.keys.find(&key_id) {
                Ok(key) if record.is_whole(row, key)? => records.push(record),
                // It keeps its own tag, so that a check of the chain names it.
                _ => rows.push(record.columns(
                    AnyId::generate().to_string(),
                    &key_id,
                    row.get("tag")?,
                )),
            }
        }
        let packed = entry::pack(records, |run, time| {
            runs.extend([(stretch(time).0, run.to_owned())])
        });
        rows.extend(packed.into_iter().map(|row| row.tagged(&self.keys)));
        let insert = "INSERT INTO audit (id, created_at, company_id, run_id, refused, summary, key_id, tag, pack) VALUES ?";
        Query::with_rows(insert, rows).defer(&mut tx)?;
        let new = runs
            .difference(&self.noted)
            .map(|(time, run)| [run.into(), (*time).into()])
            .collect();
        Query::with_rows(
            "INSERT INTO audit_runs (run_id, created_at) VALUES ? ON CONFLICT DO NOTHING",
            new,
        )
        .defer(&mut tx)?;

        let has_more =
            chain::extend(&mut tx, ends, &self.keys, tidy.then_some(self.retention)).await?;
        if tidy {
            self.noted
                .retain(|(time, _)| *time >= stretch(Time::now()).0);
        }
        tx.commit().await?;
        self.noted.extend(runs);
        Ok(has_more || committed.len() as i64 >= MOVED_AT_ONCE)
    }
}
