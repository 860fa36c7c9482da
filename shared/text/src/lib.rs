//! Makes untrusted text safe to show, and masks secret values in it.
//!
//! [`inert`] and [`SecretValues::mask`] work on whole values. [`OutputFilter`] does both to a live
//! stream:
//!
//! ```text
//! bytes -> mask -> decode UTF-8 -> drop escape sequences -> make inert -> mask again
//! ```
//!
//! Masking catches accidents. A program that holds a secret can always encode it some other way.

mod escapes;
mod filter;
mod inert;
mod secrets;
mod terminal;

pub use filter::OutputFilter;
pub use inert::{inert, inert_line};
pub use secrets::{Masker, SecretValues};
