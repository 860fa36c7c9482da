//! How a launch talks to whoever asked for it.

use std::convert::Infallible;

use anyhow::Result;
use paddock_api::runs::Run;
use paddock_workspace::Workspace;

use crate::OutputLock;

/// The client's side of a launch. The CLI implements it with the terminal.
pub trait Frontend {
    /// Shows something that the person should know. `text` is one inert line.
    fn note(&self, text: &str);

    /// Reports a failure that changes nothing of the run's result. `effect` says what it means.
    fn warn(&self, effect: &str, error: &anyhow::Error);

    /// Awaits `work`, which may be slow. `activity` says what it is.
    fn show_progress<T>(
        &self,
        activity: &str,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = T>;

    /// Whether a person agrees that a standard run loads these agent files from its checkout.
    /// `digest` identifies their exact content. The names are untrusted text.
    fn approves_agent_files(
        &self,
        names: &[String],
        digest: &str,
    ) -> impl Future<Output = Result<bool>>;

    /// Called once the workspace that the run will get is final.
    fn workspace_ready(&self, workspace: &Workspace);

    /// Runs beside the agent until that has ended, for example to put its cards to a person.
    fn attend(&self, run: &Run, output: &OutputLock) -> impl Future<Output = Infallible>;

    /// Keeps the agent's changes. On this host it is called as soon as the agent has ended, before
    /// anything that needs a service. The patch is untrusted, and may be empty.
    fn save_patch(&self, run_id: &str, patch: &[u8]);
}
