//! `paddock run`: runs a command as a contained agent. `paddock_launch` does the work.

mod approvals;
mod args;
pub mod defaults;
mod frontend;
mod invocation;
mod needs_terminal;
pub mod patch;
mod sandbox_args;
pub mod summary;
pub mod terminal;
mod usage;

use anyhow::{Context, Result};
use paddock_api::Channel;
use paddock_host::{data_dir::Part, token_file};
use paddock_launch::{Commit, Runner};
use paddock_trust::Service;
use paddock_workspace::{SnapshotOptions, SourceRepository};

use self::summary::Summary;
pub use self::{
    args::{Args, CommonArgs, LoadGuardArg, ProviderArg},
    invocation::Invocation,
    sandbox_args::SandboxArgs,
};
use crate::{options::Options, print::line, progress, session::Session};

/// The exit code when Paddock refused or stopped the run.
pub const STOPPED: i32 = 125;

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let mut summary = Summary::default();
    let outcome = run(&args, options, &mut summary).await;
    let code = summary.conclude(outcome, &args.common.fail_on);
    summary.print();
    summary.print_problem();
    if options.json {
        line(summary.json()?)?;
    }
    Ok(code)
}

async fn run(args: &Args, options: &Options, summary: &mut Summary) -> Result<()> {
    let stop = paddock_server::shutdown_signal()?;
    needs_terminal::check(&args.command)?;
    let model_keys = args.model_keys()?;
    let source = open_source(args, options).await?;
    summary.set_source(&source);
    let defaults = options.user_config()?.defaults_for(&source)?;
    let invocation = Invocation {
        request: args.request(model_keys, &defaults, options, stop)?,
        repository: None,
        source,
        args: &args.common,
        options,
    };
    invocation.launch(summary, async |_, _| Ok(())).await
}

/// Finds the commits to work on. For an existing issue, that takes a short session of its own.
async fn open_source(args: &Args, options: &Options) -> Result<SourceRepository> {
    let mut revision = args.common.revision(options)?;
    if let Some(work) = args.existing_work() {
        let session = Session::open(options).await?;
        let followed = revision.follow_issue(&session.api, &work).await;
        session.close().await?;
        followed?;
    }
    match revision.commit {
        Commit::Pull { .. } => progress::of("fetching", revision.open()).await,
        Commit::Ref(_) | Commit::WorkingTree(_) => revision.open().await,
    }
}

/// The working tree, without Paddock's own data and keys if they are kept inside it.
pub fn working_tree(options: &Options) -> Result<Commit> {
    let data_dir = options.data_dir()?;
    Ok(Commit::WorkingTree(SnapshotOptions {
        staging_dir: data_dir.part(Part::Staging)?,
        private_dirs: vec![data_dir.path().to_owned(), options.keys_dir()?],
    }))
}

/// The runner whose credentials are in this host's key directory.
pub fn runner(bare: &Channel, options: &Options) -> Result<Runner> {
    let keys = options.keys()?;
    let token = keys
        .token(&token_file(Service::Runner))
        .context("this host has no runner's credential")?;
    let gateway_file = token_file(Service::Gateway);
    let gateway = if keys.has(&gateway_file) {
        Some(keys.token(&gateway_file)?)
    } else {
        None
    };
    Ok(Runner {
        api: bare.clone(),
        token,
        gateway,
        company_ids: Vec::new(),
    })
}
