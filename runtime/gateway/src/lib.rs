//! The sandbox's only door. It refuses whatever is not listed.
//!
//! ```text
//! unix socket -> Door  -> the API: public methods only, under the run's own identity only
//! loopback    -> Proxy -> model APIs: screened, reserved, metered
//!                      -> brokered hosts, with the credential added, and each write behind the step gate
//!                      -> listed hosts, read-only
//!                      -> MCP tools, each behind the step gate
//! ```
//!
//! It decides nothing about trust. It asks the services about every request, and again while one is open.

mod door;
mod link;
mod masking;
mod model;
mod proxy;
mod refusals;

pub use door::Door;
pub use link::Link;
pub use model::{Prices, Spend};
pub use proxy::{PLACEHOLDER, Proxy, Settings, Traffic, connect_mcp};
pub use refusals::Blocked;
