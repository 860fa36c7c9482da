//! The description of a run that a client gives to [`launch`](crate::launch).

use std::{ffi::OsString, sync::Arc, time::Duration};

use anyhow::Result;
use paddock_agents::CodingAgentSetup;
use paddock_api::{
    common::{Preset, Variable, variable},
    runs::Limits,
};
use paddock_sandbox::{SandboxSpec, StdinSource};
use paddock_workspace::SourceRepository;
use tokio_util::sync::CancellationToken;

use crate::{
    HostEnvironment, Interaction, JobBuild, LoadAgentFiles, ModelKey, OutputTarget, SandboxOptions,
    coding_agent_spec,
};

/// What to run, as whom, on what, and within which limits.
pub struct RunRequest {
    pub work: Work,
    /// The declared agent to run as. With `None`, it is the retried run's agent or the default one.
    pub agent_id: Option<String>,
    /// The run whose budget, boundary and taint this one shares.
    pub parent_run_id: Option<String>,
    /// Whether the run starts tainted, because it continues the conversation of one that was.
    pub tainted: bool,
    pub program: Program,
    /// Set if a person works with the program at this process's terminal.
    pub interaction: Option<Interaction>,
    /// What a program other than a coding agent reads on this host.
    pub stdin: StdinSource,
    /// Variables with plain values.
    pub env: Vec<Variable>,
    pub secrets: Vec<InjectedSecret>,
    /// The keys that the gateway adds to this run's model calls.
    pub model_keys: Vec<ModelKey>,
    pub load_agent_files: LoadAgentFiles,
    /// With `None`, the run gets no set-up.
    pub build: Option<Arc<JobBuild>>,
    pub timeout: Duration,
    pub budget: Limits,
    pub sandbox: SandboxOptions,
    pub output: OutputTarget,
    /// Cancel this to stop the run, as on Ctrl-C.
    pub stop: CancellationToken,
}

/// The issue that a run works on.
pub enum Work {
    NewIssue(NewIssue),
    /// An existing issue, whose own policy applies.
    Issue {
        issue_id: String,
    },
    /// Another attempt at an ended run, on its issue.
    Retry {
        run_id: String,
    },
}

/// An issue that is created for the run.
#[derive(Default)]
pub struct NewIssue {
    /// With `LowTrustReview`, the issue is contained and gets a boundary.
    pub preset: Preset,
    /// What the agent is to do. It becomes the issue's description.
    pub task: String,
    pub project_id: Option<String>,
    /// With `None`, it goes under the parent run's issue, or else under a new parent.
    pub parent_id: Option<String>,
    /// Tool classes to grant, besides the built-in `workspace`.
    pub tool_classes: Vec<String>,
    /// The names or ids of brokered bindings to grant, besides the agent's routes to models.
    pub bindings: Vec<String>,
}

/// What runs in the sandbox.
pub enum Program {
    /// The command that the agent is declared with.
    Declared,
    /// A program and its arguments.
    Command(Vec<OsString>),
    /// A coding agent, whose profile supplies its arguments and settings.
    CodingAgent(CodingAgentSetup),
}

impl Program {
    pub(crate) fn coding_agent(&self) -> Option<&CodingAgentSetup> {
        match self {
            Self::CodingAgent(setup) => Some(setup),
            Self::Declared | Self::Command(_) => None,
        }
    }

    /// A sandbox for the program as it is named, with nothing looked up on this host.
    pub(crate) fn plain_spec(&self, declared_command: &[String]) -> SandboxSpec {
        match self {
            Self::Declared => SandboxSpec::new(declared_command),
            Self::Command(command) => SandboxSpec::new(command),
            Self::CodingAgent(setup) => SandboxSpec::new([setup.client.name()]),
        }
    }
}

/// A stored secret that the agent gets in an environment variable.
pub struct InjectedSecret {
    pub variable: String,
    pub secret_id: String,
}

impl RunRequest {
    /// Gives the run `key`. On a cloud, a coding agent also gets the variables that name its
    /// models, because the account decides what those are called. The request's own variables win.
    pub fn add_model_key(&mut self, key: ModelKey, environment: &HostEnvironment) {
        if let Some(setup) = self.program.coding_agent()
            && key.route.api().is_cloud()
        {
            for name in setup.client.clouds().model_variables {
                let is_given = self.env.iter().any(|variable| variable.name == *name);
                if !is_given && let Some(value) = environment.get(name) {
                    self.env.push(Variable {
                        name: (*name).into(),
                        source: Some(variable::Source::Value(value.into())),
                    });
                }
            }
        }
        self.model_keys.push(key);
    }

    /// Fails if this host lacks the program or a mount. [`launch`](crate::launch) checks the same,
    /// so this is only for a client that wants to know before it does any slow work.
    pub fn check_local_program(&self, source: &SourceRepository) -> Result<()> {
        if !matches!(self.program, Program::Declared) {
            self.local_spec(&[], source)?;
        }
        Ok(())
    }

    /// The sandbox for a run on this host, with its program and mounts checked.
    pub(crate) fn local_spec(
        &self,
        declared_command: &[String],
        source: &SourceRepository,
    ) -> Result<SandboxSpec> {
        let mut spec = match self.program.coding_agent() {
            Some(setup) => coding_agent_spec(setup.client, Some(&source.root))?,
            None => SandboxSpec {
                stdin: self.stdin,
                ..self.program.plain_spec(declared_command)
            },
        };
        self.sandbox.apply_to(&mut spec);
        spec.check()?;
        Ok(spec)
    }
}
