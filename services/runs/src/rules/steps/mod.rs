//! How a step is decided.
//!
//! ```text
//! proposal ---> judge --------> gate ----------------------------------> finish
//! canonical     permitted?      halted? key seen? approved? in budget?   charge, keep the result
//! ```
//!
//! [`judge`] needs only policy's tools and rules, so it runs before any lock is taken. [`gate`] and
//! [`finish`] change the run and its accounts, so they run in the transaction that locks those.

pub mod finish;
pub mod gate;
mod guardrails;
pub mod judge;
mod manifest;
mod proposal;
mod rulings;
mod step;

pub use proposal::Proposal;
pub use step::{APPROVAL_LASTS, Step, StepCaller, StepDetails, StepKey, StepLookup, StepRef};
