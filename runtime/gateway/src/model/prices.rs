//! What tokens cost. No I/O, and only integers.
//!
//! A rate is in millionths of a dollar for a million tokens.

use std::collections::BTreeMap;

use paddock_api::{
    money,
    policy::{Price, Rates},
    runs::Usage,
};

use super::usage::Tokens;

const BUILT_IN: &str = include_str!("prices.txt");
const MILLION: u128 = 1_000_000;
/// The endings of a model's name that only pick a version of it. `9` stands for any digit.
const VERSION_SUFFIXES: [&str; 3] = ["-99999999", "-9999-99-99", "-latest"];

/// The price of each model, by its name.
pub struct Prices(pub BTreeMap<String, Price>);

/// The price that a call to one model is charged at.
pub struct Quote {
    price: Price,
    /// Whether the model has a price. If not, each rate is the highest that any model has.
    pub is_known: bool,
}

impl Prices {
    /// Returns the built-in prices, overridden by the `declared` ones. Only those have ids.
    pub fn new(declared: &[Price]) -> Self {
        let built_in = BUILT_IN.lines().filter_map(parse_price);
        let all = built_in.chain(declared.iter().cloned());
        Self(all.map(|price| (price.name.clone(), price)).collect())
    }

    pub(super) fn quote(&self, model: &str) -> Quote {
        match self.find(model) {
            Some(price) => Quote {
                price: price.clone(),
                is_known: true,
            },
            None => Quote {
                price: self.highest_price(),
                is_known: false,
            },
        }
    }

    fn find(&self, model: &str) -> Option<&Price> {
        if let Some(price) = self.0.get(model) {
            return Some(price);
        }
        self.0.get(without_version(model)?)
    }

    fn highest_price(&self) -> Price {
        let mut highest = Rates::default();
        for price in self.0.values() {
            highest = higher_of_each(highest, price.rates.unwrap_or_default());
            highest = higher_of_each(highest, price.long_rates.unwrap_or_default());
        }
        Price {
            rates: Some(highest),
            ..Price::default()
        }
    }
}

impl Quote {
    /// Returns the model's name in the table of prices, if it is there.
    pub(super) fn model_name(&self) -> Option<&str> {
        self.is_known.then_some(&self.price.name)
    }

    /// Returns the cost of a call that used `tokens`.
    pub(super) fn cost(&self, tokens: Tokens) -> Usage {
        let rates = self.long_rates(tokens.all_input()).or(self.price.rates);
        let rates = rates.unwrap_or_default();
        let money_micros = total_micros(&[
            exact_cost(tokens.input, rates.input),
            exact_cost(tokens.output, rates.output),
            exact_cost(tokens.cache_read, rates.cache_read),
            exact_cost(tokens.cache_write, rates.cache_write),
            exact_cost(tokens.long_cache_write, long_cache_write_rate(rates)),
        ]);
        Usage {
            tokens: tokens.all_input().saturating_add(tokens.output),
            money_micros,
            ..Usage::default()
        }
    }

    /// Returns the most that a call of up to this many tokens can cost, whatever is cached.
    pub(super) fn max_cost(&self, input: u64, output: u64) -> Usage {
        let rates = higher_of_each(
            self.price.rates.unwrap_or_default(),
            self.long_rates(input).unwrap_or_default(),
        );
        let input_rate = long_cache_write_rate(rates)
            .max(rates.input)
            .max(rates.cache_read);
        let money_micros = total_micros(&[
            exact_cost(input, input_rate),
            exact_cost(output, rates.output),
        ]);
        Usage {
            tokens: input.saturating_add(output),
            money_micros,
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
}

/// Parses a line of `prices.txt`, or returns `None` for a comment or a blank line.
fn parse_price(line: &str) -> Option<Price> {
    let words: Vec<_> = line.split_whitespace().collect();
    let mut price = Price {
        name: (*words.first()?).into(),
        rates: Some(parse_rates(words.get(1..5)?)?),
        ..Price::default()
    };
    if let [long_above, long_rates @ ..] = &words[5..] {
        price.long_above = long_above.parse().ok()?;
        price.long_rates = Some(parse_rates(long_rates)?);
    }
    Some(price)
}

fn parse_rates(words: &[&str]) -> Option<Rates> {
    let [input, output, cache_read, cache_write] = words else {
        return None;
    };
    Some(Rates {
        input: money::parse(input).ok()?,
        output: money::parse(output).ok()?,
        cache_read: money::parse(cache_read).ok()?,
        cache_write: money::parse(cache_write).ok()?,
    })
}

/// Returns `model` without the date or the `-latest` at its end, if it has one.
fn without_version(model: &str) -> Option<&str> {
    VERSION_SUFFIXES
        .into_iter()
        .find_map(|pattern| strip_suffix_like(model, pattern))
}

fn strip_suffix_like<'a>(text: &'a str, pattern: &str) -> Option<&'a str> {
    let (rest, suffix) = text.split_at_checked(text.len().checked_sub(pattern.len())?)?;
    for (wanted, found) in pattern.bytes().zip(suffix.bytes()) {
        let is_match = match wanted {
            b'9' => found.is_ascii_digit(),
            _ => found == wanted,
        };
        if !is_match {
            return None;
        }
    }
    Some(rest)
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

/// Adds up results of [`exact_cost`], and rounds up to millionths of a dollar.
fn total_micros(exact_costs: &[u128]) -> u64 {
    let total = exact_costs.iter().copied().fold(0, u128::saturating_add);
    total.div_ceil(MILLION).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The built-in prices, and one for the model `m`.
    fn prices() -> Prices {
        Prices::new(&[parse_price("m 3 15 0.3 3.75 200000 6 22.5 0.6 7.5").unwrap()])
    }

    #[test]
    fn every_line_of_the_table_is_a_price() {
        let lines = BUILT_IN
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        assert_eq!(lines.count(), Prices::new(&[]).0.len());
    }

    #[test]
    fn a_price_covers_dated_names_and_no_others() {
        let prices = prices();
        for model in ["m", "m-20270101", "m-2027-01-01", "m-latest"] {
            assert!(prices.quote(model).is_known, "{model}");
        }
        for model in ["m-pro", "m-2027", "mm", "é-latest2"] {
            assert!(!prices.quote(model).is_known, "{model}");
        }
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
        let cost = prices().quote("m").cost(tokens);
        assert_eq!(cost.money_micros, 3_000 + 1_500 + 3_000 + 7_500 + 6);
    }

    #[test]
    fn all_of_a_long_input_is_charged_at_the_long_rate() {
        let tokens = Tokens {
            input: 200_001,
            ..Tokens::default()
        };
        assert_eq!(prices().quote("m").cost(tokens).money_micros, 1_200_006);
    }

    #[test]
    fn nothing_costs_more_than_was_reserved() {
        let quote = prices().quote("m");
        for input in [1, 200_000, 200_001] {
            let most_expensive = Tokens {
                long_cache_write: input,
                output: 7,
                ..Tokens::default()
            };
            assert_eq!(quote.cost(most_expensive), quote.max_cost(input, 7));
        }
        assert_eq!(quote.max_cost(u64::MAX, u64::MAX).money_micros, u64::MAX);

        let unknown = prices().quote("new");
        assert!(unknown.max_cost(9, 9).money_micros >= quote.max_cost(9, 9).money_micros);
    }
}
