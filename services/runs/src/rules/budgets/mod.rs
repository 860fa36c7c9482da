//! The arithmetic of budgets: limits, what has been spent, and what is reserved. It uses only
//! integers, and they saturate.

mod account;
mod account_set;
pub mod amounts;
mod ledger;

pub use account::Account;
pub use account_set::AccountSet;
pub use ledger::Ledger;
use paddock_api::runs::{Level, Payer};

/// The owner of an account.
pub fn payer(level: Level, id: impl ToString) -> Payer {
    Payer {
        level: level.into(),
        id: id.to_string(),
    }
}
