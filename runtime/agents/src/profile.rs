//! The parts of a coding agent's profile.
//!
//! No part has a default, so a profile that leaves one out does not compile.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::secrets::ModelApi;
pub use paddock_workspace::GuardedFile;
use serde_json::Value;

use crate::{
    hook::{HookEdit, Objection, SettingsFile, Use},
    recipe::{Recipe, RecipeInput},
    tools::ReportedCall,
};

/// Everything that is particular to one coding agent.
pub struct Profile {
    /// The name of its program, which is also its name on the command line and in the API.
    pub name: &'static str,
    /// Other names that the command line accepts.
    pub aliases: &'static [&'static str],
    /// The model APIs that it can use, with the one that it prefers first. Clouds come last.
    pub apis: &'static [ModelApi],
    pub clouds: Clouds,
    /// The file in which a project gives it instructions. It must be among `guarded_files`.
    pub instructions_file: &'static str,
    /// Every file and directory of a checkout that it loads by itself. If one is missing here, a
    /// pull request can configure its own reviewer. The load guard withholds the files of all
    /// profiles from every run, whichever agent runs.
    pub guarded_files: &'static [GuardedFile],
    pub installation: Installation,
    /// Says how to start it in a sandbox: with its model calls sent to the gateway, asking
    /// nothing, and loading nothing from the checkout unless the input allows. It does no I/O.
    pub recipe: fn(&RecipeInput<'_>) -> Recipe,
    /// A pattern, below the home directory, for the files in which it records conversations in the
    /// workspace. It must match no file that the agent loads as settings or instructions.
    pub transcripts: &'static str,
    pub tools: Tools,
    pub hooks: Hooks,
}

/// How its users configure it for the clouds among its APIs.
pub struct Clouds {
    pub sdk: CloudSdk,
    /// A cloud that has a switch is chosen only by that. Any other is chosen by its usual
    /// variables, if no provider's key is set.
    pub switches: &'static [CloudSwitch],
    /// The variables that say what its models are called in a cloud account. They are copied into
    /// the sandbox, so none may hold a credential.
    pub model_variables: &'static [&'static str],
}

/// Whose variables an agent reads for a cloud's address, project and headers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CloudSdk {
    /// Those of Anthropic's SDK, such as `ANTHROPIC_VERTEX_PROJECT_ID`.
    Anthropic,
    /// Those of the cloud's own SDK, such as `GOOGLE_CLOUD_PROJECT`.
    Native,
}

/// A variable that tells an agent to use a cloud, whichever keys are set.
pub struct CloudSwitch {
    pub variable: &'static str,
    pub api: ModelApi,
}

/// Where the agent is on a host.
pub struct Installation {
    /// The command that installs it, for the error that says that it is missing.
    pub install_command: &'static str,
    /// Directories below the home directory in which only its own installer puts its program.
    pub program_directories: &'static [&'static str],
    /// Turns the file that was found into the one to run. Most agents return it unchanged.
    pub resolve_program: fn(PathBuf) -> PathBuf,
    /// The directory of its user's settings, below the home directory.
    pub settings_directory: &'static str,
    pub settings_variable: SettingsVariable,
    /// The file in the settings directory that holds a subscription login.
    pub login_file: &'static str,
}

/// The environment variable with which a user moves the agent's settings.
pub enum SettingsVariable {
    /// It names the settings directory itself.
    Directory(&'static str),
    /// It stands in for the home directory.
    Home(&'static str),
}

/// The agent's own tools.
pub struct Tools {
    /// Says what a call does, for each tool that runs commands, reads files or writes files. It
    /// returns `None` for any other tool.
    pub classify: fn(&ReportedCall<'_>) -> Result<Option<Use>>,
    /// The tools that change only the agent's own state.
    pub internal: &'static [&'static str],
    /// The argument of its shell tool that names the directory in which the command runs.
    pub shell_directory_argument: Option<&'static str>,
    /// Arguments that it changes between a call's two hook events. They are left out of the step,
    /// so that both events name the same one.
    pub unstable_arguments: &'static [ToolArgument],
}

/// One argument of one tool.
pub struct ToolArgument {
    pub tool: &'static str,
    pub argument: &'static str,
}

/// How the agent runs Paddock's hook.
pub struct Hooks {
    /// The `NAME` in the installed command `paddock hook NAME`: its name, or one of its aliases.
    pub name: &'static str,
    /// Returns its settings files as they should be once the hook is added or removed.
    pub edit_settings: fn(&HookEdit<'_>) -> Result<Vec<SettingsFile>>,
    /// The environment variable in which it gives the hook its project's directory. With `None`,
    /// that is the event's `workspace_cwd`, or else its `cwd`.
    pub project_variable: Option<&'static str>,
    pub prompting: Prompting,
    /// Returns what the hook prints, if anything. `None` as the argument means no objection.
    pub format_answer: fn(Option<&Objection>) -> Option<Value>,
}

/// Which questions a hook can leave to the agent's own permission prompt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompting {
    /// It has no prompt that is safe to rely on, so the hook denies instead.
    Never,
    /// It asks about a call that a guardrail holds outside any run.
    Guardrails,
    /// It also asks about a step that the gate holds, if it is not in a sandbox.
    GuardrailsAndSteps,
}
