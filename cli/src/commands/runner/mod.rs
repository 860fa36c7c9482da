//! `paddock runner`: starts the runner service.

mod kubernetes;
mod printer;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use bytesize::ByteSize;
use paddock_api::{Channel, ServiceName};
use paddock_host::data_dir::Part;
use paddock_launch::{
    Runner, SandboxOptions,
    driver::{KubernetesDriver, LocalDriver, SandboxDriver},
};
use paddock_runner::{RepositoryLocation, RunnerService, RunnerSettings, Slots};
use paddock_sandbox::HostCapacity;
use strum::VariantArray;

use self::{kubernetes::KubernetesArgs, printer::RunPrinter};
use super::{
    run::{self, SandboxArgs},
    with_session,
};
use crate::{deployment::DeploymentArgs, input, names, options::Options, print::note};

#[derive(clap::Args)]
pub struct Args {
    /// A repository to check out, with the name that issues know it by. With none, workspaces are
    /// empty
    #[arg(long, value_name = "[NAME=]DIR|URL")]
    repo: Vec<RepositoryLocation>,

    /// A company whose runs to take. Each can read every --repo [default: the companies of the
    /// runner's key, or else the operator's own]
    #[arg(long = "company", value_name = "NAME", value_delimiter = ',')]
    companies: Vec<String>,

    /// How many runs to carry out at one time [default: 4, or fewer if this host's memory does not
    /// hold them]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000))]
    slots: Option<u32>,

    /// Exit once all work is done or is waiting for a person
    #[arg(long)]
    until_idle: bool,

    /// How long runs may go on after SIGTERM or Ctrl-C. Runs that are then stopped are retried
    #[arg(long, value_name = "TIME", value_parser = input::duration, default_value = "5s")]
    grace: Duration,

    /// Let standard, untainted runs on a repository's own HEAD load its agent settings and
    /// instructions
    #[arg(long)]
    load_agent_files: bool,

    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    kubernetes: KubernetesArgs,
    #[command(flatten)]
    deployment: DeploymentArgs,
}

impl Args {
    /// The one place that selects a sandbox driver.
    async fn driver(&self) -> Result<Arc<dyn SandboxDriver>> {
        if self.kubernetes.is_chosen() {
            let open = async || KubernetesDriver::open(self.kubernetes.settings()?).await;
            return Ok(Arc::new(self.deployment.retry_start(open).await?));
        }
        Ok(Arc::new(LocalDriver))
    }

    /// Sizes the slots, and warns if the operator's own sizes do not fit this host.
    fn slots(&self, sandbox: &SandboxOptions) -> Result<Slots> {
        if self.kubernetes.is_chosen() {
            return Ok(Slots::in_cluster(self.slots, sandbox));
        }
        let host = HostCapacity::of_this_host();
        let slots = Slots::on_host(host, self.slots, sandbox)?;
        if slots.total_memory() > host.for_sandboxes() {
            note(format_args!(
                "paddock: warning: runs may use {} together, and this host has {} to spare; lower \
                 --slots or --memory",
                ByteSize(slots.total_memory()),
                ByteSize(host.for_sandboxes()),
            ));
        }
        Ok(slots)
    }

    async fn settings(&self, options: &Options) -> Result<RunnerSettings> {
        let staging_directory = options.data_dir()?.part(Part::Staging)?;
        let mut sandbox = self.sandbox.options(options)?;
        let slots = self.slots(&sandbox)?;
        sandbox.memory_bytes = Some(slots.memory_bytes);
        sandbox.disk_bytes = Some(slots.disk_bytes);
        let driver = self.driver().await?;
        Ok(RunnerSettings {
            driver,
            sandbox,
            repositories: self.repo.clone(),
            staging_directory,
            setup_cache: options.setup_cache()?,
            user_config: options.user_config()?,
            load_agent_files: self.load_agent_files,
            slots: slots.count,
            until_idle: self.until_idle,
            shutdown_grace: self.grace,
        })
    }

    /// This host's credentials, for the companies that --company names.
    async fn runner(&self, bare: &Channel, options: &Options) -> Result<Runner> {
        let mut runner = run::runner(bare, options)?;
        runner.company_ids = names::companies(&runner.authenticated(), &self.companies).await?;
        Ok(runner)
    }
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let shutdown = paddock_server::shutdown_signal()?;
    let printer = RunPrinter::new(options)?;
    let ops = args.deployment.start_ops().await?;
    let mut service = RunnerService::open(args.settings(options).await?).await?;
    // Only after the checks, since these are programs that run on the host with credentials.
    service.set_mcp_servers(args.sandbox.start_mcp_servers().await?);
    // In a cluster it reaches each service at its own address, and has no session.
    let cluster_api = if args.kubernetes.is_chosen() {
        let services = args.deployment.connect(ServiceName::VARIANTS, options)?;
        Some(Channel::route(services))
    } else {
        None
    };
    if let Some(ops) = &ops {
        ops.set_ready(true).await;
    }

    if let Some(api) = cluster_api {
        let authenticate = async || args.runner(&api, options).await;
        let runner = args.deployment.retry_start(authenticate).await?;
        service.serve(runner, printer, shutdown).await?;
        return Ok(0);
    }
    with_session(options, async |session| {
        let runner = args.runner(&session.bare, options).await?;
        if !args.until_idle {
            note("paddock: waiting for work");
        }
        service.serve(runner, printer, shutdown).await?;
        // A runner's own credential cannot read issues, so this works only for an operator.
        let _ = super::issue::say_what_is_left(&session.api).await;
        Ok(0)
    })
    .await
}
