//! The interactions service. It keeps cards, which are questions on an issue that a person or an
//! agent answers, and the stream of events that says what happens to them.
//!
//! Imports point one way: `grpc` -> `usecases` -> `store` -> `rules`. `service` wires them up.

mod grpc;
mod rules;
mod service;
mod store;
mod usecases;

pub use service::InteractionsServer;

pub const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_cards.sql"),
    include_str!("../migrations/0002_traces.sql"),
    include_str!("../migrations/0003_quotas.sql"),
];
