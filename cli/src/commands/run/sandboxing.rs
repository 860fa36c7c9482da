//! The options that say what a sandbox may see, reach and use up, whoever starts it.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use bytesize::ByteSize;
use paddock_agents::Setup;
use paddock_api::secrets::Route;
use paddock_mcp::Servers;
use paddock_runner::{Echo, Hush, Job};
use paddock_sandbox::Spec;
use paddock_workspace::Workspace;
use tokio_util::sync::CancellationToken;

use crate::{input, session::Options};

#[derive(clap::Args)]
pub struct Sandboxing {
    /// Show a host file or directory, read-only. Its `bin` joins PATH
    #[arg(long, value_name = "PATH", help_heading = "Limits")]
    pub mount_ro: Vec<PathBuf>,
    /// Let the agent download from crates, npm, pypi, or a host or URL. It can only read
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = egress, help_heading = "Gateway")]
    pub egress: Vec<String>,
    /// Offer the declared tools of the MCP servers in this `mcpServers` file. They run on the host
    #[arg(long, value_name = "FILE", help_heading = "Gateway")]
    pub mcp: Option<PathBuf>,
    /// Let this host name have a private address, or let any listed host have one in this network
    #[arg(
        long,
        value_name = "HOST|CIDR",
        value_delimiter = ',',
        env = "PADDOCK_ALLOW_PRIVATE",
        help_heading = "Gateway"
    )]
    #[arg(hide_env_values = true)]
    pub allow_private: Vec<String>,
    /// Let this company's runs reach the private addresses that are listed, as only the operator's own may
    #[arg(
        long,
        value_name = "COMPANY",
        value_delimiter = ',',
        help_heading = "Gateway",
        hide_short_help = true
    )]
    pub allow_private_for: Vec<String>,
    /// Pass on a field or type of a model request that the gateway refuses. It may be a way out, or cost more
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Gateway",
        hide_short_help = true
    )]
    pub allow_feature: Vec<String>,

    /// For all of the agent's processes, such as 2GiB [default: 8GiB, or half of the host's]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    pub memory: Option<ByteSize>,
    /// For the workspace, the home directory and /tmp [default: 8GiB, or a quarter of the host's memory]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    pub disk: Option<ByteSize>,
    /// Processes and threads [default: 4096]
    #[arg(long, value_name = "N", help_heading = "Limits", value_parser = clap::value_parser!(u64).range(16..=4_194_304))]
    pub max_processes: Option<u64>,
    /// Standard output and standard error together
    #[arg(
        long,
        value_name = "SIZE",
        help_heading = "Limits",
        default_value = "256MiB"
    )]
    pub max_output: ByteSize,
    /// How long the run outlives a runner that has gone silent. It is renewed six times as often
    #[arg(long, value_parser = input::duration_in(paddock_api::bounds::LEASES), value_name = "TIME", help_heading = "Limits", default_value = "60s")]
    pub lease: Duration,
}

fn egress(entry: &str) -> Result<String> {
    Route::for_egress(entry)
        .map(|_| entry.to_owned())
        .map_err(|error| anyhow::anyhow!("{}", error.message))
}

impl Sandboxing {
    /// The host's directories that no sandbox is shown.
    pub fn hidden(options: &Options) -> Result<[PathBuf; 2]> {
        Ok([
            options.data_dir()?.path().to_owned(),
            std::path::absolute(options.keys_dir()?)?,
        ])
    }

    pub fn confine(&self, mut spec: Spec, hidden: [PathBuf; 2]) -> Spec {
        spec.mounts_ro.clone_from(&self.mount_ro);
        spec.hidden.extend(hidden);
        let limits = &mut spec.limits;
        limits.memory_bytes = self
            .memory
            .map_or(limits.memory_bytes, |size| size.as_u64());
        limits.disk_bytes = self.disk.map_or(limits.disk_bytes, |size| size.as_u64());
        limits.processes = self.max_processes.unwrap_or(limits.processes);
        spec
    }

    pub fn job(
        &self,
        (spec, workspace, mcp): (Spec, Workspace, Servers),
        agent: Option<Setup>,
        stop: CancellationToken,
    ) -> Job {
        let gateway = paddock_gateway::Settings {
            egress: self.egress.clone(),
            private: self.allow_private.clone(),
            // The runner lifts this once it knows whose run it is.
            public_only: true,
            features: self.allow_feature.clone(),
            expects_hook: agent.as_ref().is_some_and(|agent| agent.hook.is_some()),
            needs_model: agent.is_some(),
            mcp,
        };
        let lease = self.lease;
        let max_output_bytes = self.max_output.as_u64();
        Job {
            spec,
            image: String::new(),
            workspace,
            notes: Vec::new(),
            agent,
            gateway,
            private_for: self.allow_private_for.clone(),
            lease,
            max_output_bytes,
            echo: Echo::Nowhere,
            hush: Hush::default(),
            stop,
        }
    }
}
