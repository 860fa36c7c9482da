//! Budget amounts on the command line.

use paddock_api::{money, runs::Usage};

// The tokens and money of one step.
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
