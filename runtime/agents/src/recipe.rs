//! How each agent is started in a sandbox: unattended, with its model through the gateway, and loading nothing
//! from the checkout. No I/O.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use paddock_api::secrets::ModelApi;
use paddock_sandbox::inside;
use serde_json::json;

use crate::Client;

/// Each call reserves the whole of its cap, and Claude Code's own is four times this.
const MAX_OUTPUT: &str = "32000";

/// Time for a card to be answered, and then for the tool.
const MCP_SECONDS: u32 = 2_700;

#[derive(Clone)]
pub struct Setup {
    pub client: Client,
    /// By default, the agent's own choice.
    pub model: Option<String>,
    /// The hook's options, or `None` for no hook.
    pub hook: Option<&'static [&'static str]>,
    /// Give it `paddock mcp`.
    pub mcp: bool,
}

#[derive(Default)]
pub struct Recipe {
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, &'static str)>,
    /// By path below the home directory.
    pub files: BTreeMap<String, String>,
}

impl Recipe {
    fn words(&mut self, words: &str) {
        self.arguments
            .extend(words.split_whitespace().map(Into::into));
    }

    fn file(&mut self, path: &str, content: impl ToString) {
        self.files.insert(path.into(), content.to_string());
    }
}

impl Setup {
    /// `models` has the base URL of each API that the run may use.
    pub fn recipe(&self, models: &BTreeMap<ModelApi, String>, prompt: &str) -> Result<Recipe> {
        let client = self.client;
        let found = client
            .apis()
            .iter()
            .find_map(|api| Some((*api, models.get(api)?.as_str())));
        let (api, url) = found.with_context(|| {
            format!(
                "the run has no key for {client}: set {}, or grant a brokered binding",
                client.apis()[0].variables().0
            )
        })?;
        let mut recipe = Recipe::default();
        match client {
            Client::Codex => self.codex(&mut recipe, url),
            Client::Claude => self.claude(&mut recipe),
            Client::Gemini => self.gemini(&mut recipe),
            Client::Pi => self.pi(&mut recipe, api, url),
        }
        // Left to choose, Gemini CLI asks one more model which to use.
        let model = self
            .model
            .as_deref()
            .or((client == Client::Gemini).then_some("pro"));
        recipe.arguments.extend(
            model
                .into_iter()
                .flat_map(|model| ["--model".into(), model.into()]),
        );
        recipe.arguments.extend(
            [
                if matches!(client, Client::Codex | Client::Pi) {
                    "--"
                } else {
                    "-p"
                },
                prompt,
            ]
            .map(Into::into),
        );

        if let Some(options) = self.hook {
            let below_home = |path: &Path| {
                anyhow::Ok(
                    path.strip_prefix(inside::HOME)?
                        .to_string_lossy()
                        .into_owned(),
                )
            };
            let read = |path: &Path| Ok(recipe.files.get(&below_home(path)?).cloned());
            for file in client.with_hook(
                &Path::new(inside::HOME).join(client.folder()),
                Some((inside::PADDOCK, options)),
                read,
            )? {
                recipe
                    .files
                    .insert(below_home(&file.path)?, file.content.unwrap_or_default());
            }
        }
        Ok(recipe)
    }

    fn mcp_servers(&self) -> serde_json::Value {
        let mut server = json!({"command": inside::PADDOCK, "args": ["mcp"]});
        match self.client {
            Client::Gemini => server["timeout"] = (MCP_SECONDS * 1_000).into(),
            Client::Pi => {
                (server["timeout"], server["exposure"]) = (MCP_SECONDS.into(), "direct".into())
            }
            Client::Claude | Client::Codex => {}
        }
        if self.mcp {
            json!({"paddock": server})
        } else {
            json!({})
        }
    }

    fn codex(&self, recipe: &mut Recipe, url: &str) {
        recipe.words("exec --ephemeral --ignore-rules --color never");
        let mut config = format!("{}base_url = {}\n", include_str!("codex.toml"), json!(url));
        if self.mcp {
            let options =
                format!("args = [\"mcp\"]\nrequired = true\ntool_timeout_sec = {MCP_SECONDS}");
            config += &format!(
                "\n[mcp_servers.paddock]\ncommand = \"{}\"\n{options}\n",
                inside::PADDOCK
            );
        }
        recipe.file(".codex/config.toml", config);
    }

    fn claude(&self, recipe: &mut Recipe) {
        recipe.words(&format!(
            "--tools Bash,Read,Write,Edit,Glob,Grep --mcp-config {}/.claude/mcp.json --strict-mcp-config \
             --setting-sources user --dangerously-skip-permissions --no-session-persistence",
            inside::HOME
        ));
        recipe.file(
            ".claude/mcp.json",
            json!({"mcpServers": self.mcp_servers()}),
        );
        recipe.variables = vec![
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
            // The gateway refuses what it does not know.
            ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1"),
            ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", MAX_OUTPUT),
            ("ENABLE_TOOL_SEARCH", "false"),
        ];
    }

    fn gemini(&self, recipe: &mut Recipe) {
        // Its variable for trusting a folder would load the checkout's settings, and this option does not.
        recipe
            .words("--skip-trust --approval-mode yolo --extensions none --allowed-mcp-server-names paddock");
        let settings = json!({
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
            "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "advanced": {"autoConfigureMemory": false, "ignoreLocalEnv": true},
            "model": {"skipNextSpeakerCheck": true, "disableLoopDetection": true},
            // Or a change could hide its own files from the reviewer's tools.
            "context": {"fileFiltering": {"respectGitIgnore": false, "respectGeminiIgnore": false}},
            "tools": {
                "sandbox": false,
                "disableLLMCorrection": true,
                "exclude": ["google_web_search", "web_fetch", "invoke_agent", "enter_plan_mode", "activate_skill"],
                "shell": {"enableInteractiveShell": false},
            },
            "experimental": {"enableAgents": false},
            "skills": {"enabled": false},
            "mcpServers": self.mcp_servers(),
        });
        recipe.file(".gemini/settings.json", settings);
        recipe.variables = vec![("GEMINI_CLI_NO_RELAUNCH", "true")];
    }

    fn pi(&self, recipe: &mut Recipe, api: ModelApi, url: &str) {
        recipe.words("-p --offline --no-session -na -nc -ns");
        let (name, provider) = match (api, &self.model) {
            // A thread is kept by the provider, so its cost could not be bounded.
            (ModelApi::Anthropic, _) => (
                "anthropic",
                json!({"baseUrl": url, "compat": {"supportsMessageThreads": false}}),
            ),
            (ModelApi::Gemini, _) => ("google", json!({"baseUrl": format!("{url}/v1beta")})),
            // Other servers that copy OpenAI's API often have only its older half.
            (_, Some(model)) if !url.ends_with(api.home()) => (
                "paddock",
                json!({"baseUrl": url, "api": "openai-completions", "apiKey": "$OPENAI_API_KEY", "models": [{"id": model}]}),
            ),
            _ => ("openai", json!({"baseUrl": url})),
        };
        if self.model.is_some() {
            recipe.words(&format!("--provider {name}"));
        }
        recipe.file(
            ".pi/agent/models.json",
            json!({"providers": {name: provider}}),
        );
        recipe.file(".pi/agent/settings.json", json!({"cacheWarming": "off"}));
        recipe.file(
            ".pi/agent/mcp.json",
            json!({"mcpServers": self.mcp_servers()}),
        );
        recipe.variables = vec![("PI_TELEMETRY", "0"), ("PI_SKIP_VERSION_CHECK", "1")];
    }
}
