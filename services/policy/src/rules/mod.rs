//! Policy's own rules, with no I/O.

pub mod catalog;
pub mod config;
pub mod launch;
pub mod policies;
