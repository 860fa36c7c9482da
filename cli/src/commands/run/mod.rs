//! `paddock run`: the main job. Whatever can be found wrong on this host is found before any record is made.

mod args;
mod enlist;
mod summary;

use std::{fs::OpenOptions, io::Write, os::unix::fs::OpenOptionsExt, path::PathBuf};

use anyhow::{Context, Result, bail};
pub use args::Args;
use paddock_api::all;
use paddock_api::{
    Channel,
    runs::{CancelRunRequest, GetIssueRequest, ListArtifactsRequest, StopReason},
};
use paddock_policy::token_file;
use paddock_runner::{Job, Runner};
use paddock_sandbox::{Spec, Stdin};
use paddock_text::inert_line;
use paddock_trust::Service;
use paddock_workspace::{Options as Loading, Source};
use summary::Summary;
use tokio_util::sync::CancellationToken;

use crate::{
    data_dir::Part,
    failure,
    print::{line, note},
    session::{Options, Session},
};

/// The exit code when Paddock refused or stopped the run.
pub const STOPPED: i32 = 125;

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let mut summary = Summary::default();
    let outcome = attempt(&args, options, &mut summary).await;
    let failed = outcome.is_err();
    summary.problem = outcome.err().or(summary.problem);

    summary.print();
    summary.problem.iter().for_each(failure::report);
    if options.json {
        line(summary.json()?)?;
    }
    let exited = [StopReason::Completed, StopReason::NoVerdict, StopReason::AgentFailed];
    Ok(match summary.run.filter(|run| !failed && exited.contains(&run.stop_reason())) {
        Some(run) if run.exit_code == Some(0) => args.fail_on.contains(&run.verdict()).into(),
        Some(run) => run.exit_code.unwrap_or(STOPPED),
        None => STOPPED,
    })
}

async fn attempt(args: &Args, options: &Options, summary: &mut Summary) -> Result<()> {
    let stop = paddock_server::shutdown_signal()?;
    let source = Source::open(&args.repo, &args.reference, args.base.as_deref()).await?;
    if !args.command.is_empty() {
        spec(args, options, &[])?.check()?;
    }
    let staging = options.data_dir()?.part(Part::Staging)?;
    let loading = Loading { load_base_instructions: args.base_instructions, ..Loading::default() };

    // Git and the databases work at the same time.
    let preparing = stop.run_until_cancelled(source.prepare(&staging, loading));
    let (workspace, session) = tokio::join!(preparing, Session::open(options));
    let session = session?;
    let outcome = async {
        let Some(workspace) = workspace.transpose()? else { bail!("interrupted") };
        supervise(args, options, &session, &source, workspace, stop, summary).await
    };
    outcome.await.and(session.close().await)
}

async fn supervise(
    args: &Args,
    options: &Options,
    Session { api, bare, .. }: &Session,
    source: &Source,
    mut workspace: paddock_workspace::Workspace,
    stop: CancellationToken,
    summary: &mut Summary,
) -> Result<()> {
    let agent = enlist::agent(api, args.agent.clone()).await?;
    let spec = spec(args, options, &agent.command)?;
    if args.command.is_empty() {
        spec.check()?;
    }
    let token = options
        .keys()?
        .token(&token_file(Service::Runner))
        .context("this host has no runner's credential")?;
    let queued = enlist::run(api, args, &agent.id, source).await?;
    workspace.notes.iter().for_each(|text| note(format_args!("paddock: note: {}", inert_line(text))));
    summary.withheld_files = std::mem::take(&mut workspace.withheld_files);

    let (run_id, max_output_bytes) = (queued.id.clone(), args.max_output.as_u64());
    let job = Job {
        run_id,
        spec,
        workspace,
        lease: args.lease,
        max_output_bytes,
        all_output_to_stderr: options.json,
        stop,
    };
    let report = match (Runner { api: bare.clone(), token }).carry_out(job).await {
        Ok(report) => report,
        Err(error) => {
            // Nobody else will claim it. If it has ended already, this only reads how.
            let cancelled = api.runs().cancel_run(CancelRunRequest { run_id: queued.id }).await;
            summary.run = cancelled.ok().and_then(|reply| reply.into_inner().run);
            return Err(error.into());
        }
    };
    (summary.run, summary.problem) = (Some(report.run), report.problem);
    summary.patch = save_patch(args, options, &queued.id, &report.patch)?;
    complete(api, summary, queued.id, queued.issue_id).await
}

fn spec(args: &Args, options: &Options, declared_command: &[String]) -> Result<Spec> {
    let mut spec =
        if args.command.is_empty() { Spec::new(declared_command) } else { Spec::new(&args.command) };
    spec.stdin = Stdin::Forward;
    spec.mounts_ro.clone_from(&args.mount_ro);
    spec.hidden.extend([options.data_dir()?.path().to_owned(), std::path::absolute(options.keys_dir()?)?]);
    let limits = &mut spec.limits;
    limits.memory_bytes = args.memory.map_or(limits.memory_bytes, |size| size.as_u64());
    limits.disk_bytes = args.disk.map_or(limits.disk_bytes, |size| size.as_u64());
    limits.processes = args.max_processes.unwrap_or(limits.processes);
    Ok(spec)
}

/// A file that was asked for is written even when it is empty, so that an older patch is never taken for this one.
fn save_patch(args: &Args, options: &Options, run_id: &str, patch: &[u8]) -> Result<Option<PathBuf>> {
    let write = |path: PathBuf| {
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(patch))
            .with_context(|| format!("cannot write the patch to `{}`", path.display()))?;
        anyhow::Ok(Some(path).filter(|_| !patch.is_empty()))
    };
    let in_data_dir = || write(options.data_dir()?.part(Part::Patches)?.join(format!("{run_id}.patch")));
    match args.patch.clone().map(write) {
        Some(Ok(path)) => Ok(path),
        Some(Err(error)) => Err(in_data_dir()?.map_or(anyhow::anyhow!("{error:#}"), |kept| {
            anyhow::anyhow!("{error:#}; it is in `{}`", kept.display())
        })),
        None if patch.is_empty() => Ok(None),
        None => in_data_dir(),
    }
}

async fn complete(api: &Channel, summary: &mut Summary, run_id: String, issue_id: String) -> Result<()> {
    summary.findings = api
        .issues()
        .get_issue(GetIssueRequest { issue_id })
        .await?
        .into_inner()
        .issue
        .and_then(|issue| issue.findings);
    summary.quarantined = all!(
        api.quarantine(),
        list_artifacts,
        ListArtifactsRequest { run_id, ..Default::default() },
        artifacts
    )
    .len();
    Ok(())
}
