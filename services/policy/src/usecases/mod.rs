//! What the policy service does. Use cases own the transactions and the calls to the identity
//! provider.

pub mod access;
pub mod authority;
pub mod bootstrap;
pub mod config;
pub mod explain;
pub mod grants;
pub mod issues;
pub mod launch;
pub mod sessions;
pub mod signing;
mod standings;
pub mod targets;
pub mod tools;
