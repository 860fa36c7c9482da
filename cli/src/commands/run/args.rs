//! The options of `paddock run`, and those that `paddock review` shares.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use paddock_api::{common::Preset, runs::Verdict, secrets::ModelApi};

use super::Sandboxing;
use crate::input::{self, word};

const NOTES: &str = "\
Exits with the command's code, or 125 when Paddock refused or stopped it.";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    #[command(flatten)]
    pub common: Common,
    /// Every preset runs in the sandbox
    #[arg(long, value_parser = word::<Preset>(), default_value = "low_trust_review", conflicts_with = "issue")]
    pub preset: Preset,
    /// Inject a stored secret. The agent can read it, and it is masked in the output
    #[arg(long, value_name = "VARIABLE=SECRET", value_parser = input::assignment)]
    pub secret: Vec<(String, String)>,
    /// Broker the key of anthropic, openai or gemini, from its usual variable or from a stored secret
    #[arg(long, value_name = "API[=SECRET]", value_parser = provider, help_heading = "Gateway")]
    pub provider: Vec<(ModelApi, Option<String>)>,
    /// Whether a standard run loads the commit's own agent settings and instructions. A contained run never does
    #[arg(
        long,
        value_enum,
        value_name = "WHEN",
        default_value = "ask",
        hide_possible_values = true
    )]
    #[arg(
        long_help = "Whether a standard run loads the commit's own agent settings and instructions: never, ask or always"
    )]
    pub load_guard: super::loading::Setting,

    /// Run as this declared agent, with its policy, variables, instructions and command
    #[arg(long, value_name = "NAME", help_heading = "Declared work")]
    pub agent: Option<String>,
    /// Work on this issue, under its policy and on the pull request or ref that it names, and make no new one
    #[arg(long, value_name = "ID", help_heading = "Declared work")]
    #[arg(conflicts_with_all = ["task", "tool_class", "binding", "project", "parent"])]
    pub issue: Option<String>,
    /// Try an ended run again, as its agent and on its issue. What it did outside is not repeated
    #[arg(long, value_name = "RUN", help_heading = "Declared work")]
    #[arg(conflicts_with_all = ["agent", "issue", "parent", "project", "preset", "task", "parent_run", "tool_class", "binding"])]
    pub retry: Option<String>,
    /// Draw on this run's budget, and keep its boundary and taint. The new issue goes under that run's
    #[arg(long, value_name = "RUN", help_heading = "Declared work")]
    pub parent_run: Option<String>,

    /// The agent's program and arguments
    #[arg(last = true, value_name = "COMMAND", required_unless_present_any = ["agent", "retry"])]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Common {
    /// The repository. It is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub repo: PathBuf,
    /// The commit to work on
    #[arg(long = "ref", value_name = "REF", default_value = "HEAD")]
    pub reference: String,
    /// What to compare it with. The diff is in $PADDOCK_DIFF
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Stop the agent after this long
    #[arg(long, value_parser = input::duration_in(paddock_api::bounds::TIMEOUTS), value_name = "TIME", default_value = "1h")]
    pub timeout: Duration,
    /// Exit with 1 if the verdict is one of these
    #[arg(long, value_name = "VERDICT", value_parser = word::<Verdict>(), value_delimiter = ',', ignore_case = true)]
    pub fail_on: Vec<Verdict>,
    /// Set a variable. A contained run is refused one that looks like a credential
    #[arg(long, value_name = "NAME=VALUE", value_parser = input::assignment)]
    pub env: Vec<(String, String)>,
    /// What the agent is to do. It becomes the issue's description; `-` reads it from standard input
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// Where to write the agent's changes [default: in the data directory]
    #[arg(long, value_name = "FILE")]
    pub patch: Option<PathBuf>,
    /// Load the base revision's instruction files, in place of those that are withheld
    #[arg(long, requires = "base")]
    pub base_instructions: bool,
    /// Grant the new issue these tool classes, besides the built-in `workspace`
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    pub tool_class: Vec<String>,
    /// Grant the new issue these brokered bindings, besides the agent's routes to models
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Gateway"
    )]
    pub binding: Vec<String>,

    /// Put the new issue in this project
    #[arg(long, value_name = "NAME", help_heading = "Declared work")]
    pub project: Option<String>,
    /// Put the new issue under this one [default: a new parent]
    #[arg(long, value_name = "ID", help_heading = "Declared work")]
    pub parent: Option<String>,

    /// The most steps, model calls included [default: 10000]
    #[arg(long, value_name = "N", help_heading = "Budget")]
    pub max_steps: Option<u64>,
    /// The most tokens [default: 100000000]
    #[arg(long, value_name = "N", help_heading = "Budget")]
    pub max_tokens: Option<u64>,
    /// The most of the tools' declared costs [default: 1000000]
    #[arg(long, value_name = "N", help_heading = "Budget")]
    pub max_tool_cost: Option<u64>,
    /// The most money, in the currency of the prices [default: 100]
    #[arg(long, value_name = "AMOUNT", value_parser = paddock_api::money::parse, help_heading = "Budget")]
    pub max_money: Option<u64>,

    /// Have one of the server's runners carry it out [default: if this host has no runner's credential for it]
    #[arg(long, help_heading = "On a server")]
    pub on_server: bool,
    /// On Kubernetes, the image to run in [default: the agent's, or the runner's]
    #[arg(long, value_name = "NAME", help_heading = "On a server")]
    pub image: Option<String>,

    #[command(flatten)]
    pub sandbox: Sandboxing,
}

impl std::ops::Deref for Args {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

impl Args {
    /// A contained run on a new issue.
    pub fn contained(common: Common, agent: Option<String>, program: OsString) -> Self {
        Self {
            common,
            preset: Preset::LowTrustReview,
            secret: Vec::new(),
            provider: Vec::new(),
            load_guard: super::loading::Setting::Never,
            agent,
            issue: None,
            retry: None,
            parent_run: None,
            command: vec![program],
        }
    }
}

fn provider(text: &str) -> Result<(ModelApi, Option<String>)> {
    let (api, secret) = text
        .split_once('=')
        .map_or((text, None), |(api, secret)| (api, Some(secret.to_owned())));
    let api = api
        .to_lowercase()
        .parse()
        .ok()
        .filter(|api| *api != ModelApi::Unspecified);
    Ok((api.context("expected anthropic, openai or gemini")?, secret))
}
