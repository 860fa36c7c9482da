//! What makes a tool, a guardrail, a price or a model feature valid, and the built-in tools.

use paddock_api::{
    Error, Result,
    bounds::MAX_MODEL_NAME,
    field,
    gate::MODEL_TOOL,
    policy::{Guardrail, ModelFeature, Price, Risk, Tool, ToolAction},
};
use paddock_trust::{Boundary, Reason, WORKSPACE_TOOLS};

use super::resource::{Resource, header};

const MAX_WORD: usize = 128;
const MAX_ENTITY_ARGUMENTS: usize = 16;
pub(super) const MAX_PATTERN: usize = 1_024;

/// The built-in tool with `name`. A company replaces one by declaring a tool of the same name.
pub fn built_in_tool(name: &str) -> Option<Tool> {
    match name {
        "shell" => Some(Tool {
            shell_argument: "command".into(),
            entity_arguments: vec!["command".into()],
            ..workspace_tool(name, ToolAction::Write)
        }),
        "read" => Some(file_tool(name, ToolAction::Read)),
        "write" => Some(file_tool(name, ToolAction::ModifyFile)),
        MODEL_TOOL | "think" => Some(workspace_tool(name, ToolAction::Read)),
        _ => None,
    }
}

fn workspace_tool(name: &str, action: ToolAction) -> Tool {
    Tool {
        name: name.into(),
        class: WORKSPACE_TOOLS.into(),
        action: action.into(),
        ..Tool::default()
    }
}

fn file_tool(name: &str, action: ToolAction) -> Tool {
    Tool {
        path_argument: "path".into(),
        entity_arguments: vec!["path".into()],
        ..workspace_tool(name, action)
    }
}

/// Whether guardrails judge the tool's calls, which they do if it runs commands or takes a path.
pub fn is_judged_by_guardrails(tool: &Tool) -> bool {
    !tool.shell_argument.is_empty() || !tool.path_argument.is_empty()
}

impl Resource for Tool {
    const KIND: &'static str = "tool";
    header!();

    fn check_name(name: &str) -> Result<&str> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-:/".contains(c);
        if (1..=MAX_WORD).contains(&name.len()) && name.chars().all(is_allowed) {
            return Ok(name);
        }
        Err(Error::invalid(
            "name",
            "must be 1 to 128 letters, digits, `.`, `_`, `-`, `:` or `/`",
        ))
    }

    fn check(&self) -> Result<()> {
        let class = field::line("class", &self.class, MAX_WORD)?;
        // A boundary could never name a class that it would spell otherwise.
        if Boundary::tool_class(class).as_deref() != Some(class) {
            return Err(Error::invalid(
                "class",
                "must not begin or end with a space",
            ));
        }
        let action = field::choice::<ToolAction>("action", self.action)?;
        field::required("action", action)?;
        field::choice::<Risk>("risk", self.risk)?;

        let entities = &self.entity_arguments;
        field::count("entity_arguments", entities.len(), MAX_ENTITY_ARGUMENTS)?;
        let others = [
            &self.shell_argument,
            &self.path_argument,
            &self.schema_digest,
        ];
        for word in entities.iter().chain(others) {
            field::text("arguments", word, MAX_WORD)?;
        }
        Ok(())
    }
}

impl Resource for Guardrail {
    const KIND: &'static str = "guardrail";
    header!();

    fn check(&self) -> Result<()> {
        field::text("reason", &self.reason, MAX_PATTERN)?;
        // The guardrail's own name has been taken out with its header.
        let rule = paddock_guardrails::GuardrailRule {
            name: Self::KIND.into(),
            ..self.into()
        };
        rule.check()
            .map_err(|error| Error::new(Reason::InvalidArgument, error.to_string()))
    }
}

impl Resource for Price {
    const KIND: &'static str = "price";
    header!();

    /// A price is named after its model.
    fn check_name(name: &str) -> Result<&str> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-:/@~+".contains(c);
        if (1..=MAX_MODEL_NAME).contains(&name.len()) && name.chars().all(is_allowed) {
            return Ok(name);
        }
        let rule = "must be 1 to 256 letters, digits, `.`, `_`, `-`, `:`, `/`, `@`, `~` or `+`";
        Err(Error::invalid("name", rule))
    }

    fn check(&self) -> Result<()> {
        field::required("rates", self.rates)?;
        let has_threshold = self.long_above != 0;
        if self.long_rates.is_some() != has_threshold {
            return Err(Error::invalid("long_rates", "and `long_above` go together"));
        }
        Ok(())
    }
}

impl Resource for ModelFeature {
    const KIND: &'static str = "model_feature";
    header!();

    fn check_name(name: &str) -> Result<&str> {
        Tool::check_name(name)
    }

    fn check(&self) -> Result<()> {
        field::filled("reason", &self.reason, MAX_PATTERN)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guardrails_judge_the_built_in_tools_that_touch_the_workspace() {
        for (name, is_judged) in [("shell", true), ("write", true), ("think", false)] {
            let tool = built_in_tool(name).unwrap();
            assert!(tool.check().is_ok(), "{name}");
            assert_eq!(is_judged_by_guardrails(&tool), is_judged, "{name}");
        }
        assert_eq!(built_in_tool("deploy"), None);
    }
}
