//! The domain types and pure decisions of the policy service. Nothing here does I/O.
//!
//! The resolver and the decision table are in `paddock_trust`. These modules check what may be
//! stored, and prepare their inputs.

pub mod catalog;
pub mod config;
mod dependencies;
mod grants;
mod issues;
mod keys;
mod launch;
mod people;
pub mod policies;
pub mod questions;
mod resource;
pub mod sessions;

pub use dependencies::Dependencies;
pub use grants::{Grant, GrantParties, Inheritance, LiveGrant, NewGrant, parse_lease, run_ended};
pub use issues::{IssuePolicy, NewIssue};
pub use keys::{ApiKey, KeyCredential, KeyOwner, KeyStatus, NewKey, SigningKey, token_digest};
pub use launch::{LaunchInputs, RunConfig};
pub use people::{Company, FIRST_ADMIN, Person, PersonRef, PersonSpec, Tenancy};
pub use resource::{ConfigSpec, Resource, ResourceSpec, StoredResource};
