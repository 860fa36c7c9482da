//! The sandbox driver for Kubernetes: one Job for each run.
//!
//! ```text
//! runner                                     the run's pod, which holds no credential and can reach only the runner
//!  `job`: makes the Job ------------------>   `inside`, as process 1
//!  `hub`: one TLS port   <-- ticket -------   dials in, and tries the canary
//!  `pod`: the order, the workspace ------->   starts the same init as the local sandbox has
//!  the door and the proxy <-- connections -   passes on whatever the agent opens
//! ```
//!
//! The pod is the boundary. Once the agent has started, nothing that the pod says is trusted. It exits when its
//! runner falls silent, and Kubernetes then removes the Job, so a runner that dies leaves nothing behind.

mod hub;
pub mod inside;
mod job;
mod pod;
mod wire;

pub use job::Settings;
pub use pod::{Control, Pod, Pods, Started, Unfenced};
