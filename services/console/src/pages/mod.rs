//! One module for each page, and one for each large part of a page.
//!
//! A page's handler first loads what it needs from the API, and then renders it.

pub mod artifact;
pub mod audit;
mod card_answers;
mod card_forms;
pub mod cards;
mod findings;
pub mod inbox;
pub mod issue;
pub mod issues;
pub mod policy;
mod policy_sources;
pub mod quarantine;
pub mod run;
pub mod run_actions;
pub mod runs;
pub mod secrets;
pub mod spend;
pub mod terminal;
mod timeline;

use paddock_api::{
    Channel, Result,
    runs::{Account, GetIssueRequest, GetRunRequest, Issue, Level, ListBudgetsRequest, Payer, Run},
};

async fn get_run(api: &Channel, id: &str) -> Result<Run> {
    let request = GetRunRequest { run_id: id.into() };
    let response = api.runs().get_run(request).await?;
    Ok(response.into_inner().run.unwrap_or_default())
}

async fn get_issue(api: &Channel, id: &str) -> Result<Issue> {
    let request = GetIssueRequest {
        issue_id: id.into(),
    };
    let response = api.issues().get_issue(request).await?;
    Ok(response.into_inner().issue.unwrap_or_default())
}

/// Returns the account of one payer, if it has one. The company's `id` is empty.
async fn get_account(api: &Channel, level: Level, id: &str) -> Result<Option<Account>> {
    let payer = Payer {
        level: level.into(),
        id: id.into(),
    };
    let request = ListBudgetsRequest {
        payer: Some(payer),
        ..Default::default()
    };
    let response = api.budgets().list_budgets(request).await?;
    Ok(response.into_inner().accounts.pop())
}
