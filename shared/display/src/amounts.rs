//! Formats the amounts that budgets count: steps, tokens, tool cost, money and time.

use std::{fmt, time::Duration};

use paddock_api::{
    Time, money,
    runs::{Limits, Usage},
};
use prost_types::Timestamp;

/// Returns the milliseconds from one time to another, or 0 if either is missing.
pub fn millis_between(from: Option<Timestamp>, to: Option<Timestamp>) -> u64 {
    let (Some(from), Some(to)) = (from, to) else {
        return 0;
    };
    let elapsed = Time::from(to).since(from.into());
    elapsed.as_millis().try_into().unwrap_or(0)
}

/// Formats a duration in whole seconds, or in milliseconds if it is less than one second.
pub fn time(millis: u64) -> String {
    let duration = if millis < 1_000 {
        Duration::from_millis(millis)
    } else {
        Duration::from_secs(millis / 1_000)
    };
    humantime::format_duration(duration).to_string()
}

/// Formats a count with its noun, as in "1 card" and "2 cards".
pub(crate) fn plural(count: u64, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

/// Lists the amounts in `usage` that are not zero.
pub fn describe(usage: Option<Usage>) -> String {
    let usage = usage.unwrap_or_default();
    let mut parts = Vec::new();
    if usage.steps > 0 {
        parts.push(plural(usage.steps, "step"));
    }
    if usage.tokens > 0 {
        parts.push(format!("{} tokens", usage.tokens));
    }
    if usage.tool_cost > 0 {
        parts.push(format!("tool cost {}", usage.tool_cost));
    }
    if usage.money_micros > 0 {
        parts.push(format!("money {}", money::show(usage.money_micros)));
    }
    if usage.time_millis > 0 {
        parts.push(time(usage.time_millis));
    }
    if parts.is_empty() {
        return "nothing".into();
    }
    parts.join(", ")
}

/// One amount that a budget counts, with its limit. It displays as "3" or "3 of 10".
pub struct Gauge {
    pub name: &'static str,
    pub spent: u64,
    pub limit: Option<u64>,
    format: fn(u64) -> String,
}

impl fmt::Display for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&(self.format)(self.spent))?;
        if let Some(limit) = self.limit {
            write!(f, " of {}", (self.format)(limit))?;
        }
        Ok(())
    }
}

/// Pairs each amount that was spent with its limit.
pub fn gauges(spent: Usage, limits: Limits) -> [Gauge; 5] {
    [
        Gauge {
            name: "steps",
            spent: spent.steps,
            limit: limits.steps,
            format: count,
        },
        Gauge {
            name: "tokens",
            spent: spent.tokens,
            limit: limits.tokens,
            format: count,
        },
        Gauge {
            name: "tool cost",
            spent: spent.tool_cost,
            limit: limits.tool_cost,
            format: count,
        },
        Gauge {
            name: "money",
            spent: spent.money_micros,
            limit: limits.money_micros,
            format: money::show,
        },
        Gauge {
            name: "time",
            spent: spent.time_millis,
            limit: limits.time_millis,
            format: time,
        },
    ]
}

fn count(count: u64) -> String {
    count.to_string()
}

/// Lists every amount that was spent, each against its limit if it has one.
pub fn against(spent: Usage, limits: Limits) -> String {
    gauges(spent, limits)
        .map(|gauge| format!("{} {gauge}", gauge.name))
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_milliseconds_only_below_one_second() {
        assert_eq!(time(999), "999ms");
        assert_eq!(time(61_999), "1m 1s");
    }

    #[test]
    fn amounts_of_zero_are_left_out() {
        assert_eq!(describe(None), "nothing");
        let usage = Usage {
            steps: 1,
            tool_cost: 4,
            ..Usage::default()
        };
        assert_eq!(describe(Some(usage)), "1 step, tool cost 4");
    }

    #[test]
    fn a_gauge_shows_its_limit_if_it_has_one() {
        let spent = Usage {
            steps: 3,
            tokens: 70,
            ..Usage::default()
        };
        let limits = Limits {
            steps: Some(10),
            ..Limits::default()
        };
        let [steps, tokens, ..] = gauges(spent, limits);
        assert_eq!(steps.to_string(), "3 of 10");
        assert_eq!(tokens.to_string(), "70");
    }
}
