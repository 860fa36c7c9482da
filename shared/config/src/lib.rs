//! Reads the files that users write: a repository's [`RepositoryFile`], a user's [`UserFile`], and
//! the [`File`] of `paddock apply`.
//!
//! It also makes a company's configuration match that last one:
//!
//! ```text
//! text --read--> File ---+
//!                        +--Plan::compute--> Plan --> changes to show
//! API --load--> CurrentState                      --> validate, then apply
//! ```
//!
//! Reading and planning are pure. Nothing is written until the file has no errors and the policy
//! and secrets services have both validated the plan.

mod build_keys;
mod change;
mod current;
mod document;
mod error;
mod file;
mod located;
mod names;
mod plan;
mod read;
mod repository_file;
mod translate;
mod user_file;

pub use change::{Change, Verb, describe_budget};
pub use current::CurrentState;
pub use document::{Document, ParsedPolicy};
pub use error::{FileError, FileErrors};
pub use file::{File, schema};
pub use names::{Kind, Names};
pub use plan::{Plan, Undeclared};
pub use read::read;
pub use repository_file::{RepositoryFile, ReviewDefaults};
pub use user_file::{RunDefaults, UserFile};
