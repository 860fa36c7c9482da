//! `paddock step`: the step gate on the command line.
//!
//! An agent that is a shell script uses it to ask before each tool call. People use it to list
//! steps, and to settle those whose outcome is unknown.

mod begin;
mod exec;
mod plan;

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::{
    all, gate,
    runs::{FinishStepRequest, ListStepsRequest, SettleStepRequest, StepState},
};

use super::shared_args::{AmountArgs, Idempotency};
use crate::{
    input::{self, word},
    session::Session,
};

const COLUMNS: &[&str] = &["id", "create_time", "tool", "state", "ruling/reason"];
/// The fields that are printed after a step has changed.
const STATE_FIELDS: &[&str] = &["id", "state"];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Ask the step gate about a shell command, and run it if it is allowed. Exits with the
    /// command's own code, or with 3 if it is refused
    Shell {
        /// The shell command
        script: String,
    },
    /// Ask the step gate about a tool call, and run COMMAND as that tool if it is allowed. If the
    /// step was done before, print its recorded output instead
    Exec(exec::ExecArgs),
    /// Ask the step gate whether a tool call may run, and print the step's id. Exits with 0 only if
    /// the answer is `proceed`
    Begin(begin::BeginArgs),
    /// Report how a step ended
    Finish(FinishArgs),
    /// Check a list of tool calls before any of them runs. Exits with 3 if the plan is not valid
    Plan {
        /// A JSON list of objects, each with `tool` and optionally `arguments`, `skill`, `tokens`
        /// and `money`. `-` reads standard input
        file: PathBuf,
    },
    /// List steps
    List(ListArgs),
    /// Say whether a step whose outcome is unknown actually had its effect
    Settle(SettleArgs),
}

#[derive(clap::Args)]
pub struct FinishArgs {
    /// The step's id, as `paddock step begin` printed it
    id: String,
    /// How the step ended: succeeded, failed or unknown
    #[arg(long, value_parser = word::<StepState>(), default_value = "succeeded")]
    #[arg(hide_possible_values = true)]
    state: StepState,
    /// The step's result, which is returned if the step is replayed. `-` reads standard input
    #[arg(long, allow_hyphen_values = true)]
    result: Option<String>,
    #[command(flatten)]
    #[command(next_help_heading = "What the step used [default: all that it reserved]")]
    used: AmountArgs,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the steps of this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only the steps in this state
    #[arg(long, value_parser = word::<StepState>(), ignore_case = true)]
    state: Option<StepState>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("finding").required(true))]
pub struct SettleArgs {
    /// The step's id
    id: String,
    /// The effect happened. A later step with the same key is replayed, and does not run again
    #[arg(long, group = "finding")]
    happened: bool,
    /// The effect did not happen, so the step may be tried again
    #[arg(long, group = "finding")]
    did_not_happen: bool,
    /// The step's result, which is returned if the step is replayed
    #[arg(long, conflicts_with = "did_not_happen")]
    result: Option<String>,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    /// Returns the exit code.
    pub async fn execute(self, session: &Session) -> Result<i32> {
        match self {
            Self::Shell { script } => return exec::shell(script, &session.api).await,
            Self::Exec(args) => return exec::exec(args, &session.api).await,
            Self::Begin(args) => return begin::begin(args, session).await,
            Self::Plan { file } => return plan::validate(&file, session).await,
            Self::Finish(args) => finish(args, session).await?,
            Self::List(args) => list(args, session).await?,
            Self::Settle(args) => settle(args, session).await?,
        }
        Ok(0)
    }
}

async fn finish(args: FinishArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let result = input::text_or_stdin(args.result.unwrap_or_default())?;
    let request = FinishStepRequest {
        step_id: args.id,
        state: args.state.into(),
        result: gate::result_to_send(&result),
        used: args.used.usage(),
        step: None,
    };
    let step = gate::finish(api, request).await?;
    print.brief(step, STATE_FIELDS)
}

async fn list(args: ListArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListStepsRequest {
        run_id: args.run.unwrap_or_default(),
        state: args.state.unwrap_or_default().into(),
        ..Default::default()
    };
    let steps = all!(api.steps(), list_steps, request, steps);
    print.table(&steps, COLUMNS)
}

async fn settle(args: SettleArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = SettleStepRequest {
        request_id: args.idempotency.request_id,
        step_id: args.id,
        happened: args.happened,
        result: args.result.unwrap_or_default(),
    };
    let response = api.steps().settle_step(request).await?;
    print.brief(response.into_inner().step, STATE_FIELDS)
}
