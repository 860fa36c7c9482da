//! What the secrets service does. Use cases own the transactions, and the calls to policy and to
//! the providers.

pub mod access_records;
pub mod bindings;
pub mod master_key;
mod release;
pub mod secrets;
mod use_batch;

pub use release::SecretReleaser;
pub use secrets::SecretWriter;
