//! The profile of Claude Code.

use std::{env, path::PathBuf};

use anyhow::Result;
use paddock_api::secrets::ModelApi;
use paddock_sandbox::inside;
use serde_json::{Value, json};

use crate::{
    hook::{HookEdit, JsonHooks, Objection, SettingsFile, Use, blocking_handler},
    profile::{
        CloudSdk, CloudSwitch, Clouds, GuardedFile, Hooks, Installation, Profile, Prompting,
        SettingsVariable, Tools,
    },
    recipe::{Recipe, RecipeInput},
    tools::ReportedCall,
};

pub const PROFILE: Profile = Profile {
    name: "claude",
    aliases: &["claude-code"],
    apis: &[ModelApi::Anthropic, ModelApi::Bedrock, ModelApi::Vertex],
    clouds: Clouds {
        sdk: CloudSdk::Anthropic,
        switches: &[
            CloudSwitch {
                variable: "CLAUDE_CODE_USE_BEDROCK",
                api: ModelApi::Bedrock,
            },
            CloudSwitch {
                variable: "CLAUDE_CODE_USE_VERTEX",
                api: ModelApi::Vertex,
            },
        ],
        model_variables: &[
            "ANTHROPIC_MODEL",
            "ANTHROPIC_DEFAULT_OPUS_MODEL",
            "ANTHROPIC_DEFAULT_SONNET_MODEL",
            "ANTHROPIC_DEFAULT_HAIKU_MODEL",
            "ANTHROPIC_SMALL_FAST_MODEL",
            "ANTHROPIC_BEDROCK_REGION_PREFIX",
        ],
    },
    instructions_file: "CLAUDE.md",
    guarded_files: &[
        GuardedFile::instructions("CLAUDE.md"),
        GuardedFile::instructions("CLAUDE.local.md"),
        GuardedFile::settings(".claude"),
        // It loads this one only from the home directory, which a set-up can write to.
        GuardedFile::settings(".claude.json"),
        GuardedFile::settings(".mcp.json"),
    ],
    installation: Installation {
        install_command: "npm install --global @anthropic-ai/claude-code",
        program_directories: &[".claude/local"],
        resolve_program,
        settings_directory: ".claude",
        settings_variable: SettingsVariable::Directory("CLAUDE_CONFIG_DIR"),
        login_file: ".credentials.json",
    },
    recipe,
    transcripts: ".claude/projects/-workspace/*.jsonl",
    tools: Tools {
        classify,
        internal: &[
            "Agent",
            "AskUserQuestion",
            "BashOutput",
            "CronList",
            "EnterPlanMode",
            "ExitPlanMode",
            "KillShell",
            "ListAgents",
            "ReportFindings",
            "Skill",
            "Task",
            "TaskCreate",
            "TaskGet",
            "TaskList",
            "TaskOutput",
            "TaskStop",
            "TaskUpdate",
            "TodoWrite",
            "ToolSearch",
        ],
        shell_directory_argument: None,
        unstable_arguments: &[],
    },
    hooks: Hooks {
        name: "claude-code",
        edit_settings,
        project_variable: Some("CLAUDE_PROJECT_DIR"),
        prompting: Prompting::GuardrailsAndSteps,
        format_answer,
    },
};

/// Each model call reserves its whole output limit, and Claude Code's own is four times this.
const MAX_OUTPUT_TOKENS: &str = "32000";
/// What the gateway puts in place of the key. Claude Code asks before it uses an unlisted one.
const PLACEHOLDER_KEY: &str = "paddock-brokered";
const MAX_STUB_BYTES: u64 = 1 << 20;

/// Installed without its scripts, the package has a stub where its program should be. The real
/// program is then in a package for this processor.
fn resolve_program(found: PathBuf) -> PathBuf {
    let real = found.canonicalize().unwrap_or_default();
    let is_stub = real.ends_with("bin/claude.exe")
        && real
            .metadata()
            .is_ok_and(|file| file.len() < MAX_STUB_BYTES);
    if !is_stub {
        return found;
    }
    let processor = match env::consts::ARCH {
        "aarch64" => "arm64",
        _ => "x64",
    };
    let native = format!("node_modules/@anthropic-ai/claude-code-linux-{processor}/claude");
    real.ancestors()
        .map(|ancestor| ancestor.join(&native))
        .find(|file| file.is_file())
        .unwrap_or(found)
}

fn recipe(input: &RecipeInput<'_>) -> Recipe {
    let mut recipe = Recipe::default();
    let mcp_config = format!("{}/.claude/mcp.json", inside::HOME);
    recipe.add_arguments(&["--tools", "Bash,Read,Write,Edit,Glob,Grep"]);
    recipe.add_arguments(&["--mcp-config", &mcp_config, "--strict-mcp-config"]);
    if !input.loads_checkout() {
        recipe.add_arguments(&["--setting-sources", "user"]);
    }
    recipe.add_arguments(&["--dangerously-skip-permissions"]);
    if let Some(model) = input.model {
        recipe.add_arguments(&["--model", model]);
    }

    let servers = input.mcp_servers(&[]);
    recipe.add_file(".claude/mcp.json", json!({"mcpServers": servers}));
    recipe.variables = vec![
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
        // The gateway refuses what it does not know.
        ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1"),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", MAX_OUTPUT_TOKENS),
        ("ENABLE_TOOL_SEARCH", "false"),
    ];
    if input.interactive.is_some() {
        add_interface(&mut recipe, input);
    } else {
        recipe.add_arguments(&["--no-session-persistence", "-p", input.prompt]);
    }
    recipe
}

/// Starts its own interface, with the questions of a first start answered.
fn add_interface(recipe: &mut Recipe, input: &RecipeInput<'_>) {
    if input.resumes() {
        recipe.add_arguments(&["--continue"]);
    }
    recipe.add_prompt("--", input.prompt);

    let state = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [PLACEHOLDER_KEY], "rejected": []},
        "projects": {inside::WORKSPACE: {"hasTrustDialogAccepted": true}},
    });
    recipe.add_file(".claude.json", state);
    let settings = json!({"skipDangerousModePermissionPrompt": true, "theme": "auto"});
    recipe.add_file(".claude/settings.json", settings);
    recipe.variables.extend([
        ("DISABLE_INSTALLATION_CHECKS", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
        // Each of these two costs model calls.
        ("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"),
        ("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false"),
    ]);
}

fn classify(call: &ReportedCall<'_>) -> Result<Option<Use>> {
    let does = match call.tool {
        "Bash" => Use::Shell(call.command()?),
        "Monitor" if call.input.contains_key("command") => Use::Shell(call.text("command")?),
        "Read" => Use::Read(vec![call.text("file_path")?]),
        "Glob" | "Grep" => Use::Read(vec![call.directory("path")?]),
        "Write" | "Edit" | "MultiEdit" => Use::Write(vec![call.text("file_path")?]),
        "NotebookEdit" => Use::Write(vec![call.text("notebook_path")?]),
        _ => return Ok(None),
    };
    Ok(Some(does))
}

fn edit_settings(edit: &HookEdit<'_>) -> Result<Vec<SettingsFile>> {
    let hooks = JsonHooks {
        file: "settings.json",
        events: &[
            "SessionStart",
            "PreToolUse",
            "PostToolUse",
            "PostToolUseFailure",
        ],
        handler: blocking_handler,
    };
    hooks.edited_files(edit)
}

fn format_answer(objection: Option<&Objection>) -> Option<Value> {
    let objection = objection?;
    Some(objection.with_stop_fields(objection.as_permission_decision()))
}
