//! Counts what one run was refused, in bounded memory.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use paddock_api::{bounds::MAX_REFUSALS, runs::Refusal};
use paddock_trust::Reason;
use serde::{Deserialize, Serialize};

const MAX_DETAIL_CHARS: usize = 200;
/// The most audit records for one action and reason. Later refusals are only counted.
const MAX_AUDIT_RECORDS: u32 = 25;

/// Requests that the HTTP proxy refused with the same reason and message.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blocked {
    pub reason: Reason,
    /// The refusal's message. It holds the agent's words, such as a host name, so it is shown to a
    /// person and never stored.
    pub detail: String,
    pub count: u32,
}

/// One run's counts of refusals.
#[derive(Default)]
pub struct Refusals {
    by_action: Counter<&'static str>,
    by_detail: Counter<String>,
    audited_by_action: Counter<&'static str>,
}

impl Refusals {
    /// Counts a refusal. One that has a `detail` is listed by [`Refusals::blocked`] too.
    pub fn add(&self, action: &'static str, reason: Reason, detail: Option<&str>) {
        self.by_action.increment(action, reason);
        if let Some(detail) = detail {
            let detail = detail.chars().take(MAX_DETAIL_CHARS).collect();
            self.by_detail.increment(detail, reason);
        }
    }

    /// Uses up one of the audit records that this kind of refusal may have, if any is left.
    ///
    /// Each kind has its own limit, so that a flood of one kind hides no other.
    pub(crate) fn take_audit_slot(&self, action: &'static str, reason: Reason) -> bool {
        let count = self.audited_by_action.increment(action, reason);
        count.is_some_and(|count| count <= MAX_AUDIT_RECORDS)
    }

    /// Returns the count for each action and reason, for the run's record.
    pub fn kinds(&self) -> Vec<Refusal> {
        let mut kinds = Vec::new();
        for (&(action, reason), &count) in self.by_action.lock().iter() {
            kinds.push(Refusal {
                action: action.to_owned(),
                reason: reason.to_string(),
                count,
            });
        }
        kinds
    }

    /// Returns the count for each message and reason, for the person who started the run.
    pub fn blocked(&self) -> Vec<Blocked> {
        let mut blocked = Vec::new();
        for ((detail, reason), &count) in self.by_detail.lock().iter() {
            blocked.push(Blocked {
                reason: *reason,
                detail: detail.clone(),
                count,
            });
        }
        blocked
    }
}

/// Counts by label and reason, for at most [`MAX_REFUSALS`] such pairs.
#[derive(Default)]
struct Counter<L>(Mutex<BTreeMap<(L, Reason), u32>>);

impl<L: Ord> Counter<L> {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<(L, Reason), u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the new count, or `None` if the pair is new and the counter is full.
    fn increment(&self, label: L, reason: Reason) -> Option<u32> {
        let key = (label, reason);
        let mut counts = self.lock();
        if counts.len() >= MAX_REFUSALS && !counts.contains_key(&key) {
            return None;
        }
        let count = counts.entry(key).or_default();
        *count = count.saturating_add(1);
        Some(*count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REASON: Reason = Reason::EgressNotListed;

    #[test]
    fn a_flood_of_one_kind_leaves_other_kinds_their_audit_records() {
        let refusals = Refusals::default();
        for _ in 0..MAX_AUDIT_RECORDS {
            assert!(refusals.take_audit_slot("egress", REASON));
        }
        assert!(!refusals.take_audit_slot("egress", REASON));
        assert!(refusals.take_audit_slot("egress", Reason::PrivateAddress));
    }

    #[test]
    fn messages_past_the_limit_are_counted_but_not_kept() {
        let refusals = Refusals::default();
        for number in 0..=MAX_REFUSALS {
            refusals.add("egress", REASON, Some(&format!("host {number}")));
        }
        assert_eq!(refusals.blocked().len(), MAX_REFUSALS);
        assert_eq!(refusals.kinds()[0].count as usize, MAX_REFUSALS + 1);
    }
}
