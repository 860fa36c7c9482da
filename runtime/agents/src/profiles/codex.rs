//! The profile of Codex.

use anyhow::{Context, Result, anyhow, ensure};
use paddock_api::secrets::ModelApi;
use paddock_sandbox::inside;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table, TableLike, TomlError};

use crate::{
    hook::{
        EditedHooks, HookEdit, JsonHooks, Objection, SettingsFile, Use, blocking_handler,
        cannot_edit, sha256,
    },
    profile::{
        CloudSdk, Clouds, GuardedFile, Hooks, Installation, Profile, Prompting, SettingsVariable,
        Tools,
    },
    recipe::{MCP_TIMEOUT_SECONDS, Recipe, RecipeInput},
    tools::ReportedCall,
};

pub const PROFILE: Profile = Profile {
    name: "codex",
    aliases: &[],
    apis: &[ModelApi::Openai, ModelApi::Azure],
    clouds: Clouds {
        sdk: CloudSdk::Native,
        switches: &[],
        model_variables: &[],
    },
    instructions_file: "AGENTS.md",
    guarded_files: &[
        GuardedFile::instructions("AGENTS.md"),
        GuardedFile::instructions("AGENTS.override.md"),
        GuardedFile::instructions(".agents"),
        GuardedFile::settings(".codex"),
    ],
    installation: Installation {
        install_command: "npm install --global @openai/codex",
        program_directories: &[],
        resolve_program: |found| found,
        settings_directory: ".codex",
        settings_variable: SettingsVariable::Directory("CODEX_HOME"),
        login_file: "auth.json",
    },
    recipe,
    transcripts: ".codex/sessions/*/*/*/rollout-*.jsonl",
    tools: Tools {
        classify,
        internal: &[
            "clockcurr_time",
            "clocksleep",
            "create_goal",
            "get_goal",
            "list_agent_models",
            "list_mcp_resource_templates",
            "list_mcp_resources",
            "request_user_input",
            "request_user_input_async",
            "send_message_to_user_async",
            "tool_search",
            "update_goal",
            "update_plan",
        ],
        shell_directory_argument: None,
        unstable_arguments: &[],
    },
    hooks: Hooks {
        name: "codex",
        edit_settings,
        project_variable: None,
        // Told to ask, it would run the tool.
        prompting: Prompting::Never,
        format_answer,
    },
};

/// It ends inside the provider's table, to which the recipe adds the key and the base URL.
const CONFIG: &str = r#"model_provider = "paddock"
approval_policy = "never"
# Paddock's sandbox is around it, and allows no other inside.
sandbox_mode = "danger-full-access"
web_search = "disabled"
allow_login_shell = false
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
skills.include_instructions = false
skills.bundled.enabled = false
agents.enabled = false

[features]
goals = false
sleep_tool = false
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
api_key_model_discovery = false
enable_request_compression = false
image_generation = false
shell_snapshot = false
unbounded_connection_retries = false

[model_providers.paddock]
name = "paddock"
wire_api = "responses"
"#;

fn recipe(input: &RecipeInput<'_>) -> Recipe {
    let mut recipe = Recipe::default();
    if input.interactive.is_none() {
        recipe.add_arguments(&["exec", "--ephemeral", "--ignore-rules", "--color", "never"]);
    } else if input.resumes() {
        recipe.add_arguments(&["resume", "--last"]);
    }
    if let Some(model) = input.model {
        recipe.add_arguments(&["--model", model]);
    }
    recipe.add_prompt("--", input.prompt);

    let mut config = CONFIG.to_owned();
    config += &format!("env_key = {}\n", json!(input.api.variables().key));
    config += &format!("base_url = {}\n", json!(input.base_url));
    // Its interface asks before it opens an untrusted folder. There the load guard alone keeps the
    // checkout's settings out.
    let trust_level = match input.interactive {
        Some(_) => "trusted",
        None => "untrusted",
    };
    config += &format!("\n[projects.\"/workspace\"]\ntrust_level = \"{trust_level}\"\n");
    if input.with_mcp {
        config += &format!(
            "\n[mcp_servers.paddock]\n\
             command = \"{}\"\n\
             args = [\"mcp\"]\n\
             required = true\n\
             tool_timeout_sec = {MCP_TIMEOUT_SECONDS}\n",
            inside::PADDOCK
        );
    }
    recipe.add_file(".codex/config.toml", config);
    recipe
}

fn classify(call: &ReportedCall<'_>) -> Result<Option<Use>> {
    let does = match call.tool {
        "Bash" => Use::Shell(call.command()?),
        "view_image" => Use::Read(vec![call.text("path")?]),
        "apply_patch" => Use::Write(patched_files(&call.text("command")?)?),
        _ => return Ok(None),
    };
    Ok(Some(does))
}

/// The files that a patch in Codex's own format changes.
fn patched_files(patch: &str) -> Result<Vec<String>> {
    const MARKERS: [&str; 4] = [
        "*** Add File:",
        "*** Update File:",
        "*** Delete File:",
        "*** Move to:",
    ];
    let mut files = Vec::new();
    for line in patch.lines() {
        for marker in MARKERS {
            if let Some(file) = line.trim().strip_prefix(marker) {
                files.push(file.trim().to_owned());
            }
        }
    }
    ensure!(!files.is_empty(), "the patch names no file");
    Ok(files)
}

const HOOKS: JsonHooks = JsonHooks {
    file: "hooks.json",
    events: &["SessionStart", "PreToolUse", "PostToolUse"],
    handler: blocking_handler,
};

/// The same events, as `config.toml` spells them.
const EVENTS_IN_CONFIG: [&str; 3] = ["session_start", "pre_tool_use", "post_tool_use"];

fn edit_settings(edit: &HookEdit<'_>) -> Result<Vec<SettingsFile>> {
    let Some(hooks) = HOOKS.edit(edit)? else {
        return Ok(Vec::new());
    };
    let path = edit.directory.join("config.toml");
    let old_config = (edit.read)(&path)?.unwrap_or_default();
    let config = with_trusted_hashes(&old_config, &hooks).with_context(|| cannot_edit(&path))?;
    let content = Some(config);
    Ok(vec![hooks.file, SettingsFile { path, content }])
}

/// Adds a digest of each hook to `config.toml`, or removes it along with the hook. Codex silently
/// skips a hook that has no digest there.
fn with_trusted_hashes(config: &str, hooks: &EditedHooks) -> Result<String> {
    // The parser's own error would quote the file, which may hold a key.
    let mut config: DocumentMut = config
        .parse()
        .map_err(|error: TomlError| anyhow!("{}", error.message()))?;
    let hooks_enabled = config
        .get("features")
        .and_then(|features| features.get("hooks")?.as_bool());
    ensure!(
        hooks.handler.is_none() || hooks_enabled != Some(false),
        "`features.hooks` switches all hooks off; take it out first"
    );

    let state = subtable(subtable(config.as_table_mut(), "hooks")?, "state")?;
    for (event, position) in EVENTS_IN_CONFIG.iter().zip(&hooks.positions) {
        let key = format!("{}:{event}:{position}:0", hooks.file.path.display());
        match &hooks.handler {
            Some(handler) => {
                let hash = toml_edit::value(trusted_hash(event, handler));
                subtable(state, &key)?.insert("trusted_hash", hash);
            }
            None => {
                state.remove(&key);
            }
        }
    }
    Ok(config.to_string())
}

fn trusted_hash(event: &str, handler: &Value) -> String {
    let mut handler = handler.clone();
    handler["async"] = false.into();
    let mut identity = json!({"event_name": event, "hooks": [handler]});
    identity.sort_all_objects();
    format!("sha256:{}", sha256(&identity.to_string()))
}

/// The table at `key`, which is created if it is missing.
fn subtable<'a>(table: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    table
        .entry(key)
        .or_insert(Item::Table(empty))
        .as_table_like_mut()
        .context("`hooks` is not a table")
}

/// It has no stop fields, because Codex takes an unexpected field as a failure of the hook.
fn format_answer(objection: Option<&Objection>) -> Option<Value> {
    Some(objection?.as_permission_decision())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_writes_every_file_that_it_names() {
        let patch = "*** Update File: a.rs\n  *** Move to: b.rs\n+*** Add File: no\n";
        assert_eq!(patched_files(patch).unwrap(), ["a.rs", "b.rs"]);
        assert!(patched_files("*** Begin Patch").is_err());
    }
}
