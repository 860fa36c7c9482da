//! `paddock budget`: shows and raises budgets, corrects charges, and pauses work.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use paddock_api::{
    Channel, Error, all,
    policy::{ListAgentsRequest, ListProjectsRequest},
    runs::{
        Account, Budget, CorrectChargeRequest, Level, Limits, ListBudgetsRequest, Payer,
        RaiseBudgetRequest, ResumeRunRequest, SetPausedRequest, Usage,
    },
};
use paddock_display::amounts;
use paddock_trust::Reason;
use serde_json::json;

use super::shared_args::{AmountArgs, Idempotency};
use crate::{
    input, names,
    print::{line, note},
    session::Session,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show each budget's limits, and how much has been spent and reserved
    List {
        /// Only this run's budget
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
    /// Increase a budget's existing limits by the given amounts. With --run, also resume the run
    Raise(RaiseArgs),
    /// Change what a finished step was charged, in every budget that it counted against
    Correct(CorrectArgs),
    /// Cancel all the runs of an agent, a project or the company, and admit no new ones
    Pause(PayerArgs),
    /// Admit runs again after a pause
    Unpause(PayerArgs),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("by")
    .args(["steps", "tokens", "money", "tool_cost", "time"])
    .required(true)
    .multiple(true))]
pub struct RaiseArgs {
    /// The run whose budget it is
    #[arg(long, value_name = "ID", group = "payer")]
    run: Option<String>,
    #[command(flatten)]
    payer_args: PayerArgs,
    /// A number of steps
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    #[command(flatten)]
    spend: AmountArgs,
    /// An amount of tool cost
    #[arg(long, value_name = "N")]
    tool_cost: Option<u64>,
    /// An amount of running time, such as 30m
    #[arg(long, value_parser = input::duration)]
    time: Option<Duration>,
    #[command(flatten)]
    idempotency: Idempotency,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("to")
    .args(["tokens", "money"])
    .required(true)
    .multiple(true))]
pub struct CorrectArgs {
    /// The step's id, as `paddock step list` shows it
    #[arg(long, value_name = "ID")]
    step: String,
    #[command(flatten)]
    spend: AmountArgs,
    #[command(flatten)]
    idempotency: Idempotency,
}

// Whose budget a command is about.
#[derive(clap::Args)]
#[group(id = "payer", required = true, multiple = false)]
pub struct PayerArgs {
    /// Apply this to an agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Apply this to a project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Apply this to the whole company
    #[arg(long)]
    company: bool,
}

impl PayerArgs {
    async fn resolve(self, api: &Channel) -> Result<Payer> {
        if let Some(agent) = self.agent {
            return Ok(payer(Level::Agent, names::agent(api, agent).await?));
        }
        if let Some(project) = self.project {
            return Ok(payer(Level::Project, names::project(api, project).await?));
        }
        // An empty id means the caller's own company.
        Ok(payer(Level::Company, String::new()))
    }
}

fn payer(level: Level, id: String) -> Payer {
    Payer {
        level: level.into(),
        id,
    }
}

#[derive(PartialEq)]
enum Admission {
    Paused,
    Active,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        match self {
            Self::List { run } => {
                let accounts = accounts(&session.api, run).await?;
                print_accounts(&accounts, session).await
            }
            Self::Raise(args) => raise(args, session).await,
            Self::Correct(args) => correct(args, session).await,
            Self::Pause(payer) => set_admission(payer, Admission::Paused, session).await,
            Self::Unpause(payer) => set_admission(payer, Admission::Active, session).await,
        }
    }
}

/// Returns the account of one run, or every account if no run is given.
pub async fn accounts(api: &Channel, run_id: Option<String>) -> Result<Vec<Account>> {
    let request = ListBudgetsRequest {
        payer: run_id.map(|id| payer(Level::Run, id)),
        ..Default::default()
    };
    Ok(all!(api.budgets(), list_budgets, request, accounts))
}

async fn raise(args: RaiseArgs, session: &Session) -> Result<()> {
    let api = &session.api;
    let increase = Usage {
        steps: args.steps.unwrap_or_default(),
        tool_cost: args.tool_cost.unwrap_or_default(),
        time_millis: args.time.unwrap_or_default().as_millis().try_into()?,
        ..args.spend.usage().unwrap_or_default()
    };
    let payer = match &args.run {
        Some(run_id) => payer(Level::Run, run_id.clone()),
        None => args.payer_args.resolve(api).await?,
    };
    let request = RaiseBudgetRequest {
        request_id: args.idempotency.request_id,
        payer: Some(payer),
        by: Some(increase),
    };
    let response = api.budgets().raise_budget(request).await?;
    print_accounts(response.into_inner().account.as_slice(), session).await?;

    let Some(run_id) = args.run else {
        note("A run that this budget stopped goes on after `paddock runs resume ID`.");
        return Ok(());
    };
    resume_if_live(api, run_id).await
}

async fn resume_if_live(api: &Channel, run_id: String) -> Result<()> {
    let result = api.runs().resume_run(ResumeRunRequest { run_id }).await;
    match result.map_err(Error::from) {
        Ok(_) => Ok(()),
        Err(error) if error.reason == Reason::IllegalTransition => {
            note(
                "That run is not live, so the new limits help only the work that it created. \
                 To retry it with higher limits, use --max-steps and the other --max options.",
            );
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

async fn correct(args: CorrectArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = CorrectChargeRequest {
        request_id: args.idempotency.request_id,
        step_id: args.step,
        tokens: args.spend.tokens,
        money_micros: args.spend.money,
    };
    let response = api.budgets().correct_charge(request).await?.into_inner();
    if print.json {
        return print.details(Some(response));
    }
    line(format_args!("was  {}", amounts::describe(response.before)))?;
    line(format_args!("now  {}", amounts::describe(response.after)))?;
    note("A run that this charge halted goes on after `paddock runs resume ID`.");
    Ok(())
}

async fn set_admission(
    payer: PayerArgs,
    admission: Admission,
    Session { api, print, .. }: &Session,
) -> Result<()> {
    let request = SetPausedRequest {
        payer: Some(payer.resolve(api).await?),
        paused: admission == Admission::Paused,
    };
    let response = api.budgets().set_paused(request).await?.into_inner();
    let state = match admission {
        Admission::Paused => "paused",
        Admission::Active => "active",
    };
    print.value(&json!({"state": state, "cancelled_runs": response.cancelled_runs}))
}

async fn print_accounts(accounts: &[Account], Session { api, print, .. }: &Session) -> Result<()> {
    if print.json || accounts.is_empty() {
        return print.table(accounts, &[]);
    }
    let names = payer_names(api).await?;
    for account in accounts {
        print_account(account, &names)?;
    }
    Ok(())
}

/// Returns the name of each agent and project, by its id.
async fn payer_names(api: &Channel) -> Result<BTreeMap<String, String>> {
    let mut names = BTreeMap::new();
    let request = ListAgentsRequest::default();
    for agent in all!(api.config(), list_agents, request, agents) {
        names.insert(agent.id, agent.name);
    }
    let request = ListProjectsRequest::default();
    for project in all!(api.config(), list_projects, request, projects) {
        names.insert(project.id, project.name);
    }
    Ok(names)
}

fn print_account(account: &Account, names: &BTreeMap<String, String>) -> Result<()> {
    let budget = account.budget.clone().unwrap_or_default();
    let payer = budget.payer.unwrap_or_default();
    let name = names.get(&payer.id).unwrap_or(&payer.id);
    let mut heading = format!("{} {name}", payer.level());
    if account.paused {
        heading += "  PAUSED";
    }
    if account.warning {
        heading += &format!("  WARNING: {}% used", account.percent);
    }
    line(heading)?;

    print_row("in all", spending(account.spent, budget.lifetime))?;
    let this_month = spending(account.spent_this_month, budget.monthly);
    print_row("this month", this_month)?;
    print_row("reserved", amounts::describe(account.reserved))?;
    if budget.per_run.is_some() {
        let limits = paddock_config::describe_budget(&Budget {
            per_run: budget.per_run,
            ..Budget::default()
        });
        print_row("each run", Vec::from_iter(limits).join(", "))?;
    }
    Ok(())
}

fn spending(spent: Option<Usage>, limits: Option<Limits>) -> String {
    amounts::against(spent.unwrap_or_default(), limits.unwrap_or_default())
}

fn print_row(label: &str, text: String) -> Result<()> {
    line(format_args!("  {label:10}  {text}"))
}
