//! What the service does: the transactions, and the calls to other services.
//!
//! A use case gets a permit from its handler, asks [`crate::rules`] what to do, and has
//! [`crate::store`] do it. It never calls another service while it holds a transaction. One that
//! answers a request with a request id also builds the response, which commits with the change.
//!
//! There is no import cycle among the modules. Each uses only those in the rows below its own:
//!
//! ```text
//! sweep  dispatch  repairs
//! liveness  budgets  steps  quarantine  documents
//! runs  issues
//! watchdogs  comments  cards  webhooks  gauges
//! graph  locking
//! wakes  inbox
//! queue  context  text
//! outbox
//! ```

pub mod budgets;
pub mod cards;
pub mod comments;
mod context;
pub mod dispatch;
pub mod documents;
pub mod gauges;
mod graph;
mod inbox;
pub mod issues;
mod liveness;
mod locking;
mod outbox;
pub mod quarantine;
mod queue;
pub mod repairs;
pub mod runs;
pub mod steps;
pub mod sweep;
mod text;
pub mod wakes;
pub mod watchdogs;
pub mod webhooks;

pub use context::Context;
