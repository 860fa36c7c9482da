//! `paddock run`: the main job. Whatever can be found wrong on this host is found before any record is made.

mod approvals;
mod args;
mod enlist;
mod loading;
mod patch;
mod summary;
mod terminal;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use args::Args;
use paddock_api::{
    Channel, all,
    runs::{
        CancelRunRequest, GetIssueRequest, ListArtifactsRequest, ListStepsRequest, Run, StopReason, Verdict,
    },
};
use paddock_policy::token_file;
use paddock_runner::{Hush, Job, Report, Runner};
use paddock_sandbox::{Spec, Stdin};
use paddock_text::inert_line;
use paddock_trust::Service;
use paddock_workspace::{Options as Loading, Source, Workspace};
use summary::Summary;
use terminal::Terminal;
use tokio_util::sync::CancellationToken;

use crate::{
    data_dir::Part,
    failure,
    print::{line, note},
    session::{Options, Session},
};

/// The exit code when Paddock refused or stopped the run.
pub const STOPPED: i32 = 125;
const INTERPRETERS: [&str; 8] = ["sh", "bash", "zsh", "python", "python3", "node", "ruby", "perl"];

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
        // No verdict is as good as an inconclusive one, whatever the preset.
        Some(run) if run.exit_code == Some(0) && run.verdict() == Verdict::Unspecified => {
            args.fail_on.contains(&Verdict::Inconclusive).into()
        }
        Some(run) if run.exit_code == Some(0) => args.fail_on.contains(&run.verdict()).into(),
        Some(run) => run.exit_code.unwrap_or(STOPPED),
        None => STOPPED,
    })
}

/// One run, from the moment that its repository is known to be good.
struct Attempt<'a> {
    args: &'a Args,
    options: &'a Options,
    source: Source,
    staging: PathBuf,
    stop: CancellationToken,
}

async fn attempt(args: &Args, options: &Options, summary: &mut Summary) -> Result<()> {
    let stop = paddock_server::shutdown_signal()?;
    let source = Source::open(&args.repo, &args.reference, args.base.as_deref()).await?;
    args.patch.as_deref().map(patch::check).transpose()?;
    let attempt = Attempt { args, options, source, staging: options.data_dir()?.part(Part::Staging)?, stop };
    if !args.command.is_empty() {
        attempt.spec(&[])?;
    }

    // Git and the databases work at the same time.
    let (workspace, session) = tokio::join!(attempt.prepare(false), Session::open(options));
    let session = session?;
    let outcome = session.attend(async { attempt.carry_out(&session, workspace?, summary).await }).await;
    outcome.and(session.close().await)
}

impl Attempt<'_> {
    async fn prepare(&self, load_guarded: bool) -> Result<Workspace> {
        let loading = Loading {
            load_base_instructions: self.args.base_instructions && !load_guarded,
            load_guarded,
            ..Loading::default()
        };
        Ok(self
            .stop
            .run_until_cancelled(self.source.prepare(&self.staging, loading))
            .await
            .context("interrupted")??)
    }

    fn spec(&self, declared_command: &[String]) -> Result<Spec> {
        let Self { args, options, .. } = self;
        let mut spec =
            if args.command.is_empty() { Spec::new(declared_command) } else { Spec::new(&args.command) };
        spec.stdin = Stdin::Forward;
        spec.mounts_ro.clone_from(&args.mount_ro);
        spec.hidden
            .extend([options.data_dir()?.path().to_owned(), std::path::absolute(options.keys_dir()?)?]);
        let limits = &mut spec.limits;
        limits.memory_bytes = args.memory.map_or(limits.memory_bytes, |size| size.as_u64());
        limits.disk_bytes = args.disk.map_or(limits.disk_bytes, |size| size.as_u64());
        limits.processes = args.max_processes.unwrap_or(limits.processes);
        spec.check()?;
        Ok(spec)
    }

    async fn carry_out(&self, session: &Session, workspace: Workspace, summary: &mut Summary) -> Result<()> {
        let api = &session.api;
        let (agent, earlier) = enlist::agent(api, self.args).await?;
        let spec = self.spec(&agent.command)?;
        let token = self
            .options
            .keys()?
            .token(&token_file(Service::Runner))
            .context("this host has no runner's credential")?;
        let secrets = enlist::Secrets::bind(api, self.args, &agent.id).await?;
        let outcome = async {
            let queued = enlist::run(api, self.args, &agent, earlier, &secrets, &self.source).await?;
            let supervised = self
                .supervise(
                    api,
                    Runner { api: session.bare.clone(), token },
                    &queued,
                    spec,
                    workspace,
                    summary,
                )
                .await;
            if supervised.is_err() {
                // Nobody else will claim it. If it has ended already, this only reads how.
                let cancelled = api.runs().cancel_run(CancelRunRequest { run_id: queued.id }).await;
                summary.run = cancelled.ok().and_then(|reply| reply.into_inner().run);
            }
            supervised
        };
        let (report, unbound) = (outcome.await, secrets.unbind(api).await);
        let Report { run, patch, problem } = report?;

        (summary.run, summary.problem) = (Some(run.clone()), problem);
        let saved = patch::save(self.args.patch.as_deref(), &self.options.data_dir()?, &run.id, &patch)
            .map(|path| summary.patch = path);
        complete(api, summary, run).await.and(saved).and(unbound)
    }

    async fn supervise(
        &self,
        api: &Channel,
        runner: Runner,
        queued: &Run,
        spec: Spec,
        mut workspace: Workspace,
        summary: &mut Summary,
    ) -> Result<Report> {
        let (Self { args, options, .. }, mut terminal, data) =
            (self, Terminal::attached(), self.options.data_dir()?);
        let may_load = loading::may_load(api, queued, &workspace, args.load_guard, &data, terminal.as_mut());
        if self.stop.run_until_cancelled(may_load).await.context("interrupted")?? {
            workspace = self.prepare(true).await?;
        }
        let notes = workspace.notes.iter().cloned().chain(script_note(&spec));
        notes.for_each(|text| note(format_args!("paddock: note: {}", inert_line(&text))));
        summary.withheld_files = std::mem::take(&mut workspace.withheld_files);

        let (hush, stop) = (Hush::default(), self.stop.clone());
        let (run_id, max_output_bytes) = (queued.id.clone(), args.max_output.as_u64());
        let job = Job {
            run_id,
            spec,
            workspace,
            lease: args.lease,
            max_output_bytes,
            all_output_to_stderr: options.json,
            hush: hush.clone(),
            stop,
        };
        let asking = async {
            if let Err(error) = approvals::attend(api, queued, terminal, &hush).await {
                tracing::warn!(%error, "cards will not be shown here; see `paddock card list`");
            }
            std::future::pending().await
        };
        tokio::select! { report = runner.carry_out(job) => Ok(report?), never = asking => never }
    }
}

/// Only the program comes from the host. A script that an interpreter is given would be the reviewed commit's.
fn script_note(spec: &Spec) -> Option<String> {
    let (program, script) =
        (Path::new(spec.command.first()?).file_name()?.to_str()?, Path::new(spec.command.get(1)?));
    let is_shown = spec.mounts_ro.iter().any(|mount| {
        script.is_absolute() && std::path::absolute(mount).is_ok_and(|mount| script.starts_with(mount))
    });
    (INTERPRETERS.contains(&program) && script.is_file() && !is_shown).then(|| {
        format!(
            "{program} looks for `{}` in the sandbox, where it is missing or is the reviewed commit's; \
             to run your own copy, make it executable and give it as the command",
            script.display()
        )
    })
}

async fn complete(api: &Channel, summary: &mut Summary, Run { id: run_id, issue_id, .. }: Run) -> Result<()> {
    summary.findings = api
        .issues()
        .get_issue(GetIssueRequest { issue_id })
        .await?
        .into_inner()
        .issue
        .and_then(|issue| issue.findings);
    summary.steps = all!(
        api.steps(),
        list_steps,
        ListStepsRequest { run_id: run_id.clone(), ..Default::default() },
        steps
    );
    summary.quarantined = all!(
        api.quarantine(),
        list_artifacts,
        ListArtifactsRequest { run_id, ..Default::default() },
        artifacts
    )
    .len();
    Ok(())
}
