//! Counts what one run was refused.

use paddock_api::bounds::MAX_REFUSALS;
use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use paddock_api::runs::Refusal;
use paddock_trust::Reason;
use serde::{Deserialize, Serialize};

const MAX_DETAIL: usize = 200;
/// The audit records for one action and reason. Later refusals are only counted.
const MAX_RECORDS: u32 = 25;

/// Requests of one kind that the proxy refused.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blocked {
    pub reason: Reason,
    /// It holds the agent's words, such as a host name, so it is shown to a person and never stored.
    pub detail: String,
    pub count: u32,
}

#[derive(Default)]
pub struct Refusals {
    kinds: Tally<&'static str>,
    details: Tally<String>,
    recorded: Tally<&'static str>,
}

#[derive(Default)]
struct Tally<K>(Mutex<BTreeMap<(K, Reason), u32>>);

impl<K: Ord> Tally<K> {
    fn counts(&self) -> MutexGuard<'_, BTreeMap<(K, Reason), u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the key's new count, or `None` if there is no room for another key.
    fn add(&self, key: (K, Reason)) -> Option<u32> {
        let mut counts = self.counts();
        if counts.len() >= MAX_REFUSALS && !counts.contains_key(&key) {
            return None;
        }
        let count = counts.entry(key).or_default();
        *count = count.saturating_add(1);
        Some(*count)
    }
}

impl Refusals {
    pub fn add(&self, action: &'static str, reason: Reason, detail: Option<&str>) {
        self.kinds.add((action, reason));
        if let Some(detail) = detail {
            self.details
                .add((detail.chars().take(MAX_DETAIL).collect(), reason));
        }
    }

    /// Takes one of the audit records that the run has for this kind of refusal, if any is left. Each kind has its
    /// own, so that a flood of one hides no other.
    pub fn take_record(&self, action: &'static str, reason: Reason) -> bool {
        self.recorded
            .add((action, reason))
            .is_some_and(|count| count <= MAX_RECORDS)
    }

    /// For the run's record.
    pub fn kinds(&self) -> Vec<Refusal> {
        let refusal = |((action, reason), count): (&(&str, Reason), &u32)| Refusal {
            action: (*action).to_owned(),
            reason: reason.to_string(),
            count: *count,
        };
        self.kinds.counts().iter().map(refusal).collect()
    }

    pub fn blocked(&self) -> Vec<Blocked> {
        let blocked = |((detail, reason), count): (&(String, Reason), &u32)| Blocked {
            reason: *reason,
            detail: detail.clone(),
            count: *count,
        };
        self.details.counts().iter().map(blocked).collect()
    }
}
