//! The plumbing that every Paddock process shares: middleware, listeners, clients and telemetry.
//!
//! ```text
//! socket -> Listener -> admission (memory limits) -> stack (middleware) -> handler
//!                                 same process  ---^
//! ```
//!
//! A service that is wrapped by [`stack`] is a [`paddock_api::Channel`]. Callers in the same
//! process use that channel directly, and a [`Listener`] offers it to other processes, which reach
//! it with [`connect`]. Both kinds of caller therefore meet the same rules, deadlines and size
//! limits.

mod admission;
mod connect;
mod connection;
pub mod failure;
mod listen;
mod logs;
mod memory;
mod ops;
mod retry;
pub mod sockets;
mod stack;
mod telemetry;
mod tls;
pub mod trace;
pub mod web;

pub use connect::{connect, connect_balanced};
pub use listen::{Listener, shutdown_signal};
pub use ops::Ops;
pub use stack::{MAX_IN_FLIGHT, stack};
pub use telemetry::Telemetry;
pub use tls::Tls;
