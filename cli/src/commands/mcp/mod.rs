//! `paddock mcp`: an MCP server on standard input and output.
//!
//! Only a run may take steps, so the server always works as a run. In a sandbox, it only relays
//! messages to the run's gateway. Outside one, it uses the caller's run or starts a new one.

mod declare;
mod serve;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use paddock_mcp::{Config, Servers};
use paddock_sandbox::inside;
use tokio::io::{AsyncWriteExt, copy, stdin, stdout};

use crate::{input, options::Options};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// An `mcpServers` file that lists other MCP servers, whose tools are then offered through the
    /// step gate
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Work on this issue. Give the same issue after a restart, so that steps that were already
    /// done are not done again [default: create a new issue]
    #[arg(long, value_name = "ID")]
    issue: Option<String>,
    /// Work as this declared agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Print a `paddock apply` file that declares the tools of other MCP servers. Read and edit it
    /// before you apply it
    Declare {
        /// An `mcpServers` file that lists the servers
        config: PathBuf,
    },
}

pub async fn execute(args: Args, options: &Options) -> Result<()> {
    if let Some(Command::Declare { config }) = &args.command {
        return declare::print_declarations(&start(Some(config)).await?).await;
    }
    if Path::new(inside::API_SOCKET).exists() {
        ensure!(
            args.config.is_none(),
            "in a sandbox, the servers stay outside: give the file to `paddock run --mcp`"
        );
        return relay_to_gateway().await;
    }
    serve::serve(args, options).await
}

/// Starts the servers that an `mcpServers` file lists, in that file's directory.
pub async fn start(path: Option<&Path>) -> Result<Servers> {
    let Some(path) = path else {
        return Ok(Servers::default());
    };
    let absolute = std::path::absolute(path)?;
    let directory = absolute.parent().unwrap_or(Path::new("/")).to_owned();
    let config = Config::read(&input::text(path)?, directory)
        .map_err(|error| input::bad_file(path, format!("{error:#}")))?;
    Servers::start(config).await
}

/// Connects standard input and output to the MCP server in the sandbox's gateway.
async fn relay_to_gateway() -> Result<()> {
    let socket = paddock_gateway::connect_mcp(inside::PROXY).await?;
    let (mut from_gateway, mut to_gateway) = socket.into_split();
    tokio::spawn(async move {
        // If either of these fails, the gateway has gone, and the copy below ends too.
        let _ = copy(&mut stdin(), &mut to_gateway).await;
        let _ = to_gateway.shutdown().await;
    });
    copy(&mut from_gateway, &mut stdout()).await?;
    Ok(())
}
