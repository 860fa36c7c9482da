//! What a sandbox may see, reach and use up, as decided by whoever starts it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use paddock_agents::CodingAgent;
use paddock_mcp::Servers;
use paddock_sandbox::{HostCapacity, SandboxSpec};

/// The operator's settings for a sandbox and its gateway.
#[derive(Clone, Default)]
pub struct SandboxOptions {
    /// Host files and directories to show read-only.
    pub mounts: Vec<PathBuf>,
    /// Host directories that are never shown, such as those with Paddock's own keys.
    pub hidden: Vec<PathBuf>,
    /// The registries, hosts and URLs that the agent may download from.
    pub egress: Vec<String>,
    /// The host names and networks that may have private addresses.
    pub private_hosts: Vec<String>,
    /// The names or ids of the companies, besides the operator's own, whose runs may reach those.
    pub private_hosts_for: Vec<String>,
    /// Fields and types of model requests that the gateway passes on without knowing them.
    pub model_features: Vec<String>,
    /// The MCP servers whose declared tools the agent is offered.
    pub mcp: Option<Servers>,
    /// `None` leaves room for the processes and a full disk.
    pub memory_bytes: Option<u64>,
    /// `None` keeps the sandbox's default, as it does for processes.
    pub disk_bytes: Option<u64>,
    pub max_processes: Option<u64>,
    /// For standard output and standard error together.
    pub max_output_bytes: u64,
    /// How long a run outlives a runner that has gone silent.
    pub lease: Duration,
}

impl SandboxOptions {
    /// Gives `spec` these mounts, hidden directories and limits.
    pub fn apply_to(&self, spec: &mut SandboxSpec) {
        spec.mounts_ro.clone_from(&self.mounts);
        spec.hidden.extend_from_slice(&self.hidden);
        let limits = &mut spec.limits;
        limits.disk_bytes = self.disk_bytes.unwrap_or(limits.disk_bytes);
        let default_memory = HostCapacity::of_this_host().default_memory(limits.disk_bytes);
        limits.memory_bytes = self.memory_bytes.unwrap_or(default_memory);
        limits.processes = self.max_processes.unwrap_or(limits.processes);
    }
}

/// A sandbox for a coding agent's program as this host has it, outside `checkout`.
pub fn coding_agent_spec(agent: CodingAgent, checkout: Option<&Path>) -> Result<SandboxSpec> {
    let installed = agent.find(checkout)?;
    Ok(SandboxSpec {
        search_path: installed.search_path,
        ..SandboxSpec::new([installed.program])
    })
}
