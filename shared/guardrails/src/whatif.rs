//! Offline questions, in the JSON of `paddock guardrail check --batch`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{CallContext, GuardrailRule, LinkMap, Links, ToolCall, check};

/// The home directory of a question that names none. It is fixed, so that a batch gives the same
/// answers on every machine.
const DEFAULT_HOME: &str = "/home/dev";

/// One line of a batch. Unknown fields are ignored, so that a line can carry its own expectation.
#[derive(Debug, Deserialize)]
pub struct Question {
    tool: Tool,
    input: String,
    cwd: String,
    workspace: Option<String>,
    home: Option<String>,
    sandboxed: Option<bool>,
    links: Option<LinkMap>,
}

#[derive(Debug, Deserialize, strum::EnumString)]
#[serde(try_from = "String")]
#[strum(ascii_case_insensitive)]
enum Tool {
    Shell,
    Read,
    Write,
    Delete,
}

impl TryFrom<String> for Tool {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.trim()
            .parse()
            .map_err(|_| format!("the tool `{name}` is not `shell`, `read`, `write` or `delete`"))
    }
}

impl Question {
    /// Judges the call. The answer has `decision` and `followed_links`, and also `rule`, `reason`
    /// and `part` unless the call is allowed.
    pub fn answer(&self, rules: &[GuardrailRule]) -> Value {
        let call = match self.tool {
            Tool::Shell => ToolCall::Shell(&self.input),
            Tool::Read => ToolCall::Read(&self.input),
            Tool::Write => ToolCall::Write(&self.input),
            Tool::Delete => ToolCall::Delete(&self.input),
        };
        let context = CallContext {
            cwd: &self.cwd,
            workspace: self.workspace.as_deref().unwrap_or(&self.cwd),
            home: self.home.as_deref().unwrap_or(DEFAULT_HOME),
            sandboxed: self.sandboxed.unwrap_or(false),
            links: self.links.as_ref().map(|links| links as &dyn Links),
        };
        let verdict = check(call, &context, rules);
        let mut answer = json!({ "decision": verdict.decision });
        if let Some(finding) = verdict.finding {
            answer["rule"] = finding.rule.into();
            answer["reason"] = finding.reason.into();
            answer["part"] = finding.part.into();
        }
        answer["followed_links"] = verdict.followed_links.into();
        answer
    }
}
