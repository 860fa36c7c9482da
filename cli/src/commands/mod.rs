//! The commands, one file for each subject.
//!
//! Only the chosen command's arguments are built, since a hook starts for every tool call. A doc comment on a group of
//! arguments would then become its command's description, so those have plain comments.

mod access;
mod amounts;
mod apply;
mod audit;
mod batch;
mod binding;
mod budget;
mod card;
mod config;
mod console;
mod database;
mod doctor;
mod explain;
mod guardrail;
mod hook;
mod issue;
mod login;
mod logs;
mod mcp;
mod policy;
mod price;
mod quarantine;
mod review;
mod run;
mod runner;
mod runs;
mod secret;
mod serve;
mod step;
mod watchdog;

use anyhow::Result;
use futures_util::{FutureExt, future::LocalBoxFuture};
use paddock_server::Telemetry;
use tokio::runtime::Builder;
use tracing::{Instrument, level_filters::LevelFilter};

use crate::{
    failure, progress,
    session::{Options, Session},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Have Codex, Claude Code, Gemini CLI or pi review a change, contained, with no key in its sandbox
    Review(review::Args),
    /// Run a command as a contained agent, on a private copy of a repository
    Run(run::Args),
    /// Run agents, each in a sandbox, as their issues wake them
    Runner(runner::Args),
    /// Open the web console, where people approve, promote and understand
    Console(console::Args),
    /// Sign in to a server, with a code from its console
    Login,
    /// End the session that `paddock login` began
    Logout,
    /// Declare projects, agents, policies and bindings from a file
    Apply(apply::Args),
    #[command(flatten)]
    Client(Client),
    /// Ask what a policy allows, and edit an issue's own
    #[command(subcommand)]
    Policy(policy::Command),
    /// Ask what the guardrails make of a command
    #[command(subcommand)]
    Guardrail(guardrail::Command),
    /// Check a coding agent's tool calls, or install that check
    Hook(hook::Args),
    /// Serve MCP: Paddock's own actions, and other servers' tools behind the step gate
    Mcp(mcp::Args),
    /// Serve the API: all four services, or one of them
    Serve(serve::Args),
    /// Prepare a PostgreSQL database for separate services
    #[command(subcommand)]
    Database(database::Command),
    /// The first process of a run's pod
    #[command(hide = true)]
    Pod,
    /// Check that this host can run sandboxes, and say which agents and logins work
    Doctor,
    /// Print the script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
}

/// The commands that only call the API.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Client {
    /// Read, write and finish issues
    #[command(subcommand)]
    Issue(issue::Command),
    /// List and cancel runs
    #[command(subcommand)]
    Runs(runs::Command),
    /// Show what a run printed
    Logs(logs::Args),
    /// Have an agent look at a tree of issues when all its work has stopped
    #[command(subcommand)]
    Watchdog(watchdog::Command),
    /// Say why each of a run's steps and calls was allowed or refused, why it stopped, and what cost most
    Explain { run_id: String },
    /// Put tool calls to the step gate, and settle those with unknown outcomes
    #[command(subcommand)]
    Step(step::Command),
    /// See and raise budgets, and pause work
    #[command(subcommand)]
    Budget(budget::Command),
    /// See and set the prices of models
    #[command(subcommand)]
    Price(price::Command),
    /// Read and verify the audit logs
    #[command(subcommand)]
    Audit(audit::Command),
    /// Ask and answer questions
    #[command(subcommand)]
    Card(card::Command),
    /// Read what untrusted agents wrote, and promote cleaned copies
    #[command(subcommand)]
    Quarantine(quarantine::Command),
    /// Store, rotate and list secrets
    #[command(subcommand)]
    Secret(secret::Command),
    /// Let agents use secrets
    #[command(subcommand)]
    Binding(binding::Command),
    #[command(flatten)]
    Config(config::Command),
    #[command(flatten)]
    Access(access::Command),
}

impl Command {
    /// Returns the exit code.
    pub fn execute(self, options: &Options) -> i32 {
        let (mut runtime, name, level) = match &self {
            Self::Serve(args) => (
                Builder::new_multi_thread(),
                args.role().telemetry_name(),
                LevelFilter::INFO,
            ),
            Self::Runner(_) => (
                Builder::new_multi_thread(),
                "paddock-runner".into(),
                LevelFilter::WARN,
            ),
            Self::Run(_) | Self::Review(_) | Self::Console(_) => {
                let mut runtime = Builder::new_multi_thread();
                runtime.worker_threads(2);
                (runtime, "paddock".into(), LevelFilter::WARN)
            }
            _ => (
                Builder::new_current_thread(),
                "paddock".into(),
                LevelFilter::WARN,
            ),
        };
        let failed = match &self {
            Self::Run(_) | Self::Review(_) => |_: &_| run::STOPPED,
            Self::Hook(args) if args.manage.is_none() => |_: &_| hook::BLOCKS,
            _ => failure::exit_code,
        };
        let _inert = matches!(self, Self::Run(_) | Self::Review(_))
            .then(crate::print::WorkflowCommandsOff::new);
        let observed = async {
            let telemetry = Telemetry::start(&name, level)?;
            let outcome = self.dispatch(options).await;
            telemetry.finish().await;
            outcome
        };
        let outcome = runtime
            .enable_all()
            .build()
            .map_err(Into::into)
            .and_then(|runtime| {
                let outcome = runtime.block_on(observed);
                // A write to a stalled pipe must not hold up the exit.
                runtime.shutdown_background();
                outcome
            });
        outcome.unwrap_or_else(|error| {
            failure::report(&error);
            failed(&error)
        })
    }

    fn dispatch(self, options: &Options) -> LocalBoxFuture<'_, Result<i32>> {
        let zero = |done: Result<()>| done.map(|()| 0);
        match self {
            Self::Run(args) => {
                apart(|| run::execute(args, options).instrument(tracing::info_span!("paddock run")))
            }
            Self::Review(args) => apart(|| {
                review::execute(args, options).instrument(tracing::info_span!("paddock review"))
            }),
            Self::Runner(args) => apart(|| runner::execute(args, options)),
            Self::Hook(args) => apart(|| hook::execute(args, options)),
            Self::Mcp(args) => apart(|| mcp::execute(args, options)),
            Self::Client(command) => apart(|| async move {
                if matches!(command, Client::Audit(_)) && options.address().is_none() {
                    options.data_dir()?.must_exist()?;
                }
                with_session(options, async |session| {
                    command.execute(session, options).await
                })
                .await
            }),
            Self::Console(args) => apart(|| {
                with_session(options, async |session| {
                    console::execute(args, session, options).await
                })
                .map(zero)
            }),
            Self::Login => apart(|| login::login(options).map(zero)),
            Self::Logout => apart(|| login::logout(options).map(zero)),
            Self::Apply(args) => apart(|| apply::execute(args, options).map(zero)),
            Self::Guardrail(command) => apart(|| async move { command.execute(options.json) }),
            Self::Policy(command) => apart(|| command.execute(options)),
            Self::Serve(args) => apart(|| serve::execute(args, options).map(zero)),
            Self::Database(command) => {
                apart(|| progress::of("preparing the database", command.execute(options)).map(zero))
            }
            Self::Pod => apart(|| paddock_pod::inside::run().map(zero)),
            Self::Doctor => apart(|| doctor::execute(options)),
            Self::Completions { shell } => {
                apart(|| async move { zero(crate::help::completions(shell)) })
            }
        }
    }
}

/// Or every command would start by making room on the stack for the largest.
#[inline(never)]
fn apart<'a, F: Future + 'a>(start: impl FnOnce() -> F) -> LocalBoxFuture<'a, F::Output> {
    Box::pin(start())
}

impl Client {
    async fn execute(self, session: &Session, options: &Options) -> Result<i32> {
        let done = match self {
            Self::Step(command) => return command.execute(session).await,
            Self::Audit(command) => {
                return progress::of("reading the audit logs", command.execute(session)).await;
            }
            Self::Explain { run_id } => {
                progress::of(
                    "reading the run's records",
                    explain::execute(run_id, session),
                )
                .await
            }
            Self::Budget(command) => command.execute(session).await,
            Self::Price(command) => command.execute(session).await,
            Self::Issue(command) => command.execute(session, options).await,
            Self::Runs(command) => command.execute(session).await,
            Self::Logs(args) => logs::execute(args, session).await,
            Self::Watchdog(command) => command.execute(session).await,
            Self::Card(command) => command.execute(session).await,
            Self::Quarantine(command) => command.execute(session).await,
            Self::Secret(command) => command.execute(session, options).await,
            Self::Binding(command) => command.execute(session).await,
            Self::Config(command) => command.execute(session).await,
            Self::Access(command) => command.execute(session).await,
        };
        done.map(|()| 0)
    }
}

/// The session is closed on failure too, because a refusal has an audit record.
async fn with_session<T>(
    options: &Options,
    work: impl AsyncFnOnce(&Session) -> Result<T>,
) -> Result<T> {
    let session = Session::open(options).await?;
    let outcome = session.with_background_jobs(work(&session)).await;
    let closed = session.close().await;
    outcome.and_then(|done| closed.map(|()| done))
}

// Makes a write safe to repeat.
#[derive(clap::Args, Default)]
pub struct Once {
    /// Repeating the command with the same id does it only once
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        hide_short_help = true
    )]
    request_id: String,
}

// Makes a write conditional.
#[derive(clap::Args)]
pub struct Unchanged {
    /// Fail if it has changed since it had this etag
    #[arg(
        long,
        default_value = "",
        hide_default_value = true,
        hide_short_help = true
    )]
    etag: String,
}
