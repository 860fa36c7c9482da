//! Maps a call of a coding agent's own tool to one of Paddock's built-in tools.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::CodingAgent;

/// How most coding agents name the tools of the MCP server that is called `paddock`.
const PADDOCK_MCP_PREFIX: &str = "mcp__paddock__";

/// What one tool call does.
#[derive(Debug, PartialEq, Eq)]
pub enum Use {
    /// It runs this script.
    Shell(String),
    /// It reads these paths.
    Read(Vec<String>),
    /// It writes these paths.
    Write(Vec<String>),
    /// It changes only the agent's own state.
    Think,
    /// It calls a tool of `paddock mcp`, which asks the step gate itself.
    PaddockMcp,
    /// It goes to the step gate under the tool's own name.
    Other,
}

/// A tool call as the agent reported it, with the ways to read its arguments.
pub(crate) struct ReportedCall<'a> {
    pub tool: &'a str,
    pub input: &'a Map<String, Value>,
    /// The agent's working directory.
    pub cwd: &'a Path,
}

impl ReportedCall<'_> {
    /// An argument that must be text.
    pub fn text(&self, name: &str) -> Result<String> {
        let text = self.input.get(name).and_then(Value::as_str);
        let text =
            text.with_context(|| format!("the tool's `{name}` is missing or is not text"))?;
        Ok(text.to_owned())
    }

    /// An argument that names a directory. If it is absent, that is the working directory.
    pub fn directory(&self, name: &str) -> Result<String> {
        if self.input.get(name).is_none_or(Value::is_null) {
            return Ok(".".into());
        }
        self.text(name)
    }

    /// An argument, if it is a list of strings.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        serde_json::from_value(self.input.get(name)?.clone()).ok()
    }

    /// The `command` argument as a script. It may be given as text or as a list of words.
    pub fn command(&self) -> Result<String> {
        match self.list("command") {
            Some(words) => Ok(shlex::try_join(words.iter().map(String::as_str))?),
            None => self.text("command"),
        }
    }
}

pub(crate) fn percent_decoded(text: &str) -> String {
    let decoded = percent_encoding::percent_decode_str(text);
    decoded.decode_utf8_lossy().into_owned()
}

impl CodingAgent {
    pub(crate) fn classify(self, call: &ReportedCall<'_>) -> Result<Use> {
        let tools = &self.profile.tools;
        if let Some(does) = (tools.classify)(call)? {
            Ok(does)
        } else if tools.internal.contains(&call.tool) {
            Ok(Use::Think)
        } else if call.tool.starts_with(PADDOCK_MCP_PREFIX) {
            Ok(Use::PaddockMcp)
        } else {
            Ok(Use::Other)
        }
    }
}
