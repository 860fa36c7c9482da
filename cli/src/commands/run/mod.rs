//! `paddock run`: the main job. Whatever can be found wrong on this host is found before any record is made.

mod approvals;
mod args;
mod enlist;
mod loading;
pub mod patch;
mod provider;
mod pulse;
mod remote;
mod sandboxing;
mod source;
pub mod summary;
pub mod terminal;
mod unrecorded;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use args::{Args, Common};
pub use enlist::default_agent;
use paddock_agents::Setup;
use paddock_api::{
    Channel,
    runs::{CancelRunRequest, Run, StopReason},
    secrets::Route,
};
use paddock_mcp::Servers;
use paddock_policy::token_file;
use paddock_runner::{Echo, Job, Report, Runner};
use paddock_sandbox::{Spec, Stdin};
use paddock_text::inert_line;
use paddock_trust::Service;
use paddock_workspace::{Options as Loading, Source, Workspace};
pub use provider::Provider;
pub use sandboxing::Sandboxing;
use summary::Summary;
use terminal::Terminal;
use tokio_util::sync::CancellationToken;

use crate::{
    data_dir::Part,
    failure, files,
    print::{line, note},
    progress,
    session::{Options, Session},
};

/// The exit code when Paddock refused or stopped the run.
pub const STOPPED: i32 = 125;
const INTERPRETERS: [&str; 8] = [
    "sh", "bash", "zsh", "python", "python3", "node", "ruby", "perl",
];

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let mut summary = Summary::default();
    let outcome = async {
        let stop = paddock_server::shutdown_signal()?;
        let providers = args
            .provider
            .iter()
            .map(|(api, stored)| Provider::new(*api, stored.clone()))
            .collect::<Result<_>>()?;
        let source = source::open(&args, options).await?;
        let attempt = Attempt {
            args: &args,
            options,
            source,
            providers,
            coder: None,
            stop,
        };
        attempt.make(&mut summary, async |_, _| Ok(())).await
    };
    let outcome = outcome.await;
    let code = summary.conclude(outcome, &args.fail_on);

    summary.print();
    summary.problem.iter().for_each(failure::report);
    if options.json {
        line(summary.json()?)?;
    }
    Ok(code)
}

pub fn runner(bare: &Channel, options: &Options) -> Result<Runner> {
    let keys = options.keys()?;
    let token = keys
        .token(&token_file(Service::Runner))
        .context("this host has no runner's credential")?;
    let gateway = Some(token_file(Service::Gateway))
        .filter(|file| keys.has(file))
        .map(|file| keys.token(&file));
    Ok(Runner {
        api: bare.clone(),
        token,
        gateway: gateway.transpose()?,
        driver: paddock_runner::Driver::Local,
        company_ids: Vec::new(),
    })
}

/// The coding agent's program, as this host has it.
pub fn installed(setup: &Setup, checkout: Option<&Path>) -> Result<Spec> {
    let installed = setup.client.find(checkout)?;
    Ok(Spec {
        search_path: installed.search_path,
        ..Spec::new([installed.program])
    })
}

/// One run, from the moment that its repository is known to be good.
pub struct Attempt<'a> {
    pub args: &'a Args,
    pub options: &'a Options,
    pub source: Source,
    pub providers: Vec<Provider>,
    /// A coding agent that Paddock knows.
    pub coder: Option<Setup>,
    pub stop: CancellationToken,
}

impl Attempt<'_> {
    /// `afterwards` is called for a run that has ended, while the API can still be reached.
    pub async fn make(
        &self,
        summary: &mut Summary,
        afterwards: impl AsyncFnOnce(&Channel, &mut Summary) -> Result<()>,
    ) -> Result<()> {
        summary.result.provenance = Some(paddock_runner::provenance(&self.source.provenance()));
        self.args.patch.as_deref().map(files::check).transpose()?;
        self.options.data_dir()?.part(Part::Staging)?;
        if !self.args.command.is_empty() && self.options.address().is_none() {
            self.spec(&[], true)?;
        }
        // Git, the databases and the MCP servers work at the same time.
        let servers = progress::of(
            "starting the MCP servers",
            super::mcp::start(self.args.sandbox.mcp.as_deref()),
        );
        let servers = self.stop.run_until_cancelled(servers);
        let (workspace, session, servers) =
            tokio::join!(self.prepare(false), Session::open(self.options), servers);
        let session = session?;
        let work = async {
            self.carry_out(
                &session,
                workspace?,
                servers.context("interrupted")??,
                summary,
            )
            .await?;
            afterwards(&session.api, summary).await
        };
        let outcome = session.attend(work).await;
        summary.tolerate("the audit log is incomplete", session.close().await);
        outcome
    }

    async fn prepare(&self, load_guarded: bool) -> Result<Workspace> {
        let loading = Loading {
            load_base_instructions: self.args.base_instructions && !load_guarded,
            load_guarded,
            ..Loading::default()
        };
        let staging = self.options.data_dir()?.part(Part::Staging)?;
        let copying = progress::of(
            "copying the repository",
            self.source.prepare(&staging, loading),
        );
        Ok(self
            .stop
            .run_until_cancelled(copying)
            .await
            .context("interrupted")??)
    }

    fn spec(&self, declared_command: &[String], is_here: bool) -> Result<Spec> {
        let Self { args, options, .. } = self;
        let mut spec = if args.command.is_empty() {
            Spec::new(declared_command)
        } else {
            Spec::new(&args.command)
        };
        if !is_here {
            return Ok(spec);
        }
        match &self.coder {
            Some(setup) => spec = installed(setup, Some(&self.source.root))?,
            None => spec.stdin = Stdin::Forward,
        }
        let spec = args.sandbox.confine(spec, Sandboxing::hidden(options)?);
        Ok(spec.check().map(|()| spec)?)
    }

    async fn carry_out(
        &self,
        session: &Session,
        workspace: Workspace,
        servers: Servers,
        summary: &mut Summary,
    ) -> Result<()> {
        let api = &session.api;
        let (agent, earlier) = enlist::agent(api, self.args).await?;
        ensure!(
            !self.args.command.is_empty() || agent.client.is_empty(),
            "that agent is a `client`; use `paddock review --agent {} --as {}`, or `paddock runner`",
            agent.client,
            agent.name
        );
        let runner = remote::own_runner(self.args, session, self.options).await?;
        let spec = self.spec(&agent.command, runner.is_some())?;
        let mut wanted = enlist::Wanted {
            bindings: Vec::new(),
            classes: servers.classes(),
        };
        if !self.providers.is_empty() {
            ensure!(
                runner
                    .as_ref()
                    .is_none_or(|runner| runner.gateway.is_some()),
                "this host has no gateway's credential, so it cannot broker a key"
            );
            ensure!(
                !enlist::is_contained(&agent),
                "the agent's own boundary decides which keys it may use; declare a brokered binding, and list it there"
            );
            wanted.bindings.extend(
                self.providers
                    .iter()
                    .map(|provider| provider.binding_id.clone()),
            );
        }
        wanted
            .bindings
            .extend(enlist::brokered(api, self.args, &agent).await?);
        let secrets = enlist::Secrets::bind(api, self.args, &agent.id).await?;
        let outcome = async {
            let queued = enlist::run(
                api,
                self.args,
                &agent,
                earlier,
                &secrets,
                (&self.source, wanted),
            )
            .await?;
            let is_here = runner.is_some();
            let supervised = async {
                for provider in &self.providers {
                    provider.bind(api, &queued, self.args.timeout).await?;
                }
                self.supervise(api, runner, &queued, (spec, workspace, servers), summary)
                    .await
            };
            let supervised = supervised.await;
            if supervised.is_err() {
                // Nobody else will claim it. If it has ended already, this only reads how.
                let cancelled = api
                    .runs()
                    .cancel_run(CancelRunRequest {
                        run_id: queued.id.clone(),
                    })
                    .await;
                let reason = if is_here {
                    StopReason::LaunchFailed
                } else {
                    StopReason::ProcessLost
                };
                let stored = cancelled.ok().and_then(|reply| reply.into_inner().run);
                summary.run = Some(stored.unwrap_or_else(|| unrecorded::ended_as(queued, reason)));
            }
            supervised
        };
        let report = outcome.await;

        // The agent has ended. From here on, a service that fails costs a warning, and nothing of the result.
        let left_behind = "the run's bindings could not be removed (see `paddock binding list`)";
        summary.tolerate(left_behind, secrets.unbind(api).await);
        for provider in &self.providers {
            summary.tolerate(left_behind, provider.unbind(api).await);
        }
        let mut report = report?;
        if let Some(error) = report.unrecorded {
            summary.tolerate(
                "the run's end could not be recorded, so its record will say `process_lost`",
                Err(error.into()),
            );
            report.run = unrecorded::ending(api, report.run).await;
        }
        summary.run = Some(report.run);
        summary.problem = summary.problem.take().or(report.problem);
        summary.refused_by_gateway = report.traffic.blocked;
        if let Some(result) = report.result {
            summary.result = result;
        }
        let completed = summary.complete(api).await;
        summary.tolerate("the counts of findings and steps may be missing", completed);
        Ok(())
    }

    async fn supervise(
        &self,
        api: &Channel,
        runner: Option<Runner>,
        queued: &Run,
        (spec, mut workspace, mcp): (Spec, Workspace, Servers),
        summary: &mut Summary,
    ) -> Result<Report> {
        let Self { args, options, .. } = self;
        let mut terminal = Terminal::attached();
        let data = self.options.data_dir()?;
        let may_load = loading::may_load(
            api,
            queued,
            &workspace,
            args.load_guard,
            &data,
            terminal.as_mut(),
        );
        if self
            .stop
            .run_until_cancelled(may_load)
            .await
            .context("interrupted")??
        {
            workspace = self.prepare(true).await?;
        }
        let notes = workspace
            .notes
            .iter()
            .cloned()
            .chain(script_note(&spec))
            .chain(loopback_note(&args.sandbox.egress));
        notes.for_each(|text| note(format_args!("paddock: note: {}", inert_line(&text))));
        summary.withheld_files = workspace.withheld_files.clone();

        let agent = self.coder.clone();
        let echo = if options.json || agent.is_some() {
            Echo::AllToStderr
        } else {
            Echo::Both
        };
        let job = Job {
            echo,
            ..args
                .sandbox
                .job((spec, workspace, mcp), agent, self.stop.clone())
        };
        let hush = job.hush.clone();
        let asking = async {
            if let Err(error) = approvals::attend(api, queued, terminal, &hush).await {
                tracing::warn!(%error, "cards will not be shown here; see `paddock card list`");
            }
            std::future::pending().await
        };
        let mut save_patch = |content: &[u8]| {
            summary.add_patch(patch::save(
                args.patch.as_deref(),
                &data,
                &queued.id,
                content,
            ))
        };
        let work = async {
            match runner {
                Some(runner) => Ok(runner.carry_out(queued.id.clone(), job, save_patch).await?),
                None => {
                    let submission = remote::submission(args, &job)?;
                    let report = paddock_runner::submit(api, &queued.id, submission, job).await?;
                    save_patch(&report.patch);
                    Ok(report)
                }
            }
        };
        tokio::select! {
            report = work => report,
            never = asking => never,
            never = pulse::show(api, queued, &hush), if self.coder.is_some() => match never {},
        }
    }
}

/// Only the program comes from the host. A script that an interpreter is given would be the reviewed commit's.
fn script_note(spec: &Spec) -> Option<String> {
    let program = Path::new(spec.command.first()?).file_name()?.to_str()?;
    let script = Path::new(spec.command.get(1)?);
    let is_shown = spec.mounts_ro.iter().any(|mount| {
        script.is_absolute()
            && std::path::absolute(mount).is_ok_and(|mount| script.starts_with(mount))
    });
    (INTERPRETERS.contains(&program) && script.is_file() && !is_shown).then(|| {
        format!(
            "{program} looks for `{}` in the sandbox, where it is missing or is the reviewed commit's; \
             to run your own copy, make it executable and give it as the command",
            script.display()
        )
    })
}

/// Inside a sandbox, loopback is the sandbox's own, and clients send nothing for it to a proxy.
fn loopback_note(egress: &[String]) -> Option<String> {
    let routes = egress
        .iter()
        .flat_map(|entry| Route::for_egress(entry))
        .flatten();
    let host = routes
        .into_iter()
        .find(|route| ["localhost", "127.0.0.1"].contains(&route.host_name()))?
        .host;
    Some(format!(
        "in the sandbox, this host's {host} is at $PADDOCK_GATEWAY/{host}"
    ))
}
