//! `paddock mcp`: an MCP server on standard input and output.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use paddock_api::{
    Channel, Error, field,
    policy::{GetCallerRequest, identity::Kind},
    runs::{CancelRunRequest, CreateIssueRequest, CreateRunRequest},
};
use paddock_gateway::{Door, Link};
use paddock_host::token_file;
use paddock_launch::Runner;
use paddock_mcp::{Config, Offered, Servers};
use paddock_sandbox::inside;
use paddock_text::{Secrets, inert};
use paddock_trust::Service;
use secrecy::SecretString;
use serde_json::json;
use tokio::io::{AsyncWriteExt, copy, stdin, stdout};

use super::{run, with_session};
use crate::{
    input, names,
    print::{line, note},
    session::{Options, Session},
};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// Other servers to put behind the gate, as an `mcpServers` file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Work on this issue. What was done on it before a restart is not done again [default: a new
    /// one]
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
    /// Print the servers' tools as a file for `paddock apply`, to read and edit first
    Declare { config: PathBuf },
}

/// The servers start in the file's own directory.
pub async fn start(path: Option<&Path>) -> Result<Servers> {
    let Some(path) = path else {
        return Ok(Servers::default());
    };
    let directory = std::path::absolute(path)?
        .parent()
        .unwrap_or(Path::new("/"))
        .to_owned();
    let config = Config::read(&input::text(path)?, directory);
    Servers::start(config.map_err(|error| input::bad(format!("`{}`: {error:#}", path.display())))?)
        .await
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    if let Some(Command::Declare { config }) = &args.command {
        let tools = start(Some(config)).await?.tools().await?;
        line(
            "# Each declaration follows what its server claims of itself. Check it before you apply this.\ntools:",
        )?;
        return tools.iter().map(declaration).try_for_each(line).map(|()| 0);
    }
    if Path::new(inside::DOOR).exists() {
        ensure!(
            args.config.is_none(),
            "in a sandbox, the servers stay outside: give the file to `paddock run --mcp`"
        );
        return bridge().await.map(|()| 0);
    }
    let servers = start(args.config.as_deref()).await?;
    let stop = paddock_server::shutdown_signal()?;
    let serve = async |link: Link, issue_id: &str| {
        let server = link.mcp_server(issue_id, servers.clone());
        let served = stop
            .run_until_cancelled(server.clone().serve((stdin(), stdout())))
            .await;
        server.drain().await;
        served.unwrap_or(Ok(()))
    };
    with_session(options, async |session| {
        in_a_run(&args, session, options, serve).await
    })
    .await
    .map(|()| 0)
}

/// Only a run takes steps, so for a caller that is not one, this opens one and holds it.
async fn in_a_run(
    args: &Args,
    Session {
        api, bare, token, ..
    }: &Session,
    options: &Options,
    work: impl AsyncFnOnce(Link, &str) -> Result<()>,
) -> Result<()> {
    let caller = api
        .policy()
        .get_caller(GetCallerRequest {})
        .await?
        .into_inner()
        .identity
        .unwrap_or_default();
    let own_token = || token.clone().context("PADDOCK_TOKEN is not set");
    let (agent_id, runner) = match caller.kind {
        Some(Kind::Run(run)) => {
            let door = Door::new(bare.clone(), own_token()?, Secrets::default());
            return work(
                Link::new(door, gateway_credential(bare, options).await?),
                &run.issue_id,
            )
            .await;
        }
        Some(Kind::AgentId(agent_id)) => {
            let gateway = gateway_credential(bare, options).await?;
            (
                agent_id,
                Runner {
                    api: bare.clone(),
                    token: own_token()?,
                    gateway,
                    company_ids: Vec::new(),
                },
            )
        }
        _ if args.agent.is_some() => (
            names::agent(api, args.agent.clone()).await?,
            run::runner(bare, options)?,
        ),
        _ => (
            paddock_launch::default_agent(api).await?,
            run::runner(bare, options)?,
        ),
    };
    let runner = Runner {
        company_ids: vec![caller.company_id],
        ..runner
    };
    let issue_id = match args.issue.clone() {
        Some(issue) => issue,
        None => {
            let request = CreateIssueRequest {
                title: "MCP session".into(),
                ..Default::default()
            };
            field::required(
                "issue",
                api.issues().create_issue(request).await?.into_inner().issue,
            )?
            .id
        }
    };
    let request = CreateRunRequest {
        agent_id,
        issue_id: issue_id.clone(),
        timeout: input::wire(Some(paddock_api::bounds::LONGEST_RUN))?,
        ..Default::default()
    };
    let run_id = field::required(
        "run",
        api.runs().create_run(request).await?.into_inner().run,
    )?
    .id;
    note(format_args!(
        "paddock: serving MCP as run {run_id} on issue {issue_id}"
    ));
    let outcome = runner
        .hold(run_id.clone(), async |link| work(link, &issue_id).await)
        .await;
    if outcome.is_err() {
        // If the claim was refused, nobody else will make it.
        let _ = api.runs().cancel_run(CancelRunRequest { run_id }).await;
    }
    outcome
}

/// The gateway's credential, if this host has one that the server knows.
async fn gateway_credential(bare: &Channel, options: &Options) -> Result<Option<SecretString>> {
    let Ok(token) = options
        .keys()
        .and_then(|keys| Ok(keys.token(&token_file(Service::Gateway))?))
    else {
        return Ok(None);
    };
    match bare
        .as_caller(&token)
        .policy()
        .get_caller(GetCallerRequest {})
        .await
        .map_err(Error::from)
    {
        Ok(_) => Ok(Some(token)),
        Err(error) if error.is_refusal() => Ok(None),
        Err(error) => Err(error.into()),
    }
}

async fn bridge() -> Result<()> {
    let (mut from, mut to) = paddock_gateway::connect_mcp(inside::PROXY)
        .await?
        .into_split();
    tokio::spawn(async move { copy(&mut stdin(), &mut to).await.and(to.shutdown().await) });
    Ok(copy(&mut from, &mut stdout()).await.map(drop)?)
}

/// What a server does not claim to be harmless is taken to be otherwise, as the protocol has it.
fn declaration(
    Offered {
        class,
        tool,
        digest,
    }: &Offered,
) -> String {
    let hints = tool.annotations.clone().unwrap_or_default();
    let (action, risk) = match (
        hints.read_only_hint,
        hints.destructive_hint,
        hints.open_world_hint,
    ) {
        (Some(true), ..) => ("read", "low"),
        (_, Some(false), Some(false)) => ("write", "medium"),
        (_, _, Some(false)) => ("write", "high"),
        _ => ("external", "high"),
    };
    let told = format!(
        "{}\nIt takes {}",
        tool.description.as_deref().unwrap_or_default().trim(),
        json!(tool.input_schema)
    );
    let comment: String = inert(&told)
        .lines()
        .map(|text| format!("  # {text}\n"))
        .collect();
    format!(
        "{comment}  - name: {}\n    class: {class}\n    action: {action}\n    risk: {risk}\n    outsideEffect: {}\n    \
         untrustedOutput: {}\n    schemaDigest: \"{digest}\"",
        inert(&json!(tool.name).to_string()),
        action != "read",
        hints.open_world_hint.unwrap_or(true),
    )
}
