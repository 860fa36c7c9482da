//! What tokens cost. No I/O, and only integers.

use std::collections::BTreeMap;

use paddock_api::{
    money,
    policy::{Price, Rates},
    runs::Usage,
};

use super::usage::Tokens;

const BUILT_IN: &str = include_str!("prices.txt");
const MILLION: u128 = 1_000_000;

/// The built-in prices, and over them the declared ones, which have ids.
pub struct Prices(pub BTreeMap<String, Price>);

/// One model's price.
pub struct Quote {
    price: Price,
    /// If not, it is the highest of each kind that any model has.
    pub is_known: bool,
}

fn built_in(line: &str) -> Option<Price> {
    let rates = |words: &[&str]| {
        let amounts: Vec<_> = words
            .iter()
            .map(|word| money::parse(word).ok())
            .collect::<Option<_>>()?;
        let [input, output, cache_read, cache_write] = amounts.try_into().ok()?;
        Some(Rates {
            input,
            output,
            cache_read,
            cache_write,
        })
    };
    let words: Vec<_> = line.split_whitespace().collect();
    let mut price = Price {
        name: (*words.first()?).into(),
        rates: Some(rates(words.get(1..5)?)?),
        ..Price::default()
    };
    if let Some(above) = words.get(5) {
        price.long_above = above.parse().ok()?;
        price.long_rates = Some(rates(&words[6..])?);
    }
    Some(price)
}

/// `model` without the date or the `latest` at its end.
fn undated(model: &str) -> Option<&str> {
    let is_like = |pattern: &str| {
        let (name, tail) = model.split_at_checked(model.len().checked_sub(pattern.len())?)?;
        let fits = |(wanted, found): (u8, u8)| {
            if wanted == b'9' {
                found.is_ascii_digit()
            } else {
                wanted == found
            }
        };
        pattern.bytes().zip(tail.bytes()).all(fits).then_some(name)
    };
    ["-99999999", "-9999-99-99", "-latest"]
        .into_iter()
        .find_map(is_like)
}

fn highest(all: impl Iterator<Item = Rates>) -> Rates {
    all.fold(Rates::default(), |a, b| Rates {
        input: a.input.max(b.input),
        output: a.output.max(b.output),
        cache_read: a.cache_read.max(b.cache_read),
        cache_write: a.cache_write.max(b.cache_write),
    })
}

impl Prices {
    pub fn new(declared: &[Price]) -> Self {
        let all = BUILT_IN
            .lines()
            .filter_map(built_in)
            .chain(declared.iter().cloned());
        Self(all.map(|price| (price.name.clone(), price)).collect())
    }

    pub(super) fn quote(&self, model: &str) -> Quote {
        let known = self
            .0
            .get(model)
            .or_else(|| self.0.get(undated(model)?))
            .cloned();
        let ceiling = || {
            let rates = self
                .0
                .values()
                .flat_map(|price| price.rates.into_iter().chain(price.long_rates));
            Price {
                rates: Some(highest(rates)),
                ..Price::default()
            }
        };
        Quote {
            is_known: known.is_some(),
            price: known.unwrap_or_else(ceiling),
        }
    }
}

impl Quote {
    pub(super) fn name(&self) -> Option<&str> {
        self.is_known.then_some(&self.price.name)
    }

    fn rates(&self, input: u64) -> impl Iterator<Item = Rates> {
        self.price.rates.into_iter().chain(
            self.price
                .long_rates
                .filter(|_| input > self.price.long_above),
        )
    }

    pub(super) fn cost(&self, tokens: Tokens) -> Usage {
        let rates = self.rates(tokens.all_input()).last().unwrap_or_default();
        let money = total([
            (tokens.input, rates.input),
            (tokens.output, rates.output),
            (tokens.cache_read, rates.cache_read),
            (tokens.cache_write, rates.cache_write),
            (tokens.long_cache_write, long_cache_write(rates)),
        ]);
        Usage {
            tokens: tokens.all_input().saturating_add(tokens.output),
            money_micros: money,
            ..Usage::default()
        }
    }

    /// The most that a call can cost, whatever is cached.
    pub(super) fn most(&self, input: u64, output: u64) -> Usage {
        let rates = highest(self.rates(input));
        let dearest = long_cache_write(rates)
            .max(rates.input)
            .max(rates.cache_read);
        let money_micros = total([(input, dearest), (output, rates.output)]);
        Usage {
            tokens: input.saturating_add(output),
            money_micros,
            ..Usage::default()
        }
    }
}

/// Where writing to a cache costs extra, keeping it for an hour costs twice the input.
fn long_cache_write(rates: Rates) -> u64 {
    if rates.cache_write > rates.input {
        rates.cache_write.max(rates.input.saturating_mul(2))
    } else {
        rates.cache_write
    }
}

/// Rounded up.
fn total<const N: usize>(items: [(u64, u64); N]) -> u64 {
    let exact = items.map(|(tokens, rate)| u128::from(tokens) * u128::from(rate));
    exact
        .into_iter()
        .fold(0, u128::saturating_add)
        .div_ceil(MILLION)
        .try_into()
        .unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prices() -> Prices {
        Prices::new(&[built_in("m 3 15 0.3 3.75 200000 6 22.5 0.6 7.5").unwrap()])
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
        let known = |model| prices().quote(model).is_known;
        assert!(
            ["m", "m-20270101", "m-2027-01-01", "m-latest"]
                .into_iter()
                .all(known)
        );
        assert!(
            !["m-pro", "m-2027", "mm", "é-latest2"]
                .into_iter()
                .any(known)
        );
    }

    #[test]
    fn each_kind_of_token_has_its_rate_and_nothing_costs_more_than_was_reserved() {
        let quote = prices().quote("m");
        let tokens = Tokens {
            input: 1_000,
            output: 100,
            cache_read: 10_000,
            cache_write: 2_000,
            long_cache_write: 1,
        };
        assert_eq!(
            quote.cost(tokens).money_micros,
            3_000 + 1_500 + 3_000 + 7_500 + 6
        );
        assert_eq!(
            quote
                .cost(Tokens {
                    input: 200_001,
                    ..Tokens::default()
                })
                .money_micros,
            1_200_006
        );
        for input in [1, 200_000, 200_001] {
            let dearest = Tokens {
                long_cache_write: input,
                output: 7,
                ..Tokens::default()
            };
            assert_eq!(quote.cost(dearest), quote.most(input, 7));
        }
        assert!(prices().quote("new").most(9, 9).money_micros >= quote.most(9, 9).money_micros);
        assert_eq!(quote.most(u64::MAX, u64::MAX).money_micros, u64::MAX);
    }
}
