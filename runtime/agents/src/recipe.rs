//! Builds what starts a coding agent in a sandbox: its profile's recipe, plus the hook. No I/O.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail};
use paddock_api::secrets::ModelApi;
use paddock_sandbox::inside;
use serde_json::{Value, json};

use crate::{
    CodingAgent,
    hook::{HookCommand, HookMode},
};

/// How long an agent waits for an MCP call: time for a card to be answered, and then for the tool.
pub(crate) const MCP_TIMEOUT_SECONDS: u32 = 2_700;

/// Which coding agent a run starts, and how.
#[derive(Clone)]
pub struct CodingAgentSetup {
    pub client: CodingAgent,
    /// `None` leaves the choice of model to the agent.
    pub model: Option<String>,
    /// `None` gives it no hook.
    pub hook: Option<HookMode>,
    /// Whether it gets `paddock mcp` as an MCP server.
    pub mcp: bool,
}

/// How a coding agent's own interface starts, on a terminal.
#[derive(Clone, Copy, Default)]
pub struct Interactive {
    /// Whether it continues the one conversation whose transcript is in its home directory.
    pub resumes: bool,
    /// Whether a person has agreed that it loads the checkout's settings and instructions.
    pub loads_checkout: bool,
}

/// What a profile builds its recipe from.
pub(crate) struct RecipeInput<'a> {
    /// The first of the profile's APIs that the run has a key for.
    pub api: ModelApi,
    /// Where the gateway serves that API. The sandbox also has this in the API's usual variable,
    /// beside a placeholder for the key.
    pub base_url: &'a str,
    pub model: Option<&'a str>,
    /// It may be empty for an interactive agent.
    pub prompt: &'a str,
    /// With `None`, it works unattended and then exits.
    pub interactive: Option<Interactive>,
    /// Whether the agent gets `paddock mcp` as an MCP server.
    pub with_mcp: bool,
}

impl RecipeInput<'_> {
    pub fn resumes(&self) -> bool {
        self.interactive.is_some_and(|start| start.resumes)
    }

    pub fn loads_checkout(&self) -> bool {
        self.interactive.is_some_and(|start| start.loads_checkout)
    }

    /// The usual `mcpServers` object. It is empty, or holds `paddock mcp` with the `extra` fields.
    pub fn mcp_servers(&self, extra: &[(&str, Value)]) -> Value {
        if !self.with_mcp {
            return json!({});
        }
        let mut server = json!({"command": inside::PADDOCK, "args": ["mcp"]});
        for (name, value) in extra {
            server[name] = value.clone();
        }
        json!({"paddock": server})
    }
}

/// The arguments, variables and files with which a coding agent starts.
#[derive(Default)]
pub struct Recipe {
    pub arguments: Vec<String>,
    /// Each variable's name and value.
    pub variables: Vec<(&'static str, &'static str)>,
    /// Each file's content, by its path below the home directory.
    pub files: BTreeMap<String, String>,
}

impl Recipe {
    pub(crate) fn add_arguments(&mut self, arguments: &[&str]) {
        self.arguments
            .extend(arguments.iter().map(ToString::to_string));
    }

    /// Adds `option` and the prompt, unless there is no prompt.
    pub(crate) fn add_prompt(&mut self, option: &str, prompt: &str) {
        if !prompt.is_empty() {
            self.add_arguments(&[option, prompt]);
        }
    }

    pub(crate) fn add_file(&mut self, path: &str, content: impl ToString) {
        self.files.insert(path.into(), content.to_string());
    }

    /// Installs the hook among the recipe's own files, as `paddock hook install` would on a host.
    fn add_hook(&mut self, agent: CodingAgent, mode: HookMode) -> Result<()> {
        let settings = Path::new(inside::HOME).join(agent.profile.installation.settings_directory);
        let program = inside::PADDOCK;
        let read = |path: &Path| Ok(self.files.get(&below_home(path)?).cloned());
        let files = agent.edit_hook(&settings, Some(HookCommand { program, mode }), &read)?;
        for file in files {
            self.add_file(&below_home(&file.path)?, file.content.unwrap_or_default());
        }
        Ok(())
    }
}

fn below_home(path: &Path) -> Result<String> {
    let relative = path.strip_prefix(inside::HOME)?;
    Ok(relative.to_string_lossy().into_owned())
}

impl CodingAgentSetup {
    /// Builds the recipe. `base_urls` has the gateway's address for each API that the run may use.
    pub fn recipe(&self, base_urls: &BTreeMap<ModelApi, String>, prompt: &str) -> Result<Recipe> {
        self.build_recipe(base_urls, prompt, None)
    }

    /// Builds the recipe for the agent's own interface. An empty `prompt` leaves it waiting.
    pub fn interactive_recipe(
        &self,
        base_urls: &BTreeMap<ModelApi, String>,
        prompt: &str,
        start: Interactive,
    ) -> Result<Recipe> {
        self.build_recipe(base_urls, prompt, Some(start))
    }

    fn build_recipe(
        &self,
        base_urls: &BTreeMap<ModelApi, String>,
        prompt: &str,
        interactive: Option<Interactive>,
    ) -> Result<Recipe> {
        let agent = self.client;
        let usable = agent.apis().iter().find(|api| base_urls.contains_key(api));
        let Some(api) = usable else {
            let key_variable = agent.apis()[0].variables().key;
            bail!(
                "the run has no key for {agent}: set {key_variable}, or grant a brokered binding"
            );
        };
        let mut recipe = (agent.profile.recipe)(&RecipeInput {
            api: *api,
            base_url: &base_urls[api],
            model: self.model.as_deref(),
            prompt,
            interactive,
            with_mcp: self.mcp,
        });
        for switch in agent.clouds().switches {
            if switch.api == *api {
                recipe.variables.push((switch.variable, "true"));
            }
        }
        if let Some(mode) = self.hook {
            recipe.add_hook(agent, mode)?;
        }
        Ok(recipe)
    }
}
