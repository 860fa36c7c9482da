//! The list of commands, and how each one is started. Each subject has a module of its own.
//!
//! A hook starts this binary for every tool call, so start-up time matters. With `defer`, clap
//! builds only the arguments of the command that was chosen. The price is that a doc comment on a
//! `clap::Args` struct would replace its command's description, so those structs have plain
//! comments.

mod apply;
mod audit;
mod binding;
mod budget;
mod cache;
mod card;
mod company;
mod config;
mod console;
mod database;
mod doctor;
mod explain;
mod guardrail;
mod hook;
mod init;
mod inside;
mod issue;
mod json_lines;
mod key;
mod login;
mod logs;
mod mcp;
mod person;
mod policy;
mod price;
mod quarantine;
mod review;
mod run;
mod runner;
mod runs;
mod secret;
mod serve;
mod shared_args;
mod shell;
mod step;
mod watchdog;

use anyhow::Result;
use futures_util::{TryFutureExt, future::LocalBoxFuture};
use paddock_server::Telemetry;
use tokio::runtime::{Builder, Runtime};
use tracing::{Instrument, info_span, level_filters::LevelFilter};

use crate::{
    failure, help, options::Options, print::WorkflowCommandsOff, progress, session::Session,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Have Codex, Claude Code, Gemini CLI or pi review a change, in a sandbox that holds no API
    /// key
    Review(review::Args),
    /// Run a command as a contained agent, on a private copy of a repository
    Run(run::Args),
    /// Work with a coding agent or a shell in a sandbox, on a copy of the working tree
    Shell(shell::Args),
    /// Write a repository's .paddock.yaml, which says how to set it up and test it
    Init(init::Args),
    /// List and remove the cached results of set-ups
    #[command(subcommand)]
    Cache(cache::Command),
    /// Wait for issues to wake their agents, and run each agent in a sandbox
    Runner(runner::Args),
    /// Start the web console, where people follow runs, answer cards and promote quarantined text
    Console(console::Args),
    /// Sign in to a server, with a code from its console
    Login,
    /// End the session that `paddock login` started
    Logout,
    /// Create or update projects, agents, policies and bindings from a file
    Apply(apply::Args),
    #[command(flatten)]
    Api(ApiCommand),
    /// Ask what policies allow, and edit an issue's own policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Check a command against the guardrails
    #[command(subcommand)]
    Guardrail(guardrail::Command),
    /// Check a coding agent's tool calls, or install the hook that does so
    Hook(hook::Args),
    /// Run an MCP server that offers Paddock's own tools, and other servers' tools through the step
    /// gate
    Mcp(mcp::Args),
    /// Run a server: all four services, one of them, the router or the console
    Serve(serve::Args),
    /// Prepare a PostgreSQL database for services that run as separate processes
    #[command(subcommand)]
    Database(database::Command),
    /// The first process of a run's pod
    #[command(hide = true)]
    Pod,
    /// The parts of a set-up that run in its sandbox
    #[command(subcommand, hide = true)]
    Inside(inside::Command),
    /// Check that this machine can run sandboxes, and say which coding agents are ready to use
    Doctor,
    /// Print a shell's completion script for these commands
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

/// The commands that do nothing but call the API and print the result.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum ApiCommand {
    /// Read, create, change and finish issues
    #[command(subcommand)]
    Issue(issue::Command),
    /// Show, cancel and resume runs
    #[command(subcommand)]
    Runs(runs::Command),
    /// Show what a run printed
    Logs(logs::Args),
    /// Have an agent check a tree of issues when all work in it has stopped
    #[command(subcommand)]
    Watchdog(watchdog::Command),
    /// Explain a run: why each step and call was allowed or refused, why it stopped, and what cost
    /// most
    Explain {
        /// The run's id
        run_id: String,
    },
    /// Ask the step gate about tool calls, and settle steps whose outcome is unknown
    #[command(subcommand)]
    Step(step::Command),
    /// Show and raise budgets, and pause work
    #[command(subcommand)]
    Budget(budget::Command),
    /// Show and set the prices of models
    #[command(subcommand)]
    Price(price::Command),
    /// Read and verify the audit logs
    #[command(subcommand)]
    Audit(audit::Command),
    /// Ask and answer questions on issues
    #[command(subcommand)]
    Card(card::Command),
    /// Read what untrusted agents wrote, and promote cleaned copies of it
    #[command(subcommand)]
    Quarantine(quarantine::Command),
    /// Store, rotate and list secrets
    #[command(subcommand)]
    Secret(secret::Command),
    /// Let agents use secrets
    #[command(subcommand)]
    Binding(binding::Command),
    /// List agents and read their configuration
    #[command(subcommand)]
    Agent(config::AgentCommand),
    /// List projects
    #[command(subcommand)]
    Project(config::ProjectCommand),
    /// List the declared tools
    #[command(subcommand)]
    Tool(config::ToolCommand),
    /// Create and revoke API keys for people, agents, task bridges and services
    #[command(subcommand)]
    Key(key::Command),
    /// Add people and set their roles
    #[command(subcommand)]
    Person(person::Command),
    /// Create and list companies, which are isolated from each other
    #[command(subcommand)]
    Company(company::Command),
    /// Show who you are signed in as
    Whoami,
}

/// Picks the exit code for a command that ended with an error.
type ExitCodeForError = fn(&anyhow::Error) -> i32;

impl Command {
    /// Runs the command, reports any error, and returns the exit code.
    pub fn execute(self, options: &Options) -> i32 {
        let exit_code_for_error = self.exit_code_for_error();
        // These two commands print what an agent wrote.
        let _workflow_commands_off = match self {
            Self::Run(_) | Self::Review(_) => Some(WorkflowCommandsOff::new()),
            _ => None,
        };
        match self.run_to_completion(options) {
            Ok(exit_code) => exit_code,
            Err(error) => {
                failure::report(&error);
                exit_code_for_error(&error)
            }
        }
    }

    fn exit_code_for_error(&self) -> ExitCodeForError {
        match self {
            Self::Run(_) | Self::Review(_) | Self::Shell(_) => |_| run::STOPPED,
            // A hook that fails must block the tool call.
            Self::Hook(args) if args.manage.is_none() => |_| hook::BLOCKS,
            _ => failure::exit_code,
        }
    }

    fn run_to_completion(self, options: &Options) -> Result<i32> {
        let runtime = self.build_runtime()?;
        let result = runtime.block_on(async {
            let telemetry = self.start_telemetry()?;
            let result = self.dispatch(options).await;
            telemetry.finish().await;
            result
        });
        // A write to a stalled pipe must not hold up the exit.
        runtime.shutdown_background();
        result
    }

    /// Gives the command no more threads than it needs, because each one takes time to start.
    fn build_runtime(&self) -> std::io::Result<Runtime> {
        match self {
            Self::Serve(_) | Self::Runner(_) => Builder::new_multi_thread().enable_all().build(),
            Self::Run(_) | Self::Review(_) | Self::Shell(_) | Self::Console(_) => {
                Builder::new_multi_thread()
                    .worker_threads(2)
                    .enable_all()
                    .build()
            }
            _ => Builder::new_current_thread().enable_all().build(),
        }
    }

    fn start_telemetry(&self) -> Result<Telemetry> {
        match self {
            Self::Serve(args) => Telemetry::start(&args.role().telemetry_name(), LevelFilter::INFO),
            Self::Runner(_) => Telemetry::start("paddock-runner", LevelFilter::WARN),
            _ => Telemetry::start("paddock", LevelFilter::WARN),
        }
    }

    /// Returns a future that runs the command and gives its exit code.
    fn dispatch(self, options: &Options) -> LocalBoxFuture<'_, Result<i32>> {
        match self {
            Self::Run(args) => {
                boxed(|| run::execute(args, options).instrument(info_span!("paddock run")))
            }
            Self::Review(args) => {
                boxed(|| review::execute(args, options).instrument(info_span!("paddock review")))
            }
            Self::Shell(args) => {
                boxed(|| shell::execute(args, options).instrument(info_span!("paddock shell")))
            }
            Self::Runner(args) => boxed(|| runner::execute(args, options)),
            Self::Init(args) => boxed_exit_0(|| init::execute(args, options)),
            Self::Cache(command) => boxed_exit_0(|| async move { command.execute(options) }),
            Self::Inside(command) => boxed(|| command.execute()),
            Self::Hook(args) => boxed(|| hook::execute(args, options)),
            Self::Mcp(args) => boxed_exit_0(|| mcp::execute(args, options)),
            Self::Api(command) => boxed(|| command.execute(options)),
            Self::Console(args) => boxed_exit_0(|| {
                with_session(options, async |session| {
                    console::execute(args, session, options).await
                })
            }),
            Self::Login => boxed_exit_0(|| login::login(options)),
            Self::Logout => boxed_exit_0(|| login::logout(options)),
            Self::Apply(args) => boxed_exit_0(|| apply::execute(args, options)),
            Self::Guardrail(command) => boxed(|| async move { command.execute(options) }),
            Self::Policy(command) => boxed(|| command.execute(options)),
            Self::Serve(args) => boxed_exit_0(|| serve::execute(args, options)),
            Self::Database(command) => {
                boxed_exit_0(|| progress::of("preparing the database", command.execute(options)))
            }
            Self::Pod => boxed_exit_0(paddock_pod::inside::run),
            Self::Doctor => boxed(|| doctor::execute(options)),
            Self::Completions { shell } => boxed_exit_0(|| async move { help::completions(shell) }),
        }
    }
}

/// Creates a command's future in a stack frame of its own, and moves it to the heap.
///
/// Otherwise `dispatch` would need a frame that is large enough for the largest command, and every
/// command would pay for that at start-up.
#[inline(never)]
fn boxed<'a, F: Future + 'a>(create: impl FnOnce() -> F) -> LocalBoxFuture<'a, F::Output> {
    Box::pin(create())
}

/// Like [`boxed`], for a command whose exit code is 0 whenever it succeeds.
fn boxed_exit_0<'a, F>(create: impl FnOnce() -> F) -> LocalBoxFuture<'a, Result<i32>>
where
    F: Future<Output = Result<()>> + 'a,
{
    boxed(|| create().map_ok(|()| 0))
}

impl ApiCommand {
    /// Returns the exit code.
    async fn execute(self, options: &Options) -> Result<i32> {
        if matches!(self, Self::Audit(_)) && options.address().is_none() {
            options.data_dir()?.must_exist()?;
        }
        with_session(options, async |session| self.call(session, options).await).await
    }

    async fn call(self, session: &Session, options: &Options) -> Result<i32> {
        match self {
            // These two choose their own exit codes.
            Self::Step(command) => return command.execute(session).await,
            Self::Audit(command) => {
                return progress::of("reading the audit logs", command.execute(session)).await;
            }
            Self::Explain { run_id } => {
                let explaining = explain::execute(run_id, session);
                progress::of("reading the run's records", explaining).await?;
            }
            Self::Issue(command) => command.execute(session, options).await?,
            Self::Runs(command) => command.execute(session).await?,
            Self::Logs(args) => logs::execute(args, session).await?,
            Self::Watchdog(command) => command.execute(session).await?,
            Self::Budget(command) => command.execute(session).await?,
            Self::Price(command) => command.execute(session).await?,
            Self::Card(command) => command.execute(session).await?,
            Self::Quarantine(command) => command.execute(session).await?,
            Self::Secret(command) => command.execute(session, options).await?,
            Self::Binding(command) => command.execute(session).await?,
            Self::Agent(command) => command.execute(session).await?,
            Self::Project(command) => command.execute(session).await?,
            Self::Tool(command) => command.execute(session).await?,
            Self::Key(command) => command.execute(session).await?,
            Self::Person(command) => command.execute(session).await?,
            Self::Company(command) => command.execute(session).await?,
            Self::Whoami => person::whoami(session).await?,
        }
        Ok(0)
    }
}

/// Opens a session, runs `work` with it, and closes it.
///
/// The session is closed after a failure too, because a refusal has an audit record to store.
async fn with_session<T>(
    options: &Options,
    work: impl AsyncFnOnce(&Session) -> Result<T>,
) -> Result<T> {
    let session = Session::open(options).await?;
    let result = session.with_background_jobs(work(&session)).await;
    let closed = session.close().await;
    let value = result?;
    closed?;
    Ok(value)
}
