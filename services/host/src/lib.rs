//! Starts the services in one process and schedules their background work.
//!
//! This is the only crate that depends on the four services. [`LocalServices`] starts all of them
//! for an embedded command, or those of one [`ProcessRole`] for `paddock serve`. The [`jobs`]
//! module lists everything that then runs in the background.

pub mod data_dir;
mod database;
pub mod jobs;
mod lifecycle;
mod peers;
mod role;
mod services;

pub use database::{set_up_database_roles, sqlite_location};
pub use lifecycle::{Shutdown, retry_start};
// What a caller needs to fill in `Settings`, and the names of the files in the key directory.
pub use paddock_guard::Setup;
pub use paddock_policy::{ADMIN_TOKEN, OidcSettings, token_file};
pub use paddock_secrets::{MASTER_KEY, VaultSettings};
pub use paddock_store::Location;
pub use peers::Peers;
pub use role::ProcessRole;
pub use services::{LocalServices, Settings};
