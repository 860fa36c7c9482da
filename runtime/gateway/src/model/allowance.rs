//! The memory in which one run's model responses are held until their usage has been read.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

/// A response that does not fit is passed on unread, and so costs its whole reservation.
const MAX_HELD: usize = 32 << 20;

/// Counts the bytes that all the run's responses hold.
#[derive(Default)]
pub struct ReadAllowance(Arc<AtomicUsize>);

/// One response's part of the allowance. Dropping it gives that back.
pub struct Share {
    total: Arc<AtomicUsize>,
    own: AtomicUsize,
}

impl ReadAllowance {
    pub fn share(&self) -> Share {
        Share {
            total: self.0.clone(),
            own: AtomicUsize::new(0),
        }
    }
}

impl Share {
    /// Counts `bytes` more, and says whether they fit.
    pub fn grow(&self, bytes: usize) -> bool {
        self.own.fetch_add(bytes, Ordering::Relaxed);
        self.total.fetch_add(bytes, Ordering::Relaxed) + bytes <= MAX_HELD
    }

    pub fn release(&self) {
        self.total
            .fetch_sub(self.own.swap(0, Ordering::Relaxed), Ordering::Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}
