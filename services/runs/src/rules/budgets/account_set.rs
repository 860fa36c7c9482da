//! The accounts of all the runs whose steps share one transaction.

use std::collections::BTreeMap;

use paddock_api::runs::Payer;

use super::{account::Account, ledger::Ledger};

/// Accounts by their payers' ids.
#[derive(Default)]
pub struct AccountSet(BTreeMap<String, Account>);

impl AccountSet {
    /// A copy of the accounts of `payers`. Changes to it count only after [`AccountSet::update`].
    pub fn ledger_of(&self, payers: &[Payer]) -> Ledger {
        let accounts = payers.iter().filter_map(|payer| self.0.get(&payer.id));
        Ledger::new(accounts.cloned().collect())
    }

    pub fn update(&mut self, ledger: Ledger) {
        for account in ledger.accounts {
            self.0.insert(account.payer().id, account);
        }
    }

    pub fn into_ledger(self) -> Ledger {
        Ledger {
            accounts: self.0.into_values().collect(),
        }
    }
}
