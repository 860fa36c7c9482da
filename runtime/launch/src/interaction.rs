//! What an interactive run has that no other run does.

use std::collections::BTreeMap;

use anyhow::Result;
use paddock_agents::{CodingAgentSetup, Interactive, Recipe, Transcript};
use paddock_api::secrets::ModelApi;
use paddock_terminal::SharedTerminal;
use paddock_workspace::Workspace;

/// Connects a run's program to this process's terminal.
#[derive(Clone, Default)]
pub struct Interaction {
    /// A frontend must take this before it asks a question.
    pub terminal: SharedTerminal,
    /// The person's first message to a coding agent. It may be empty.
    pub first_message: String,
    /// The conversation that a coding agent continues.
    pub resumed: Option<Transcript>,
}

impl Interaction {
    /// The recipe for a coding agent's own interface.
    pub(crate) fn recipe(
        &self,
        setup: &CodingAgentSetup,
        base_urls: &BTreeMap<ModelApi, String>,
        workspace: &Workspace,
    ) -> Result<Recipe> {
        let start = Interactive {
            resumes: self.resumed.is_some(),
            loads_checkout: workspace.loads_guarded,
        };
        setup.interactive_recipe(base_urls, &self.first_message, start)
    }
}
