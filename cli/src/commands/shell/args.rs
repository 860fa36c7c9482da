//! The options of `paddock shell`, and their request.

use std::{ffi::OsString, time::Duration};

use anyhow::{Result, ensure};
use paddock_agents::{CodingAgent, CodingAgentSetup, Transcript, hook::HookMode, join_names};
use paddock_api::common::Preset;
use paddock_config::RunDefaults;
use paddock_launch::{HostEnvironment, InjectedSecret, Interaction, ModelKey, Program, RunRequest};
use paddock_workspace::SourceRepository;
use tokio_util::sync::CancellationToken;

use crate::{
    commands::run::{self, CommonArgs, LoadGuardArg, ProviderArg},
    input::{self, word},
    options::Options,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);

const NOTES: &str = "\
To end the session whatever runs in it, press Ctrl-] and then q.
Exits with the command's code, or 125 when Paddock refused or stopped it.";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
#[command(mut_args(adapt_common_option))]
pub struct Args {
    #[arg(long, value_parser = input::named::<CodingAgent>, help = agent_help())]
    pub agent: Option<CodingAgent>,

    /// The agent's model [default: from your config.yaml, or the agent's own choice]
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    model: Option<String>,

    /// Continue the conversation of this run, or else the latest in this repository, with the
    /// boundary and taint that it had
    #[arg(long, value_name = "RUN")]
    #[arg(conflicts_with_all = ["preset", "command", "secret", "project", "parent"])]
    #[arg(conflicts_with_all = ["tool_class", "binding", "egress", "mount_ro", "mcp"])]
    #[arg(conflicts_with = "allow_feature")]
    pub resume: Option<Option<String>>,

    /// How far the run is trusted. Every preset runs in the sandbox
    #[arg(long, value_parser = word::<Preset>(), default_value = "standard")]
    preset: Preset,

    /// Inject a stored secret. The agent can read it, and it is masked in the output
    #[arg(long, value_name = "VARIABLE=SECRET", value_parser = input::assignment)]
    secret: Vec<(String, String)>,

    /// Whether a standard run loads the checkout's own agent settings and instructions: never, ask
    /// or always. A contained run never does
    #[arg(long, value_enum, value_name = "WHEN", default_value = "ask")]
    #[arg(hide_possible_values = true)]
    load_guard: LoadGuardArg,

    /// Broker the credential for anthropic, openai, gemini, bedrock, vertex or azure, from its
    /// usual variables or from a stored secret [default: the one that the agent's usual variables
    /// select]
    #[arg(long, value_name = "API[=SECRET]", value_parser = ProviderArg::parse)]
    #[arg(help_heading = "Gateway")]
    provider: Vec<ProviderArg>,

    #[command(flatten)]
    pub common: CommonArgs,

    /// The program and its arguments [default: bash, or else sh]
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "agent")]
    #[arg(help_heading = None::<&str>)]
    command: Vec<OsString>,
}

fn agent_help() -> String {
    let names: Vec<_> = CodingAgent::ALL.iter().map(|agent| agent.name()).collect();
    format!("The coding agent to start: {}", join_names(&names, "or"))
}

/// Some of the options that `paddock run` shares mean something else here, or nothing.
fn adapt_common_option(option: clap::Arg) -> clap::Arg {
    match option.get_id().as_str() {
        "dirty" | "fail_on" | "on_server" | "image" => option.hide(true),
        "reference" => option.help("The commit to work on. HEAD stands for the working tree"),
        "repo" => option.help("The repository to work on. It changes only if you apply the patch"),
        "task" => option.help("The first message to the agent"),
        "timeout" => option.help("End the session after this long [default: 12h]"),
        _ => option,
    }
}

impl Args {
    /// `resumed` is the conversation that the agent continues.
    pub fn request(
        &self,
        resumed: Option<Transcript>,
        source: &SourceRepository,
        defaults: &RunDefaults,
        options: &Options,
        stop: CancellationToken,
    ) -> Result<RunRequest> {
        let common = &self.common;
        ensure!(
            !common.on_server && common.image.is_none(),
            "`paddock shell` runs only on this host; leave out --on-server and --image"
        );
        let first_message = common.task.clone().unwrap_or_default();
        ensure!(
            first_message != "-",
            "standard input is the terminal, so give --task its text"
        );
        if let Some(agent) = self.agent {
            // A missing program is reported before a missing key.
            agent.find(Some(&source.root))?;
        }

        let work = common.new_issue(self.preset)?;
        let mut request = common.request(work, self.program(defaults), defaults, options, stop)?;
        let timeout = common.timeout.or(defaults.timeout);
        request.timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        request.load_agent_files = self.load_guard.into();
        request.interaction = Some(Interaction {
            first_message,
            resumed,
            ..Interaction::default()
        });
        for (variable, secret) in &self.secret {
            request.secrets.push(InjectedSecret {
                variable: variable.clone(),
                secret_id: secret.clone(),
            });
        }
        run::defaults::apply(defaults, &mut request);
        self.add_model_keys(&mut request)?;
        Ok(request)
    }

    fn program(&self, defaults: &RunDefaults) -> Program {
        if let Some(agent) = self.agent {
            let model = self.model.clone();
            return Program::CodingAgent(CodingAgentSetup {
                client: agent,
                model: model.or_else(|| default_model(agent, defaults)),
                hook: Some(HookMode::Attended),
                mcp: self.common.sandbox.has_mcp_servers(),
            });
        }
        if !self.command.is_empty() {
            return Program::Command(self.command.clone());
        }
        let shell = match which::which("bash") {
            Ok(_) => "bash",
            Err(_) => "sh",
        };
        Program::Command(vec![shell.into()])
    }

    fn add_model_keys(&self, request: &mut RunRequest) -> Result<()> {
        let environment = HostEnvironment::of_process();
        for ProviderArg { api, secret } in self.provider.iter().cloned() {
            let key = match self.agent {
                Some(agent) => ModelKey::for_coding_agent(agent, Some(api), secret, &environment),
                None => ModelKey::for_api(api, secret, &environment),
            };
            request.add_model_key(key?, &environment);
        }
        if let Some(agent) = self.agent
            && self.provider.is_empty()
        {
            let key = ModelKey::for_coding_agent(agent, None, None, &environment)?;
            request.add_model_key(key, &environment);
        }
        Ok(())
    }
}

/// The model of the user's configuration, which is only for the agent that it names.
fn default_model(agent: CodingAgent, defaults: &RunDefaults) -> Option<String> {
    let named: CodingAgent = defaults.agent.as_ref()?.parse().ok()?;
    defaults.model.clone().filter(|_| named == agent)
}
