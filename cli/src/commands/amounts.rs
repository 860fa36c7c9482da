//! Budget amounts on the command line and on the screen.

use std::time::Duration;

use paddock_api::{money, runs::Usage};

/// The tokens and money of one step.
#[derive(clap::Args, Clone, Copy)]
pub struct Spend {
    #[arg(long, value_name = "N")]
    pub tokens: Option<u64>,
    #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
    pub money: Option<u64>,
}

impl Spend {
    pub fn usage(self) -> Option<Usage> {
        let usage = Usage {
            tokens: self.tokens.unwrap_or_default(),
            money_micros: self.money.unwrap_or_default(),
            ..Usage::default()
        };
        self.tokens.or(self.money).map(|_| usage)
    }
}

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
    let Usage { steps, tokens, tool_cost, money_micros, time_millis } = usage.unwrap_or_default();
    let parts = [
        (steps, format!("{steps} step{}", if steps == 1 { "" } else { "s" })),
        (tokens, format!("{tokens} tokens")),
        (tool_cost, format!("tool cost {tool_cost}")),
        (money_micros, format!("money {}", money::show(money_micros))),
        (time_millis, time(time_millis)),
    ];
    let said: Vec<_> = parts.into_iter().filter(|(amount, _)| *amount > 0).map(|(_, words)| words).collect();
    if said.is_empty() { "nothing".into() } else { said.join(", ") }
}
