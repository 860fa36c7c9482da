//! The secrets service. It keeps encrypted values, the bindings that let runs use them, and a
//! record of every use.
//!
//! Imports point one way: `grpc` -> `usecases` -> `store` -> `rules`. `service` wires them up. The
//! use cases also call `provider`, where values are kept, and read `master_keys`.

mod grpc;
mod master_keys;
mod provider;
mod rules;
mod service;
mod store;
mod usecases;

pub use master_keys::MASTER_KEY;
pub use provider::VaultSettings;
pub use service::SecretsServer;

pub const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_secrets.sql"),
    include_str!("../migrations/0002_short_lived.sql"),
    include_str!("../migrations/0003_deleted_names.sql"),
];
