//! Adds up one run's model calls, for the person who started it.
//!
//! This is only a summary. The runs service keeps the count that budgets are checked against.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use paddock_api::runs::Usage;
use serde::{Deserialize, Serialize};

use super::{prices::Quote, usage::Tokens};

/// The most models, and the most kinds of failure, that are counted separately.
const MAX_ENTRIES: usize = 20;

/// The totals of a run's calls to one model.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spend {
    /// The model's name, as the agent spelt it.
    pub model: String,
    /// Whether the model has a price. If not, it was charged like the dearest current model.
    pub priced: bool,
    pub calls: u64,
    /// The calls that reported no usage, and so were charged the most that they can have cost.
    pub unmetered_calls: u64,
    /// All input tokens, including those that were read from a cache or written to one.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// All the tokens that were charged.
    pub tokens: u64,
    pub money_micros: u64,
}

/// One run's totals so far.
#[derive(Default)]
pub struct Meter {
    spend: Mutex<BTreeMap<String, Spend>>,
    failures: Mutex<BTreeMap<String, u64>>,
}

impl Meter {
    /// Adds a call to `model`. `reported` is `None` if the provider did not say what it used.
    pub(super) fn add(&self, model: &str, quote: &Quote, reported: Option<Tokens>, charged: Usage) {
        let mut by_model = lock(&self.spend);
        let model = if by_model.len() < MAX_ENTRIES || by_model.contains_key(model) {
            model
        } else {
            "others"
        };
        let spend = by_model.entry(model.into()).or_insert_with(|| Spend {
            model: model.into(),
            priced: true,
            ..Spend::default()
        });
        spend.priced &= quote.is_priced();
        add_to(&mut spend.calls, 1);
        add_to(&mut spend.tokens, charged.tokens);
        add_to(&mut spend.money_micros, charged.money_micros);
        match reported {
            Some(tokens) => {
                add_to(&mut spend.input_tokens, tokens.all_input());
                add_to(&mut spend.cached_tokens, tokens.cache_read);
                add_to(&mut spend.output_tokens, tokens.output);
            }
            None => add_to(&mut spend.unmetered_calls, 1),
        }
    }

    /// Counts a failed call. The first of each kind is logged, because agents retry silently.
    pub(super) fn add_failure(&self, description: String) {
        let mut failures = lock(&self.failures);
        if let Some(count) = failures.get_mut(&description) {
            *count += 1;
        } else if failures.len() < MAX_ENTRIES {
            tracing::warn!("a model call failed: {description}");
            failures.insert(description, 1);
        }
    }

    pub fn failures(&self) -> BTreeMap<String, u64> {
        lock(&self.failures).clone()
    }

    pub fn spend(&self) -> Vec<Spend> {
        lock(&self.spend).values().cloned().collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn add_to(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn models_past_the_limit_are_added_up_together() {
        let meter = Meter::default();
        let quote = crate::Prices::new(&[]).quote("unknown");
        for number in 0..MAX_ENTRIES + 2 {
            meter.add(&format!("m{number}"), &quote, None, Usage::default());
        }
        let others = meter.spend().pop().unwrap();
        assert_eq!(others.model, "others");
        assert_eq!(others.calls, 2);
        assert_eq!(others.unmetered_calls, 2);
        assert!(!others.priced);
    }
}
