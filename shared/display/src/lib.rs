//! The sentences about runs, steps, issues and budgets that the CLI and the console share.
//!
//! Every function is pure: it takes API messages and returns text. The words are Paddock's own. A
//! result that also holds an agent's text says so.

pub mod amounts;
pub mod dependencies;
pub mod issue;
pub mod patch;
pub mod run;
pub mod setup;
pub mod step;
pub mod timeline;
