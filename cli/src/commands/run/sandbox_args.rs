//! The options that say what a sandbox may see, reach and use up. `paddock run`, `paddock review`
//! and `paddock runner` share them.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use paddock_api::{bounds::LEASES, secrets::Route};
use paddock_launch::SandboxOptions;
use paddock_mcp::Servers;

use crate::{commands::mcp, input, options::Options};

#[derive(clap::Args)]
pub struct SandboxArgs {
    /// Show a host file or directory in the sandbox, read-only. Its `bin` is added to PATH
    #[arg(long, value_name = "PATH", help_heading = "Limits")]
    mount_ro: Vec<PathBuf>,

    /// Let the agent download from crates, go, maven, npm, pypi, or a host or URL. It can only read
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = egress)]
    #[arg(help_heading = "Gateway")]
    egress: Vec<String>,

    /// Offer the declared tools of the MCP servers in this `mcpServers` file. The servers run on
    /// the host
    #[arg(long, value_name = "FILE", help_heading = "Gateway")]
    pub mcp: Option<PathBuf>,

    /// Let this host name resolve to a private address, or let any listed host resolve to an
    /// address in this network
    #[arg(long, value_name = "HOST|CIDR", value_delimiter = ',')]
    #[arg(env = "PADDOCK_ALLOW_PRIVATE", hide_env_values = true)]
    #[arg(help_heading = "Gateway")]
    allow_private: Vec<String>,

    /// Let this company's runs reach the listed private addresses. By default only the operator's
    /// own company can
    #[arg(long, value_name = "COMPANY", value_delimiter = ',')]
    #[arg(help_heading = "Gateway", hide_short_help = true)]
    allow_private_for: Vec<String>,

    /// Let model requests use a field or type that the gateway would refuse. This can leak data or
    /// cost more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Gateway", hide_short_help = true)]
    allow_feature: Vec<String>,

    /// The memory for the agent's processes and, outside Kubernetes, its files, such as 2GiB
    /// [default: 8GiB more than --disk, within three quarters of the host's, which a runner's slots
    /// share]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    memory: Option<ByteSize>,

    /// The space for the workspace, the home directory and /tmp [default: 8GiB, or a quarter of the
    /// host's memory]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    disk: Option<ByteSize>,

    /// The limit on processes and threads [default: 4096]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=4_194_304))]
    max_processes: Option<u64>,

    /// The limit on standard output and standard error together
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    #[arg(help_heading = "Limits")]
    max_output: ByteSize,

    /// How long the run goes on if its runner stops responding. The runner renews the lease six
    /// times in this period
    #[arg(long, value_name = "TIME", value_parser = input::duration_in(LEASES))]
    #[arg(default_value = "60s", help_heading = "Limits")]
    lease: Duration,
}

fn egress(entry: &str) -> Result<String> {
    match Route::for_egress(entry) {
        Ok(_) => Ok(entry.to_owned()),
        Err(error) => bail!("{}", error.message),
    }
}

impl SandboxArgs {
    /// The options without the MCP servers, which [`Self::start_mcp_servers`] supplies.
    pub fn options(&self, global: &Options) -> Result<SandboxOptions> {
        let data_dir = global.data_dir()?.path().to_owned();
        let keys_dir = std::path::absolute(global.keys_dir()?)?;
        Ok(SandboxOptions {
            mounts: self.mount_ro.clone(),
            hidden: vec![data_dir, keys_dir],
            egress: self.egress.clone(),
            private_hosts: self.allow_private.clone(),
            private_hosts_for: self.allow_private_for.clone(),
            model_features: self.allow_feature.clone(),
            mcp: None,
            memory_bytes: self.memory.map(|size| size.as_u64()),
            disk_bytes: self.disk.map(|size| size.as_u64()),
            max_processes: self.max_processes,
            max_output_bytes: self.max_output.as_u64(),
            lease: self.lease,
        })
    }

    pub fn has_mcp_servers(&self) -> bool {
        self.mcp.is_some()
    }

    pub async fn start_mcp_servers(&self) -> Result<Option<Servers>> {
        match &self.mcp {
            Some(file) => Ok(Some(mcp::start(Some(file)).await?)),
            None => Ok(None),
        }
    }
}
