//! The runs service: issues, the runs that work on them, their steps and budgets, and quarantine.
//!
//! It has four layers, and imports point one way only. `service.rs` wires them up.
//!
//! ```text
//! grpc/       splits a call, checks it, parses its fields, and calls a use case
//!   |
//! usecases/   owns the transactions, and the calls to other services
//!   |
//! store/      has all the SQL, and the types that prove a lock (store/locks.rs)
//!   |
//! rules/      has the domain types and the decisions, with no I/O
//! ```
//!
//! A step goes through them like this:
//!
//! | What happens                               | Where                        |
//! |--------------------------------------------|------------------------------|
//! | It arrives, and its caller is checked      | `grpc/steps.rs`              |
//! | It is **judged** by tools and guardrails   | `rules/steps/judge.rs`       |
//! | It is **batched** with its company's steps | `usecases/steps/batch.rs`    |
//! | It is **decided** by key, approval, budget | `rules/steps/gate.rs`        |
//! | It is **stored**, with its accounts        | `store/{steps,accounts}.rs`  |
//! | Its card is opened, and its caller waits   | `usecases/steps/begin.rs`    |
//!
//! What follows from a change to an issue is decided in `rules/issues/transition.rs`, and carried
//! out in `usecases/graph.rs`. Whatever bears on trust goes to policy first, and is committed here
//! second.
//!
//! To add an RPC, copy `PutDocument`. It is in the file `documents.rs` of each layer.

mod grpc;
mod rules;
mod service;
mod store;
mod usecases;

pub use service::RunsServer;

/// The service's own migrations, in order. One that has been released is never edited.
pub const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_runs.sql"),
    include_str!("../migrations/0002_reviews.sql"),
    include_str!("../migrations/0003_trees.sql"),
    include_str!("../migrations/0004_remote.sql"),
    include_str!("../migrations/0005_notices.sql"),
    include_str!("../migrations/0006_quotas.sql"),
    include_str!("../migrations/0007_review_records.sql"),
];
