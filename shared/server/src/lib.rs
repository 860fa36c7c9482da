//! What every Paddock process shares: one stack around its handlers, listeners, connections and telemetry.
//!
//! A service wrapped by [`stack`] is a [`paddock_api::Channel`]. Callers in the same process use it directly,
//! and a [`Listener`] offers it to others, so both meet the same rules, deadlines and limits.

mod connect;
mod listen;
mod stack;
mod telemetry;
mod tls;

pub use connect::connect;
pub use listen::{Listener, shutdown_signal};
pub use stack::stack;
pub use telemetry::{Telemetry, untraced};
pub use tls::Tls;
