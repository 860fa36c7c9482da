//! The audit record of one decision, from the check until it is stored.

use paddock_store::audit::{Reservation, Summary};
use tracing::Span;

/// A decision that is not stored yet. Dropping it queues it for the audit log.
pub(crate) struct PendingRecord {
    /// `None` once it needs no place in the queue.
    reservation: Option<Reservation>,
    pub summary: Summary,
    span: Span,
}

impl PendingRecord {
    pub fn new(reservation: Reservation, summary: Summary, span: Span) -> Self {
        Self {
            reservation: Some(reservation),
            summary,
            span,
        }
    }

    /// Queues it for the audit log now.
    pub fn enqueue(self) {
        drop(self);
    }

    /// Notes that it has committed with its write.
    pub fn mark_committed(mut self) {
        self.summary.report(&self.span);
        if let Some(reservation) = self.reservation.take() {
            reservation.mark_committed();
        }
    }

    /// Drops it unrecorded, because the decision has a record already.
    pub fn discard(mut self) {
        self.reservation = None;
    }
}

impl Drop for PendingRecord {
    fn drop(&mut self) {
        if let Some(reservation) = self.reservation.take() {
            self.summary.report(&self.span);
            reservation.fill(&self.summary);
        }
    }
}
