//! One record for each decision, in a keyed chain.
//!
//! A write's record commits with the write, in a table that is cheap to add to. Any other record goes to a queue. From both,
//! they move to the log in batches. Room in the queue is taken before the decision is made, so load slows callers down and
//! drops nothing.

mod chain;
mod entry;
mod list;
mod summary;
mod writer;

use std::{sync::Arc, time::Duration};

pub use chain::{go_on_without_key, lost_key, verify};
use entry::Entry;
pub use entry::unpack;
pub use list::list;
use paddock_api::{Error, Result, Time};
use paddock_keys::Keyring;
pub use summary::{Correction, StepSummary, Summary};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::{Conn, Db, Query};

const QUEUE: usize = 16_384;
/// For finding a run's records among the packs, time is cut into stretches of this length.
const STRETCH: Duration = Duration::from_secs(10);

/// The start of the stretch that `time` is in.
fn stretch(time: Time) -> Time {
    Time(time.0 - time.0.rem_euclid(STRETCH.as_micros() as i64))
}

enum Message {
    Record(Box<Entry>),
    /// A write has stored its own record, which is still to be chained.
    Stored,
    Flush(oneshot::Sender<Result<()>>),
}

#[derive(Clone)]
pub struct Log {
    queue: mpsc::Sender<Message>,
    hurry: Arc<Notify>,
}

/// Room for one record.
pub struct Slot(mpsc::OwnedPermit<Message>);

fn closed<E>(_: E) -> Error {
    Error::internal("the audit log has stopped")
}

impl Log {
    /// Records older than `retention` are removed as new ones are written.
    pub fn start(db: Db, keys: Keyring, retention: Duration) -> Self {
        let (queue, receiver) = mpsc::channel(QUEUE);
        let hurry = Arc::<Notify>::default();
        tokio::spawn(
            writer::Writer {
                db,
                keys,
                retention,
                hurry: hurry.clone(),
                noted: Default::default(),
            }
            .run(receiver),
        );
        Self { queue, hurry }
    }

    pub async fn reserve(&self) -> Result<Slot> {
        self.queue
            .clone()
            .reserve_owned()
            .await
            .map(Slot)
            .map_err(closed)
    }

    /// Returns once every record of this process so far is stored and chained.
    pub async fn flush(&self) -> Result<()> {
        let (done, flushed) = oneshot::channel();
        self.queue
            .send(Message::Flush(done))
            .await
            .map_err(closed)?;
        self.hurry.notify_one();
        flushed.await.map_err(closed)?
    }
}

impl Slot {
    pub fn fill(self, summary: &Summary) {
        self.0.send(Message::Record(Entry::new(summary).into()));
    }

    /// The record was committed with [`append`].
    pub fn stored(self) {
        self.0.send(Message::Stored);
    }
}

/// Stores records as part of `tx`.
pub fn append<'a>(
    tx: &mut Conn,
    keys: &Keyring,
    summaries: impl IntoIterator<Item = &'a Summary>,
) -> Result<()> {
    let insert = "INSERT INTO audit_new (id, created_at, company_id, run_id, refused, summary, key_id, tag, pack) VALUES ?";
    Query::with_rows(
        insert,
        summaries
            .into_iter()
            .map(|summary| Entry::new(summary).tagged(keys))
            .collect(),
    )
    .defer(tx)
}
