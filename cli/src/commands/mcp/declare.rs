//! `paddock mcp declare`: drafts the `paddock apply` declarations for other servers' tools.

use anyhow::Result;
use paddock_api::policy::{Risk, ToolAction};
use paddock_mcp::{Offered, Servers};
use paddock_text::inert;
use serde_json::json;

use crate::print::line;

pub async fn print_declarations(servers: &Servers) -> Result<()> {
    let tools = servers.tools().await?;
    line(
        "# Each declaration follows what its server claims of itself. \
         Check it before you apply this.",
    )?;
    line("tools:")?;
    for tool in &tools {
        line(declaration(tool))?;
    }
    Ok(())
}

/// What a server says about one of its tools.
struct Hints {
    is_read_only: bool,
    is_destructive: bool,
    /// Whether it reaches beyond the server's own data.
    is_open_world: bool,
}

impl Hints {
    /// As the protocol specifies, a hint that is missing is assumed to have its more dangerous
    /// value.
    fn of(offered: &Offered) -> Self {
        let annotations = offered.tool.annotations.clone().unwrap_or_default();
        Self {
            is_read_only: annotations.read_only_hint.unwrap_or(false),
            is_destructive: annotations.destructive_hint.unwrap_or(true),
            is_open_world: annotations.open_world_hint.unwrap_or(true),
        }
    }

    fn action(&self) -> ToolAction {
        if self.is_read_only {
            ToolAction::Read
        } else if self.is_open_world {
            ToolAction::External
        } else {
            ToolAction::Write
        }
    }

    fn risk(&self) -> Risk {
        if self.is_read_only {
            Risk::Low
        } else if self.is_open_world || self.is_destructive {
            Risk::High
        } else {
            Risk::Medium
        }
    }
}

/// Returns the YAML for one tool, below a comment that shows what a model would be told about it.
fn declaration(offered: &Offered) -> String {
    let tool = &offered.tool;
    let description = tool.description.as_deref().unwrap_or_default().trim();
    let comment = format!("{description}\nIt takes {}", json!(tool.input_schema));
    let mut lines = Vec::new();
    for text in inert(&comment).lines() {
        lines.push(format!("  # {text}"));
    }

    let hints = Hints::of(offered);
    // A JSON string is also a quoted YAML string.
    let quoted_name = json!(tool.name).to_string();
    lines.extend([
        format!("  - name: {}", inert(&quoted_name)),
        format!("    class: {}", offered.class),
        format!("    action: {}", hints.action()),
        format!("    risk: {}", hints.risk()),
        format!("    outsideEffect: {}", !hints.is_read_only),
        format!("    untrustedOutput: {}", hints.is_open_world),
        format!("    schemaDigest: \"{}\"", offered.digest),
    ]);
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn action_and_risk(annotations: Value) -> String {
        let tool = json!({"name": "t", "inputSchema": {}, "annotations": annotations});
        let hints = Hints::of(&Offered {
            class: String::new(),
            tool: serde_json::from_value(tool).unwrap(),
            digest: String::new(),
        });
        format!("{} {}", hints.action(), hints.risk())
    }

    #[test]
    fn a_tool_is_only_as_harmless_as_its_server_says() {
        let cases = [
            (json!({}), "external high"),
            (json!({"destructiveHint": false}), "external high"),
            (json!({"openWorldHint": false}), "write high"),
            (
                json!({"openWorldHint": false, "destructiveHint": false}),
                "write medium",
            ),
            (json!({"readOnlyHint": true}), "read low"),
        ];
        for (annotations, expected) in cases {
            assert_eq!(action_and_risk(annotations), expected);
        }
    }
}
