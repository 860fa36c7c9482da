//! `paddock step plan`: checks a list of steps without taking any of them.

use std::path::Path;

use anyhow::Result;
use paddock_api::{
    field, money,
    runs::{Proposal, ValidatePlanRequest},
};
use serde_json::value::RawValue;

use super::begin::current_place;
use crate::{commands::shared_args::AmountArgs, failure::REFUSED, input, session::Session};

/// One entry of a plan file. The raw values keep numbers exactly as they were written.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct PlannedStep {
    tool: String,
    arguments: Option<Box<RawValue>>,
    skill: Option<String>,
    tokens: Option<u64>,
    /// A number or a string.
    money: Option<Box<RawValue>>,
}

impl PlannedStep {
    fn into_proposal(self) -> Result<Proposal> {
        let mut most = AmountArgs {
            tokens: self.tokens,
            money: None,
        };
        if let Some(amount) = self.money {
            let text = amount.get().trim_matches('"');
            most.money = Some(money::parse(text).map_err(input::bad)?);
        }
        Ok(Proposal {
            tool: self.tool,
            arguments: field::or_empty(self.arguments),
            skill: self.skill.unwrap_or_default(),
            most: most.usage(),
            place: Some(current_place()),
            ..Proposal::default()
        })
    }
}

/// Returns the exit code.
pub async fn validate(path: &Path, Session { api, print, .. }: &Session) -> Result<i32> {
    let planned: Vec<PlannedStep> =
        serde_json::from_str(&input::text(path)?).map_err(|error| input::bad_file(path, error))?;
    let mut request = ValidatePlanRequest::default();
    for step in planned {
        request.steps.push(step.into_proposal()?);
    }
    let response = api.steps().validate_plan(request).await?.into_inner();
    let exit_code = if response.valid { 0 } else { REFUSED };

    if print.json {
        print.details(Some(response))?;
    } else {
        let mut rulings = response.rulings;
        rulings.extend(response.budget);
        print.table(&rulings, &["decision", "reason", "rule", "message"])?;
    }
    Ok(exit_code)
}
