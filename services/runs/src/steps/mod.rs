//! The step gate.
//!
//! ```text
//! live? -> permission -> key seen? -> needs a person? -> one transaction: approval, budget, key, record
//! guard    `judge`       `gate`       `judge`, `gate`    `gate`
//! ```

pub mod desk;
mod finish;
mod gate;
mod grpc;
mod judge;
mod proposal;
pub mod record;
pub mod store;

pub use finish::close_all;
