//! The audit record of one decision, from the check until it is stored.

use paddock_store::audit::{QueueSlot, Summary};
use tracing::Span;

/// A decision that is not stored yet. Dropping it queues it for the audit log.
pub(crate) struct PendingRecord {
    /// `None` once it needs no place in the queue.
    slot: Option<QueueSlot>,
    pub summary: Summary,
    span: Span,
}

impl PendingRecord {
    pub fn new(slot: QueueSlot, summary: Summary, span: Span) -> Self {
        Self {
            slot: Some(slot),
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
        if let Some(slot) = self.slot.take() {
            slot.mark_committed();
        }
    }

    /// Drops it unrecorded, because the decision has a record already.
    pub fn discard(mut self) {
        self.slot = None;
    }
}

impl Drop for PendingRecord {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            self.summary.report(&self.span);
            slot.fill(&self.summary);
        }
    }
}
