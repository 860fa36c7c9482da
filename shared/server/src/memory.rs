//! Limits how much of this process's memory each caller may hold, and for what.
//!
//! Each limit is a semaphore with one permit for each byte. The semaphore exists only while a call
//! holds some of its permits or waits for them.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use paddock_api::{Error, Result};
use paddock_trust::Reason;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MIB: usize = 1 << 20;

/// Identifies whose limits a call counts against: a token, which has not been verified yet, or a
/// whole sandbox.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallerId(pub u64);

/// One limit on memory. They are separate so that a caller who has used up one of them can still
/// make calls of the other kinds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MemoryLimit {
    /// A caller's requests, from their first byte until they are answered.
    Requests(CallerId),
    /// The large requests that a caller can have handled even when `SharedHandling` is used up.
    GuaranteedHandling(CallerId),
    /// Every caller's `GuaranteedHandling` together. It needs a limit because anyone can invent any
    /// number of tokens.
    AllGuaranteedHandling,
    /// All other large requests, of every caller, while they are being handled.
    SharedHandling,
    /// A caller's ordinary replies, until they are sent.
    Replies(CallerId),
    /// A caller's replies that are pages of a list, or are as large as one.
    Pages(CallerId),
    /// The part of `Pages` that one connection may use, so that a stuck client does not block
    /// others that have the same token.
    PagesOfConnection { caller: CallerId, connection: u64 },
    /// A caller's open streams, and their unsent messages.
    Streams(CallerId),
}

/// Bytes that count against a limit until this is dropped.
pub struct ReservedBytes(OwnedSemaphorePermit);

/// The semaphore of each limit that is in use.
#[derive(Default)]
struct Registry {
    semaphores: HashMap<MemoryLimit, Weak<Semaphore>>,
    /// The size at which unused entries are next removed.
    prune_at: usize,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

impl MemoryLimit {
    /// Reserves `bytes` now, or refuses the call.
    pub fn reserve(self, bytes: usize) -> Result<ReservedBytes> {
        try_reserve(self.semaphore(), bytes).ok_or_else(shed_call)
    }

    /// Waits until `bytes` are free, behind the calls that are already waiting.
    pub async fn wait_to_reserve(self, bytes: usize) -> Result<ReservedBytes> {
        let bytes = u32::try_from(bytes).map_err(Error::internal)?;
        let permit = self.semaphore().acquire_many_owned(bytes).await;
        permit.map(ReservedBytes).map_err(Error::internal)
    }

    fn capacity(self) -> usize {
        match self {
            Self::GuaranteedHandling(_) => 8 * MIB,
            Self::PagesOfConnection { .. } => 32 * MIB,
            Self::Requests(_) | Self::Replies(_) | Self::Pages(_) | Self::Streams(_) => 64 * MIB,
            Self::AllGuaranteedHandling | Self::SharedHandling => 256 * MIB,
        }
    }

    fn semaphore(self) -> Arc<Semaphore> {
        let mut registry = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(semaphore) = registry.semaphores.get(&self).and_then(Weak::upgrade) {
            return semaphore;
        }
        registry.prune_if_due();
        let semaphore = Arc::new(Semaphore::new(self.capacity()));
        registry.semaphores.insert(self, Arc::downgrade(&semaphore));
        semaphore
    }
}

impl Registry {
    /// Removes unused entries each time the map has doubled, so the cost per call stays constant.
    fn prune_if_due(&mut self) {
        if self.semaphores.len() >= self.prune_at {
            self.semaphores.retain(|_, entry| entry.strong_count() > 0);
            self.prune_at = 2 * self.semaphores.len() + 64;
        }
    }
}

impl ReservedBytes {
    pub fn bytes(&self) -> usize {
        self.0.num_permits()
    }

    /// Reserves `bytes` more of the same limit now, or refuses the call.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let extra = try_reserve(self.0.semaphore().clone(), bytes).ok_or_else(shed_call)?;
        self.0.merge(extra.0);
        Ok(())
    }

    /// Gives back whatever is reserved beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let excess = self.bytes().saturating_sub(bytes);
        drop(self.0.split(excess));
    }
}

/// Reserves the memory to handle a large request now, or refuses the call. It uses the caller's
/// guaranteed part if the request fits there, and the shared part otherwise.
pub fn reserve_for_handling(caller: CallerId, bytes: usize) -> Result<Vec<ReservedBytes>> {
    if let Some(own) = try_reserve(MemoryLimit::GuaranteedHandling(caller).semaphore(), bytes)
        && let Some(total) = try_reserve(MemoryLimit::AllGuaranteedHandling.semaphore(), bytes)
    {
        return Ok(vec![own, total]);
    }
    Ok(vec![MemoryLimit::SharedHandling.reserve(bytes)?])
}

fn try_reserve(semaphore: Arc<Semaphore>, bytes: usize) -> Option<ReservedBytes> {
    let bytes = u32::try_from(bytes).ok()?;
    let permit = semaphore.try_acquire_many_owned(bytes).ok()?;
    Some(ReservedBytes(permit))
}

/// Counts a call that is refused for lack of memory, and returns its error.
fn shed_call() -> Error {
    metrics::counter!("paddock_rpc_shed_total", "cause" => "memory").increment(1);
    let message = "the calls in flight hold all the memory that they may";
    Error::new(Reason::Overloaded, message)
        .next("read the replies that are waiting, and make fewer calls at a time")
}

#[cfg(test)]
mod tests {
    use super::*;

    // The limits are global, so each test uses callers of its own.

    #[test]
    fn a_full_limit_refuses_only_its_own_caller_and_kind_of_call() {
        let caller = CallerId(1);
        let held = MemoryLimit::Replies(caller).reserve(64 * MIB).unwrap();
        let refused = MemoryLimit::Replies(caller).reserve(1).err().unwrap();
        assert_eq!(refused.reason, Reason::Overloaded);
        assert!(MemoryLimit::Requests(caller).reserve(1).is_ok());
        assert!(MemoryLimit::Replies(CallerId(2)).reserve(1).is_ok());

        drop(held);
        assert!(MemoryLimit::Replies(caller).reserve(64 * MIB).is_ok());
    }

    #[test]
    fn a_reservation_grows_up_to_its_limit_and_frees_what_it_shrinks_by() {
        let limit = MemoryLimit::Requests(CallerId(3));
        let mut reservation = limit.reserve(MIB).unwrap();
        reservation.grow(63 * MIB).unwrap();
        assert!(reservation.grow(1).is_err());

        reservation.shrink_to(MIB);
        assert_eq!(reservation.bytes(), MIB);
        assert!(limit.reserve(63 * MIB).is_ok());
    }

    #[test]
    fn a_caller_keeps_its_guaranteed_part_when_others_have_taken_the_rest() {
        let _others = reserve_for_handling(CallerId(4), 256 * MIB).unwrap();
        let _own = reserve_for_handling(CallerId(5), 8 * MIB).unwrap();
        assert!(reserve_for_handling(CallerId(5), 1).is_err());
    }
}
