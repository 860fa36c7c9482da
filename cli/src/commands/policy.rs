//! `paddock policy`: asks what policies allow, and edits an issue's own policy.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use paddock_api::{
    Channel, json,
    policy::{
        Action, Answer, ExplainRequest, GetIssuePolicyRequest, Policy, Question, ResolveRequest,
        SetIssuePolicyRequest,
    },
};
use paddock_config::{CurrentState, Document, Names, ParsedPolicy};
use paddock_text::inert_line;
use paddock_trust::{Reason, whatif};
use strum::VariantArray;

use super::{
    apply, json_lines,
    shared_args::{Idempotency, Precondition},
    with_session,
};
use crate::{
    failure::REFUSED,
    input, names,
    options::Options,
    print::{line, note},
    session::Session,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show how far an agent is trusted now, or resolve policy documents without a server
    Resolve(ResolveArgs),
    /// Check whether runs would be admitted under given policies and conditions, without a server
    Admit {
        /// A file with one JSON object on each line, which has policy documents and facts about the
        /// runtime. `-` reads standard input
        #[arg(long, value_name = "FILE")]
        batch: PathBuf,
    },
    /// Say whether an agent may take an action, and which policy decides that. Exits with 3 if it
    /// may not
    Explain(ExplainArgs),
    /// Show an issue's own policy
    Get {
        /// The issue's id
        issue: String,
    },
    /// Replace an issue's own policy. A narrower policy applies to live runs at once
    Set(SetArgs),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct ResolveArgs {
    /// A file with one JSON object on each line, which has policy documents and the issues to test
    /// them on. `-` reads standard input
    #[arg(long, value_name = "FILE", group = "what")]
    batch: Option<PathBuf>,
    /// The agent whose trust to show
    #[arg(long, value_name = "NAME", group = "what")]
    agent: Option<String>,
    /// The issue that the agent would work on
    #[arg(long, value_name = "ID", conflicts_with = "batch")]
    issue: Option<String>,
}

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The agent that would take the action
    #[arg(long, value_name = "NAME")]
    agent: String,
    #[arg(long, value_parser = parse_action)]
    #[arg(help = format!("One of {}", action_names()))]
    action: Action,
    /// The issue that the action would be taken on
    #[arg(long, value_name = "ID")]
    issue: Option<String>,
    /// The issue that the agent's run would be working on [default: --issue]
    #[arg(long, value_name = "ID")]
    from: Option<String>,
    /// The agent that the action would assign to or read [default: --agent]
    #[arg(long, value_name = "NAME")]
    other_agent: Option<String>,
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// The issue's id
    issue: String,
    /// The policy document, in YAML or JSON. `-` reads standard input
    #[arg(long, short)]
    file: PathBuf,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

/// Lists the actions as they are spelt in errors and audit records.
fn action_names() -> String {
    let names: Vec<String> = Action::VARIANTS[1..]
        .iter()
        .map(|action| action.to_string().replace('_', "."))
        .collect();
    names.join(", ")
}

fn parse_action(text: &str) -> Result<Action> {
    match text.to_lowercase().replace(['.', ':'], "_").parse() {
        Ok(Action::Unspecified) | Err(_) => bail!("expected one of {}", action_names()),
        Ok(action) => Ok(action),
    }
}

impl Command {
    /// Returns the exit code. The `--batch` forms open no session, so they need no data directory.
    pub async fn execute(self, options: &Options) -> Result<i32> {
        match self {
            Self::Admit { batch } => json_lines::answer_each(&batch, whatif::Question::admit),
            Self::Resolve(ResolveArgs {
                batch: Some(batch), ..
            }) => json_lines::answer_each(&batch, whatif::Question::resolve),
            Self::Resolve(args) => {
                with_session(options, async |session| resolve(args, session).await).await?;
                Ok(0)
            }
            Self::Explain(args) => {
                with_session(options, async |session| explain(args, session).await).await
            }
            Self::Get { issue } => {
                with_session(options, async |session| get(issue, session).await).await?;
                Ok(0)
            }
            Self::Set(args) => {
                with_session(options, async |session| set(args, session).await).await?;
                Ok(0)
            }
        }
    }
}

async fn resolve(args: ResolveArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ResolveRequest {
        agent_id: names::agent(api, args.agent).await?,
        issue_id: args.issue.unwrap_or_default(),
    };
    let response = api.policy().resolve(request).await?;
    print.details(Some(response.into_inner()))
}

async fn get(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let request = GetIssuePolicyRequest { issue_id };
    let response = api.policy().get_issue_policy(request).await?;
    print.details(Some(response.into_inner()))
}

async fn set(args: SetArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = SetIssuePolicyRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.issue,
        policy: Some(read_policy_file(api, &args.file).await?),
        etag: args.precondition.etag,
    };
    let response = api.policy().set_issue_policy(request).await?;
    print.details(Some(response.into_inner()))
}

/// Returns the exit code.
async fn explain(args: ExplainArgs, Session { api, print, .. }: &Session) -> Result<i32> {
    let agent_id = names::agent(api, args.agent).await?;
    let other_agent_id = match args.other_agent {
        Some(name) => names::agent(api, name).await?,
        None => agent_id.clone(),
    };
    let question = Question {
        action: args.action.into(),
        issue_id: args.issue.clone().unwrap_or_default(),
        agent_id: other_agent_id,
        ..Default::default()
    };
    let request = ExplainRequest {
        agent_id,
        issue_id: args.from.or(args.issue).unwrap_or_default(),
        question: Some(question),
    };
    let response = api.policy().explain(request).await?.into_inner();
    let answer = response.answer.clone().unwrap_or_default();

    if print.json {
        print.details(Some(response))?;
    } else {
        print_answer(&answer)?;
        line("")?;
        print.value(&json::of(&response.resolution.unwrap_or_default())?)?;
    }
    Ok(if answer.allowed { 0 } else { REFUSED })
}

fn print_answer(answer: &Answer) -> Result<()> {
    if answer.allowed {
        line("allowed")?;
        return line(who_decided(answer));
    }
    line(format_args!("refused ({}): {}", answer.reason, answer.rule))?;
    line(who_decided(answer))?;
    line(format_args!("next: {}", answer.next))
}

fn who_decided(answer: &Answer) -> String {
    if let Some(source) = &answer.source {
        let relation = if answer.allowed {
            "within"
        } else {
            "decided by"
        };
        return format!("{relation} the policy of {} {}", source.rank(), source.id);
    }
    if answer.reason == Reason::MissingLowTrustBoundaryScope.to_string() {
        return "decided by the sources together; \
                if the scope comes from an issue, name it with --from"
            .into();
    }
    "decided by the built-in rules: no policy source had a say".into()
}

/// Reads a file that holds one policy document, in YAML or JSON.
///
/// Only a person may look up names, so any other caller must use ids in the document.
pub async fn read_policy_file(api: &Channel, path: &Path) -> Result<Policy> {
    let names = match CurrentState::load(api).await {
        Ok(state) => state.names,
        Err(error) if error.is_refusal() => Names::default(),
        Err(error) => return Err(error.into()),
    };
    let text = input::text(path)?;
    let parsed = parse_policy(&text, &names).map_err(|error| apply::with_file_name(path, error))?;
    if !parsed.ignored_keys.is_empty() {
        note(format_args!(
            "note: these keys are not acted on: {}",
            inert_line(&parsed.ignored_keys.join(", "))
        ));
    }
    Ok(parsed.policy)
}

fn parse_policy(text: &str, names: &Names) -> Result<ParsedPolicy> {
    let documents: Vec<Document> = paddock_config::read(text)?;
    let [document] = documents.as_slice() else {
        bail!("expected one policy document");
    };
    Ok(document.parse(names)?)
}
