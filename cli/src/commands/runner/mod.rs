//! `paddock runner`.

mod host;
mod kubernetes;
mod repositories;

use std::time::Duration;

use anyhow::{Result, ensure};
use paddock_api::{Channel, ServiceName};
use paddock_pod::Pods;
use paddock_runner::{Driver, Runner, Shift};
use paddock_sandbox::Spec;
use paddock_workspace::remove_abandoned;
use strum::VariantArray;

use self::{host::Host, kubernetes::Kubernetes, repositories::Repositories};
use super::{
    run::{self, Sandboxing},
    with_session,
};
use crate::{data_dir::Part, input, member::Member, names, print::note, session::Options};

#[derive(clap::Args)]
pub struct Args {
    /// A repository to check out, with the name that issues know it by. With none, workspaces are empty
    #[arg(long, value_name = "[NAME=]DIR|URL", value_parser = repositories::named)]
    repo: Vec<(String, String)>,
    /// A company whose runs to take. Each can read every --repo [default: those of its key, or else the operator's own]
    #[arg(long = "company", value_name = "NAME", value_delimiter = ',')]
    companies: Vec<String>,
    /// The most runs at one time
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1_000))]
    slots: u32,
    /// Exit once all work is done, or waits for a person
    #[arg(long)]
    until_idle: bool,
    /// How long runs may go on after SIGTERM or Ctrl-C. Those that are stopped are tried again
    #[arg(long, value_name = "TIME", value_parser = input::duration, default_value = "5s")]
    grace: Duration,
    /// Let standard, untainted runs on a repository's own HEAD load its agent settings and instructions
    #[arg(long)]
    load_agent_files: bool,
    #[command(flatten)]
    sandbox: Sandboxing,
    #[command(flatten)]
    kubernetes: Kubernetes,
    #[command(flatten)]
    member: Member,
}

impl Args {
    async fn runner(&self, bare: &Channel, options: &Options) -> Result<Runner> {
        let runner = run::runner(bare, options)?;
        let company_ids = names::companies(&bare.as_caller(&runner.token), &self.companies).await?;
        Ok(Runner {
            company_ids,
            ..runner
        })
    }
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let over = paddock_server::shutdown_signal()?;
    let data = options.data_dir()?;
    let ops = args.member.ops().await?;
    let staging = data.part(Part::Staging)?;
    let hidden = Sandboxing::hidden(options)?;
    let cluster = match &args.kubernetes.namespace {
        Some(namespace) => {
            ensure!(
                args.sandbox.mount_ro.is_empty(),
                "a pod has its image in place of --mount-ro"
            );
            let pods = args
                .member
                .patience
                .retry(async || Pods::open(args.kubernetes.settings(namespace)?).await)
                .await?;
            Some((
                pods,
                Channel::route(args.member.reach(ServiceName::VARIANTS, options)?),
            ))
        }
        None => {
            // Or each run that it claimed would fail, and use up its attempts.
            paddock_runner::check_host().await?;
            args.sandbox
                .confine(Spec::new(["/bin/sh"]), hidden.clone())
                .check()?;
            None
        }
    };
    remove_abandoned(&staging)?;
    let repositories = Repositories::open(&args.repo, &staging).await?;
    let servers = super::mcp::start(args.sandbox.mcp.as_deref()).await?;
    let shift = Shift {
        slots: args.slots,
        lease: args.sandbox.lease,
        until_idle: args.until_idle,
        repositories: repositories.names(),
        over,
        grace: args.grace,
    };
    let host = Host {
        args,
        repositories,
        servers,
        data,
        hidden,
        as_json: options.json,
    };
    if let Some(ops) = &ops {
        ops.set_ready(true).await;
    }

    if let Some((pods, api)) = cluster {
        let runner = host
            .args
            .member
            .patience
            .retry(async || host.args.runner(&api, options).await)
            .await?;
        let runner = Runner {
            driver: Driver::Kubernetes(pods.clone()),
            ..runner
        };
        let worked = runner.dispatch(host, shift).await;
        pods.close().await;
        return worked.map(|()| 0);
    }
    with_session(options, async |session| {
        let runner = host.args.runner(&session.bare, options).await?;
        if !shift.until_idle {
            note("paddock: waiting for work");
        }
        runner.dispatch(host, shift).await?;
        // A runner's own credential cannot read issues, so this is only for an operator who has one that can.
        let _ = super::issue::say_what_is_left(&session.api).await;
        Ok(())
    })
    .await?;
    Ok(remove_abandoned(&staging).map(|()| 0)?)
}
