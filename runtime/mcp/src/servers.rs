//! The other servers, and their tools as Paddock names them.

use std::{collections::BTreeMap, path::Path, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use paddock_api::runs::Place;
use paddock_text::Secrets;
use rmcp::{
    RoleClient,
    model::{ProtocolVersion, Tool},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        child_process::process_wrap::tokio::CommandWrap,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, process::ChildStderr};

use crate::{
    config::{Config, Transport},
    output::{BoundedOutput, MAX_MESSAGE},
};

/// Long enough for a package runner to fetch its server.
const START_WITHIN: Duration = Duration::from_secs(120);
const LOG_WITHIN: Duration = Duration::from_secs(1);
const MAX_LOG: u64 = 16 << 10;
const MAX_PAGES: usize = 100;
const UNKNOWN_DIRECTORY: &str = "/unknown-directory";
/// All that a server gets of this process's variables, unless its entry names more.
const INHERITED: [&str; 6] = ["PATH", "HOME", "USER", "LANG", "TMPDIR", "SHELL"];

/// They stop when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Servers(Arc<BTreeMap<String, Arc<Upstream>>>);

pub(crate) struct Upstream {
    name: String,
    pub client: RunningService<RoleClient, ()>,
    secrets: Secrets,
    /// Where its tools act, for the guardrails.
    pub place: Place,
}

/// A server's tool, under the name `SERVER__TOOL`.
pub struct Offered {
    pub class: String,
    pub tool: Tool,
    /// Of all that a model is told about it.
    pub digest: String,
}

impl Servers {
    pub async fn start(
        Config {
            servers,
            directory,
            secrets,
        }: Config,
    ) -> Result<Self> {
        let start = async |(name, transport): (String, Transport)| {
            let place = place(&transport, &directory);
            let started = tokio::time::timeout(START_WITHIN, connect(transport, &directory)).await;
            let client = started
                .context("it gave no answer")
                .flatten()
                .map_err(|error| {
                    let said = secrets.mask(format!("{error:#}").as_bytes()).into_owned();
                    anyhow::anyhow!(
                        "cannot start the MCP server `{name}`: {}",
                        String::from_utf8_lossy(&said)
                    )
                })?;
            // Or a tool that has changed could pass under its old digest.
            client
                .set_response_cache_config(rmcp::ClientCacheConfig::disabled())
                .await;
            anyhow::Ok((
                name.clone(),
                Arc::new(Upstream {
                    name,
                    client,
                    secrets: secrets.clone(),
                    place,
                }),
            ))
        };
        let started = futures_util::future::try_join_all(servers.into_iter().map(start)).await?;
        Ok(Self(Arc::new(started.into_iter().collect())))
    }

    /// The tool class that each server's tools are declared in, unless the operator chooses another.
    pub fn classes(&self) -> Vec<String> {
        self.0.values().map(|server| server.class()).collect()
    }

    pub async fn tools(&self) -> Result<Vec<Offered>> {
        let each = futures_util::future::try_join_all(self.0.values().map(|server| server.tools()))
            .await?;
        Ok(each.into_iter().flatten().collect())
    }

    /// The server that an offered name is for, and its own name for the tool.
    pub(crate) fn find(&self, name: &str) -> Option<(Arc<Upstream>, String)> {
        let (server, tool) = name.split_once("__")?;
        Some((self.0.get(server)?.clone(), tool.to_owned()))
    }
}

/// Nothing is known of the directory of a server that is reached by URL. It could be a home directory, and the gate
/// counts nothing in one of those as workspace.
fn place(transport: &Transport, directory: &Path) -> Place {
    let Transport::Program { env, .. } = transport else {
        return Place {
            cwd: UNKNOWN_DIRECTORY.into(),
            workspace: UNKNOWN_DIRECTORY.into(),
            home: UNKNOWN_DIRECTORY.into(),
        };
    };
    let directory = directory.to_string_lossy().into_owned();
    let home = env
        .get("HOME")
        .cloned()
        .or_else(|| std::env::var("HOME").ok());
    Place {
        cwd: directory.clone(),
        workspace: directory,
        home: home
            .filter(|home| home.starts_with('/'))
            .unwrap_or_default(),
    }
}

async fn connect(transport: Transport, directory: &Path) -> Result<RunningService<RoleClient, ()>> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    Ok(match transport {
        Transport::Program { command, args, env } => {
            let program = if command.contains('/') {
                directory.join(command)
            } else {
                command.into()
            };
            let mut command = tokio::process::Command::new(program);
            let inherited = INHERITED
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            command
                .args(args)
                .env_clear()
                .envs(inherited)
                .envs(env)
                .current_dir(directory);
            let mut command = CommandWrap::from(command);
            command.wrap(BoundedOutput);
            let (process, log) = TokioChildProcess::builder(command)
                .stderr(Stdio::piped())
                .spawn()?;
            let log = tokio::spawn(first_words(log.context("it has no standard error")?));
            match ().serve_with_lifecycle(process, lifecycle).await {
                Ok(client) => client,
                Err(error) => match tokio::time::timeout(LOG_WITHIN, log).await {
                    Ok(Ok(said)) if !said.is_empty() => bail!("it ended, and said:\n{said}"),
                    _ => bail!("it ended, or does not speak MCP: {error}"),
                },
            }
        }
        Transport::Http { url, headers } => {
            let place = reqwest::Url::parse(&url)?;
            let is_local = place.host_str().is_some_and(paddock_api::is_loopback);
            ensure!(
                place.scheme() == "https" || is_local,
                "beyond loopback, its URL must begin with `https://`"
            );
            let client = reqwest::Client::builder()
                .default_headers(http::HeaderMap::try_from(
                    &headers
                        .into_iter()
                        .collect::<std::collections::HashMap<_, _>>(),
                )?)
                .redirect(reqwest::redirect::Policy::none());
            let mut config = StreamableHttpClientTransportConfig::with_uri(url);
            config.max_json_response_size = MAX_MESSAGE;
            config.max_sse_event_size = MAX_MESSAGE;
            ().serve_with_lifecycle(
                StreamableHttpClientTransport::with_client(client.build()?, config),
                lifecycle,
            )
            .await?
        }
    })
}

/// Reads a server's log to its end. It is shown only if the server never started, and so has had no agent's text.
async fn first_words(mut log: ChildStderr) -> String {
    let mut said = Vec::new();
    let _ = (&mut log).take(MAX_LOG).read_to_end(&mut said).await;
    if tokio::io::copy(&mut log, &mut tokio::io::sink())
        .await
        .is_ok_and(|more| more > 0)
    {
        // What was cut could end in the first part of a credential, which no mask would match.
        return "(more than can be shown; run it yourself)".into();
    }
    String::from_utf8_lossy(said.trim_ascii()).into_owned()
}

impl Upstream {
    fn class(&self) -> String {
        format!("mcp.{}", self.name)
    }

    fn offered_name(&self, tool: &str) -> String {
        format!("{}__{tool}", self.name)
    }

    /// The tool as it is now, since a server can change one at any time. `name` is the server's own for it.
    pub async fn tool(&self, name: &str) -> Result<Option<Offered>> {
        let name = self.offered_name(name);
        Ok(self
            .tools()
            .await?
            .into_iter()
            .find(|offered| offered.tool.name == name))
    }

    pub async fn tools(&self) -> Result<Vec<Offered>> {
        let listed = self.client.list_all_tools_with_max_pages(MAX_PAGES).await;
        let listed = listed.map_err(|_| {
            anyhow::anyhow!("the MCP server `{}` did not list its tools", self.name)
        })?;
        let offer = |own: Tool| {
            let mut told = json!([
                own.title,
                own.description,
                own.input_schema,
                own.output_schema
            ]);
            told.sort_all_objects();
            let mut tool = Tool::new_with_raw(
                self.offered_name(&own.name),
                own.description,
                own.input_schema,
            );
            // With no schema for its output, since a replay does not keep to one.
            tool.title = own.title;
            tool.annotations = own.annotations;
            let digest = hex::encode(paddock_keys::digest(&[told.to_string().as_bytes()]));
            Ok(Offered {
                class: self.class(),
                tool: self.masked(tool)?,
                digest,
            })
        };
        listed.items.into_iter().map(offer).collect()
    }

    /// `message` without the credentials that the servers were given.
    pub fn masked<T: Serialize + DeserializeOwned>(&self, message: T) -> serde_json::Result<T> {
        serde_json::from_value(masked(message, &self.secrets)?)
    }
}

/// The JSON of `message`, with `secrets` masked in every string.
pub(crate) fn masked(message: impl Serialize, secrets: &Secrets) -> serde_json::Result<Value> {
    fn mask(value: &mut Value, secrets: &Secrets) {
        match value {
            Value::String(text) => {
                *text = String::from_utf8_lossy(&secrets.mask(text.as_bytes())).into_owned()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
            Value::Object(fields) => fields.values_mut().for_each(|field| mask(field, secrets)),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(message)?;
    mask(&mut value, secrets);
    Ok(value)
}
