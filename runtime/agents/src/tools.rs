//! The tool catalog: each agent's own tools, as Paddock's built-in ones.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::Client;

/// What one call does.
#[derive(Debug, PartialEq, Eq)]
pub enum Use {
    Shell(String),
    Read(Vec<String>),
    Write(Vec<String>),
    /// It changes only the agent's own state.
    Think,
    /// One of `paddock mcp`'s, which puts it to the gate itself.
    Paddocks,
    /// It goes to the gate under its own name.
    Other,
}

const CLAUDE_THINKS: &str = "Agent Task TaskStop TaskOutput TaskCreate TaskGet TaskUpdate TaskList TodoWrite ToolSearch \
    Skill BashOutput KillShell EnterPlanMode ExitPlanMode AskUserQuestion ReportFindings ListAgents CronList";
const CODEX_THINKS: &str = "update_plan clockcurr_time clocksleep get_goal create_goal update_goal request_user_input \
    request_user_input_async send_message_to_user_async list_agent_models tool_search list_mcp_resources \
    list_mcp_resource_templates";
const GEMINI_THINKS: &str = "update_topic list_background_processes read_background_output enter_plan_mode \
    exit_plan_mode write_todos ask_user complete_task get_internal_docs invoke_agent activate_skill";
/// The calls that code mode makes each come to the hook.
const PI_THINKS: &str = "codemode tool_search";

impl Client {
    pub(crate) fn use_of(self, tool: &str, input: &Map<String, Value>) -> Result<Use> {
        let text = |name: &str| {
            let found = input.get(name).and_then(Value::as_str).map(str::to_owned);
            found.with_context(|| format!("the tool's `{name}` is missing or is not text"))
        };
        let path = |name| text(name).map(|path| self.spellings(path));
        let folder = |name| {
            if input.get(name).is_none_or(Value::is_null) {
                Ok(vec![".".into()])
            } else {
                path(name)
            }
        };
        let texts = |name: &str| -> Option<Vec<String>> {
            serde_json::from_value(input.get(name)?.clone()).ok()
        };
        let thinks = match self {
            Self::Claude => CLAUDE_THINKS,
            Self::Codex => CODEX_THINKS,
            Self::Gemini => GEMINI_THINKS,
            Self::Pi => PI_THINKS,
        };
        Ok(match (self, tool) {
            (Self::Claude | Self::Codex, "Bash")
            | (Self::Gemini, "run_shell_command")
            | (Self::Pi, "bash") => match texts("command") {
                Some(words) => Use::Shell(shlex::try_join(words.iter().map(String::as_str))?),
                None => Use::Shell(text("command")?),
            },
            (Self::Claude, "Monitor") if input.contains_key("command") => {
                Use::Shell(text("command")?)
            }
            (Self::Claude, "Read") | (Self::Gemini, "read_file") => Use::Read(path("file_path")?),
            (Self::Codex, "view_image") | (Self::Pi, "read") => Use::Read(path("path")?),
            (Self::Claude, "Glob" | "Grep") | (Self::Pi, "ls" | "grep" | "find") => {
                Use::Read(folder("path")?)
            }
            (Self::Gemini, "list_directory" | "glob" | "grep_search") => {
                Use::Read(folder("dir_path")?)
            }
            (Self::Gemini, "read_many_files") => {
                Use::Read(texts("include").context("the tool's `include` is not a list")?)
            }
            (Self::Claude, "Write" | "Edit" | "MultiEdit")
            | (Self::Gemini, "write_file" | "replace") => Use::Write(path("file_path")?),
            (Self::Claude, "NotebookEdit") => Use::Write(path("notebook_path")?),
            (Self::Pi, "write" | "edit") => Use::Write(path("path")?),
            (Self::Codex, "apply_patch") => {
                Use::Write(patched_files(&text("command")?).context("the patch names no file")?)
            }
            _ if thinks.split_whitespace().any(|name| name == tool) => Use::Think,
            (Self::Gemini, _) if tool.starts_with("mcp_paddock_") => Use::Paddocks,
            _ if tool.starts_with("mcp__paddock__") => Use::Paddocks,
            _ => Use::Other,
        })
    }

    /// The path as it is written, and as the agent may take it.
    fn spellings(self, path: String) -> Vec<String> {
        let decoded = |text: &str| {
            percent_encoding::percent_decode_str(text)
                .decode_utf8_lossy()
                .into_owned()
        };
        let bare = path.strip_prefix('@');
        let other = match (self, path.strip_prefix("file://")) {
            (Self::Pi, Some(url)) => return vec![decoded(url)],
            (Self::Pi, None) => bare.map(Into::into),
            (Self::Gemini, _) => Some(decoded(
                bare.map_or(&path, |rest| rest.trim_start_matches('/')),
            )),
            _ => None,
        };
        other
            .filter(|other| *other != path)
            .into_iter()
            .chain([path])
            .collect()
    }
}

fn patched_files(patch: &str) -> Option<Vec<String>> {
    let named = |line: &str| {
        let marks = [
            "*** Add File:",
            "*** Update File:",
            "*** Delete File:",
            "*** Move to:",
        ];
        marks
            .into_iter()
            .find_map(|mark| line.trim().strip_prefix(mark))
            .map(|file| file.trim().to_owned())
    };
    Some(patch.lines().filter_map(named).collect::<Vec<_>>()).filter(|files| !files.is_empty())
}
