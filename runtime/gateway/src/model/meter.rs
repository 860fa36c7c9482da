//! Adds up one run's model calls, for the person who started it. The budget's own count is the runs service's.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use paddock_api::{policy::Price, runs::Usage};
use serde::{Deserialize, Serialize};

use super::{Prices, usage::Tokens};

const MAX_KINDS: usize = 20;

/// What the calls to one model came to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spend {
    /// As the agent spelt it.
    pub model: String,
    /// If not, its money is at the highest prices that are known.
    pub priced: bool,
    pub calls: u64,
    /// Those that gave no figures, and so were charged their whole reservation.
    pub unmetered_calls: u64,
    /// With what was read from a cache or written to one.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// All that was charged.
    pub tokens: u64,
    pub money_micros: u64,
}

pub struct Meter {
    pub prices: Prices,
    spend: Mutex<BTreeMap<String, Spend>>,
    failures: Mutex<BTreeMap<String, u64>>,
}

impl Meter {
    pub fn new(declared: &[Price]) -> Self {
        Self {
            prices: Prices::new(declared),
            spend: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    pub(super) fn add(&self, model: &str, priced: bool, tokens: Option<Tokens>, charged: Usage) {
        let mut all = self.spend.lock().unwrap_or_else(PoisonError::into_inner);
        let model = if all.len() < MAX_KINDS || all.contains_key(model) {
            model
        } else {
            "others"
        };
        let spend = all.entry(model.into()).or_insert(Spend {
            model: model.into(),
            priced,
            ..Spend::default()
        });
        let counted = tokens.unwrap_or_default();
        spend.priced &= priced;
        for (total, more) in [
            (&mut spend.calls, 1),
            (&mut spend.unmetered_calls, tokens.is_none().into()),
            (&mut spend.input_tokens, counted.all_input()),
            (&mut spend.cached_tokens, counted.cache_read),
            (&mut spend.output_tokens, counted.output),
            (&mut spend.tokens, charged.tokens),
            (&mut spend.money_micros, charged.money_micros),
        ] {
            *total = total.saturating_add(more);
        }
    }

    /// Agents try again in silence, so the first of each kind is told at once.
    pub(super) fn note_failure(&self, what: String) {
        let mut all = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(count) = all.get_mut(&what) {
            *count += 1;
        } else if all.len() < MAX_KINDS {
            tracing::warn!("a model call failed: {what}");
            all.insert(what, 1);
        }
    }

    pub fn failures(&self) -> BTreeMap<String, u64> {
        self.failures
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn spend(&self) -> Vec<Spend> {
        self.spend
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .values()
            .cloned()
            .collect()
    }
}
