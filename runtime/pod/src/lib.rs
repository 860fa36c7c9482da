//! The sandbox driver for Kubernetes: one Job for each run.
//!
//! ```text
//! runner                                        the run's pod
//!   `job` describes the Job  ---------------->    `inside` runs as process 1
//!   `listener`, one TLS port <-- ticket ------    `dialer` connects, and the canary is probed
//!   `driver` sends the spec and workspace --->    the local sandbox's init starts the command
//!   the gateway              <-- connections -    whatever the agent opens is forwarded
//! ```
//!
//! The pod is the boundary: it holds no credential, and can reach only the runner. The canary is a
//! second port of the runner's that the NetworkPolicy forbids, so a pod that reaches it shows that
//! the policy is not enforced.
//!
//! Once the agent has started, nothing that the pod says is trusted. The pod exits when its runner
//! stops answering, and Kubernetes then removes the Job, so a runner that dies leaves nothing
//! behind.

mod dialer;
mod driver;
pub mod inside;
mod job;
mod listener;
mod session;
mod startup;
mod wire;

pub use driver::{NotIsolated, PodManager};
pub use job::PodSettings;
pub use session::{IsolatedPod, PodControlHandle, StartedPod};
