//! `paddock step exec` and `shell`: propose a step, run its command, and report how it ended.

use std::{
    ffi::{OsStr, OsString},
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
};

use anyhow::{Context, Result};
use paddock_api::{
    Channel,
    gate::{self, KEPT_RESULT, WhenHeld},
    runs::{Decision, FinishStepRequest, Proposal, Replay, StepState},
};
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command};

use super::begin::{ProposalArgs, current_place, propose};
use crate::{failure::REFUSED, input, print};

const READ_BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct ExecArgs {
    #[command(flatten)]
    step: ProposalArgs,
    /// The program that carries out the tool call, and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// A command that has exited.
struct Exited {
    status: ExitStatus,
    /// The start of its standard output: one byte more than the gate keeps, so that the gate can
    /// tell that there was more.
    output: Vec<u8>,
}

/// Returns the exit code.
pub async fn exec(args: ExecArgs, api: &Channel) -> Result<i32> {
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    run_as_step(api, args.step.into_proposal()?, program, arguments).await
}

/// Returns the exit code.
pub async fn shell(script: String, api: &Channel) -> Result<i32> {
    let step = Proposal {
        tool: "shell".into(),
        arguments: json!({"command": script}).to_string(),
        place: Some(current_place()),
        ..Proposal::default()
    };
    run_as_step(api, step, OsStr::new("sh"), &["-c".into(), script.into()]).await
}

async fn run_as_step(
    api: &Channel,
    step: Proposal,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<i32> {
    // This comes before the gate, so that a typing mistake uses up no key and no approval.
    if which::which(program).is_err() {
        return Err(input::bad(format!("cannot find `{}`", program.display())));
    }
    let response = propose(api, step, WhenHeld::Wait).await?;
    if let Some(replay) = response.replay {
        return print_replay(replay);
    }
    if response.decision() != Decision::Proceed {
        return Ok(REFUSED);
    }

    let result = run(program, arguments).await;
    let mut report = FinishStepRequest {
        step_id: response.step_id,
        state: StepState::Failed.into(),
        ..Default::default()
    };
    if let Ok(exited) = &result {
        report.state = step_state(exited.status).into();
        report.result = String::from_utf8_lossy(&exited.output).into_owned();
    }
    gate::finish(api, report).await?;
    Ok(exit_code(result?.status))
}

/// Prints the recorded output of a step that was done before, and returns the exit code.
fn print_replay(replay: Replay) -> Result<i32> {
    let succeeded = replay.state() == StepState::Succeeded;
    print::raw(replay.result.unwrap_or_default().text.as_bytes())?;
    Ok(if succeeded { 0 } else { 1 })
}

/// Runs a command, and passes its output on as it comes.
async fn run(program: &OsStr, arguments: &[OsString]) -> Result<Exited> {
    let mut child = Command::new(program)
        .args(arguments)
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start `{}`", program.display()))?;
    let mut pipe = child.stdout.take().context("no output")?;
    let mut output = Vec::new();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        let length = pipe.read(&mut buffer).await?;
        if length == 0 {
            break;
        }
        let space_left = KEPT_RESULT + 1 - output.len();
        output.extend(&buffer[..length.min(space_left)]);
        if print::raw(&buffer[..length]).is_err() {
            break;
        }
    }
    // If our own reader has left, closing the pipe tells the command so.
    drop(pipe);
    let status = child.wait().await?;
    Ok(Exited { status, output })
}

fn step_state(status: ExitStatus) -> StepState {
    if status.success() {
        StepState::Succeeded
    } else if status.signal().is_some() {
        // It was killed part of the way through, so it may or may not have had its effect.
        StepState::Unknown
    } else {
        StepState::Failed
    }
}

/// Returns the code that a shell would report.
fn exit_code(status: ExitStatus) -> i32 {
    match (status.code(), status.signal()) {
        (Some(code), _) => code,
        (None, Some(signal)) => 128 + signal,
        (None, None) => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_killed_command_has_an_unknown_outcome() {
        let killed = ExitStatus::from_raw(9);
        assert_eq!(step_state(killed), StepState::Unknown);
        assert_eq!(exit_code(killed), 137);

        let exited_with_2 = ExitStatus::from_raw(2 << 8);
        assert_eq!(step_state(exited_with_2), StepState::Failed);
        assert_eq!(exit_code(exited_with_2), 2);
    }
}
