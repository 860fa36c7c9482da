//! What budgets count.

use std::time::Duration;

use paddock_api::{
    money,
    runs::{Limits, Usage},
};

/// To the second, unless it is less than one.
pub fn time(millis: u64) -> String {
    humantime::format_duration(Duration::from_millis(if millis < 1_000 {
        millis
    } else {
        millis / 1_000 * 1_000
    }))
    .to_string()
}

/// The amounts that are not zero.
pub fn describe(usage: Option<Usage>) -> String {
    let Usage {
        steps,
        tokens,
        tool_cost,
        money_micros,
        time_millis,
    } = usage.unwrap_or_default();
    let parts = [
        (
            steps,
            format!("{steps} step{}", if steps == 1 { "" } else { "s" }),
        ),
        (tokens, format!("{tokens} tokens")),
        (tool_cost, format!("tool cost {tool_cost}")),
        (money_micros, format!("money {}", money::show(money_micros))),
        (time_millis, time(time_millis)),
    ];
    let said: Vec<_> = parts
        .into_iter()
        .filter(|(amount, _)| *amount > 0)
        .map(|(_, words)| words)
        .collect();
    if said.is_empty() {
        "nothing".into()
    } else {
        said.join(", ")
    }
}

/// One of the things that are counted.
pub struct Gauge {
    pub name: &'static str,
    pub spent: u64,
    pub limit: Option<u64>,
    pub show: fn(u64) -> String,
}

impl std::fmt::Display for Gauge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&(self.show)(self.spent))?;
        self.limit
            .map_or(Ok(()), |limit| write!(f, " of {}", (self.show)(limit)))
    }
}

pub fn gauges(spent: Usage, limits: Limits) -> [Gauge; 5] {
    let count: fn(u64) -> String = |count| count.to_string();
    let amounts = [
        ("steps", spent.steps, limits.steps, count),
        ("tokens", spent.tokens, limits.tokens, count),
        ("tool cost", spent.tool_cost, limits.tool_cost, count),
        (
            "money",
            spent.money_micros,
            limits.money_micros,
            money::show,
        ),
        ("time", spent.time_millis, limits.time_millis, time),
    ];
    amounts.map(|(name, spent, limit, show)| Gauge {
        name,
        spent,
        limit,
        show,
    })
}

/// What was spent, with each limit that it has.
pub fn against(spent: Usage, limits: Limits) -> String {
    gauges(spent, limits)
        .map(|gauge| format!("{} {gauge}", gauge.name))
        .join(", ")
}
