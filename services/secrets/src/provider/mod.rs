//! Where values are kept: sealed in the database, or in Vault.

mod envelope;
mod vault;

pub use envelope::{Envelope, MASTER_KEY, MasterKeys, Place};
pub use vault::{Vault, VaultSettings};
