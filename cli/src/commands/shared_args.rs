//! Groups of arguments that several commands take.

use paddock_api::{money, runs::Usage};

// Makes a write safe to retry.
#[derive(clap::Args)]
pub struct Idempotency {
    /// Makes the command safe to retry: a repeat with the same id takes effect only once
    #[arg(long, value_name = "TEXT", default_value = "")]
    #[arg(hide_default_value = true, hide_short_help = true)]
    pub request_id: String,
}

// Makes a write conditional.
#[derive(clap::Args)]
pub struct Precondition {
    /// Fail unless the thing that you are changing still has this etag
    #[arg(long, default_value = "")]
    #[arg(hide_default_value = true, hide_short_help = true)]
    pub etag: String,
}

// Amounts of tokens and money.
#[derive(clap::Args, Clone, Copy)]
pub struct AmountArgs {
    /// A number of model tokens
    #[arg(long, value_name = "N")]
    pub tokens: Option<u64>,
    /// An amount of money, such as 0.25
    #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
    pub money: Option<u64>,
}

impl AmountArgs {
    /// Returns `None` if neither amount was given.
    pub fn usage(self) -> Option<Usage> {
        if self.tokens.is_none() && self.money.is_none() {
            return None;
        }
        Some(Usage {
            tokens: self.tokens.unwrap_or_default(),
            money_micros: self.money.unwrap_or_default(),
            ..Usage::default()
        })
    }
}
