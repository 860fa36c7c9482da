//! Who may do what. This crate is pure: no I/O, no clock and no transport.
//!
//! ```text
//! documents --parse--> Policy --resolve--> Resolution --+--> admit   may this run start?
//!                                                       +--> decide  may this caller do that?
//! ```

mod admit;
mod document;
mod ids;
mod own_database;
mod policy;
mod pull_request;
mod reason;
mod resolve;
mod runner_scope;
mod scope;
mod sensitive;
mod standing;
pub mod table;
mod untrusted;
pub mod whatif;

pub use admit::{Binding, EnvOwner, EnvValue, EnvVar, Runtime, Violation, admit};
pub use document::{DocumentError, Parsed, parse_document};
pub use ids::*;
pub use policy::{Boundary, Policy, Preset};
pub use pull_request::is_pull_request_ref;
pub use reason::{Class, Reason, Refusal};
pub use resolve::{Clause, Containment, Denial, Layer, Rank, Resolution, Source, resolve};
pub use runner_scope::RunnerScope;
pub use scope::{Lineage, Scope};
pub use sensitive::is_sensitive;
pub use standing::{
    Actor, ActorKind, BridgeScope, Identity, Role, Run, RunKind, Service, Standing,
};
pub use table::{Action, Case, decide};
pub use untrusted::{Place, Reader};

/// The tool class that lets a contained run have runtime services.
pub const RUNTIME_MANAGE: &str = "runtime.manage";
/// The class of the built-in tools, whose effects stay in the workspace.
pub const WORKSPACE_TOOLS: &str = "workspace";
/// The tool class that lets a contained run download from the hosts that are listed for it.
pub const EGRESS: &str = "egress";
/// The tool class that lets a contained run's set-up, but not its agent, download from public
/// registries.
pub const REGISTRIES: &str = "registries";
