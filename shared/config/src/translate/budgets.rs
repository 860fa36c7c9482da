//! Translates a file's budgets for the runs service.

use paddock_api::runs::{Budget, Level, Limits, Payer};

use crate::{File, FileError, Kind, Names, file, located::Located};

/// Returns a budget for every project and agent in the file, and the company's if the file gives
/// it.
///
/// A project or agent that has no `budget` key gets an empty one, which removes its old limits.
pub fn budgets(file: &File, names: &Names) -> Vec<Result<Budget, FileError>> {
    let mut budgets = Vec::new();
    for project in &file.projects {
        let id = names.resolve(Kind::Project, &project.name);
        budgets.push(id.and_then(|id| budget(Level::Project, id, &project.budget)));
    }
    for agent in &file.agents {
        let id = names.resolve(Kind::Agent, &agent.name);
        budgets.push(id.and_then(|id| budget(Level::Agent, id, &agent.budget)));
    }
    if file.budget.is_some() {
        let id = names.company_id.clone();
        budgets.push(budget(Level::Company, id, &file.budget));
    }
    budgets
}

fn budget(level: Level, id: String, declared: &Option<file::Budget>) -> Result<Budget, FileError> {
    let mut budget = Budget {
        payer: Some(Payer {
            level: level.into(),
            id,
        }),
        ..Budget::default()
    };
    if let Some(declared) = declared {
        budget.lifetime = limits(&declared.lifetime)?;
        budget.monthly = limits(&declared.monthly)?;
        budget.per_run = limits(&declared.per_run)?;
    }
    Ok(budget)
}

/// Returns `None` if nothing is limited, so that `{}` and a missing key compare as equal.
fn limits(declared: &Option<file::Limits>) -> Result<Option<Limits>, FileError> {
    let Some(declared) = declared else {
        return Ok(None);
    };
    let money = declared.money.as_ref().map(Located::parse_money);
    let time = declared.time.as_ref().map(Located::parse_millis);
    let limits = Limits {
        steps: declared.steps,
        tokens: declared.tokens,
        tool_cost: declared.tool_cost,
        money_micros: money.transpose()?,
        time_millis: time.transpose()?,
    };
    if limits == Limits::default() {
        return Ok(None);
    }
    Ok(Some(limits))
}
