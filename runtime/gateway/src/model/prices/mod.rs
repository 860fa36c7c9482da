//! What tokens cost. No I/O, and only integers.
//!
//! A rate is in millionths of a dollar for a million tokens.

mod table;

use std::collections::BTreeMap;

use paddock_api::{
    policy::{Price, Rates},
    runs::Usage,
};

use self::table::{BUILT_IN, BuiltIn};
use super::usage::Tokens;

const MILLION: u128 = 1_000_000;
/// No model reads more, so this is the context window of a model whose own is not known.
const LARGEST_WINDOW: u64 = 2_000_000;
/// The window that a request can ask of some Claude models, in place of their usual one.
const EXTENDED_WINDOW: u64 = 1_000_000;
/// A model with no price is charged like the dearest current one, or like a dearer declared one.
const UNPRICED_RATES: Rates = Rates {
    input: 60_000_000,
    output: 270_000_000,
    cache_read: 60_000_000,
    cache_write: 60_000_000,
};
/// The most input that the dearest model can charge for.
const UNPRICED_INPUT: u64 = 1_050_000;

/// The prices that apply to one company: those that it has declared, and the built-in ones.
pub struct Prices {
    declared: BTreeMap<String, Price>,
}

/// Where the price of a call comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriceSource {
    Declared,
    BuiltIn,
    /// The model has no price, and is charged [`UNPRICED_RATES`].
    Fallback,
}

/// The dearest cache that a call's input can be written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    None,
    Short,
    /// One that lasts for an hour.
    Long,
}

/// The price that a call to one model is charged at, and the model's limits.
pub struct Quote {
    price: Price,
    pub source: PriceSource,
    pub context_window: u64,
    pub max_output: Option<u64>,
}

impl Prices {
    pub fn new(declared: &[Price]) -> Self {
        let by_name = declared
            .iter()
            .map(|price| (price.name.clone(), price.clone()));
        Self {
            declared: by_name.collect(),
        }
    }

    /// Returns every price, in the order of their names. Only the declared ones have ids.
    pub fn all(&self) -> Vec<Price> {
        let mut all = self.declared.clone();
        for (name, model) in BUILT_IN.iter() {
            all.entry(name.clone())
                .or_insert_with(|| model.price.clone());
        }
        all.into_values().collect()
    }

    pub(super) fn quote(&self, model: &str) -> Quote {
        let declared = table::with_versions(model).find_map(|name| self.declared.get(name));
        let built_in = find_built_in(model);
        let (price, source) = match (declared, built_in) {
            (Some(price), _) => (price.clone(), PriceSource::Declared),
            (None, Some(model)) => (model.price.clone(), PriceSource::BuiltIn),
            (None, None) => (self.fallback_price(), PriceSource::Fallback),
        };
        let context_window = match (price.context_window, built_in) {
            (0, Some(model)) => model.price.context_window,
            (0, None) => LARGEST_WINDOW,
            (window, _) => window,
        };
        Quote {
            price,
            source,
            context_window,
            max_output: built_in.map(|model| model.max_output),
        }
    }

    fn fallback_price(&self) -> Price {
        let mut highest = UNPRICED_RATES;
        for price in self.declared.values() {
            highest = higher_of_each(highest, price.rates.unwrap_or_default());
            highest = higher_of_each(highest, price.long_rates.unwrap_or_default());
        }
        Price {
            rates: Some(highest),
            ..Price::default()
        }
    }
}

fn find_built_in(model: &str) -> Option<&'static BuiltIn> {
    let find = |name: &str| table::with_versions(name).find_map(|name| BUILT_IN.get(name));
    find(model).or_else(|| {
        table::makers_names(model)
            .iter()
            .find_map(|name| find(name))
    })
}

impl Quote {
    pub(super) fn is_priced(&self) -> bool {
        self.source != PriceSource::Fallback
    }

    /// Returns the model's name in the table of prices, if it is there.
    pub(super) fn model_name(&self) -> Option<&str> {
        self.is_priced().then_some(&self.price.name)
    }

    pub(super) fn extend_context_window(&mut self) {
        self.context_window = self.context_window.max(EXTENDED_WINDOW);
    }

    /// Returns the cost of a call that used `tokens`, of which one pass read `longest_input`.
    pub(super) fn cost(&self, tokens: Tokens, longest_input: u64) -> Usage {
        let rates = self.long_rates(longest_input).or(self.price.rates);
        let rates = rates.unwrap_or_default();
        let input_costs = [
            exact_cost(tokens.input, rates.input),
            exact_cost(tokens.cache_read, rates.cache_read),
            exact_cost(tokens.cache_write, rates.cache_write),
            exact_cost(tokens.long_cache_write, long_cache_write_rate(rates)),
        ];
        let input_cost = input_costs.into_iter().fold(0, u128::saturating_add);
        Usage {
            tokens: tokens.all_input().saturating_add(tokens.output),
            money_micros: self.total_micros(input_cost, exact_cost(tokens.output, rates.output)),
            ..Usage::default()
        }
    }

    /// Returns the most that a call of up to this many tokens can cost.
    pub(super) fn max_cost(&self, input: u64, output: u64, caching: Caching) -> Usage {
        let rates = higher_of_each(
            self.price.rates.unwrap_or_default(),
            self.long_rates(input).unwrap_or_default(),
        );
        let write_rate = match caching {
            Caching::None => 0,
            Caching::Short => rates.cache_write,
            Caching::Long => long_cache_write_rate(rates),
        };
        let input_cost = exact_cost(input, write_rate.max(rates.input).max(rates.cache_read));
        Usage {
            tokens: input.saturating_add(output),
            money_micros: self.total_micros(input_cost, exact_cost(output, rates.output)),
            ..Usage::default()
        }
    }

    /// Returns the rates for long inputs, if the model has them and `input` is long enough.
    fn long_rates(&self, input: u64) -> Option<Rates> {
        if input > self.price.long_above {
            self.price.long_rates
        } else {
            None
        }
    }

    /// Adds up two results of [`exact_cost`], and rounds up to millionths of a dollar.
    fn total_micros(&self, mut input_cost: u128, output_cost: u128) -> u64 {
        if !self.is_priced() {
            let rate = self.price.rates.unwrap_or_default().input;
            input_cost = input_cost.min(exact_cost(UNPRICED_INPUT, rate));
        }
        let total = input_cost.saturating_add(output_cost);
        total.div_ceil(MILLION).try_into().unwrap_or(u64::MAX)
    }
}

fn higher_of_each(a: Rates, b: Rates) -> Rates {
    Rates {
        input: a.input.max(b.input),
        output: a.output.max(b.output),
        cache_read: a.cache_read.max(b.cache_read),
        cache_write: a.cache_write.max(b.cache_write),
    }
}

/// Returns the rate for writing to a cache that lasts for an hour.
///
/// Where writing to a cache costs extra at all, that costs twice the rate for input.
fn long_cache_write_rate(rates: Rates) -> u64 {
    if rates.cache_write > rates.input {
        rates.cache_write.max(rates.input.saturating_mul(2))
    } else {
        rates.cache_write
    }
}

/// Returns the cost of `tokens` at `rate`, multiplied by a million so that nothing is rounded.
fn exact_cost(tokens: u64, rate: u64) -> u128 {
    u128::from(tokens) * u128::from(rate)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The built-in prices, and one for the model `m`.
    fn prices() -> Prices {
        let line = "m 0 0 3 15 0.3 3.75 200000 6 22.5 0.6 7.5";
        Prices::new(&[table::parse_line(line).unwrap().price])
    }

    fn cost_of_m(tokens: Tokens) -> Usage {
        prices().quote("m").cost(tokens, tokens.all_input())
    }

    #[test]
    fn a_price_covers_dated_names_and_no_others() {
        let prices = prices();
        for model in ["m", "m-20270101", "m@20270101", "m-2027-01-01", "m-latest"] {
            assert!(prices.quote(model).is_priced(), "{model}");
        }
        for model in ["m-pro", "m-2027", "mm", "é-latest2", "openai/m", "other/o3"] {
            assert!(!prices.quote(model).is_priced(), "{model}");
        }
    }

    #[test]
    fn common_models_have_a_price_under_the_names_that_routers_and_clouds_use() {
        let profile = "arn:aws:bedrock:r:1:inference-profile/us.anthropic.claude-sonnet-4-6";
        for model in [
            "gpt-5",
            "o3",
            "openai/o3",
            "gemini-2.5-pro",
            "google/gemini-2.5-flash",
            "anthropic/claude-sonnet-4-5",
            "claude-sonnet-4-5@20250929",
            profile,
        ] {
            assert_eq!(
                prices().quote(model).source,
                PriceSource::BuiltIn,
                "{model}"
            );
        }
    }

    #[test]
    fn a_declared_price_comes_before_a_built_in_one_for_a_dated_name() {
        let free = table::parse_line("gpt-4o 0 0 0 0 0 0").unwrap().price;
        let quote = Prices::new(&[free]).quote("gpt-4o-2024-08-06");
        assert_eq!(quote.source, PriceSource::Declared);
        assert_eq!(quote.context_window, 128_000);
    }

    #[test]
    fn each_kind_of_token_has_its_rate() {
        let tokens = Tokens {
            input: 1_000,
            output: 100,
            cache_read: 10_000,
            cache_write: 2_000,
            long_cache_write: 1,
        };
        let expected = 3_000 + 1_500 + 3_000 + 7_500 + 6;
        assert_eq!(cost_of_m(tokens).money_micros, expected);
    }

    #[test]
    fn all_of_a_long_input_is_charged_at_the_long_rate() {
        let tokens = Tokens {
            input: 200_001,
            ..Tokens::default()
        };
        assert_eq!(cost_of_m(tokens).money_micros, 1_200_006);
    }

    #[test]
    fn nothing_costs_more_than_was_reserved() {
        for model in ["m", "unpriced"] {
            let quote = prices().quote(model);
            for input in [1, 200_000, 200_001, LARGEST_WINDOW] {
                let most_expensive = Tokens {
                    long_cache_write: input,
                    output: 7,
                    ..Tokens::default()
                };
                let reserved = quote.max_cost(input, 7, Caching::Long);
                assert_eq!(quote.cost(most_expensive, input), reserved);
            }
            let boundless = quote.max_cost(u64::MAX, u64::MAX, Caching::Long);
            assert_eq!(boundless.money_micros, u64::MAX);
        }
    }
}
