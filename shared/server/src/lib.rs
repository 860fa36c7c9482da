//! What every Paddock process shares: one stack around its handlers, listeners, connections and telemetry.
//!
//! A service wrapped by [`stack`] is a [`paddock_api::Channel`]. Callers in the same process use it directly,
//! and a [`Listener`] offers it to others, so both meet the same rules, deadlines and limits.

mod admission;
mod connect;
mod connection;
pub mod failure;
mod listen;
mod logs;
mod ops;
mod quota;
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
