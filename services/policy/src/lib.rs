//! The policy service. It owns every fact that decides trust: identities, policies, each issue's
//! lineage and each run's grant. The other services ask it about every caller.
//!
//! Imports point one way: `grpc` -> `usecases` -> `store` -> `rules`. `service` wires them up. The
//! use cases also call `oidc`, which talks to an identity provider, and `tokens`, which signs and
//! verifies run tokens.

mod grpc;
mod oidc;
mod rules;
mod service;
mod store;
mod tokens;
mod usecases;

pub use oidc::OidcSettings;
pub use service::{PolicyServer, operators_guardrails};
pub use usecases::bootstrap::{ADMIN_TOKEN, MissingFiles, token_file};

pub const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_policy.sql"),
    include_str!("../migrations/0002_sessions.sql"),
    include_str!("../migrations/0003_changes.sql"),
    include_str!("../migrations/0004_sponsors.sql"),
];
