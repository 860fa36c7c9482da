//! Reads the JSON that a coding agent sends to its hook, and turns a tool call into a step.
//!
//! All agents send the same fields, and differ only in the names of their events and tools.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use paddock_api::runs::{Place, Proposal};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Use, sha256};
use crate::{CodingAgent, tools::ReportedCall};

/// A step with more bytes of arguments could not be shown on a card, so a digest stands for them.
const MAX_ARGUMENT_BYTES: usize = 200 << 10;
const MAX_INTENT_CHARACTERS: usize = 500;

/// Why the agent ran its hook.
pub enum Event {
    /// Its session has started.
    Start,
    /// It is about to call a tool.
    Before(Call),
    /// It has called a tool.
    After {
        call: Call,
        failed: bool,
        result: String,
    },
}

impl Event {
    /// Whether it is about a tool of `paddock mcp`, which asks the step gate itself.
    pub fn is_gated_already(&self) -> bool {
        match self {
            Self::Start => false,
            Self::Before(call) | Self::After { call, .. } => call.does == Use::PaddockMcp,
        }
    }
}

/// One tool call of a coding agent.
pub struct Call {
    agent: CodingAgent,
    tool: String,
    input: Map<String, Value>,
    pub does: Use,
    pub place: Place,
}

/// The hook's standard input.
#[derive(Deserialize)]
struct HookInput {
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

impl HookInput {
    fn reports_failure(&self) -> bool {
        self.tool_response["error"].is_object() || self.tool_response["isError"] == true
    }

    /// Takes the tool's error, or else its response, as text.
    fn take_result(&mut self) -> String {
        let result = if self.error.is_null() {
            self.tool_response.take()
        } else {
            self.error.take()
        };
        match result {
            Value::String(text) => text,
            other => other.to_string(),
        }
    }
}

impl CodingAgent {
    /// Parses the hook's standard input.
    pub fn read_event(self, bytes: &[u8]) -> Result<Event> {
        let object: Map<String, Value> =
            serde_json::from_slice(bytes).context("its input is not a JSON object")?;
        let mut input = HookInput::deserialize(Value::Object(object))
            .context("its input is not a hook event")?;
        match input.hook_event_name.take().as_deref() {
            Some("SessionStart") => Ok(Event::Start),
            None | Some("PreToolUse" | "BeforeTool") => Ok(Event::Before(self.read_call(input)?)),
            Some(name @ ("PostToolUse" | "PostToolUseFailure" | "AfterTool")) => {
                let failed = name == "PostToolUseFailure" || input.reports_failure();
                let result = input.take_result();
                let call = self.read_call(input)?;
                Ok(Event::After {
                    call,
                    failed,
                    result,
                })
            }
            Some(_) => bail!("it does not handle that event"),
        }
    }

    fn read_call(self, event: HookInput) -> Result<Call> {
        let tool = event.tool_name.filter(|name| !name.is_empty());
        let tool = tool.context("its input has no `tool_name`")?;
        let input = event.tool_input.context("its input has no `tool_input`")?;
        let agent_cwd = std::path::absolute(event.cwd.unwrap_or_else(|| ".".into()))?;
        let does = self.classify(&ReportedCall {
            tool: &tool,
            input: &input,
            cwd: &agent_cwd,
        })?;

        let project = match self.profile.hooks.project_variable {
            Some(variable) => env::var_os(variable).map(PathBuf::from),
            None => event.workspace_cwd,
        };
        let project = project.filter(|project| project.is_absolute());
        let project = project.unwrap_or_else(|| agent_cwd.clone());

        let mut cwd = agent_cwd;
        if let Use::Shell(_) = does
            && let Some(argument) = self.profile.tools.shell_directory_argument
            && let Some(Value::String(directory)) = input.get(argument)
        {
            cwd.push(directory);
        }

        let home = env::home_dir().unwrap_or_else(|| "/".into());
        let place = Place {
            cwd: cwd.to_string_lossy().into(),
            workspace: workspace_root(&project, &home).to_string_lossy().into(),
            home: home.to_string_lossy().into(),
        };
        Ok(Call {
            agent: self,
            tool,
            input,
            does,
            place,
        })
    }
}

/// The repository that holds `project`, or else `project` itself. The search stops below the home
/// directory: even if that is a repository, the agent may not do as it likes in it.
fn workspace_root<'a>(project: &'a Path, home: &Path) -> &'a Path {
    project
        .ancestors()
        .take_while(|ancestor| !home.starts_with(ancestor))
        .find(|ancestor| ancestor.join(".git").exists())
        .unwrap_or(project)
}

impl Call {
    /// The step that stands for this call. All of the tool's input is in it, so that an approval
    /// covers this call and no other.
    pub fn proposal(&self) -> Proposal {
        let whole_input = json!(self.input).to_string();
        let abridged = whole_input.len() > MAX_ARGUMENT_BYTES && self.does != Use::Other;
        let mut arguments = if abridged {
            Map::from_iter([("sha256".into(), sha256(&whole_input).into())])
        } else {
            self.input.clone()
        };
        for unstable in self.agent.profile.tools.unstable_arguments {
            if unstable.tool == self.tool {
                arguments.remove(unstable.argument);
            }
        }

        let mut intent = String::new();
        if let Some((name, value)) = self.built_in_argument() {
            intent = take_intent(&mut arguments);
            arguments.insert(name.into(), value);
        }
        Proposal {
            tool: self.step_tool().into(),
            arguments: Value::Object(arguments).to_string(),
            intent,
            place: Some(self.place.clone()),
            abridged,
            ..Proposal::default()
        }
    }

    /// The tool's name at the step gate.
    fn step_tool(&self) -> &str {
        match self.does {
            Use::Shell(_) => "shell",
            Use::Read(_) => "read",
            Use::Write(_) => "write",
            Use::Think => "think",
            Use::PaddockMcp | Use::Other => &self.tool,
        }
    }

    /// The name and value of the argument by which the gate judges a built-in tool.
    fn built_in_argument(&self) -> Option<(&'static str, Value)> {
        match &self.does {
            Use::Shell(command) => Some(("command", json!(command))),
            Use::Read(paths) | Use::Write(paths) => Some(("path", json!(paths))),
            Use::Think | Use::PaddockMcp | Use::Other => None,
        }
    }
}

/// Moves the model's description of a call out of its arguments. A model words it afresh each
/// time, which would make each retry a new action.
fn take_intent(arguments: &mut Map<String, Value>) -> String {
    let Some(Value::String(description)) = arguments.remove("description") else {
        return String::new();
    };
    let characters = description.chars().filter(|character| *character != '\0');
    characters.take(MAX_INTENT_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proposal(agent: &str, tool: &str, input: Value) -> Proposal {
        let event = json!({"cwd": "/project", "tool_name": tool, "tool_input": input});
        let agent: CodingAgent = agent.parse().unwrap();
        match agent.read_event(event.to_string().as_bytes()).unwrap() {
            Event::Before(call) => call.proposal(),
            _ => panic!("that is not a call"),
        }
    }

    #[test]
    fn a_description_becomes_the_intent_and_is_no_argument() {
        let input = json!({"command": "ls", "description": "List\0 files"});
        let step = proposal("claude", "Bash", input);
        assert_eq!(step.tool, "shell");
        assert_eq!(step.arguments, r#"{"command":"ls"}"#);
        assert_eq!(step.intent, "List files");
    }

    #[test]
    fn a_digest_stands_for_a_large_input_but_the_path_stays() {
        let input = json!({"file_path": "a", "content": "x".repeat(MAX_ARGUMENT_BYTES)});
        let step = proposal("claude", "Write", input.clone());
        let expected = json!({"sha256": sha256(&input.to_string()), "path": ["a"]});
        assert!(step.abridged);
        assert_eq!(step.arguments, expected.to_string());
    }

    #[test]
    fn only_an_argument_that_the_tool_obeys_moves_a_command() {
        let input = json!({"command": "rm -r *", "dir_path": "build"});
        let moved = proposal("gemini", "run_shell_command", input.clone());
        assert_eq!(moved.place.unwrap().cwd, "/project/build");
        assert_eq!(proposal("pi", "bash", input).place.unwrap().cwd, "/project");
    }
}
