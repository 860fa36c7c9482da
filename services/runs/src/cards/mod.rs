//! Keeps runs and interactions in step. Runs follows the endings of cards, and tells of those that must expire.

mod follow;
pub mod outbox;
mod tasks;
