//! The gateway: a sandbox's only way to reach anything. It refuses whatever is not listed.
//!
//! Each run has two proxies:
//!
//! ```text
//! unix socket -> ApiProxy -> Paddock's API: public methods only, as the run only
//! loopback    -> Proxy    -> model APIs: filtered, reserved and metered
//!                         -> brokered hosts: the credential is added, and each write is a step
//!                         -> listed hosts: read-only
//!                         -> MCP tools: each call is a step
//! ```
//!
//! The gateway decides nothing about trust. It asks the services about every request, and asks
//! again while a response is streaming.

mod api_proxy;
mod client;
mod masking;
mod model;
mod proxy;
mod refusals;

pub use api_proxy::ApiProxy;
pub use client::GatewayClient;
pub use model::{FEATURES, Prices, Spend};
pub use proxy::{PLACEHOLDER, Proxy, ProxyClient, Settings, Traffic, connect_mcp, java_options};
pub use refusals::Blocked;
