//! All of the secrets service's SQL. Rows become domain types here, and use cases own transactions.

pub mod access_records;
pub mod bindings;
pub mod master_keys;
pub mod secrets;
pub mod versions;
