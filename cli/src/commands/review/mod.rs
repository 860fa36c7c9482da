//! `paddock review`: `paddock run`, with a coding agent's program, key, settings, hooks and prompt
//! supplied.

mod markdown;
mod output;
mod reviewer;
mod sarif;
mod stored;
mod written;

use anyhow::{Context, Result, ensure};
use paddock_agents::{CodingAgent, CodingAgentSetup, hook::HookMode, join_names};
use paddock_api::{Channel, common::Preset};
use paddock_config::ReviewDefaults;
use paddock_launch::{Commit, HostEnvironment, ModelKey, Program};
use paddock_setup::RepositoryBuild;
use paddock_text::inert_line;
use paddock_workspace::SourceRepository;

pub use self::{output::Output, stored::show};
use self::{reviewer::Reviewer, written::WrittenReview};
use super::run::{self, CommonArgs, Invocation, ProviderArg, summary::Summary};
use crate::{input, options::Options, print::note, progress};

const NOTES: &str = "\
With no --base, a branch is compared with the default branch, \
and a commit on the default branch with its parent.
Exits with the agent's code, with 1 for a verdict in --fail-on, \
or with 125 when there is no review.";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    #[arg(long, value_parser = input::named::<CodingAgent>, help = agent_help())]
    agent: Option<CodingAgent>,

    /// Fetch this pull request, and compare it with its target branch
    #[arg(long, value_name = "N", value_parser = pull_number)]
    #[arg(conflicts_with_all = ["reference", "dirty"])]
    pr: Option<u64>,

    /// The remote to fetch it from [default: upstream, else origin, else the only remote]
    #[arg(long, value_name = "NAME", requires = "pr")]
    remote: Option<String>,

    /// The model [default: the agent's own choice]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,

    /// The model API: anthropic, openai, gemini, bedrock, vertex or azure. API=SECRET also sets
    /// --key [default: the one that the agent's usual variables select]
    #[arg(long, value_name = "API[=SECRET]", value_parser = ProviderArg::parse)]
    provider: Option<ProviderArg>,

    /// Take the key from this stored secret [default: from the provider's usual variable]
    #[arg(long, value_name = "SECRET")]
    key: Option<String>,

    /// Run as this declared agent, with its policy, budget, instructions and brokered key
    #[arg(long = "as", value_name = "NAME")]
    declared: Option<String>,

    /// Give the agent no hook, so its tool calls are not recorded. The sandbox and the gateway
    /// still apply
    #[arg(long)]
    no_hooks: bool,

    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    common: CommonArgs,
}

fn agent_help() -> String {
    let names: Vec<_> = CodingAgent::ALL.iter().map(|agent| agent.name()).collect();
    let names = join_names(&names, "or");
    format!("The coding agent: {names} [default: from your config.yaml, or from .paddock.yaml]")
}

fn pull_number(text: &str) -> Result<u64> {
    let number = text.trim_start_matches('#').parse().ok();
    number.context("give its number, in a clone of its repository")
}

impl Args {
    /// The key to broker for this run. `None` leaves it to a declared agent's bindings.
    fn model_key(
        &self,
        agent: CodingAgent,
        environment: &HostEnvironment,
    ) -> Result<Option<ModelKey>> {
        let api = self.provider.as_ref().map(|provider| provider.api);
        let secret = self.stored_key()?;
        if self.declared.is_some() && secret.is_none() {
            if let Some(api) = api {
                ModelKey::check_api(agent, api)?;
            }
            return Ok(None);
        }
        let key = ModelKey::for_coding_agent(agent, api, secret, environment)?;
        Ok(Some(key))
    }

    /// The stored secret that --key or --provider names.
    fn stored_key(&self) -> Result<Option<String>> {
        let in_provider = self.provider.clone().and_then(|provider| provider.secret);
        ensure!(
            in_provider.is_none() || self.key.is_none(),
            "name the secret in --provider or in --key, not in both"
        );
        Ok(in_provider.or_else(|| self.key.clone()))
    }

    fn setup(&self, reviewer: Reviewer) -> CodingAgentSetup {
        CodingAgentSetup {
            client: reviewer.agent,
            model: reviewer.model,
            // Nobody need be asked: what a guardrail holds in a sandbox would reach outside it,
            // which the gateway refuses anyway.
            hook: (!self.no_hooks).then_some(HookMode::Unattended),
            mcp: self.common.sandbox.has_mcp_servers(),
        }
    }

    async fn open_change(&self, options: &Options) -> Result<SourceRepository> {
        let mut revision = self.common.revision(options)?;
        let source = match self.pr {
            Some(number) => {
                note(format_args!("paddock: fetching pull request {number}"));
                let remote = self.remote.clone();
                revision.commit = Commit::Pull { number, remote };
                progress::of("fetching", revision.open_change()).await?
            }
            None => revision.open_change().await?,
        };
        if let Some(branch) = &source.assumed_base {
            note(format_args!(
                "paddock: no default branch is on record, so the base is {}; \
                 give --base if that is wrong",
                inert_line(branch)
            ));
        }
        ensure!(
            !source.is_merged(),
            "the base has that commit already, so there is no change; give an older --base"
        );
        Ok(source)
    }

    /// Takes from the repository's file what the options leave out.
    fn fill_in(&mut self, defaults: &ReviewDefaults) {
        // On the command line, `-` would stand for standard input.
        let task = defaults.task.clone().filter(|task| task != "-");
        self.common.task = self.common.task.take().or(task);
        if self.common.fail_on.is_empty() {
            self.common.fail_on.clone_from(&defaults.fail_on);
        }
    }
}

fn announce(agent: CodingAgent, source: &SourceRepository) {
    let mut change = format!("{:.12}", source.commit);
    if let Some(base) = &source.base {
        change += &format!(" against {base:.12}");
    }
    note(format_args!(
        "paddock: {agent} is reviewing {change}. What it prints is untrusted."
    ));
}

pub async fn execute(mut args: Args, options: &Options) -> Result<i32> {
    let output = args.output.clone();
    let mut summary = Summary::default();
    let mut was_presented = false;
    let present = async |api: &Channel, summary: &mut Summary| {
        let run = summary.run.clone().unwrap_or_default();
        let loaded = WrittenReview::load(api, run.issue_id, run.id).await;
        let written = loaded.inspect_err(|_| summary.print())?;
        was_presented = true;
        let presented = output.present(&written, summary, options);
        summary.print();
        summary.print_problem();
        summary.problem = None;
        presented?;
        if output.is_for_people(options) {
            written.offer_promotion(api).await?;
        }
        Ok(())
    };
    let outcome = review(&mut args, options, &mut summary, present).await;

    let mut code = summary.conclude(outcome, &args.common.fail_on);
    if code == 0 && !summary.is_complete() {
        note("paddock: the agent ended without giving a review");
        code = run::STOPPED;
    }
    summary.print_problem();
    if !was_presented {
        // Otherwise an older review's files would be taken for this one's.
        let output = output.without_unwritable_files();
        output.present(&WrittenReview::default(), &summary, options)?;
    }
    Ok(code)
}

/// Launches the reviewer, and calls `present` once its run has ended.
async fn review(
    args: &mut Args,
    options: &Options,
    summary: &mut Summary,
    present: impl AsyncFnOnce(&Channel, &mut Summary) -> Result<()>,
) -> Result<()> {
    let stop = paddock_server::shutdown_signal()?;
    args.output.check_files()?;
    let source = stop.run_until_cancelled(args.open_change(options)).await;
    let source = source.context("interrupted")??;
    summary.set_source(&source);
    let user = options.user_config()?;
    let defaults = user.defaults_for(&source)?;
    let mut repository = None;
    let mut repositorys_defaults = ReviewDefaults::default();
    if !args.common.no_setup {
        let read = repository.insert(RepositoryBuild::read(&source, &user).await?);
        repositorys_defaults.clone_from(&read.file.review);
    }
    args.fill_in(&repositorys_defaults);
    let reviewer = Reviewer::choose(args.agent, &args.model, &defaults, &repositorys_defaults)?;
    if options.address().is_none() {
        // A missing program is reported before a missing key.
        reviewer.agent.find(Some(&source.root))?;
    }
    let environment = HostEnvironment::of_process();
    let model_key = args.model_key(reviewer.agent, &environment)?;
    announce(reviewer.agent, &source);

    let work = args.common.new_issue(Preset::LowTrustReview)?;
    let program = Program::CodingAgent(args.setup(reviewer));
    let mut request = args
        .common
        .request(work, program, &defaults, options, stop)?;
    request.agent_id = args.declared.clone();
    run::defaults::apply(&defaults, &mut request);
    if let Some(key) = model_key {
        request.add_model_key(key, &environment);
    }
    let invocation = Invocation {
        request,
        source,
        repository,
        args: &args.common,
        options,
    };
    invocation.launch(summary, present).await
}
