//! `paddock review`: `paddock run`, with a coding agent's program, key, settings, hooks and brief supplied.

mod outcome;
mod output;
mod sarif;
mod stored;

use anyhow::{Context, Result, bail, ensure};
use outcome::Outcome;
pub use output::Output;
use paddock_agents::{Client, Setup};
use paddock_api::{Channel, secrets::ModelApi};
use paddock_workspace::Source;
pub use stored::show;

use super::run::{self, Attempt, Common, Provider, summary::Summary};
use crate::{
    failure,
    input::{self, word},
    print::note,
    session::Options,
};

const NOTES: &str = "\
With no --base, a branch is compared with the default branch, and a commit on the default branch with its parent.
Exits with the agent's code, with 1 for a verdict in --fail-on, or with 125 when there is no review.";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// codex, claude, gemini or pi
    #[arg(long, value_parser = input::named::<Client>)]
    agent: Client,
    /// Fetch this pull request, and compare it with the branch that it is for
    #[arg(long, value_name = "N", conflicts_with = "reference", value_parser = pull_number)]
    pr: Option<u64>,
    /// Where to fetch it from [default: upstream, else origin, else the only remote]
    #[arg(long, value_name = "NAME", requires = "pr")]
    remote: Option<String>,
    /// The model [default: the agent's own choice]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// For pi, whose API to use [default: the first that has a key]
    #[arg(long, value_name = "API", value_parser = word::<ModelApi>(), ignore_case = true)]
    provider: Option<ModelApi>,
    /// Take the key from this stored secret [default: from the provider's usual variable]
    #[arg(long, value_name = "SECRET")]
    key: Option<String>,
    /// Run as this declared agent, with its policy, budget, instructions and brokered key
    #[arg(long = "as", value_name = "NAME")]
    declared: Option<String>,
    /// Give the agent no hook. The sandbox and the gateway still hold, and its tool calls are not recorded
    #[arg(long)]
    no_hooks: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    common: Common,
}

fn pull_number(text: &str) -> Result<u64> {
    text.trim_start_matches('#')
        .parse()
        .ok()
        .context("give its number, in a clone of its repository")
}

pub fn no_key(client: Client) -> String {
    let names: Vec<_> = client.apis().iter().map(|api| api.variables().0).collect();
    let login = if client.has_login() {
        ", since its own login cannot be kept outside the sandbox"
    } else {
        ""
    };
    format!("{client} needs an API key in {}{login}", names.join(" or "))
}

impl Args {
    /// `None` leaves it to a declared agent's bindings.
    fn provider(&self) -> Result<Option<Provider>> {
        let apis = self
            .provider
            .as_ref()
            .map_or(self.agent.apis(), std::slice::from_ref);
        ensure!(
            self.agent.apis().contains(&apis[0]),
            "{} does not speak that API; pi does",
            self.agent
        );
        let api = match (&self.key, apis) {
            (Some(_), [api]) => api,
            (Some(_), _) => bail!("say with --provider whose key that is"),
            (None, _) if self.declared.is_some() => return Ok(None),
            (None, [api]) if self.provider.is_some() => api,
            (None, _) => match apis.iter().find(|api| Provider::host_key(**api).is_some()) {
                Some(api) => api,
                None => bail!(no_key(self.agent)),
            },
        };
        Provider::new(*api, self.key.clone()).map(Some)
    }

    async fn source(&self) -> Result<Source> {
        let Common {
            repo,
            reference,
            base,
            ..
        } = &self.common;
        let mut source = match self.pr {
            Some(number) => {
                note(format_args!("paddock: fetching pull request {number}"));
                crate::progress::of(
                    "fetching",
                    Source::of_pull(repo, self.remote.as_deref(), number, base.as_deref()),
                )
                .await?
            }
            None => Source::open(repo, reference, base.as_deref()).await?,
        };
        if source.base.is_none() {
            source.choose_base().await?;
        }
        if let Some(branch) = &source.assumed_base {
            let branch = paddock_text::inert_line(branch);
            note(format_args!(
                "paddock: no default branch is on record, so the base is {branch}; give --base if that is wrong"
            ));
        }
        ensure!(
            !source.is_merged(),
            "the base has that commit already, so there is no change; give an older --base"
        );
        Ok(source)
    }
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let mut summary = Summary::default();
    let mut outcome = Outcome::default();
    let output = args.output.clone();
    let fail_on = args.common.fail_on.clone();
    let mut is_shown = false;
    let attempted = async {
        let stop = paddock_server::shutdown_signal()?;
        output.check()?;
        let Some(source) = stop.run_until_cancelled(args.source()).await.transpose()? else {
            bail!("interrupted")
        };
        summary.result.provenance = Some(paddock_runner::provenance(&source.provenance()));
        if options.address().is_none() {
            args.agent.find(Some(&source.root))?;
        }
        let provider = args.provider()?;
        // What a guardrail holds in a sandbox would reach outside it, which the gateway refuses anyway.
        let hook = (!args.no_hooks).then_some(&["--unattended"][..]);
        let setup = Setup {
            client: args.agent,
            model: args.model,
            hook,
            mcp: args.common.sandbox.mcp.is_some(),
        };
        let against = source
            .base
            .as_ref()
            .map(|base| format!(" against {base:.12}"))
            .unwrap_or_default();
        note(format_args!(
            "paddock: {} is reviewing {:.12}{against}. What it prints is untrusted.",
            args.agent, source.commit
        ));

        let args =
            run::Args::contained(args.common, args.declared, setup.client.to_string().into());
        let providers = Vec::from_iter(provider);
        let coder = Some(setup);
        let attempt = Attempt {
            args: &args,
            options,
            source,
            providers,
            coder,
            stop,
        };
        let afterwards = async |api: &Channel, summary: &mut Summary| {
            let run = summary.run.clone().unwrap_or_default();
            outcome = Outcome::load(api, run.issue_id, run.id)
                .await
                .inspect_err(|_| summary.print())?;
            is_shown = true;
            let presented = output.present(&outcome, summary, options.json);
            summary.print();
            summary.problem.take().iter().for_each(failure::report);
            presented?;
            outcome
                .offer_promotion(api, output.is_for_people(options.json))
                .await
        };
        attempt.make(&mut summary, afterwards).await
    };
    let attempted = attempted.await;
    let mut code = summary.conclude(attempted, &fail_on);
    if code == 0 && !summary.is_complete() {
        note("paddock: the agent ended without giving a review");
        code = run::STOPPED;
    }
    summary.problem.iter().for_each(failure::report);
    if !is_shown {
        // Or an older review's files would be taken for this one's.
        output
            .writable()
            .present(&outcome, &summary, options.json)?;
    }
    Ok(code)
}
