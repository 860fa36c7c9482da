//! `paddock runner`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use paddock_agents::{Client, Setup};
use paddock_api::{
    common::Preset,
    field, json,
    policy::Launch,
    runs::{ClaimRunResponse, Run, Verdict, Workspace},
};
use paddock_mcp::Servers;
use paddock_runner::{Job, Operator, Report, Shift};
use paddock_sandbox::Spec;
use paddock_text::inert_line;
use paddock_workspace::{Options as Loading, Source, remove_abandoned};
use tokio_util::sync::CancellationToken;

use super::{
    run::{self, Sandboxing},
    with_session,
};
use crate::{
    data_dir::{DataDir, Part},
    failure, input,
    print::{line, note},
    session::Options,
};

const EXAMPLES: &str = "\
Examples:
  paddock runner --repo .
  paddock runner --repo api=../api --repo web=../web --slots 16
  paddock runner --until-idle";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A repository to check out, with the name that issues know it by. With none, workspaces are empty
    #[arg(long, value_name = "[NAME=]DIR", value_parser = repository)]
    repo: Vec<(String, PathBuf)>,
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
}

fn repository(text: &str) -> Result<(String, PathBuf)> {
    let (name, path) = text.split_once('=').filter(|(name, _)| !name.contains('/')).unwrap_or(("", text));
    field::optional_name("its name", name)?;
    Ok((name.into(), path.into()))
}

struct Host {
    args: Args,
    repositories: BTreeMap<String, PathBuf>,
    servers: Servers,
    data: DataDir,
    hidden: [PathBuf; 2],
    as_json: bool,
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let (over, data, mut repositories) =
        (paddock_server::shutdown_signal()?, options.data_dir()?, BTreeMap::new());
    // Or each run that it claimed would fail, and use up its attempts.
    if let Some(failed) = paddock_sandbox::diagnose().into_iter().find(|check| !check.ok) {
        return Err(paddock_sandbox::Error::Unavailable(failed.detail).into());
    }
    args.sandbox.confine(Spec::new(["/bin/sh"]), Sandboxing::hidden(options)?)?;
    for (name, path) in &args.repo {
        let root = Source::open(path, "HEAD", None).await?.root;
        ensure!(
            repositories.insert(name.clone(), root).is_none(),
            "give each --repo a name of its own, as NAME=DIR"
        );
    }
    let (staging, servers) =
        (data.part(Part::Staging)?, super::mcp::start(args.sandbox.mcp.as_deref()).await?);
    remove_abandoned(&staging)?;
    let shift = Shift {
        slots: args.slots,
        lease: args.sandbox.lease,
        until_idle: args.until_idle,
        over,
        grace: args.grace,
    };
    let host = Host {
        args,
        repositories,
        servers,
        data,
        hidden: Sandboxing::hidden(options)?,
        as_json: options.json,
    };
    with_session(options, async |session| {
        let runner = run::runner(&session.bare, options)?;
        if !shift.until_idle {
            note("paddock: waiting for work");
        }
        runner.dispatch(host, shift).await
    })
    .await?;
    Ok(remove_abandoned(&staging).map(|()| 0)?)
}

impl Host {
    async fn source(&self, wanted: &Workspace) -> Result<Source> {
        let only = self
            .repositories
            .values()
            .next()
            .filter(|_| wanted.repository.is_empty() && self.repositories.len() == 1);
        let Some(root) = self.repositories.get(&wanted.repository).or(only) else {
            let name = field::given(&wanted.repository).map(|name| format!("{name}=")).unwrap_or_default();
            ensure!(
                *wanted == Workspace::default(),
                "the runner does not have the issue's repository; give it --repo {name}DIR"
            );
            return Ok(Source::empty(&self.data.part(Part::Staging)?).await?);
        };
        let mut source = match wanted.pull {
            0 => {
                Source::open(root, field::given(&wanted.r#ref).unwrap_or("HEAD"), field::given(&wanted.base))
                    .await?
            }
            number => Source::of_pull(root, None, number, field::given(&wanted.base)).await?,
        };
        if source.base.is_none() && (wanted.pull > 0 || !wanted.r#ref.is_empty()) {
            source.choose_base().await;
        }
        Ok(source)
    }

    fn program(&self, launch: &Launch, source: &Source, is_trusted: bool) -> Result<(Spec, Option<Setup>)> {
        let Ok(client) = launch.client.parse::<Client>() else {
            let program = Path::new(launch.command.first().context("the agent has no command")?);
            // It would be looked for in the workspace, so a change could supply its own reviewer.
            let is_missing = program.is_relative() && program.components().count() > 1 && !program.is_file();
            ensure!(
                is_trusted || !is_missing,
                "there is no `{}` where the runner was started",
                program.display()
            );
            return Ok((Spec::new(&launch.command), None));
        };
        let installed = client.find(Some(&source.root))?;
        let hook = Some(if is_trusted { &[][..] } else { &["--unattended"] });
        let setup = Setup {
            client,
            model: field::given(&launch.model).map(Into::into),
            hook,
            mcp: self.args.sandbox.mcp.is_some(),
        };
        Ok((Spec { search_path: installed.search_path, ..Spec::new([installed.program]) }, Some(setup)))
    }

    fn say(&self, run: &Run, what: &str) {
        let _ = match json::of(run) {
            Ok(run) if self.as_json => line(run),
            _ => line(format_args!("run {} on issue {}: {what}", run.id, run.issue_id)),
        };
    }
}

impl Operator for Host {
    async fn prepare(&self, claimed: &ClaimRunResponse, stop: CancellationToken) -> Result<Job> {
        let wanted = claimed.issue.as_ref().and_then(|issue| issue.workspace.clone()).unwrap_or_default();
        let is_trusted =
            claimed.run.as_ref().is_some_and(|run| run.preset() == Preset::Standard && !run.tainted);
        let source = self.source(&wanted).await?;
        let (mut spec, agent) =
            self.program(&claimed.launch.clone().unwrap_or_default(), &source, is_trusted)?;
        spec.hidden.extend(self.repositories.values().cloned());
        let spec = self.args.sandbox.confine(spec, self.hidden.clone())?;
        let load_guarded =
            self.args.load_agent_files && is_trusted && wanted.pull == 0 && wanted.r#ref.is_empty();
        let workspace = source
            .prepare(&self.data.part(Part::Staging)?, Loading { load_guarded, ..Loading::default() })
            .await?;
        Ok(self.args.sandbox.job((spec, workspace, self.servers.clone()), agent, stop))
    }

    fn started(&self, run: &Run) {
        let attempt = if run.attempt > 1 { format!(", attempt {}", run.attempt) } else { String::new() };
        self.say(run, &format!("started as {}{attempt}", run.preset()));
    }

    fn ended(&self, run_id: &str, report: paddock_api::Result<Report>) {
        let Report { run, patch, problem, .. } = match report {
            Ok(report) => report,
            Err(error) => return tracing::warn!(%error, "the end of run {run_id} was not reported"),
        };
        let saved = run::patch::save(None, &self.data, run_id, &patch);
        let details = [
            Some(format!("{} ({})", run.status(), run.stop_reason())),
            Some(run.verdict())
                .filter(|verdict| *verdict != Verdict::Unspecified)
                .map(|verdict| format!("verdict {verdict}")),
            saved
                .as_ref()
                .ok()
                .and_then(Option::as_ref)
                .map(|path| format!("its changes are in {}", path.display())),
            problem.or(saved.err()).map(|problem| failure::sentence(&problem)),
        ];
        self.say(&run, &inert_line(&details.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    }
}
