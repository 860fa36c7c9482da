//! The options of `paddock run`, some of which `paddock review` shares, and their request.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use paddock_api::{
    bounds::TIMEOUTS,
    common::{Preset, Variable, variable},
    money,
    runs::{Limits, Verdict},
    secrets::ModelApi,
};
use paddock_config::RunDefaults;
use paddock_launch::{
    Commit, HostEnvironment, InjectedSecret, LoadAgentFiles, ModelKey, NewIssue, OutputTarget,
    Program, Revision, RunRequest, Work,
};
use paddock_sandbox::StdinSource;
use tokio_util::sync::CancellationToken;

use super::SandboxArgs;
use crate::{
    input::{self, word},
    options::Options,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);

const NOTES: &str = "Exits with the command's code, or 125 when Paddock refused or stopped it.";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    #[command(flatten)]
    pub common: CommonArgs,

    /// How far the run is trusted. Every preset runs in the sandbox
    #[arg(long, value_parser = word::<Preset>(), default_value = "low_trust_review")]
    #[arg(conflicts_with = "issue")]
    preset: Preset,

    /// Inject a stored secret. The agent can read it, and it is masked in the output
    #[arg(long, value_name = "VARIABLE=SECRET", value_parser = input::assignment)]
    secret: Vec<(String, String)>,

    /// Broker the credential for anthropic, openai, gemini, bedrock, vertex or azure, from its
    /// usual variables or from a stored secret
    #[arg(long, value_name = "API[=SECRET]", value_parser = ProviderArg::parse)]
    #[arg(help_heading = "Gateway")]
    provider: Vec<ProviderArg>,

    /// Whether a standard run loads the commit's own agent settings and instructions: never, ask or
    /// always. A contained run never does
    #[arg(long, value_enum, value_name = "WHEN", default_value = "ask")]
    #[arg(hide_possible_values = true)]
    load_guard: LoadGuardArg,

    /// Run as this declared agent, with its policy, variables, instructions and command
    #[arg(long, value_name = "NAME", help_heading = "Declared work")]
    agent: Option<String>,

    /// Work on this issue instead of creating one. The run uses its policy, and the pull request or
    /// ref that it names
    #[arg(long, value_name = "ID", help_heading = "Declared work")]
    #[arg(conflicts_with_all = ["task", "tool_class", "binding", "project", "parent", "dirty"])]
    issue: Option<String>,

    /// Retry an ended run, as the same agent and on the same issue. Its outside effects are not
    /// repeated
    #[arg(long, value_name = "RUN", help_heading = "Declared work")]
    #[arg(conflicts_with_all = ["agent", "issue", "parent", "project", "preset"])]
    #[arg(conflicts_with_all = ["task", "parent_run", "tool_class", "binding", "dirty"])]
    retry: Option<String>,

    /// Share this run's budget, boundary and taint. The new issue goes under that run's issue
    #[arg(long, value_name = "RUN", help_heading = "Declared work")]
    parent_run: Option<String>,

    /// The agent's program and arguments
    #[arg(last = true, value_name = "COMMAND", required_unless_present_any = ["agent", "retry"])]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct CommonArgs {
    /// The repository to work on. It is never changed
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,

    /// The commit to work on
    #[arg(long = "ref", value_name = "REF", default_value = "HEAD")]
    reference: String,

    /// Work on a copy of the working tree, with uncommitted changes and untracked files, but not
    /// ignored ones
    #[arg(long, conflicts_with = "reference")]
    dirty: bool,

    /// The commit to compare it with. The diff is in $PADDOCK_DIFF
    #[arg(long, value_name = "REF")]
    base: Option<String>,

    /// Leave out the set-up, the variables and the services of .paddock.yaml
    #[arg(long)]
    pub no_setup: bool,

    /// Stop the agent after this long [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = input::duration_in(TIMEOUTS))]
    pub timeout: Option<Duration>,

    /// Exit with 1 if the verdict is one of these
    #[arg(long, value_name = "VERDICT", value_parser = word::<Verdict>())]
    #[arg(value_delimiter = ',', ignore_case = true)]
    pub fail_on: Vec<Verdict>,

    /// Set a variable. A contained run is refused if the variable looks like a credential
    #[arg(long, value_name = "NAME=VALUE", value_parser = input::assignment)]
    env: Vec<(String, String)>,

    /// What the agent is to do. It becomes the issue's description; `-` reads standard input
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
    tool_class: Vec<String>,

    /// Grant the new issue these brokered bindings, besides the agent's routes to models
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Gateway")]
    binding: Vec<String>,

    /// Put the new issue in this project
    #[arg(long, value_name = "NAME", help_heading = "Declared work")]
    project: Option<String>,

    /// Put the new issue under this one [default: a new parent]
    #[arg(long, value_name = "ID", help_heading = "Declared work")]
    parent: Option<String>,

    /// The limit on steps, including model calls [default: 10000]
    #[arg(long, value_name = "N", help_heading = "Budget")]
    max_steps: Option<u64>,

    /// The limit on tokens [default: 100000000]
    #[arg(long, value_name = "N", help_heading = "Budget")]
    max_tokens: Option<u64>,

    /// The limit on the sum of the tools' declared costs [default: 1000000]
    #[arg(long, value_name = "N", help_heading = "Budget")]
    max_tool_cost: Option<u64>,

    /// The limit on money, in the currency of the prices [default: 100]
    #[arg(long, value_name = "AMOUNT", value_parser = money::parse, help_heading = "Budget")]
    max_money: Option<u64>,

    /// Have one of the server's runners carry out the run [default: only if the server accepts no
    /// runner's credential from this host]
    #[arg(long, help_heading = "On a server")]
    pub on_server: bool,

    /// On Kubernetes, the image to run in [default: the agent's, or the runner's]
    #[arg(long, value_name = "NAME", help_heading = "On a server")]
    pub image: Option<String>,

    #[command(flatten)]
    pub sandbox: SandboxArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LoadGuardArg {
    Never,
    Ask,
    Always,
}

impl From<LoadGuardArg> for LoadAgentFiles {
    fn from(argument: LoadGuardArg) -> Self {
        match argument {
            LoadGuardArg::Never => Self::Never,
            LoadGuardArg::Ask => Self::Ask,
            LoadGuardArg::Always => Self::Always,
        }
    }
}

/// The value of --provider.
#[derive(Clone)]
pub struct ProviderArg {
    pub api: ModelApi,
    pub secret: Option<String>,
}

impl ProviderArg {
    pub fn parse(text: &str) -> Result<Self> {
        let (api, secret) = match text.split_once('=') {
            Some((api, secret)) => (api, Some(secret.to_owned())),
            None => (text, None),
        };
        match api.to_lowercase().parse() {
            Ok(ModelApi::Unspecified) | Err(_) => {
                bail!("expected anthropic, openai, gemini, bedrock, vertex or azure")
            }
            Ok(api) => Ok(Self { api, secret }),
        }
    }
}

impl CommonArgs {
    pub fn revision(&self, options: &Options) -> Result<Revision> {
        let commit = if self.dirty {
            super::working_tree(options)?
        } else {
            Commit::Ref(self.reference.clone())
        };
        Ok(Revision {
            repository: self.repo.clone(),
            commit,
            base: self.base.clone(),
        })
    }

    /// The issue to create. With `--task -`, this reads standard input.
    pub fn new_issue(&self, preset: Preset) -> Result<Work> {
        Ok(Work::NewIssue(NewIssue {
            preset,
            task: input::text_or_stdin(self.task.clone().unwrap_or_default())?,
            project_id: self.project.clone(),
            parent_id: self.parent.clone(),
            tool_classes: self.tool_class.clone(),
            bindings: self.binding.clone(),
        }))
    }

    /// A request with these options, and with no agent, secret, key, input or agent files.
    pub fn request(
        &self,
        work: Work,
        program: Program,
        defaults: &RunDefaults,
        options: &Options,
        stop: CancellationToken,
    ) -> Result<RunRequest> {
        let mut env = Vec::new();
        for (name, value) in &self.env {
            env.push(Variable {
                name: name.clone(),
                source: Some(variable::Source::Value(value.clone())),
            });
        }
        let budget = Limits {
            steps: self.max_steps,
            tokens: self.max_tokens,
            tool_cost: self.max_tool_cost,
            money_micros: self.max_money,
            time_millis: None,
        };
        Ok(RunRequest {
            work,
            agent_id: None,
            parent_run_id: None,
            tainted: false,
            program,
            interaction: None,
            stdin: StdinSource::Null,
            env,
            secrets: Vec::new(),
            model_keys: Vec::new(),
            load_agent_files: LoadAgentFiles::Never,
            build: None,
            timeout: self.timeout.or(defaults.timeout).unwrap_or(DEFAULT_TIMEOUT),
            budget,
            sandbox: self.sandbox.options(options)?,
            output: OutputTarget::Stderr,
            stop,
        })
    }
}

impl Args {
    pub fn model_keys(&self) -> Result<Vec<ModelKey>> {
        let environment = HostEnvironment::of_process();
        self.provider
            .iter()
            .map(|provider| ModelKey::for_api(provider.api, provider.secret.clone(), &environment))
            .collect()
    }

    /// The work that --retry or --issue names, if either does.
    pub fn existing_work(&self) -> Option<Work> {
        if let Some(run_id) = self.retry.clone() {
            return Some(Work::Retry { run_id });
        }
        let issue_id = self.issue.clone()?;
        Some(Work::Issue { issue_id })
    }

    pub fn request(
        &self,
        model_keys: Vec<ModelKey>,
        defaults: &RunDefaults,
        options: &Options,
        stop: CancellationToken,
    ) -> Result<RunRequest> {
        let work = match self.existing_work() {
            Some(work) => work,
            None => self.common.new_issue(self.preset)?,
        };
        let program = if self.command.is_empty() {
            Program::Declared
        } else {
            Program::Command(self.command.clone())
        };
        let mut request = self
            .common
            .request(work, program, defaults, options, stop)?;
        request.agent_id = self.agent.clone();
        request.parent_run_id = self.parent_run.clone();
        request.stdin = StdinSource::Forward;
        request.model_keys = model_keys;
        for (variable, secret) in &self.secret {
            request.secrets.push(InjectedSecret {
                variable: variable.clone(),
                secret_id: secret.clone(),
            });
        }
        request.load_agent_files = self.load_guard.into();
        if !options.json {
            request.output = OutputTarget::StdoutAndStderr;
        }
        super::defaults::apply(defaults, &mut request);
        Ok(request)
    }
}
