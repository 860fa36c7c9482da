//! What makes a tool, a manifest, a guardrail or a price valid, and the tools that are built in.

use paddock_api::{
    Error, Result, field,
    gate::MODEL_TOOL,
    policy::{Effect, Guardrail, Price, Risk, Skill, Tool, ToolAction},
};
use paddock_trust::{Boundary, WORKSPACE_TOOLS};

use super::config::{Header, Resource, header};

const MAX_WORD: usize = 128;
const MAX_ENTITY_ARGUMENTS: usize = 16;
const MAX_PATTERN: usize = 1_024;

/// A company can replace any of these by declaring a tool of the same name.
pub fn built_in(name: &str) -> Option<Tool> {
    let tool = |action: ToolAction| Tool {
        name: name.into(),
        class: WORKSPACE_TOOLS.into(),
        action: action.into(),
        ..Tool::default()
    };
    let on_path = |action| Tool {
        path_argument: "path".into(),
        entity_arguments: vec!["path".into()],
        ..tool(action)
    };
    Some(match name {
        "shell" => Tool {
            shell_argument: "command".into(),
            entity_arguments: vec!["command".into()],
            ..tool(ToolAction::Write)
        },
        "read" => on_path(ToolAction::Read),
        "write" => on_path(ToolAction::ModifyFile),
        MODEL_TOOL | "think" => tool(ToolAction::Read),
        _ => return None,
    })
}

impl Resource for Tool {
    const KIND: &'static str = "tool";
    header!();

    fn check_name(name: &str) -> Result<&str> {
        let is_name = (1..=MAX_WORD).contains(&name.len())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c));
        if is_name {
            Ok(name)
        } else {
            Err(Error::invalid(
                "name",
                "must be 1 to 128 letters, digits, `.`, `_`, `-`, `:` or `/`",
            ))
        }
    }

    fn check(&self) -> Result<()> {
        if Boundary::tool_class(field::line("class", &self.class, MAX_WORD)?).as_ref()
            != Some(&self.class)
        {
            return Err(Error::invalid(
                "class",
                "must not begin or end with a space",
            ));
        }
        field::required(
            "action",
            field::choice::<ToolAction>("action", self.action)?,
        )?;
        field::choice::<Risk>("risk", self.risk)?;
        field::count(
            "entity_arguments",
            self.entity_arguments.len(),
            MAX_ENTITY_ARGUMENTS,
        )?;
        let mut words = self.entity_arguments.iter().chain([
            &self.shell_argument,
            &self.path_argument,
            &self.schema_digest,
        ]);
        words.try_for_each(|word| field::text("arguments", word, MAX_WORD).map(drop))
    }
}

impl Resource for Guardrail {
    const KIND: &'static str = "guardrail";
    header!();

    fn check(&self) -> Result<()> {
        field::text("reason", &self.reason, MAX_PATTERN)?;
        let rule = paddock_guardrails::Rule {
            name: Self::KIND.into(),
            ..self.into()
        };
        rule.check()
            .map_err(|error| Error::new(paddock_trust::Reason::InvalidArgument, error.to_string()))
    }
}

impl Resource for Price {
    const KIND: &'static str = "price";
    header!();

    fn check_name(name: &str) -> Result<&str> {
        Tool::check_name(name)
    }

    fn check(&self) -> Result<()> {
        field::required("rates", self.rates)?;
        if self.long_rates.is_some() == (self.long_above == 0) {
            return Err(Error::invalid("long_rates", "and `long_above` go together"));
        }
        Ok(())
    }
}

pub fn check_manifest(skill: &Skill) -> Result<()> {
    field::choice::<Risk>("risk", skill.risk)?;
    field::count("manifest", skill.manifest.len(), field::MAX_LIST)?;
    for rule in &skill.manifest {
        field::required(
            "manifest.action",
            field::choice::<ToolAction>("manifest.action", rule.action)?,
        )?;
        field::choice::<Effect>("manifest.effect", rule.effect)?;
        field::line("manifest.entity", &rule.entity, MAX_PATTERN)?;
    }
    Ok(())
}
