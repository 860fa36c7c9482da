//! A run's private copy of a repository, and the load guard.
//!
//! ```text
//! host     Source::open     reads the user's repository, and resolves the commits
//! host     Source::prepare  packs those commits, computes the diff, lists what is withheld
//! sandbox  setup.sh         checks the pack out into /workspace, without the withheld files
//! sandbox  the agent
//! sandbox  closing.sh       turns /workspace into a patch, by metadata that the agent cannot alter
//! ```
//!
//! The host handles only git objects. It never checks out the tree under review, never looks into a
//! used workspace, and never writes to the user's repository, unless they have it apply a patch.
//!
//! ```no_run
//! # async fn example(staging: &std::path::Path, guard: &paddock_workspace::LoadGuard)
//! # -> Result<(), Box<dyn std::error::Error>> {
//! use paddock_sandbox::{Sandbox, SandboxSpec};
//! use paddock_workspace::{SourceRepository, WorkspaceOptions};
//!
//! let source = SourceRepository::open(".".as_ref(), "HEAD", Some("main")).await?;
//! let workspace = source.prepare(staging, guard, WorkspaceOptions::default()).await?;
//! let mut spec = SandboxSpec::new(["touch", "reviewed"]);
//! workspace.configure(&mut spec);
//! let mut started = Sandbox::start(spec).await?;
//! let changes = started.sandbox.wait().await?.closing; // for `WorkspaceChanges::parse`
//! # Ok(()) }
//! ```

mod apply;
pub mod archive;
mod attachments;
mod base;
mod branches;
mod changed_files;
mod changes;
mod error;
mod git;
mod history;
mod layout;
mod listing;
mod load_guard;
mod merge_base;
mod mirror;
mod notes;
mod prepare;
mod provenance;
mod pull;
mod remote_kind;
mod remotes;
mod snapshot;
mod source;
mod staging;
mod submodules;
mod tags;
mod target;
mod tree;
mod workspace;

pub use apply::{PatchTarget, UnsafeWrite};
pub use changed_files::{ChangedFile, FileVersion, changed_files};
pub use changes::{LeftOut, WorkspaceChanges};
pub use error::Error;
pub use listing::{TrackedFile, checked_out_paths};
pub use load_guard::{FileKind, GuardedFile, LoadGuard};
pub use mirror::Mirror;
pub use prepare::WorkspaceOptions;
pub use provenance::Provenance;
pub use snapshot::SnapshotOptions;
pub use source::SourceRepository;
pub use staging::{StagingDir, remove_abandoned};
pub use target::TargetTip;
pub use workspace::Workspace;
