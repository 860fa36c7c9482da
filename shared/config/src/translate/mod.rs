//! Translates what a file declares into the API's messages, with ids in place of names.

pub mod bindings;
pub mod budgets;
pub mod catalog;
mod config;

pub use config::ConfigTranslator;
