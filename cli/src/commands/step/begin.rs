//! `paddock step begin`: proposes a step to the gate, and reports the answer.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Result;
use paddock_api::{
    Channel,
    gate::{self, WhenHeld},
    runs::{BeginStepResponse, Decision, Place, Proposal, Replay},
};
use paddock_sandbox::inside;
use paddock_text::inert_line;

use crate::{
    commands::shared_args::AmountArgs, failure::REFUSED, input, print::note, session::Session,
};

#[derive(clap::Args)]
pub struct BeginArgs {
    /// If a person must approve the step, answer `confirm` at once instead of waiting for them
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    step: ProposalArgs,
}

// The tool call that is proposed.
#[derive(clap::Args)]
pub struct ProposalArgs {
    /// The name of a declared tool
    tool: String,
    /// The tool's arguments, as a JSON object. `-` reads standard input
    #[arg(long, value_name = "JSON", default_value = "{}")]
    #[arg(allow_hyphen_values = true)]
    args: String,
    /// An idempotency key. A tool that has an outside effect runs only once for each key [default:
    /// the tool and its arguments]
    #[arg(long)]
    key: Option<String>,
    /// Ask a person to approve running the step again, although it was done before
    #[arg(long, conflicts_with = "key")]
    repeat: bool,
    /// The skill that the step belongs to
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Why the agent is taking the step. `paddock explain` shows this
    #[arg(long, value_name = "TEXT")]
    intent: Option<String>,
    #[command(flatten, next_help_heading = "The most that the step can use")]
    most: AmountArgs,
}

impl ProposalArgs {
    pub fn into_proposal(self) -> Result<Proposal> {
        Ok(Proposal {
            tool: self.tool,
            arguments: input::text_or_stdin(self.args)?,
            skill: self.skill.unwrap_or_default(),
            key: self.key.unwrap_or_default(),
            most: self.most.usage(),
            intent: self.intent.unwrap_or_default(),
            repeat: self.repeat,
            place: Some(current_place()),
            ..Proposal::default()
        })
    }
}

/// Returns the exit code.
pub async fn begin(args: BeginArgs, Session { api, print, .. }: &Session) -> Result<i32> {
    let if_held = if args.no_wait {
        WhenHeld::Return
    } else {
        WhenHeld::Wait
    };
    let response = propose(api, args.step.into_proposal()?, if_held).await?;
    let may_proceed = response.decision() == Decision::Proceed;
    if may_proceed || print.json {
        print.brief(Some(response), &["step_id"])?;
    }
    Ok(if may_proceed { 0 } else { REFUSED })
}

/// Proposes a step. Any answer other than `proceed` is explained on standard error.
pub async fn propose(
    api: &Channel,
    step: Proposal,
    if_held: WhenHeld,
) -> Result<BeginStepResponse> {
    let response = gate::begin(api, step, if_held).await?;
    for payer in &response.warnings {
        let level = payer.level();
        note(format_args!(
            "paddock: the {level}'s budget is at least 80% used"
        ));
    }
    if let Some(explanation) = explain_decision(&response) {
        note(format_args!("paddock: {explanation}"));
    }
    Ok(response)
}

fn explain_decision(response: &BeginStepResponse) -> Option<String> {
    let ruling = response.ruling.clone().unwrap_or_default();
    let message = inert_line(&ruling.message);
    match ruling.decision() {
        Decision::Proceed => None,
        Decision::Replay => {
            let state = response.replay.as_ref().map(Replay::state);
            let state = state.unwrap_or_default();
            Some(format!("replay: this step was done before, and {state}"))
        }
        Decision::Stop => Some(format!("stop ({}): {message}", ruling.stop_reason())),
        other => Some(format!("{other} ({}): {message}", ruling.reason)),
    }
}

/// Says where this process is, so that the guardrails can resolve a step's paths.
///
/// In a sandbox the gate knows where the workspace is. Outside one, it is the working directory.
pub fn current_place() -> Place {
    let cwd = path_text(env::current_dir().ok());
    let workspace = if Path::new(inside::API_SOCKET).exists() {
        String::new()
    } else {
        cwd.clone()
    };
    Place {
        workspace,
        cwd,
        home: path_text(env::home_dir()),
    }
}

fn path_text(path: Option<PathBuf>) -> String {
    path.unwrap_or_default().to_string_lossy().into_owned()
}
