//! What lets an agent build and test a repository.
//!
//! ```text
//! .paddock.yaml, from the tip of the branch that the change is for          `repository`
//!   |
//!   v
//! set-up on that commit, in a sandbox with the registries                   `inside`
//!   |  what it left, as a tar stream
//!   v
//! a snapshot on the host, without what the load guard withholds             `snapshot`, `cache`
//!   |  if the change alters the inputs: set-up again, into a snapshot that is not kept
//!   v
//! the agent's sandbox: the snapshot, the change on top, and the services    `services`
//! ```
//!
//! This crate has the parts. `paddock_launch` starts the sandboxes, in that order.

mod cache;
pub mod detect;
mod inputs;
pub mod inside;
mod repository;
pub mod services;
mod snapshot;
mod toolchain;
mod user_config;

pub use cache::{CacheEntry, CacheKey, EntryLabel, SetupCache};
pub use inputs::InputsDigest;
pub use repository::{FILE_NAME, FileOrigin, RepositoryBuild, TrustedCommit};
pub use snapshot::{Snapshot, SnapshotDraft};
pub use toolchain::toolchain_programs;
pub use user_config::UserConfig;
