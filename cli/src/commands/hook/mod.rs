//! `paddock hook`: what a coding agent runs before and after each tool call.
//!
//! In a run, the step gate decides. Anywhere else, guardrails do, in this process.

mod install;
mod local;

use std::{io::Read, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use paddock_agents::{
    Client,
    hook::{Answer, Call, Event, Use},
};
use paddock_api::{
    Channel, Error, all,
    gate::{self, Held},
    policy::ListGuardrailsRequest,
    runs::{Decision, FinishStepRequest, StepState, ValidatePlanRequest},
};
use paddock_sandbox::inside;
use paddock_trust::Reason;
use tokio::time::timeout;

use super::with_session;
use crate::{input, print::line, session::Options};

/// The one exit code that every agent takes as a no. With some, any other failure lets the tool run.
pub const BLOCKS: i32 = 2;
const MAX_INPUT: u64 = 64 << 20;
const INPUT_WITHIN: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    /// claude-code, codex, gemini or pi. Its JSON comes on standard input
    #[arg(required = true, value_parser = input::named::<Client>)]
    agent: Option<Client>,
    /// Deny a step that needs a person, and do not wait for one
    #[arg(long)]
    unattended: bool,
    #[command(subcommand)]
    pub manage: Option<install::Command>,
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    if let Some(command) = args.manage {
        return command.execute(options.json).map(|()| 0);
    }
    let client = args.agent.context("name the agent")?;
    std::panic::set_hook(Box::new(|panic| {
        crate::print::note(format_args!("paddock: the hook failed: {panic}"));
        std::process::exit(BLOCKS)
    }));
    let event = read_input()
        .await
        .and_then(|input| client.read_event(&input))
        .context("the hook blocks this call")?;

    let has_server = options.address().is_some() || std::env::var_os("PADDOCK_TOKEN").is_some();
    let answer = match &event {
        Event::Before(call) | Event::After { call, .. } if call.does == Use::Paddocks => {
            Answer::NoObjection
        }
        _ if has_server => {
            let is_on_host = !Path::new(inside::DOOR).exists();
            let held = match args.unattended {
                true => Held::Deny,
                false if client == Client::Claude && is_on_host => Held::Return,
                false => Held::Wait,
            };
            with_session(options, async |session| {
                ask(&session.api, client, &event, held).await
            })
            .await?
        }
        Event::Before(call) => local::judge(client, call, &local::declared(options).await?),
        _ => Answer::NoObjection,
    };
    let answer = match answer {
        Answer::Ask(reason) if args.unattended => Answer::Deny(reason),
        answer => answer,
    };
    client
        .write_answer(&answer)
        .map_or(Ok(()), line)
        .map(|()| 0)
}

async fn read_input() -> Result<Vec<u8>> {
    let read = || {
        let mut input = Vec::new();
        std::io::stdin()
            .take(MAX_INPUT + 1)
            .read_to_end(&mut input)
            .map(|_| input)
    };
    let input = timeout(INPUT_WITHIN, tokio::task::spawn_blocking(read))
        .await
        .ok()
        .context("its input did not end")???;
    ensure!(
        input.len() as u64 <= MAX_INPUT,
        "its input is larger than {MAX_INPUT} bytes"
    );
    Ok(input)
}

async fn ask(api: &Channel, client: Client, event: &Event, held: Held) -> Result<Answer> {
    let gated = match event {
        // This is how the gateway learns that the hook is in place.
        Event::Start => {
            let call_in = || async {
                api.steps()
                    .validate_plan(ValidatePlanRequest::default())
                    .await
            };
            gate::patiently(call_in).await.map(|_| Answer::NoObjection)
        }
        Event::Before(call) => begin(api, call, held).await,
        Event::After {
            call,
            failed,
            result,
        } => finish(api, call, *failed, result).await,
    };
    match (gated, event) {
        // The caller is no run, but a person who has the server set up for other commands.
        (Err(error), Event::Before(call)) if error.reason == Reason::ActionNotPermitted => {
            let rules = all!(
                api.config(),
                list_guardrails,
                ListGuardrailsRequest::default(),
                guardrails
            );
            Ok(local::judge(client, call, &rules))
        }
        (Err(error), _) if error.reason == Reason::ActionNotPermitted => Ok(Answer::NoObjection),
        (gated, _) => Ok(gated?),
    }
}

async fn begin(api: &Channel, call: &Call, held: Held) -> Result<Answer, Error> {
    let answer = gate::begin(api, call.proposal(), held).await?;
    let ruling = answer.ruling.unwrap_or_default();
    let why = format!("{} ({})", ruling.message, ruling.reason);
    Ok(match ruling.decision() {
        Decision::Proceed => Answer::NoObjection,
        Decision::Confirm => Answer::Ask(why),
        Decision::Stop if !ruling.retryable => Answer::Stop(why),
        // A hook cannot supply a tool's result, except as its reason for not running it.
        Decision::Replay => {
            let result = answer
                .replay
                .and_then(|replay| replay.result)
                .unwrap_or_default();
            Answer::Deny(format!("{}: {}", ruling.message, result.text))
        }
        _ => Answer::Deny(why),
    })
}

async fn finish(api: &Channel, call: &Call, failed: bool, result: &str) -> Result<Answer, Error> {
    let state = if failed {
        StepState::Failed
    } else {
        StepState::Succeeded
    }
    .into();
    // No built-in tool is ever replayed.
    let result = if call.does == Use::Other {
        gate::result_to_send(result)
    } else {
        String::new()
    };
    match gate::finish(
        api,
        FinishStepRequest {
            step: Some(call.proposal()),
            state,
            result,
            ..Default::default()
        },
    )
    .await
    {
        // A call that the person allowed at the agent's own prompt never began here.
        Err(error) if error.reason != Reason::NotFound => Err(error),
        _ => Ok(Answer::NoObjection),
    }
}
