//! The built-in table of prices, and the other names under which a model is found in it.

use std::{collections::BTreeMap, sync::LazyLock};

use paddock_api::{
    money,
    policy::{Price, Rates},
};

const TEXT: &str = include_str!("table.txt");
/// The endings of a model's name that only pick a version of it. `9` stands for any digit.
const VERSION_SUFFIXES: [&str; 4] = ["-99999999", "@99999999", "-9999-99-99", "-latest"];
/// Routers put these before the names of models that only their maker sells.
const MAKER_PREFIXES: [&str; 5] = ["anthropic/", "openai/", "google/", "gemini/", "models/"];

/// A model in the built-in table.
pub struct BuiltIn {
    pub price: Price,
    /// The most tokens that it writes in one answer.
    pub max_output: u64,
}

pub static BUILT_IN: LazyLock<BTreeMap<String, BuiltIn>> = LazyLock::new(|| {
    let models = TEXT.lines().filter_map(parse_line);
    models
        .map(|model| (model.price.name.clone(), model))
        .collect()
});

/// Parses a line of the table, or returns `None` for a comment.
pub fn parse_line(line: &str) -> Option<BuiltIn> {
    let words: Vec<_> = line.split_whitespace().collect();
    let [name, window, max_output, rates @ ..] = &words[..] else {
        return None;
    };
    let (usual, long) = rates.split_at_checked(4)?;
    let mut price = Price {
        name: (*name).into(),
        rates: Some(parse_rates(usual)?),
        context_window: window.parse().ok()?,
        ..Price::default()
    };
    if let [long_above, long_rates @ ..] = long {
        price.long_above = long_above.parse().ok()?;
        price.long_rates = Some(parse_rates(long_rates)?);
    }
    Some(BuiltIn {
        price,
        max_output: max_output.parse().ok()?,
    })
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

/// Returns `model`, and then the name that it is a version of.
pub fn with_versions(model: &str) -> impl Iterator<Item = &str> {
    let mut patterns = VERSION_SUFFIXES.into_iter();
    let unversioned = patterns.find_map(|pattern| strip_suffix_like(model, pattern));
    std::iter::once(model).chain(unversioned)
}

/// Returns the names that a router or a cloud may mean by `model`, with the likeliest first.
pub fn makers_names(model: &str) -> Vec<String> {
    let mut names = Vec::new();
    if let Some((arn, id)) = model.split_once('/')
        && (arn.ends_with(":inference-profile") || arn.ends_with(":foundation-model"))
    {
        names.push(id.to_owned());
    }
    let mut prefixes = MAKER_PREFIXES.into_iter();
    if let Some(bare) = prefixes.find_map(|prefix| model.strip_prefix(prefix)) {
        names.push(bare.to_owned());
        names.push(bare.replace('.', "-"));
    }
    names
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_table_is_a_price() {
        let lines = TEXT.lines().filter(|line| !line.starts_with('#'));
        assert_eq!(lines.count(), BUILT_IN.len());
    }
}
