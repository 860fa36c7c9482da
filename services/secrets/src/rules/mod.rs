//! The domain types and pure decisions of secrets: what makes a binding valid, which bindings apply
//! to a run, and how a version is encrypted. Nothing here does I/O.

mod bindings;
mod envelope;
mod secret;
mod uses;

pub use bindings::{BindingSpec, targets_of};
pub use envelope::{Envelope, MasterKeyUsage, SealedVersion, VersionRef, unreadable};
pub use secret::{NewSecret, Secret, SecretRef};
pub use uses::{
    AccessRecordFilter, BrokeredBinding, BrokeredRequest, FetchByName, ResolvedBinding, RunTargets,
    SecretUse,
};
