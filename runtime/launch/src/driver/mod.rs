//! Sandbox drivers: the ways in which a runner can contain an agent.
//!
//! The runner tells policy that every driver is a `sandbox`, and policy believes it. So a driver
//! must refuse to start wherever it cannot contain.
//!
//! ```text
//! SandboxDriver::reserve -> ReservedSandbox -> (secrets are decrypted) -> start -> RunningSandbox
//! ```
//!
//! The only function that asks for a run's secrets takes a [`ReservedSandbox`], so every check that
//! a driver makes in `reserve` comes before any secret is decrypted. No method here has a default,
//! because a new driver must never inherit behaviour that could contain less.

mod kubernetes;
mod local;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::BoxFuture;
use paddock_sandbox::{Pty, ResourceLimits, SandboxOutcome, SandboxSpec, TimeLimit};
use paddock_server::sockets::Sockets;
use tokio::io::AsyncRead;

pub use self::{kubernetes::KubernetesDriver, local::LocalDriver};
use crate::{RunLog, SandboxOptions};

/// One way to contain an agent.
pub trait SandboxDriver: Send + Sync {
    /// Where its sandboxes get their programs.
    fn programs(&self) -> ProgramSource;

    /// Fails if no run could start with these options. A runner calls it once, before it claims
    /// any run, since each would fail and use up its attempts.
    fn check<'a>(&'a self, options: &'a SandboxOptions) -> BoxFuture<'a, Result<()>>;

    /// Makes every check that one run's containment depends on, and acquires what the run needs.
    fn reserve<'a>(
        &'a self,
        request: RunOutline<'a>,
    ) -> BoxFuture<'a, Result<Box<dyn ReservedSandbox>, ReserveError>>;

    /// Waits until all that its sandboxes left behind is gone. A runner calls it before it exits.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Where a sandbox's programs come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProgramSource {
    /// From the runner's own host, on which the runner looks for them and keeps patches.
    Host,
    /// From an image, so the runner takes their names as they are.
    Image,
}

/// What a driver is told of a run before it starts. None of it is secret.
pub struct RunOutline<'a> {
    /// No other sandbox has the same name. A run has one for its agent, and one for each set-up.
    pub name: &'a str,
    pub run_id: &'a str,
    /// The image to run in. It is empty for the driver's own choice.
    pub image: &'a str,
    pub limits: ResourceLimits,
    /// All the time that the run has.
    pub timeout: Duration,
    /// Whether secrets will be decrypted between the reservation and the start.
    pub has_secrets: bool,
    /// For telling the person why a start is slow.
    pub log: &'a RunLog,
}

/// Why a sandbox could not be reserved.
pub enum ReserveError {
    /// The driver found that its boundary does not hold. The run ends as `admission_refused`.
    NotContained(anyhow::Error),
    /// Anything else. The run ends as `launch_failed`.
    Failed(anyhow::Error),
}

/// A sandbox that has passed its driver's checks, and so may be given secrets. Dropping it must
/// release whatever was reserved.
pub trait ReservedSandbox: Send {
    /// Starts the agent. `spec` holds the run's secrets.
    fn start(self: Box<Self>, spec: SandboxSpec) -> BoxFuture<'static, Result<RunningSandbox>>;
}

/// A sandbox whose agent has started. Its connections to the API and to the proxy must be the
/// agent's only ways out.
pub struct RunningSandbox {
    pub control: Arc<dyn SandboxControl>,
    /// Resolves when the sandbox has ended. Dropping it must kill everything inside.
    pub outcome: BoxFuture<'static, Result<SandboxOutcome>>,
    pub stdout: Box<dyn AsyncRead + Unpin + Send>,
    pub stderr: Box<dyn AsyncRead + Unpin + Send>,
    /// The agent's private terminal, if the spec asked for one and the driver can make one.
    pub terminal: Option<Pty>,
    /// The connections that the agent opens to the API.
    pub api_connections: Sockets,
    /// The connections that the agent opens to the proxy.
    pub proxy_connections: Sockets,
}

/// Controls a running sandbox.
pub trait SandboxControl: Send + Sync {
    /// Sends every process SIGTERM, and SIGKILL after `grace`.
    fn stop(&self, grace: Duration);

    /// Sets how much longer the agent may run. The sandbox must enforce this by itself, so that it
    /// holds while the runner is suspended or gone.
    fn set_time_limit(&self, time_limit: TimeLimit);

    /// Starts one of the run's runtime services beside the agent.
    fn start_service<'a>(
        &'a self,
        name: &'a str,
        command: &'a [String],
    ) -> BoxFuture<'a, Result<()>>;

    fn stop_service<'a>(&'a self, name: &'a str, grace: Duration) -> BoxFuture<'a, Result<()>>;
}
