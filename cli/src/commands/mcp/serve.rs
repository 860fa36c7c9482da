//! Serves MCP outside a sandbox, as the caller's own run or as a new one.

use anyhow::{Context, Result};
use paddock_api::{
    Channel, Error,
    bounds::LONGEST_RUN,
    field,
    policy::{GetCallerRequest, identity::Kind},
    runs::{CancelRunRequest, CreateIssueRequest, CreateRunRequest},
};
use paddock_gateway::{ApiProxy, GatewayClient};
use paddock_host::token_file;
use paddock_launch::Runner;
use paddock_mcp::Servers;
use paddock_text::SecretValues;
use paddock_trust::Service;
use secrecy::SecretString;
use tokio::io::{stdin, stdout};
use tokio_util::sync::CancellationToken;

use super::Args;
use crate::{
    commands::{run, with_session},
    input, names,
    options::Options,
    print::note,
    session::Session,
};

pub async fn serve(args: Args, options: &Options) -> Result<()> {
    let server = StdioServer {
        servers: super::start(args.config.as_deref()).await?,
        stop: paddock_server::shutdown_signal()?,
    };
    with_session(options, async |session| {
        serve_as_caller(&server, args, session, options).await
    })
    .await
}

/// Serves one MCP client on standard input and output.
struct StdioServer {
    /// The other servers whose tools are offered.
    servers: Servers,
    stop: CancellationToken,
}

impl StdioServer {
    /// Serves as the run that `gateway` calls for, until the client leaves or a signal arrives.
    async fn serve(&self, gateway: GatewayClient, issue_id: &str) -> Result<()> {
        let server = gateway.mcp_server(issue_id, self.servers.clone());
        let serving = server.clone().serve_client(stdin(), stdout());
        let result = self.stop.run_until_cancelled(serving).await;
        server.drain().await;
        result.unwrap_or(Ok(()))
    }
}

async fn serve_as_caller(
    server: &StdioServer,
    args: Args,
    session: &Session,
    options: &Options,
) -> Result<()> {
    let Session { api, bare, .. } = session;
    let response = api.policy().get_caller(GetCallerRequest {}).await?;
    let caller = response.into_inner().identity.unwrap_or_default();

    let agent_id;
    let mut runner;
    match caller.kind {
        Some(Kind::Run(run)) => {
            let api_proxy =
                ApiProxy::new(bare.clone(), own_token(session)?, SecretValues::default());
            let gateway = GatewayClient::new(api_proxy, gateway_token(bare, options).await?);
            return server.serve(gateway, &run.issue_id).await;
        }
        // An agent claims its run with its own key.
        Some(Kind::AgentId(id)) => {
            agent_id = id;
            runner = Runner {
                api: bare.clone(),
                gateway: gateway_token(bare, options).await?,
                token: own_token(session)?,
                company_ids: Vec::new(),
            };
        }
        // Anyone else needs this machine's runner credential.
        _ => {
            agent_id = match args.agent {
                Some(name) => names::agent(api, name).await?,
                None => paddock_launch::default_agent(api).await?,
            };
            runner = run::runner(bare, options)?;
        }
    }
    runner.company_ids = vec![caller.company_id];

    let issue_id = match args.issue {
        Some(id) => id,
        None => create_issue(api).await?,
    };
    let run_id = create_run(api, agent_id, &issue_id).await?;
    note(format_args!(
        "paddock: serving MCP as run {run_id} on issue {issue_id}"
    ));
    let serve = async |gateway| server.serve(gateway, &issue_id).await;
    let result = runner.hold(run_id.clone(), serve).await;
    if result.is_err() {
        // If our claim was refused, nobody else will claim the run.
        let _ = api.runs().cancel_run(CancelRunRequest { run_id }).await;
    }
    result
}

async fn create_issue(api: &Channel) -> Result<String> {
    let request = CreateIssueRequest {
        title: "MCP session".into(),
        ..Default::default()
    };
    let response = api.issues().create_issue(request).await?;
    Ok(field::required("issue", response.into_inner().issue)?.id)
}

async fn create_run(api: &Channel, agent_id: String, issue_id: &str) -> Result<String> {
    let request = CreateRunRequest {
        agent_id,
        issue_id: issue_id.to_owned(),
        timeout: input::wire(Some(LONGEST_RUN))?,
        ..Default::default()
    };
    let response = api.runs().create_run(request).await?;
    Ok(field::required("run", response.into_inner().run)?.id)
}

fn own_token(session: &Session) -> Result<SecretString> {
    session.token.clone().context("PADDOCK_TOKEN is not set")
}

/// Returns the gateway's credential, if this machine has one that the server accepts.
async fn gateway_token(bare: &Channel, options: &Options) -> Result<Option<SecretString>> {
    let Ok(keys) = options.keys() else {
        return Ok(None);
    };
    let Ok(token) = keys.token(&token_file(Service::Gateway)) else {
        return Ok(None);
    };
    let mut policy = bare.as_caller(&token).policy();
    let result = policy.get_caller(GetCallerRequest {}).await;
    match result.map_err(Error::from) {
        Ok(_) => Ok(Some(token)),
        Err(error) if error.is_refusal() => Ok(None),
        Err(error) => Err(error.into()),
    }
}
