//! `paddock budget`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use paddock_api::{Channel, Error, all, json, policy, runs::*};
use paddock_display::amounts::{self, against};
use paddock_trust::Reason;

use super::{Once, amounts::Spend};
use crate::{
    input, names,
    print::{line, note},
    session::Session,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show what has been spent and reserved, against which limits
    List {
        /// Only this run's
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
    /// Add to limits that exist. With --run, the run also resumes
    #[command(group = clap::ArgGroup::new("by").args(["steps", "tokens", "money", "tool_cost", "time"]).required(true).multiple(true))]
    Raise {
        #[arg(long, value_name = "ID", group = "who")]
        run: Option<String>,
        #[command(flatten)]
        who: Who,
        #[arg(long, value_name = "N")]
        steps: Option<u64>,
        #[command(flatten)]
        spend: Spend,
        #[arg(long, value_name = "N")]
        tool_cost: Option<u64>,
        #[arg(long, value_parser = input::duration)]
        time: Option<Duration>,
        #[command(flatten)]
        once: Once,
    },
    /// Change what an ended step was charged, in every budget that it drew on
    #[command(group = clap::ArgGroup::new("to").args(["tokens", "money"]).required(true).multiple(true))]
    Correct {
        /// The step, as `paddock step list` shows it
        #[arg(long, value_name = "ID")]
        step: String,
        #[command(flatten)]
        spend: Spend,
        #[command(flatten)]
        once: Once,
    },
    /// Cancel all the runs of an agent, a project or the company, and admit no more
    Pause(Who),
    /// Admit runs again
    Unpause(Who),
}

#[derive(clap::Args)]
#[group(id = "who", required = true, multiple = false)]
pub struct Who {
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    #[arg(long)]
    company: bool,
}

fn payer(level: Level, id: String) -> Option<Payer> {
    Some(Payer {
        level: level.into(),
        id,
    })
}

impl Who {
    async fn payer(self, api: &Channel) -> Result<Option<Payer>> {
        Ok(match (self.agent, self.project) {
            (Some(agent), _) => payer(Level::Agent, names::agent(api, agent).await?),
            (_, Some(project)) => payer(Level::Project, names::project(api, project).await?),
            _ => payer(Level::Company, String::new()),
        })
    }
}

pub async fn accounts(api: &Channel, run: Option<String>) -> Result<Vec<Account>> {
    let payer = run.and_then(|run| payer(Level::Run, run));
    Ok(all!(
        api.budgets(),
        list_budgets,
        ListBudgetsRequest {
            payer,
            ..Default::default()
        },
        accounts
    ))
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let Session { api, print, .. } = session;
        let paused = matches!(self, Self::Pause(_));
        match self {
            Self::List { run } => show(session, &accounts(api, run).await?).await,
            Self::Raise {
                run,
                who,
                steps,
                spend,
                tool_cost,
                time,
                once,
            } => {
                let by = Some(Usage {
                    steps: steps.unwrap_or_default(),
                    tool_cost: tool_cost.unwrap_or_default(),
                    time_millis: time.unwrap_or_default().as_millis().try_into()?,
                    ..spend.usage().unwrap_or_default()
                });
                let payer = if let Some(run) = &run {
                    payer(Level::Run, run.clone())
                } else {
                    who.payer(api).await?
                };
                let raised = api
                    .budgets()
                    .raise_budget(RaiseBudgetRequest {
                        request_id: once.request_id,
                        payer,
                        by,
                    })
                    .await?;
                show(session, raised.into_inner().account.as_slice()).await?;
                match run {
                    Some(run_id) => {
                        match api
                            .runs()
                            .resume_run(ResumeRunRequest { run_id })
                            .await
                            .map_err(Error::from)
                        {
                            Err(error) if error.reason == Reason::IllegalTransition => {
                                note(
                                    "That run is not live, so only its children gain. A retry takes --max-steps and its kin.",
                                );
                                Ok(())
                            }
                            resumed => Ok(resumed.map(drop)?),
                        }
                    }
                    None => {
                        note(
                            "A run that this budget stopped goes on after `paddock runs resume ID`.",
                        );
                        Ok(())
                    }
                }
            }
            Self::Correct { step, spend, once } => {
                let request = CorrectChargeRequest {
                    request_id: once.request_id,
                    step_id: step,
                    tokens: spend.tokens,
                    money_micros: spend.money,
                };
                let corrected = api.budgets().correct_charge(request).await?.into_inner();
                if print.json {
                    return print.value(&json::of(&corrected)?);
                }
                line(format_args!("was  {}", amounts::describe(corrected.before)))?;
                line(format_args!("now  {}", amounts::describe(corrected.after)))?;
                note("A run that this charge halted goes on after `paddock runs resume ID`.");
                Ok(())
            }
            Self::Pause(who) | Self::Unpause(who) => {
                let done = api
                    .budgets()
                    .set_paused(SetPausedRequest {
                        payer: who.payer(api).await?,
                        paused,
                    })
                    .await?
                    .into_inner();
                print.value(&serde_json::json!({"state": if paused { "paused" } else { "active" }, "cancelled_runs": done.cancelled_runs}))
            }
        }
    }
}

async fn show(Session { api, print, .. }: &Session, accounts: &[Account]) -> Result<()> {
    if print.json || accounts.is_empty() {
        return print.table(accounts, &[]);
    }
    let agents = all!(
        api.config(),
        list_agents,
        policy::ListAgentsRequest::default(),
        agents
    );
    let projects = all!(
        api.config(),
        list_projects,
        policy::ListProjectsRequest::default(),
        projects
    );
    let names: BTreeMap<_, _> = agents
        .into_iter()
        .map(|a| (a.id, a.name))
        .chain(projects.into_iter().map(|p| (p.id, p.name)))
        .collect();
    for account in accounts {
        let Budget {
            payer,
            lifetime,
            monthly,
            per_run,
        } = account.budget.clone().unwrap_or_default();
        let payer = payer.unwrap_or_default();
        let state = [
            (account.paused, "  PAUSED".to_owned()),
            (
                account.warning,
                format!("  WARNING: {}% used", account.percent),
            ),
        ];
        let state: String = state
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| text)
            .collect();
        line(format_args!(
            "{} {}{state}",
            payer.level(),
            names.get(&payer.id).unwrap_or(&payer.id)
        ))?;
        for (label, spent, limits) in [
            ("in all", account.spent, lifetime),
            ("this month", account.spent_this_month, monthly),
        ] {
            line(format_args!(
                "  {label:10}  {}",
                against(spent.unwrap_or_default(), limits.unwrap_or_default())
            ))?;
        }
        line(format_args!(
            "  {:10}  {}",
            "reserved",
            amounts::describe(account.reserved)
        ))?;
        if per_run.is_some() {
            let limits = paddock_config::describe_budget(&Budget {
                per_run,
                ..Budget::default()
            });
            line(format_args!(
                "  {:10}  {}",
                "each run",
                Vec::from_iter(limits).join(", ")
            ))?;
        }
    }
    Ok(())
}
