//! A file's budgets, as the API takes them.

use std::collections::BTreeSet;

use paddock_api::{
    money,
    runs::{Budget, Level, Limits, Payer},
};

use crate::{Current, Fault, current::Kind, file};

/// Every project and agent in the file gets a budget, since leaving one out removes its limits.
pub fn budgets(file: &file::File, names: &Current) -> Vec<Result<Budget, Fault>> {
    let projects = file.projects.iter().map(|project| {
        (
            Level::Project,
            names.resolve(Kind::Project, &project.name),
            project.budget.as_ref(),
        )
    });
    let agents = file.agents.iter().map(|agent| {
        (
            Level::Agent,
            names.resolve(Kind::Agent, &agent.name),
            agent.budget.as_ref(),
        )
    });
    let company = file
        .budget
        .iter()
        .map(|budget| (Level::Company, Ok(names.company.clone()), Some(budget)));
    let budget = |(level, id, declared): (Level, Result<String, Fault>, Option<&file::Budget>)| {
        let read = |pick: fn(&file::Budget) -> &Option<file::Limits>| {
            declared
                .and_then(|budget| pick(budget).as_ref())
                .map(limits)
                .transpose()
        };
        let some = |limits: Option<Limits>| limits.filter(|limits| *limits != Limits::default());
        Ok(Budget {
            payer: Some(Payer {
                level: level.into(),
                id: id?,
            }),
            lifetime: some(read(|budget| &budget.lifetime)?),
            monthly: some(read(|budget| &budget.monthly)?),
            per_run: some(read(|budget| &budget.per_run)?),
        })
    };
    projects.chain(agents).chain(company).map(budget).collect()
}

pub fn millis(time: &file::Name) -> Result<u64, Fault> {
    let millis = humantime::parse_duration(time.text())
        .ok()
        .and_then(|time| u64::try_from(time.as_millis()).ok());
    millis.ok_or_else(|| time.fault("expected a time such as 30m or 10h"))
}

fn limits(declared: &file::Limits) -> Result<Limits, Fault> {
    Ok(Limits {
        steps: declared.steps,
        tokens: declared.tokens,
        tool_cost: declared.tool_cost,
        money_micros: declared
            .money
            .as_ref()
            .map(|amount| money::parse(amount.text()).map_err(|error| amount.fault(error)))
            .transpose()?,
        time_millis: declared.time.as_ref().map(millis).transpose()?,
    })
}

/// Each limit in words.
pub fn describe(budget: &Budget) -> BTreeSet<String> {
    let windows = [
        ("in all", budget.lifetime),
        ("a month", budget.monthly),
        ("a run", budget.per_run),
    ];
    let words = windows.into_iter().flat_map(|(window, limits)| {
        let Limits {
            steps,
            tokens,
            tool_cost,
            money_micros,
            time_millis,
        } = limits.unwrap_or_default();
        let amounts = [
            steps.map(|steps| format!("{steps} steps")),
            tokens.map(|tokens| format!("{tokens} tokens")),
            tool_cost.map(|cost| format!("{cost} of tool cost")),
            money_micros.map(|micros| format!("{} of money", money::show(micros))),
            time_millis.map(|millis| {
                humantime::format_duration(std::time::Duration::from_millis(millis)).to_string()
            }),
        ];
        amounts
            .into_iter()
            .flatten()
            .map(move |amount| format!("a limit of {amount} {window}"))
    });
    words.collect()
}
