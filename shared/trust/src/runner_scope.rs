//! The companies whose runs a runner may take.

use std::collections::BTreeSet;

use crate::CompanyId;

/// The default serves nobody, which is right for every service but the runner.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunnerScope {
    /// The companies that the key was made for, or else the operator's own.
    pub companies: BTreeSet<CompanyId>,
    /// The key was made for no company in particular, so its holder may name others.
    pub is_open: bool,
}

impl RunnerScope {
    /// Whether the key can ever act for `company`.
    pub fn allows(&self, company: CompanyId) -> bool {
        self.is_open || self.companies.contains(&company)
    }

    /// The companies that a runner serves when its operator has `named` these.
    pub fn served(&self, named: &BTreeSet<CompanyId>) -> BTreeSet<CompanyId> {
        if named.is_empty() {
            return self.companies.clone();
        }
        named
            .iter()
            .copied()
            .filter(|company| self.allows(*company))
            .collect()
    }
}
