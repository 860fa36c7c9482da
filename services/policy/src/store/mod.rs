//! All of the policy service's SQL. Rows become domain types here, and use cases own transactions.
//!
//! A function that changes what a caller's standing is read from records that in the
//! [change log](changes) itself. The exception is [`resources`], whose caller records a whole apply
//! at once.

pub mod changes;
pub mod companies;
pub mod grants;
pub mod issues;
pub mod keys;
pub mod people;
pub mod policies;
pub mod resources;
pub mod sessions;
pub mod signing_keys;
pub mod targets;
