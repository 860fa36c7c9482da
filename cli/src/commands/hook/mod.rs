//! `paddock hook`: what a coding agent runs before and after each tool call.
//!
//! This reads the event and prints the answer. `paddock_agents::hook` decides.

mod install;

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use paddock_agents::{
    CodingAgent,
    hook::{self, Answer, Event, HookMode},
    join_names,
};
use tokio::{task::spawn_blocking, time::timeout};

use super::with_session;
use crate::{
    input,
    options::Options,
    print::{line, note},
};

/// The one exit code that every coding agent takes as a denial. With some agents, any other
/// failure lets the tool run.
pub const BLOCKS: i32 = 2;
const MAX_INPUT_BYTES: u64 = 64 << 20;
const INPUT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[arg(required = true, value_parser = input::named::<CodingAgent>)]
    #[arg(help = format!("{}. Its JSON comes on standard input", hook_names("or")))]
    agent: Option<CodingAgent>,
    /// Deny a step that needs a person, and do not wait for one
    #[arg(long)]
    unattended: bool,
    #[command(subcommand)]
    pub manage: Option<install::Command>,
}

/// The names that `paddock hook` takes, for a sentence.
fn hook_names(conjunction: &str) -> String {
    let agents = CodingAgent::ALL.iter();
    let mut names: Vec<_> = agents.map(|agent| agent.hook_name()).collect();
    names.sort_unstable();
    join_names(&names, conjunction)
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    if let Some(command) = args.manage {
        command.execute(options)?;
        return Ok(0);
    }
    let agent = args.agent.context("name the agent")?;
    let mode = match args.unattended {
        true => HookMode::Unattended,
        false => HookMode::Attended,
    };
    std::panic::set_hook(Box::new(|panic| {
        note(format_args!("paddock: the hook failed: {panic}"));
        std::process::exit(BLOCKS)
    }));

    let event = read_event(agent).await;
    let event = event.context("the hook blocks this call")?;
    let answer = decide(agent, &event, mode, options).await?;
    if let Some(output) = agent.write_answer(&answer.in_mode(mode)) {
        line(output)?;
    }
    Ok(0)
}

async fn read_event(agent: CodingAgent) -> Result<Event> {
    let Ok(read) = timeout(INPUT_TIMEOUT, spawn_blocking(read_stdin)).await else {
        bail!("its input did not end");
    };
    agent.read_event(&read??)
}

fn read_stdin() -> Result<Vec<u8>> {
    let mut input = Vec::new();
    let mut stdin = std::io::stdin().take(MAX_INPUT_BYTES + 1);
    stdin.read_to_end(&mut input)?;
    ensure!(
        input.len() as u64 <= MAX_INPUT_BYTES,
        "its input is larger than {MAX_INPUT_BYTES} bytes"
    );
    Ok(input)
}

/// Asks the step gate if the options name a server or a caller, and otherwise the guardrails.
async fn decide(
    agent: CodingAgent,
    event: &Event,
    mode: HookMode,
    options: &Options,
) -> Result<Answer> {
    if event.is_gated_already() {
        return Ok(Answer::NoObjection);
    }
    if options.address().is_some() || std::env::var_os("PADDOCK_TOKEN").is_some() {
        return with_session(options, async |session| {
            hook::ask_gate(&session.api, agent, event, mode).await
        })
        .await;
    }
    let Event::Before(call) = event else {
        return Ok(Answer::NoObjection);
    };
    let declared = match options.data_dir() {
        Ok(data) => data.operators_guardrails().await?,
        Err(_) => Vec::new(),
    };
    Ok(hook::judge_locally(agent, call, &declared))
}
