//! Lets many callers share one transaction.
//!
//! Some writes all need one lock, such as that of a company's budget. Taken in turn, they would go
//! no faster than one commit after another. So the writes that arrive while a transaction is under
//! way wait for the next one, and share its lock, its statements and its commit. Each is still
//! decided by itself, and none is answered before that commit.
//!
//! ```text
//! handler --submit(write)--> Batcher --one queue for each lane--> run_batch(Batch, writes)
//!    ^                                                                      |
//!    +----------------------- its Outcome, after the commit ----------------+
//! ```

mod batcher;
mod replays;
#[cfg(test)]
mod tests;
mod transaction;

use paddock_api::Error;
use paddock_trust::{AnyId, table::Changing};

pub use self::{batcher::Batcher, replays::Replays, transaction::Batch};

/// How one write of a batch came out. An error here is a refusal of that write alone.
pub type Outcome<T> = Result<T, Error>;

/// An error that rolls a whole batch back. Every caller in the batch gets it.
#[derive(Debug)]
pub struct BatchFailed(pub Error);

impl From<Error> for BatchFailed {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

/// A write that can share a transaction.
///
/// One write cannot be rolled back alone, so it must make all its checks before it changes
/// anything.
pub trait BatchedWrite: Send + Sized + 'static {
    /// The `kind` label of the batcher's metrics.
    const KIND: &'static str;

    /// The action whose permit each write has.
    type Action: Changing;
    /// What a write gives its caller if it succeeds.
    type Output: Send;

    /// Writes share a transaction only with others in the same lane, such as the same company.
    fn lane(&self) -> Option<AnyId> {
        None
    }

    /// What the write changes, such as an issue. A batch has at most one write for each subject. So
    /// no write needs to see another's rows, and a caller with many holds up only itself.
    fn subject(&self) -> Option<AnyId> {
        None
    }

    /// Whose storage quota the write counts against, if anybody's. A write that has one must call
    /// [`Batch::check_quota`] before it changes anything.
    fn quota_owner(&self) -> Option<AnyId> {
        None
    }

    /// Carries out the writes, and returns an outcome for each, in order. It must end each write
    /// that has a permit with [`Batch::finish_write`].
    fn run_batch(
        batch: &mut Batch<Self::Action>,
        writes: Vec<Self>,
    ) -> impl Future<Output = Result<Vec<Outcome<Self::Output>>, BatchFailed>> + Send;
}
