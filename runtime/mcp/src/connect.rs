//! Starts or connects to one of the other servers.

use std::{collections::HashMap, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        child_process::process_wrap::tokio::CommandWrap,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    time::timeout,
};

use crate::{
    config::{HttpSpec, ProgramSpec, ServerSpec},
    output::{BoundedOutput, MAX_MESSAGE},
};

/// This is long enough for a package runner to fetch its server.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long to wait for the standard error of a program that did not start.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_LOG: u64 = 16 << 10;
/// The only variables that a program gets from this process, unless its entry names more.
const INHERITED_VARIABLES: [&str; 6] = ["PATH", "HOME", "USER", "LANG", "TMPDIR", "SHELL"];

/// A session with one server. Dropping it stops the server's program.
pub type McpClient = RunningService<RoleClient, ()>;

/// Opens a session with a server. A program is started in `directory`.
pub async fn connect(spec: ServerSpec, directory: &Path) -> Result<McpClient> {
    let connecting = async {
        match spec {
            ServerSpec::Program(program) => start_program(program, directory).await,
            ServerSpec::Http(http) => connect_http(http).await,
        }
    };
    let connected = timeout(START_TIMEOUT, connecting).await;
    let client = connected.context("it gave no answer")??;
    // With a cache, a tool that has changed could pass under its old digest.
    let no_cache = rmcp::ClientCacheConfig::disabled();
    client.set_response_cache_config(no_cache).await;
    Ok(client)
}

fn lifecycle() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

async fn start_program(spec: ProgramSpec, directory: &Path) -> Result<McpClient> {
    let mut command = CommandWrap::from(command_for(spec, directory));
    command.wrap(BoundedOutput);
    let (process, stderr) = TokioChildProcess::builder(command)
        .stderr(Stdio::piped())
        .spawn()?;
    let log = tokio::spawn(read_log(stderr.context("it has no standard error")?));

    let error = match ().serve_with_lifecycle(process, lifecycle()).await {
        Ok(client) => return Ok(client),
        Err(error) => error,
    };
    // The log is shown only here. A server that never started has been sent no agent's text.
    match timeout(LOG_TIMEOUT, log).await {
        Ok(Ok(log)) if !log.is_empty() => bail!("it ended, and said:\n{log}"),
        _ => bail!("it ended, or does not speak MCP: {error}"),
    }
}

fn command_for(spec: ProgramSpec, directory: &Path) -> Command {
    let mut command = if spec.command.contains('/') {
        Command::new(directory.join(spec.command))
    } else {
        Command::new(spec.command)
    };
    command.args(spec.args).current_dir(directory).env_clear();
    for name in INHERITED_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command.envs(spec.env);
    command
}

/// Reads a program's standard error to its end, and returns it if it is short.
async fn read_log(mut stderr: ChildStderr) -> String {
    let mut log = Vec::new();
    let _ = (&mut stderr).take(MAX_LOG).read_to_end(&mut log).await;
    let discarded = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
    if discarded.is_ok_and(|bytes| bytes > 0) {
        // A truncated log could end in the first part of a credential, which no mask would match.
        return "(more than can be shown; run it yourself)".into();
    }
    String::from_utf8_lossy(log.trim_ascii()).into_owned()
}

async fn connect_http(spec: HttpSpec) -> Result<McpClient> {
    let url = reqwest::Url::parse(&spec.url)?;
    let is_loopback = url.host_str().is_some_and(paddock_api::is_loopback);
    ensure!(
        url.scheme() == "https" || is_loopback,
        "beyond loopback, its URL must begin with `https://`"
    );
    let headers: HashMap<_, _> = spec.headers.into_iter().collect();
    let http_client = reqwest::Client::builder()
        .default_headers(http::HeaderMap::try_from(&headers)?)
        .redirect(reqwest::redirect::Policy::none())
        .build()?;

    let mut config = StreamableHttpClientTransportConfig::with_uri(spec.url);
    config.max_json_response_size = MAX_MESSAGE;
    config.max_sse_event_size = MAX_MESSAGE;
    let transport = StreamableHttpClientTransport::with_client(http_client, config);
    Ok(().serve_with_lifecycle(transport, lifecycle()).await?)
}
