//! The profile of Gemini CLI.

use anyhow::{Context, Result, ensure};
use paddock_api::secrets::ModelApi;
use serde_json::{Value, json};

use crate::{
    hook::{HOOK_TIMEOUT_SECONDS, HookEdit, JsonHooks, Objection, SettingsFile, Use},
    profile::{
        CloudSdk, CloudSwitch, Clouds, GuardedFile, Hooks, Installation, Profile, Prompting,
        SettingsVariable, ToolArgument, Tools,
    },
    recipe::{MCP_TIMEOUT_SECONDS, Recipe, RecipeInput},
    tools::{ReportedCall, percent_decoded},
};

pub const PROFILE: Profile = Profile {
    name: "gemini",
    aliases: &["gemini-cli"],
    apis: &[ModelApi::Gemini, ModelApi::Vertex],
    clouds: Clouds {
        sdk: CloudSdk::Native,
        switches: &[CloudSwitch {
            variable: "GOOGLE_GENAI_USE_VERTEXAI",
            api: ModelApi::Vertex,
        }],
        model_variables: &[],
    },
    instructions_file: "GEMINI.md",
    guarded_files: &[
        GuardedFile::instructions("GEMINI.md"),
        GuardedFile::settings(".gemini"),
        GuardedFile::settings(".geminiignore"),
        GuardedFile::settings(".env"),
    ],
    installation: Installation {
        install_command: "npm install --global @google/gemini-cli",
        program_directories: &[],
        resolve_program: |found| found,
        settings_directory: ".gemini",
        settings_variable: SettingsVariable::Home("GEMINI_CLI_HOME"),
        login_file: "oauth_creds.json",
    },
    recipe,
    transcripts: ".gemini/tmp/workspace/chats/session-*.jsonl",
    tools: Tools {
        classify,
        internal: &[
            "activate_skill",
            "ask_user",
            "complete_task",
            "enter_plan_mode",
            "exit_plan_mode",
            "get_internal_docs",
            "invoke_agent",
            "list_background_processes",
            "read_background_output",
            "update_topic",
            "write_todos",
        ],
        shell_directory_argument: Some("dir_path"),
        unstable_arguments: &[ToolArgument {
            tool: "grep_search",
            argument: "context",
        }],
    },
    hooks: Hooks {
        name: "gemini",
        edit_settings,
        project_variable: None,
        // Told to ask where there is no terminal, it would wait for ever.
        prompting: Prompting::Never,
        format_answer,
    },
};

/// Left to choose, Gemini CLI makes an extra model call to ask which model to use.
const DEFAULT_MODEL: &str = "pro";

fn recipe(input: &RecipeInput<'_>) -> Recipe {
    let mut recipe = Recipe::default();
    // Its variable for trusting a folder would load the checkout's settings. This option does not.
    recipe.add_arguments(&["--skip-trust"]);
    recipe.add_arguments(&["--approval-mode", "yolo"]);
    recipe.add_arguments(&["--extensions", "none"]);
    recipe.add_arguments(&["--allowed-mcp-server-names", "paddock"]);
    recipe.add_arguments(&["--model", input.model.unwrap_or(DEFAULT_MODEL)]);
    if input.resumes() {
        recipe.add_arguments(&["--resume", "latest"]);
    }
    match input.interactive {
        Some(_) => recipe.add_prompt("--prompt-interactive", input.prompt),
        None => recipe.add_arguments(&["-p", input.prompt]),
    }

    let auth_type = match input.api {
        ModelApi::Vertex => "vertex-ai",
        _ => "gemini-api-key",
    };
    let timeout_millis = json!(MCP_TIMEOUT_SECONDS * 1_000);
    let settings = json!({
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
        "security": {"auth": {"selectedType": auth_type}},
        "advanced": {"autoConfigureMemory": false, "ignoreLocalEnv": true},
        "model": {"skipNextSpeakerCheck": true, "disableLoopDetection": true},
        // Otherwise a change could hide its own files from the reviewer's tools.
        "context": {"fileFiltering": {"respectGitIgnore": false, "respectGeminiIgnore": false}},
        "tools": {
            "sandbox": false,
            "disableLLMCorrection": true,
            "exclude": [
                "google_web_search",
                "web_fetch",
                "invoke_agent",
                "enter_plan_mode",
                "activate_skill",
            ],
            "shell": {"enableInteractiveShell": false},
        },
        "experimental": {"enableAgents": false},
        "skills": {"enabled": false},
        "mcpServers": input.mcp_servers(&[("timeout", timeout_millis)]),
    });
    recipe.add_file(".gemini/settings.json", settings);
    recipe.variables = vec![("GEMINI_CLI_NO_RELAUNCH", "true")];
    if input.loads_checkout() {
        recipe
            .variables
            .push(("GEMINI_CLI_TRUST_WORKSPACE", "true"));
    }
    recipe
}

fn classify(call: &ReportedCall<'_>) -> Result<Option<Use>> {
    let does = match call.tool {
        "run_shell_command" => Use::Shell(call.command()?),
        "read_file" => Use::Read(spellings(call.text("file_path")?)),
        "list_directory" | "glob" | "grep_search" => {
            Use::Read(spellings(call.directory("dir_path")?))
        }
        "read_many_files" => {
            let patterns = call.list("include");
            Use::Read(patterns.context("the tool's `include` is not a list")?)
        }
        "write_file" => Use::Write(spellings(call.text("file_path")?)),
        "replace" => Use::Write(replaced_file(call)?),
        tool if tool.starts_with("mcp_paddock_") => Use::PaddockMcp,
        _ => return Ok(None),
    };
    Ok(Some(does))
}

/// The file that a `replace` call edits. It must exist: otherwise Gemini CLI would search for a
/// file of that name, and change one that has not been judged.
fn replaced_file(call: &ReportedCall<'_>) -> Result<Vec<String>> {
    let paths = spellings(call.text("file_path")?);
    let creates_file = call.input.get("old_string").is_none_or(|old| old == "");
    ensure!(
        creates_file || paths.iter().any(|path| call.cwd.join(path).exists()),
        "there is no such file; give its whole path"
    );
    Ok(paths)
}

/// The path as Gemini CLI may interpret it, and as it is written.
fn spellings(path: String) -> Vec<String> {
    let interpreted = match path.strip_prefix('@') {
        Some(rest) => percent_decoded(rest.trim_start_matches('/')),
        None => percent_decoded(&path),
    };
    if interpreted == path {
        vec![path]
    } else {
        vec![interpreted, path]
    }
}

fn edit_settings(edit: &HookEdit<'_>) -> Result<Vec<SettingsFile>> {
    let hooks = JsonHooks {
        file: "settings.json",
        events: &["SessionStart", "BeforeTool", "AfterTool"],
        handler,
    };
    hooks.edited_files(edit)
}

fn handler(command: &str) -> Value {
    json!({"type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS * 1_000})
}

fn format_answer(objection: Option<&Objection>) -> Option<Value> {
    let Some(objection) = objection else {
        return Some(json!({}));
    };
    let output = json!({"decision": objection.decision, "reason": objection.reason});
    Some(objection.with_stop_fields(output))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_judged_in_each_of_its_spellings() {
        assert_eq!(spellings("a/b".into()), ["a/b"]);
        assert_eq!(spellings("@/%2Eenv".into()), [".env", "@/%2Eenv"]);
    }
}
