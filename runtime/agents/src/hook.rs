//! What an agent says to its hook, and how the hook answers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use paddock_api::runs::{Place, Proposal};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Client;
pub use crate::tools::Use;

/// A step with more arguments than this could not be shown on a card, so a digest stands for them.
const MAX_INPUT: usize = 200 << 10;

pub enum Event {
    Start,
    Before(Call),
    After {
        call: Call,
        failed: bool,
        result: String,
    },
}

pub struct Call {
    tool: String,
    input: Map<String, Value>,
    pub does: Use,
    pub place: Place,
}

pub enum Answer {
    /// The agent's own rules still apply.
    NoObjection,
    /// Only for an agent that [`Client::can_ask`].
    Ask(String),
    Deny(String),
    Stop(String),
}

#[derive(Deserialize)]
struct Said {
    hook_event_name: Option<String>,
    cwd: Option<PathBuf>,
    workspace_cwd: Option<PathBuf>,
    tool_name: Option<String>,
    tool_input: Option<Map<String, Value>>,
    #[serde(default)]
    tool_response: Value,
    #[serde(default)]
    error: Value,
}

impl Client {
    pub fn read_event(self, input: &[u8]) -> Result<Event> {
        let said: Map<String, Value> =
            serde_json::from_slice(input).context("its input is not a JSON object")?;
        let mut said =
            Said::deserialize(Value::Object(said)).context("its input is not a hook's")?;
        match said.hook_event_name.take().as_deref() {
            Some("SessionStart") => Ok(Event::Start),
            None | Some("PreToolUse" | "BeforeTool") => self.call(said).map(Event::Before),
            Some(name @ ("PostToolUse" | "PostToolUseFailure" | "AfterTool")) => {
                let failed = name == "PostToolUseFailure"
                    || said.tool_response["error"].is_object()
                    || said.tool_response["isError"] == true;
                let result = match if said.error.is_null() {
                    said.tool_response.take()
                } else {
                    said.error.take()
                } {
                    Value::String(text) => text,
                    other => other.to_string(),
                };
                Ok(Event::After {
                    call: self.call(said)?,
                    failed,
                    result,
                })
            }
            Some(_) => bail!("it is not for that event"),
        }
    }

    fn call(self, said: Said) -> Result<Call> {
        let tool = said
            .tool_name
            .filter(|name| !name.is_empty())
            .context("its input has no `tool_name`")?;
        let input = said.tool_input.context("its input has no `tool_input`")?;
        let does = self.use_of(&tool, &input)?;

        let started = std::path::absolute(said.cwd.unwrap_or_else(|| ".".into()))?;
        // Gemini CLI would search for a file of that name, and change one that has not been judged.
        if let (Self::Gemini, "replace", Use::Write(paths)) = (self, tool.as_str(), &does)
            && input.get("old_string").is_some_and(|old| old != "")
            && !paths.iter().any(|path| started.join(path).exists())
        {
            bail!("there is no such file; give its whole path");
        }
        let moved = input
            .get("dir_path")
            .and_then(Value::as_str)
            .filter(|_| matches!(does, Use::Shell(_)));
        let home = std::env::home_dir().unwrap_or_else(|| "/".into());
        let project = match self {
            Self::Claude => std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from),
            _ => said.workspace_cwd,
        };
        let project = project
            .filter(|project| project.is_absolute())
            .unwrap_or_else(|| started.clone());
        // A home directory that is a repository is still not the agent's to do as it likes in.
        let mut above = project
            .ancestors()
            .take_while(|above| !home.starts_with(above));
        let workspace = above
            .find(|above| above.join(".git").exists())
            .unwrap_or(&project);
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let cwd = moved.map_or(started.clone(), |moved| started.join(moved));
        Ok(Call {
            tool,
            input,
            does,
            place: Place {
                cwd: text(&cwd),
                workspace: text(workspace),
                home: text(&home),
            },
        })
    }

    /// Gemini CLI would wait for ever where there is no terminal, and Codex would run the tool.
    pub fn can_ask(self) -> bool {
        matches!(self, Self::Claude | Self::Pi)
    }

    /// What to print, if anything.
    pub fn write_answer(self, answer: &Answer) -> Option<Value> {
        let (decision, reason) = match answer {
            Answer::NoObjection => return (self == Self::Gemini).then(|| json!({})),
            Answer::Ask(reason) if self.can_ask() => ("ask", reason),
            Answer::Ask(reason) | Answer::Deny(reason) | Answer::Stop(reason) => ("deny", reason),
        };
        let reason = format!("paddock: {reason}");
        let mut output = match self {
            Self::Gemini => json!({"decision": decision, "reason": reason}),
            _ => json!({"hookSpecificOutput":
                {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}}),
        };
        // To Codex, a field that it does not expect is a failure of the hook.
        if matches!(answer, Answer::Stop(_)) && self != Self::Codex {
            output["continue"] = false.into();
            output["stopReason"] = reason.into();
        }
        Some(output)
    }
}

impl Call {
    /// All of the tool's input is in it, so that an approval covers this call and no other.
    pub fn proposal(&self) -> Proposal {
        let (tool, named) = match &self.does {
            Use::Shell(command) => ("shell", Some(("command", json!(command)))),
            Use::Read(paths) => ("read", Some(("path", json!(paths)))),
            Use::Write(paths) => ("write", Some(("path", json!(paths)))),
            Use::Think => ("think", None),
            Use::Paddocks | Use::Other => (self.tool.as_str(), None),
        };
        let mut arguments = self.input.clone();
        let whole = json!(self.input).to_string();
        let abridged = whole.len() > MAX_INPUT && self.does != Use::Other;
        if abridged {
            arguments = Map::from_iter([("sha256".into(), sha256(&whole).into())]);
        }
        // Gemini CLI sets this between its two calls to the hook.
        if self.tool == "grep_search" {
            arguments.remove("context");
        }
        // A model words this afresh each time, which would make each try a new action.
        let intent = named
            .as_ref()
            .and_then(|_| arguments.remove("description"))
            .unwrap_or_default();
        let intent = intent
            .as_str()
            .unwrap_or_default()
            .chars()
            .filter(|c| *c != '\0')
            .take(500)
            .collect();
        arguments.extend(named.map(|(name, value)| (name.into(), value)));
        let arguments = Value::Object(arguments).to_string();
        let place = Some(self.place.clone());
        Proposal {
            tool: tool.into(),
            arguments,
            intent,
            place,
            abridged,
            ..Proposal::default()
        }
    }
}

pub(crate) fn sha256(text: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        text.as_bytes(),
    ))
}
