//! Limits the memory in which one run's model responses are held until their usage has been read.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

/// A response that does not fit is passed on unread, and so is charged its whole reservation.
const MAX_TOTAL: usize = 32 << 20;

/// Counts the bytes that all of a run's responses hold.
#[derive(Default)]
pub struct ResponseMemory {
    total: Arc<AtomicUsize>,
}

/// Counts the bytes that one response holds. Dropping it releases them.
pub struct HeldBytes {
    total: Arc<AtomicUsize>,
    own: AtomicUsize,
}

impl ResponseMemory {
    /// Starts counting for one more response.
    pub fn track(&self) -> HeldBytes {
        HeldBytes {
            total: self.total.clone(),
            own: AtomicUsize::new(0),
        }
    }
}

impl HeldBytes {
    /// Counts `bytes` more, and returns whether the run is still within its limit.
    pub fn grow(&self, bytes: usize) -> bool {
        self.own.fetch_add(bytes, Ordering::Relaxed);
        let total = self.total.fetch_add(bytes, Ordering::Relaxed) + bytes;
        total <= MAX_TOTAL
    }

    /// Releases all that has been counted for this response.
    pub fn release(&self) {
        let own = self.own.swap(0, Ordering::Relaxed);
        self.total.fetch_sub(own, Ordering::Relaxed);
    }
}

impl Drop for HeldBytes {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_share_one_limit_and_release_their_part_when_dropped() {
        let memory = ResponseMemory::default();
        let first = memory.track();
        assert!(first.grow(MAX_TOTAL));
        assert!(!memory.track().grow(1));
        drop(first);
        assert!(memory.track().grow(MAX_TOTAL));
    }
}
