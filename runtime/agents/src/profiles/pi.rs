//! The profile of pi.

use anyhow::Result;
use paddock_api::secrets::ModelApi;
use serde_json::{Value, json};

use crate::{
    hook::{HookEdit, Objection, SettingsFile, Use},
    profile::{
        CloudSdk, Clouds, GuardedFile, Hooks, Installation, Profile, Prompting, SettingsVariable,
        Tools,
    },
    recipe::{MCP_TIMEOUT_SECONDS, Recipe, RecipeInput},
    tools::{ReportedCall, percent_decoded},
};

pub const PROFILE: Profile = Profile {
    name: "pi",
    aliases: &[],
    apis: &[
        ModelApi::Anthropic,
        ModelApi::Openai,
        ModelApi::Gemini,
        ModelApi::Azure,
        ModelApi::Vertex,
        ModelApi::Bedrock,
    ],
    clouds: Clouds {
        sdk: CloudSdk::Native,
        switches: &[],
        model_variables: &["AZURE_OPENAI_DEPLOYMENT_NAME_MAP"],
    },
    instructions_file: "AGENTS.md",
    guarded_files: &[
        GuardedFile::instructions("AGENTS.md"),
        GuardedFile::instructions("CLAUDE.md"),
        GuardedFile::instructions(".agents"),
        GuardedFile::settings(".pi"),
    ],
    installation: Installation {
        install_command: "npm install --global @earendil-works/pi-coding-agent",
        program_directories: &[],
        resolve_program: |found| found,
        settings_directory: ".pi/agent",
        settings_variable: SettingsVariable::Directory("PI_CODING_AGENT_DIR"),
        login_file: "auth.json",
    },
    recipe,
    transcripts: ".pi/agent/sessions/--workspace--/*.jsonl",
    tools: Tools {
        classify,
        // Each call that code mode makes comes to the hook by itself.
        internal: &["codemode", "tool_search"],
        shell_directory_argument: None,
        unstable_arguments: &[],
    },
    hooks: Hooks {
        name: "pi",
        edit_settings,
        project_variable: None,
        prompting: Prompting::Guardrails,
        format_answer,
    },
};

/// pi has extensions in place of hooks. This one runs the hook's command.
const EXTENSION: &str = include_str!("../../../../adapters/pi/paddock.ts");
const COMMAND_IN_EXTENSION: &str = r#"["paddock", "hook", "pi"]"#;

fn recipe(input: &RecipeInput<'_>) -> Recipe {
    let provider = provider(input);
    let mut recipe = Recipe::default();
    if input.interactive.is_none() {
        recipe.add_arguments(&["-p", "--no-session"]);
    } else if input.resumes() {
        recipe.add_arguments(&["--continue"]);
    }
    recipe.add_arguments(&["--offline"]);
    if input.loads_checkout() {
        recipe.add_arguments(&["--approve"]);
    } else {
        recipe.add_arguments(&["-na", "-nc", "-ns"]);
    }
    if let Some(model) = input.model {
        recipe.add_arguments(&["--provider", provider.name, "--model", model]);
    }
    recipe.add_prompt("--", input.prompt);

    let models = json!({"providers": {provider.name: provider.settings}});
    let servers = input.mcp_servers(&[
        ("timeout", json!(MCP_TIMEOUT_SECONDS)),
        ("exposure", json!("direct")),
    ]);
    recipe.add_file(".pi/agent/models.json", models);
    recipe.add_file(".pi/agent/settings.json", json!({"cacheWarming": "off"}));
    recipe.add_file(".pi/agent/mcp.json", json!({"mcpServers": servers}));
    recipe.variables = vec![("PI_TELEMETRY", "0"), ("PI_SKIP_VERSION_CHECK", "1")];
    recipe
}

/// One entry of pi's `models.json`.
struct ProviderEntry {
    name: &'static str,
    settings: Value,
}

fn provider(input: &RecipeInput<'_>) -> ProviderEntry {
    let url = input.base_url;
    let is_home = input.api.home().is_some_and(|home| url.ends_with(home));
    match (input.api, input.model) {
        // The provider keeps a message thread, so its cost could not be bounded.
        (ModelApi::Anthropic, _) => ProviderEntry {
            name: "anthropic",
            settings: json!({"baseUrl": url, "compat": {"supportsMessageThreads": false}}),
        },
        (ModelApi::Gemini, _) => ProviderEntry {
            name: "google",
            settings: json!({"baseUrl": format!("{url}/v1beta")}),
        },
        (ModelApi::Bedrock, _) => ProviderEntry {
            name: "amazon-bedrock",
            settings: json!({"baseUrl": url}),
        },
        (ModelApi::Vertex, _) => ProviderEntry {
            name: "google-vertex",
            settings: json!({"baseUrl": format!("{url}/v1")}),
        },
        (ModelApi::Azure, _) => ProviderEntry {
            name: "azure",
            settings: json!({"baseUrl": url}),
        },
        // Other servers that copy OpenAI's API often have only its older half.
        (_, Some(model)) if !is_home => ProviderEntry {
            name: "paddock",
            settings: json!({
                "baseUrl": url,
                "api": "openai-completions",
                "apiKey": "$OPENAI_API_KEY",
                "models": [{"id": model}],
            }),
        },
        _ => ProviderEntry {
            name: "openai",
            settings: json!({"baseUrl": url}),
        },
    }
}

fn classify(call: &ReportedCall<'_>) -> Result<Option<Use>> {
    let does = match call.tool {
        "bash" => Use::Shell(call.command()?),
        "read" => Use::Read(spellings(call.text("path")?)),
        "ls" | "grep" | "find" => Use::Read(spellings(call.directory("path")?)),
        "write" | "edit" => Use::Write(spellings(call.text("path")?)),
        _ => return Ok(None),
    };
    Ok(Some(does))
}

/// The path as pi may interpret it, and as it is written.
fn spellings(path: String) -> Vec<String> {
    if let Some(encoded) = path.strip_prefix("file://") {
        return vec![percent_decoded(encoded)];
    }
    match path.strip_prefix('@') {
        Some(bare) => vec![bare.to_owned(), path],
        None => vec![path],
    }
}

fn edit_settings(edit: &HookEdit<'_>) -> Result<Vec<SettingsFile>> {
    let content = edit
        .command
        .map(|words| EXTENSION.replace(COMMAND_IN_EXTENSION, &json!(words).to_string()));
    let path = edit.directory.join("extensions/paddock.ts");
    Ok(vec![SettingsFile { path, content }])
}

fn format_answer(objection: Option<&Objection>) -> Option<Value> {
    let objection = objection?;
    Some(objection.with_stop_fields(objection.as_permission_decision()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provider_name(api: ModelApi, base_url: &str) -> &'static str {
        let input = RecipeInput {
            api,
            base_url,
            model: Some("model"),
            prompt: "",
            interactive: None,
            with_mcp: false,
        };
        provider(&input).name
    }

    #[test]
    fn only_a_server_that_copies_openai_gets_chat_completions() {
        let openai = |url| provider_name(ModelApi::Openai, url);
        assert_eq!(openai("http://gateway/api.openai.com/v1"), "openai");
        assert_eq!(openai("http://gateway/openrouter.ai/api/v1"), "paddock");
        let azure = provider_name(ModelApi::Azure, "http://gateway/llm.example/openai/v1");
        assert_eq!(azure, "azure");
    }

    #[test]
    fn a_path_is_judged_in_each_of_its_spellings() {
        assert_eq!(spellings("a".into()), ["a"]);
        assert_eq!(spellings("@.env".into()), [".env", "@.env"]);
        assert_eq!(spellings("file:///a%20b".into()), ["/a b"]);
    }
}
