//! `paddock policy`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use paddock_api::{Channel, json, policy::*};
use paddock_config::{Current, Document};
use paddock_trust::{Reason, whatif};

use super::{Once, Unchanged, batch, with_session};
use crate::{
    input, names,
    print::{line, note},
    session::{Options, Session},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Resolve policy documents offline, or show the trust that an agent has now
    #[command(group = clap::ArgGroup::new("what").required(true))]
    Resolve {
        /// JSON lines of documents and issues to probe, or `-` for standard input
        #[arg(long, value_name = "FILE", group = "what")]
        batch: Option<PathBuf>,
        #[arg(long, value_name = "NAME", group = "what")]
        agent: Option<String>,
        /// The issue that the agent would work on
        #[arg(long, value_name = "ID", conflicts_with = "batch")]
        issue: Option<String>,
    },
    /// Check the runtime conditions offline
    Admit {
        /// JSON lines of documents and runtime facts, or `-` for standard input
        #[arg(long, value_name = "FILE")]
        batch: PathBuf,
    },
    /// May this agent do that to this issue, and which source decided? Exits 3 for "no"
    Explain(Explain),
    /// Show an issue's own policy
    Get { issue: String },
    /// Replace an issue's own policy. Narrowing binds live runs at once
    Set {
        issue: String,
        /// A policy document, or `-` for standard input
        #[arg(long, short)]
        file: PathBuf,
        #[command(flatten)]
        once: Once,
        #[command(flatten)]
        unchanged: Unchanged,
    },
}

#[derive(clap::Args)]
pub struct Explain {
    #[arg(long, value_name = "NAME")]
    agent: String,
    #[arg(long, value_parser = action)]
    #[arg(help = format!("One of {}", actions().join(", ")))]
    action: Action,
    /// The issue that the action is taken on
    #[arg(long, value_name = "ID")]
    issue: Option<String>,
    /// The issue that the agent's run has checked out [default: --issue]
    #[arg(long, value_name = "ID")]
    from: Option<String>,
    /// The agent to be assigned or read [default: --agent]
    #[arg(long, value_name = "NAME")]
    other_agent: Option<String>,
}

/// As they are spelt in errors and audit records.
fn actions() -> Vec<String> {
    <Action as strum::VariantArray>::VARIANTS[1..]
        .iter()
        .map(|action| action.to_string().replace('_', "."))
        .collect()
}

fn action(text: &str) -> Result<Action> {
    let action = text
        .to_lowercase()
        .replace(['.', ':'], "_")
        .parse()
        .ok()
        .filter(|action| *action != Action::Unspecified);
    action.with_context(|| format!("expected one of {}", actions().join(", ")))
}

/// Reads one policy document, in YAML or JSON. Only a person may look up the names in it.
pub async fn read_policy_file(api: &Channel, path: &Path) -> Result<Policy> {
    let names = match Current::load(api).await {
        Err(error) if error.is_refusal() => Current::default(),
        loaded => loaded?,
    };
    let text = input::text(path)?;
    let read = || {
        let [document]: [Document; 1] = paddock_config::read(&text)?
            .try_into()
            .ok()
            .context("expected one policy document")?;
        anyhow::Ok(document.policy(&names)?)
    };
    let (policy, ignored) = read().map_err(super::apply::in_file(path))?;
    if !ignored.is_empty() {
        note(format_args!(
            "note: these keys are not acted on: {}",
            paddock_text::inert_line(&ignored.join(", "))
        ));
    }
    Ok(policy)
}

impl Command {
    pub async fn execute(self, options: &Options) -> Result<i32> {
        match self {
            Self::Resolve {
                batch: Some(path), ..
            } => batch::answer(&path, whatif::Question::resolve),
            Self::Admit { batch } => batch::answer(&batch, whatif::Question::admit),
            Self::Explain(question) => {
                let allowed =
                    with_session(options, async |session| question.ask(session).await).await?;
                Ok(if allowed { 0 } else { crate::failure::REFUSED })
            }
            Self::Resolve { agent, issue, .. } => {
                with_session(options, async |Session { api, print, .. }| {
                    let request = ResolveRequest {
                        agent_id: names::agent(api, agent).await?,
                        issue_id: issue.unwrap_or_default(),
                    };
                    print.details(Some(api.policy().resolve(request).await?.into_inner()))
                })
                .await
                .map(|()| 0)
            }
            Self::Get { issue } => with_session(options, async |Session { api, print, .. }| {
                print.details(Some(
                    api.policy()
                        .get_issue_policy(GetIssuePolicyRequest { issue_id: issue })
                        .await?
                        .into_inner(),
                ))
            })
            .await
            .map(|()| 0),
            Self::Set {
                issue,
                file,
                once,
                unchanged,
            } => with_session(options, async |Session { api, print, .. }| {
                let policy = Some(read_policy_file(api, &file).await?);
                let request = SetIssuePolicyRequest {
                    request_id: once.request_id,
                    issue_id: issue,
                    policy,
                    etag: unchanged.etag,
                };
                print.details(Some(
                    api.policy().set_issue_policy(request).await?.into_inner(),
                ))
            })
            .await
            .map(|()| 0),
        }
    }
}

impl Explain {
    async fn ask(self, Session { api, print, .. }: &Session) -> Result<bool> {
        let agent_id = names::agent(api, self.agent).await?;
        let other = self.other_agent;
        let question = Question {
            action: self.action.into(),
            issue_id: self.issue.clone().unwrap_or_default(),
            agent_id: names::agent(api, other.unwrap_or_else(|| agent_id.clone())).await?,
            ..Default::default()
        };
        let request = ExplainRequest {
            agent_id,
            issue_id: self.from.or(self.issue).unwrap_or_default(),
            question: Some(question),
        };
        let explained = api.policy().explain(request).await?.into_inner();
        let answer = explained.answer.clone().unwrap_or_default();
        if print.json {
            return print.details(Some(explained)).map(|()| answer.allowed);
        }

        line(if answer.allowed {
            "allowed".into()
        } else {
            format!("refused ({}): {}", answer.reason, answer.rule)
        })?;
        line(match &answer.source {
            Some(source) if answer.allowed => format!("within the policy of {} {}", source.rank(), source.id),
            Some(source) => format!("decided by the policy of {} {}", source.rank(), source.id),
            None if answer.reason == Reason::MissingLowTrustBoundaryScope.to_string() => {
                "decided by the sources together; if the scope comes from an issue, name it with --from"
                    .into()
            }
            None => "decided by the built-in rules: no policy source had a say".into(),
        })?;
        if !answer.allowed {
            line(format_args!("next: {}", answer.next))?;
        }
        line("")?;
        print
            .value(&json::of(&explained.resolution.unwrap_or_default())?)
            .map(|()| answer.allowed)
    }
}
