//! Declares a company's configuration from a file.
//!
//! ```text
//! text --read--> File --plan (against what is there, names to ids)--> Plan --> changes to show
//!                                                                          --> validate, narrow, widen
//! ```
//!
//! Nothing is written until the file and both services have found no fault.

mod bindings;
mod budgets;
mod catalog;
mod changes;
mod config;
mod current;
mod document;
mod fault;
mod file;
mod name;
mod plan;
mod read;

pub use budgets::describe as describe_budget;
pub use changes::{Change, Verb};
pub use current::Current;
pub use document::Document;
pub use fault::{Fault, Faults};
pub use file::{File, schema};
pub use plan::Plan;
pub use read::read;
