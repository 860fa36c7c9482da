//! A file's tools, manifests, guardrails and prices, as the API takes them.

use paddock_api::policy::{Effect, Guardrail, ManifestRule, Price, Rates, Risk, Tool, ToolAction};
use paddock_guardrails::Rule;

use crate::{Fault, File, file};

pub fn risk(declared: &Option<file::Name>) -> Result<i32, Fault> {
    declared.as_ref().map_or(Ok(0), file::Name::word::<Risk>)
}

pub fn manifest_rule(rule: &file::ManifestRule) -> Result<ManifestRule, Fault> {
    let effect = rule
        .effect
        .as_ref()
        .map_or(Ok(0), file::Name::word::<Effect>)?;
    Ok(ManifestRule {
        action: rule.action.word::<ToolAction>()?,
        entity: rule.entity.clone(),
        effect,
    })
}

pub fn tool(declared: &file::Tool) -> Result<Tool, Fault> {
    let action = declared.action.word::<ToolAction>()?;
    Ok(Tool {
        name: declared.name.text().into(),
        class: declared.class.clone(),
        action,
        entity_arguments: declared.entities.clone(),
        risk: risk(&declared.risk)?,
        cost: declared.cost,
        outside_effect: declared
            .outside_effect
            .unwrap_or(action == i32::from(ToolAction::External)),
        untrusted_output: declared.untrusted_output,
        shell_argument: declared.shell_argument.clone().unwrap_or_default(),
        path_argument: declared.path_argument.clone().unwrap_or_default(),
        schema_digest: declared.schema_digest.clone().unwrap_or_default(),
        ..Tool::default()
    })
}

pub fn guardrail(declared: &file::Guardrail) -> Result<Guardrail, Fault> {
    let guardrail = Guardrail {
        name: declared.name.text().into(),
        decision: declared.decision.word::<Effect>()?,
        reason: declared.reason.clone().unwrap_or_default(),
        command: declared.command.clone().unwrap_or_default(),
        path: declared.path.clone().unwrap_or_default(),
        access: declared.access.clone(),
        ..Guardrail::default()
    };
    Rule::from(&guardrail)
        .check()
        .map(|()| guardrail)
        .map_err(|error| declared.name.fault(error))
}

fn rates(
    [input, output]: [&file::Name; 2],
    [read, write]: [&Option<file::Name>; 2],
) -> Result<Rates, Fault> {
    let money = |amount: &file::Name| {
        paddock_api::money::parse(amount.text()).map_err(|error| amount.fault(error))
    };
    let or_input = |amount: &Option<file::Name>| money(amount.as_ref().unwrap_or(input));
    Ok(Rates {
        input: money(input)?,
        output: money(output)?,
        cache_read: or_input(read)?,
        cache_write: or_input(write)?,
    })
}

pub fn price(declared: &file::Price) -> Result<Price, Fault> {
    let long = declared.long.as_ref();
    Ok(Price {
        name: declared.model.text().into(),
        rates: Some(rates(
            [&declared.input, &declared.output],
            [&declared.cache_read, &declared.cache_write],
        )?),
        long_above: long.map_or(0, |long| long.above),
        long_rates: long
            .map(|long| {
                rates(
                    [&long.input, &long.output],
                    [&long.cache_read, &long.cache_write],
                )
            })
            .transpose()?,
        ..Price::default()
    })
}

impl File {
    /// For checking commands with no server.
    pub fn guardrails(&self) -> Result<Vec<Rule>, Fault> {
        self.guardrails
            .iter()
            .flatten()
            .map(|declared| Ok(Rule::from(&guardrail(declared)?)))
            .collect()
    }
}
