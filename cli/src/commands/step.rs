//! `paddock step`: the step gate, for agents that are shell scripts, and for the people who settle steps.

use std::{
    ffi::OsString,
    io::{Write, stdout},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::Stdio,
};

use anyhow::{Context, Result};
use paddock_api::{
    Channel, all, field,
    gate::{self, Held, KEPT_RESULT, finish},
    json,
    runs::*,
};
use paddock_text::inert_line;
use tokio::io::AsyncReadExt;

use super::{Once, amounts::Spend};
use crate::{
    failure::REFUSED,
    input::{self, word},
    print::{line, note},
    session::Session,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Put a shell command to the gate, and run it if it may. Exits with its code, or 3
    Shell { script: String },
    /// Put a tool call to the gate, and run COMMAND as that tool if it may. A replay prints the recorded output
    Exec {
        #[command(flatten)]
        step: Proposed,
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Ask whether a tool call may run, and print the step's id. Exits with 0 only for `proceed`
    Begin {
        #[command(flatten)]
        step: Proposed,
        /// Answer `confirm` at once, and do not wait for the person
        #[arg(long)]
        no_wait: bool,
    },
    /// Say how a step ended
    Finish {
        id: String,
        #[arg(long, value_parser = word::<StepState>(), default_value = "succeeded", hide_possible_values = true)]
        #[arg(help = "succeeded, failed or unknown")]
        state: StepState,
        /// What a replay should give; `-` reads it from standard input
        #[arg(long, allow_hyphen_values = true)]
        result: Option<String>,
        #[command(
            flatten,
            next_help_heading = "What it used [default: all that it reserved]"
        )]
        used: Spend,
    },
    /// Check a JSON list of {tool, arguments, skill, tokens, money} before any of it runs. Exits with 3 if it is not valid
    Plan { file: PathBuf },
    /// List steps
    List {
        #[arg(long, value_name = "ID")]
        run: Option<String>,
        #[arg(long, value_parser = word::<StepState>(), ignore_case = true)]
        state: Option<StepState>,
    },
    /// Say whether the effect of a step with an unknown outcome happened
    #[command(group = clap::ArgGroup::new("finding").required(true))]
    Settle {
        id: String,
        /// It did, so its key replays from now on
        #[arg(long, group = "finding")]
        happened: bool,
        /// It did not, so it may be tried again
        #[arg(long, group = "finding")]
        did_not_happen: bool,
        /// What a replay should give
        #[arg(long, conflicts_with = "did_not_happen")]
        result: Option<String>,
        #[command(flatten)]
        once: Once,
    },
}

#[derive(clap::Args)]
pub struct Proposed {
    tool: String,
    /// A JSON object; `-` reads it from standard input
    #[arg(
        long,
        value_name = "JSON",
        default_value = "{}",
        allow_hyphen_values = true
    )]
    args: String,
    /// A tool with an outside effect is granted once for this key [default: the tool and its arguments]
    #[arg(long)]
    key: Option<String>,
    /// Ask a person to do it again, although it was done before
    #[arg(long, conflicts_with = "key")]
    repeat: bool,
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Why, for `paddock explain`
    #[arg(long, value_name = "TEXT")]
    intent: Option<String>,
    #[command(flatten, next_help_heading = "The most that it can use")]
    most: Spend,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Planned {
    tool: String,
    arguments: Option<Box<serde_json::value::RawValue>>,
    skill: Option<String>,
    tokens: Option<u64>,
    money: Option<Box<serde_json::value::RawValue>>,
}

/// Outside a sandbox, the working directory is the workspace.
fn here() -> Option<Place> {
    let text = |path: Option<PathBuf>| {
        path.map(|path| path.to_string_lossy().into_owned())
            .unwrap_or_default()
    };
    let cwd = text(std::env::current_dir().ok());
    let is_inside = std::path::Path::new(paddock_sandbox::inside::DOOR).exists();
    Some(Place {
        workspace: if is_inside {
            String::new()
        } else {
            cwd.clone()
        },
        cwd,
        home: text(std::env::home_dir()),
    })
}

impl Proposed {
    fn proposal(self) -> Result<Proposal> {
        Ok(Proposal {
            tool: self.tool,
            arguments: input::text_or_stdin(self.args)?,
            skill: self.skill.unwrap_or_default(),
            key: self.key.unwrap_or_default(),
            most: self.most.usage(),
            intent: self.intent.unwrap_or_default(),
            repeat: self.repeat,
            place: here(),
            ..Proposal::default()
        })
    }
}

async fn begin(api: &Channel, step: Proposal, held: Held) -> Result<BeginStepResponse> {
    let answer = gate::begin(api, step, held).await?;
    let ruling = answer.ruling.clone().unwrap_or_default();
    for payer in &answer.warnings {
        note(format_args!(
            "paddock: the {}'s budget is at least 80% used",
            payer.level()
        ));
    }
    match ruling.decision() {
        Decision::Proceed => {}
        Decision::Replay => {
            let state = answer
                .replay
                .as_ref()
                .map(Replay::state)
                .unwrap_or_default();
            note(format_args!(
                "paddock: replay: this step was done before, and {state}"
            ))
        }
        Decision::Stop => note(format_args!(
            "paddock: stop ({}): {}",
            ruling.stop_reason(),
            inert_line(&ruling.message)
        )),
        other => note(format_args!(
            "paddock: {other} ({}): {}",
            ruling.reason,
            inert_line(&ruling.message)
        )),
    }
    Ok(answer)
}

async fn exec(api: &Channel, step: Proposal, command: &[OsString]) -> Result<i32> {
    // Before the gate, so that a typing mistake costs no key and no approval.
    which::which(&command[0])
        .map_err(|_| input::bad(format!("cannot find `{}`", command[0].display())))?;
    let answer = begin(api, step, Held::Wait).await?;
    if let Some(replay) = answer.replay {
        stdout()
            .write_all(replay.result.clone().unwrap_or_default().text.as_bytes())
            .and_then(|()| stdout().flush())?;
        return Ok((replay.state() != StepState::Succeeded).into());
    }
    if answer.decision() != Decision::Proceed {
        return Ok(REFUSED);
    }
    let ran = run(command).await;
    let (state, result) = match &ran {
        Ok((status, output)) if status.success() => (StepState::Succeeded, output.as_slice()),
        // Killed half way, it may or may not have had its effect.
        Ok((status, output)) => (
            if status.signal().is_some() {
                StepState::Unknown
            } else {
                StepState::Failed
            },
            output.as_slice(),
        ),
        Err(_) => (StepState::Failed, &[][..]),
    };
    let result = String::from_utf8_lossy(result).into_owned();
    finish(
        api,
        FinishStepRequest {
            step_id: answer.step_id,
            state: state.into(),
            result,
            ..Default::default()
        },
    )
    .await?;
    ran.map(|(status, _)| {
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1)
    })
}

/// Passes the command's output on as it comes, and keeps its start.
async fn run(command: &[OsString]) -> Result<(std::process::ExitStatus, Vec<u8>)> {
    let child = tokio::process::Command::new(&command[0])
        .args(&command[1..])
        .stdout(Stdio::piped())
        .spawn();
    let mut child = child.with_context(|| format!("cannot start `{}`", command[0].display()))?;
    let mut output = child.stdout.take().context("no output")?;
    let mut kept = Vec::new();
    let mut buffer = vec![0; 64 << 10];
    while let read @ 1.. = output.read(&mut buffer).await? {
        kept.extend(&buffer[..read.min(KEPT_RESULT + 1 - kept.len())]);
        if stdout()
            .write_all(&buffer[..read])
            .and_then(|()| stdout().flush())
            .is_err()
        {
            break;
        }
    }
    drop(output);
    Ok((child.wait().await?, kept))
}

async fn plan(Session { api, print, .. }: &Session, file: PathBuf) -> Result<i32> {
    let planned: Vec<Planned> = serde_json::from_str(&input::text(&file)?)
        .map_err(|error| input::bad(format!("`{}`: {error}", file.display())))?;
    let proposal = |Planned {
                        tool,
                        arguments,
                        skill,
                        tokens,
                        money,
                    }| {
        let money = money
            .map(|amount| paddock_api::money::parse(amount.get().trim_matches('"')))
            .transpose()
            .map_err(input::bad)?;
        let arguments = field::or_empty(arguments);
        let most = Spend { tokens, money }.usage();
        anyhow::Ok(Proposal {
            tool,
            arguments,
            skill: skill.unwrap_or_default(),
            most,
            place: here(),
            ..Proposal::default()
        })
    };
    let steps = planned.into_iter().map(proposal).collect::<Result<_>>()?;
    let checked = api
        .steps()
        .validate_plan(ValidatePlanRequest { steps })
        .await?
        .into_inner();
    if print.json {
        line(json::of(&checked)?)?;
    } else {
        print.table(
            &[checked.rulings, checked.budget.into_iter().collect()].concat(),
            &["decision", "reason", "rule", "message"],
        )?;
    }
    Ok(if checked.valid { 0 } else { REFUSED })
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<i32> {
        let Session { api, print, .. } = session;
        let changed = match self {
            Self::Shell { script } => {
                let arguments = serde_json::json!({"command": script}).to_string();
                let step = Proposal {
                    tool: "shell".into(),
                    arguments,
                    place: here(),
                    ..Proposal::default()
                };
                return exec(api, step, &["sh".into(), "-c".into(), script.into()]).await;
            }
            Self::Exec { step, command } => return exec(api, step.proposal()?, &command).await,
            Self::Begin { step, no_wait } => {
                let answer = begin(
                    api,
                    step.proposal()?,
                    if no_wait { Held::Return } else { Held::Wait },
                )
                .await?;
                let proceeds = answer.decision() == Decision::Proceed;
                if print.json || proceeds {
                    print.brief(Some(answer), &["step_id"])?;
                }
                return Ok(if proceeds { 0 } else { REFUSED });
            }
            Self::Plan { file } => return plan(session, file).await,
            Self::List { run, state } => {
                let request = ListStepsRequest {
                    run_id: run.unwrap_or_default(),
                    state: state.unwrap_or_default().into(),
                    ..Default::default()
                };
                return print
                    .table(
                        &all!(api.steps(), list_steps, request, steps),
                        &["id", "create_time", "tool", "state", "ruling/reason"],
                    )
                    .map(|()| 0);
            }
            Self::Finish {
                id,
                state,
                result,
                used,
            } => {
                let result = input::text_or_stdin(result.unwrap_or_default())?;
                let result = gate::result_to_send(&result);
                finish(
                    api,
                    FinishStepRequest {
                        step_id: id,
                        state: state.into(),
                        result,
                        used: used.usage(),
                        step: None,
                    },
                )
                .await?
            }
            Self::Settle {
                id,
                happened,
                result,
                once,
                ..
            } => {
                let request = SettleStepRequest {
                    request_id: once.request_id,
                    step_id: id,
                    happened,
                    result: result.unwrap_or_default(),
                };
                api.steps().settle_step(request).await?.into_inner().step
            }
        };
        print.brief(changed, &["id", "state"]).map(|()| 0)
    }
}
