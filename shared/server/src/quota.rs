//! How much of this process's memory each caller may hold, and for what.
//!
//! A quota is a semaphore with a permit for each byte. It exists only while a call holds or awaits a part of it.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use paddock_api::{Error, Result};
use paddock_trust::Reason;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Stands for a token that nobody has verified yet, or for a whole sandbox.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallerId(pub u64);

/// They are kept apart so that a caller who has used up one can still make calls of the other kinds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Quota {
    /// A caller's requests, from their first byte until they are answered.
    Requests(CallerId),
    /// The first of a caller's large requests that are being handled. They take nothing from `AllRequests`.
    Floor(CallerId),
    /// Everyone's floors, since a token that nobody has verified costs nothing to invent.
    AllFloors,
    /// Everyone's other large requests, while they are being handled.
    AllRequests,
    Replies(CallerId),
    /// Replies that are pages of lists, or as large.
    Pages(CallerId),
    /// A part of the last, so that one stuck client leaves room for others that have the same token.
    PagesOfConnection(CallerId, u64),
    Streams(CallerId),
}

/// Bytes of a quota, which go back when this is dropped.
pub type Share = OwnedSemaphorePermit;

#[derive(Default)]
struct InUse {
    semaphores: HashMap<Quota, Weak<Semaphore>>,
    prune_at: usize,
}

static IN_USE: LazyLock<Mutex<InUse>> = LazyLock::new(Mutex::default);

impl Quota {
    fn bytes(self) -> usize {
        match self {
            Self::Floor(_) => 8 << 20,
            Self::PagesOfConnection(..) => 32 << 20,
            Self::Requests(_) | Self::Replies(_) | Self::Pages(_) | Self::Streams(_) => 64 << 20,
            Self::AllFloors | Self::AllRequests => 256 << 20,
        }
    }

    fn semaphore(self) -> Arc<Semaphore> {
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(semaphore) = in_use.semaphores.get(&self).and_then(Weak::upgrade) {
            return semaphore;
        }
        if in_use.semaphores.len() >= in_use.prune_at {
            in_use
                .semaphores
                .retain(|_, semaphore| semaphore.strong_count() > 0);
            in_use.prune_at = 2 * in_use.semaphores.len() + 64;
        }
        let semaphore = Arc::new(Semaphore::new(self.bytes()));
        in_use.semaphores.insert(self, Arc::downgrade(&semaphore));
        semaphore
    }

    /// Takes `bytes` now, or refuses the call.
    pub fn take(self, bytes: usize) -> Result<Share> {
        take_from(self.semaphore(), bytes)
    }

    fn try_take(self, bytes: usize) -> Option<Share> {
        self.semaphore()
            .try_acquire_many_owned(bytes.try_into().ok()?)
            .ok()
    }

    /// Waits for `bytes`, behind the calls that are waiting already.
    pub async fn wait_for(self, bytes: usize) -> Result<Share> {
        let bytes = u32::try_from(bytes).map_err(Error::internal)?;
        self.semaphore()
            .acquire_many_owned(bytes)
            .await
            .map_err(Error::internal)
    }
}

/// Takes room to handle a large request, from the caller's floor if it fits there, or refuses the call.
pub fn take_for_handling(caller: CallerId, bytes: usize) -> Result<Vec<Share>> {
    if let Some(of_caller) = Quota::Floor(caller).try_take(bytes)
        && let Some(of_all) = Quota::AllFloors.try_take(bytes)
    {
        return Ok(vec![of_caller, of_all]);
    }
    Ok(vec![Quota::AllRequests.take(bytes)?])
}

fn take_from(semaphore: Arc<Semaphore>, bytes: usize) -> Result<Share> {
    semaphore
        .try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX))
        .map_err(|_| {
            metrics::counter!("paddock_rpc_shed_total", "cause" => "memory").increment(1);
            Error::new(
                Reason::Overloaded,
                "the calls in flight hold all the memory that they may",
            )
            .next("read the replies that are waiting, and make fewer calls at a time")
        })
}

/// Adds `bytes` of the same quota to `share` now, or refuses the call.
pub fn grow(share: &mut Share, bytes: usize) -> Result<()> {
    share.merge(take_from(share.semaphore().clone(), bytes)?);
    Ok(())
}

/// Gives back whatever `share` has beyond `bytes`.
pub fn shrink_to(share: &mut Share, bytes: usize) {
    drop(share.split(share.num_permits().saturating_sub(bytes)));
}
