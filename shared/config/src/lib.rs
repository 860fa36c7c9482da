//! Makes a company's configuration match a file, for `paddock apply`.
//!
//! ```text
//! text --read--> File ---+
//!                        +--Plan::compute--> Plan --> changes to show
//! API --load--> CurrentState                      --> validate, then apply
//! ```
//!
//! Reading and planning are pure. Nothing is written until the file has no errors and the policy
//! and secrets services have both validated the plan.

mod change;
mod current;
mod document;
mod error;
mod file;
mod located;
mod names;
mod plan;
mod read;
mod translate;

pub use change::{Change, Verb, describe_budget};
pub use current::CurrentState;
pub use document::{Document, ParsedPolicy};
pub use error::{FileError, FileErrors};
pub use file::{File, schema};
pub use names::{Kind, Names};
pub use plan::{Plan, Undeclared};
pub use read::read;
