//! One module for each page.

pub mod audit;
mod card_forms;
pub mod cards;
mod findings;
pub mod inbox;
pub mod issues;
pub mod policy;
pub mod quarantine;
pub mod run;
pub mod runs;
pub mod secrets;
pub mod spend;
mod timeline;
