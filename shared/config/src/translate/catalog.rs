//! Translates the things in a file that refer to nothing else: tools, manifest rules, guardrails
//! and prices. The caller fills in their ids.

use paddock_api::policy::{Effect, Guardrail, ManifestRule, Price, Rates, Risk, Tool, ToolAction};
use paddock_guardrails::GuardrailRule;

use crate::{
    FileError, file,
    located::{Located, optional_enum},
};

pub fn manifest_rule(declared: &file::ManifestRule) -> Result<ManifestRule, FileError> {
    Ok(ManifestRule {
        effect: optional_enum::<Effect>(&declared.effect)?.into(),
        action: declared.action.parse_enum::<ToolAction>()?.into(),
        entity: declared.entity.clone(),
    })
}

pub fn tool(declared: &file::Tool) -> Result<Tool, FileError> {
    let action: ToolAction = declared.action.parse_enum()?;
    let is_external = action == ToolAction::External;
    Ok(Tool {
        name: declared.name.text().into(),
        class: declared.class.clone(),
        action: action.into(),
        entity_arguments: declared.entities.clone(),
        risk: optional_enum::<Risk>(&declared.risk)?.into(),
        cost: declared.cost,
        outside_effect: declared.outside_effect.unwrap_or(is_external),
        untrusted_output: declared.untrusted_output,
        shell_argument: declared.shell_argument.clone().unwrap_or_default(),
        path_argument: declared.path_argument.clone().unwrap_or_default(),
        schema_digest: declared.schema_digest.clone().unwrap_or_default(),
        ..Tool::default()
    })
}

pub fn guardrail(declared: &file::Guardrail) -> Result<Guardrail, FileError> {
    let guardrail = Guardrail {
        name: declared.name.text().into(),
        decision: declared.decision.parse_enum::<Effect>()?.into(),
        reason: declared.reason.clone().unwrap_or_default(),
        command: declared.command.clone().unwrap_or_default(),
        path: declared.path.clone().unwrap_or_default(),
        access: declared.access.clone(),
        ..Guardrail::default()
    };
    if let Err(error) = GuardrailRule::from(&guardrail).check() {
        return Err(declared.name.error(error));
    }
    Ok(guardrail)
}

pub fn price(declared: &file::Price) -> Result<Price, FileError> {
    let mut price = Price {
        name: declared.model.text().into(),
        rates: Some(usual_rates(declared)?),
        context_window: declared.context_window.map_or(0, Into::into),
        ..Price::default()
    };
    if let Some(long) = &declared.long {
        let long_rates = DeclaredRates {
            input: &long.input,
            output: &long.output,
            cache_read: long.cache_read.as_ref(),
            cache_write: long.cache_write.as_ref(),
        };
        price.long_above = long.above;
        price.long_rates = Some(long_rates.parse()?);
    }
    Ok(price)
}

fn usual_rates(declared: &file::Price) -> Result<Rates, FileError> {
    let has_other_rates =
        declared.cache_read.is_some() || declared.cache_write.is_some() || declared.long.is_some();
    match (&declared.input, &declared.output) {
        (None, None) if declared.free && !has_other_rates => Ok(Rates::default()),
        (Some(input), Some(output)) if !declared.free => {
            let rates = DeclaredRates {
                input,
                output,
                cache_read: declared.cache_read.as_ref(),
                cache_write: declared.cache_write.as_ref(),
            };
            rates.parse()
        }
        _ => {
            let problem = "a price needs either `input` and `output`, or only `free: true`";
            Err(declared.model.error(problem))
        }
    }
}

/// The four amounts that a price and its `long` part both have.
struct DeclaredRates<'a> {
    input: &'a Located,
    output: &'a Located,
    cache_read: Option<&'a Located>,
    cache_write: Option<&'a Located>,
}

impl DeclaredRates<'_> {
    fn parse(&self) -> Result<Rates, FileError> {
        Ok(Rates {
            input: self.input.parse_money()?,
            output: self.output.parse_money()?,
            cache_read: self.cache_read.unwrap_or(self.input).parse_money()?,
            cache_write: self.cache_write.unwrap_or(self.input).parse_money()?,
        })
    }
}
