//! The other servers, and their tools under the names that Paddock gives them.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Result, anyhow, bail};
use futures_util::future::try_join_all;
use paddock_api::runs::Place;
use paddock_text::SecretValues;
use rmcp::model::Tool;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    config::{Config, ServerSpec},
    connect::{McpClient, connect},
};

/// The most pages of tools that are read from one server.
const MAX_PAGES: usize = 100;
const UNKNOWN_DIRECTORY: &str = "/unknown-directory";

/// The running servers, by name. They stop when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Servers(Arc<BTreeMap<String, Arc<UpstreamServer>>>);

/// One of the other servers.
pub(crate) struct UpstreamServer {
    name: String,
    pub client: McpClient,
    /// The credentials that any of the servers was given.
    credentials: SecretValues,
    /// The directories that its tools act in, for the guardrails.
    pub place: Place,
}

/// A server, and its own name for a tool that it may or may not have.
pub(crate) struct UpstreamTool {
    pub server: Arc<UpstreamServer>,
    pub name: String,
}

/// A server's tool as an agent is offered it, under the name `SERVER__TOOL`.
pub struct Offered {
    /// The tool class that it is declared in, unless the operator chooses another.
    pub class: String,
    pub tool: Tool,
    /// The digest of all that a model is told about it.
    pub digest: String,
}

impl Servers {
    /// Starts or connects to all the servers at once.
    pub async fn start(config: Config) -> Result<Self> {
        let mut starting = Vec::new();
        for (name, spec) in config.servers {
            let credentials = config.secrets.clone();
            let directory = &config.directory;
            starting.push(UpstreamServer::start(name, spec, directory, credentials));
        }
        let mut servers = BTreeMap::new();
        for server in try_join_all(starting).await? {
            servers.insert(server.name.clone(), Arc::new(server));
        }
        Ok(Self(Arc::new(servers)))
    }

    /// Returns the default tool class of each server.
    pub fn classes(&self) -> Vec<String> {
        self.0.values().map(|server| server.class()).collect()
    }

    /// Asks every server for its tools.
    pub async fn tools(&self) -> Result<Vec<Offered>> {
        let by_server = try_join_all(self.0.values().map(|server| server.tools())).await?;
        Ok(by_server.into_iter().flatten().collect())
    }

    /// Finds the server that a name of the form `SERVER__TOOL` is for.
    pub(crate) fn find(&self, offered_name: &str) -> Option<UpstreamTool> {
        let (server, tool) = offered_name.split_once("__")?;
        Some(UpstreamTool {
            server: self.0.get(server)?.clone(),
            name: tool.to_owned(),
        })
    }
}

impl UpstreamTool {
    /// Asks the server for the tool's current description, since it can change that at any time.
    pub async fn describe(&self) -> Result<Option<Offered>> {
        let name = self.server.offered_name(&self.name);
        let tools = self.server.tools().await?;
        Ok(tools.into_iter().find(|offered| offered.tool.name == name))
    }
}

impl UpstreamServer {
    async fn start(
        name: String,
        spec: ServerSpec,
        directory: &Path,
        credentials: SecretValues,
    ) -> Result<Self> {
        let place = place_of(&spec, directory);
        match connect(spec, directory).await {
            Ok(client) => Ok(Self {
                name,
                client,
                credentials,
                place,
            }),
            Err(error) => {
                let cause = masked_text(&format!("{error:#}"), &credentials);
                bail!("cannot start the MCP server `{name}`: {cause}")
            }
        }
    }

    /// Masks the credentials that the servers were given, in every string of `message`.
    pub fn mask_credentials<T>(&self, message: T) -> serde_json::Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        serde_json::from_value(masked_json(message, &self.credentials)?)
    }

    fn class(&self) -> String {
        format!("mcp.{}", self.name)
    }

    fn offered_name(&self, tool: &str) -> String {
        format!("{}__{tool}", self.name)
    }

    async fn tools(&self) -> Result<Vec<Offered>> {
        let listed = self.client.list_all_tools_with_max_pages(MAX_PAGES).await;
        let listed =
            listed.map_err(|_| anyhow!("the MCP server `{}` did not list its tools", self.name))?;
        let tools = listed.items.into_iter();
        tools.map(|tool| self.offer(tool)).collect()
    }

    fn offer(&self, original: Tool) -> Result<Offered> {
        let digest = digest_of(&original);
        let name = self.offered_name(&original.name);
        // The schema of its output is left out, since a replay does not keep to one.
        let mut tool = Tool::new_with_raw(name, original.description, original.input_schema);
        tool.title = original.title;
        tool.annotations = original.annotations;
        Ok(Offered {
            class: self.class(),
            tool: self.mask_credentials(tool)?,
            digest,
        })
    }
}

fn digest_of(tool: &Tool) -> String {
    let mut description = json!([
        tool.title,
        tool.description,
        tool.input_schema,
        tool.output_schema
    ]);
    description.sort_all_objects();
    hex::encode(paddock_keys::digest(&[description.to_string().as_bytes()]))
}

/// Returns the directories that a server's tools act in.
fn place_of(spec: &ServerSpec, directory: &Path) -> Place {
    let ServerSpec::Program(program) = spec else {
        // Nothing is known of the directory of a server that is reached by URL. It could be a home
        // directory, and the step gate counts nothing in one of those as workspace.
        return Place {
            cwd: UNKNOWN_DIRECTORY.into(),
            workspace: UNKNOWN_DIRECTORY.into(),
            home: UNKNOWN_DIRECTORY.into(),
        };
    };
    let mut home = match program.env.get("HOME") {
        Some(home) => home.clone(),
        None => std::env::var("HOME").unwrap_or_default(),
    };
    if !home.starts_with('/') {
        home.clear();
    }
    let directory = directory.to_string_lossy().into_owned();
    Place {
        cwd: directory.clone(),
        workspace: directory,
        home,
    }
}

/// Returns the JSON of `message`, with `secrets` masked in every string.
pub(crate) fn masked_json(
    message: impl Serialize,
    secrets: &SecretValues,
) -> serde_json::Result<Value> {
    let mut value = serde_json::to_value(message)?;
    mask_strings(&mut value, secrets);
    Ok(value)
}

fn mask_strings(value: &mut Value, secrets: &SecretValues) {
    match value {
        Value::String(text) => *text = masked_text(text, secrets),
        Value::Array(items) => {
            for item in items {
                mask_strings(item, secrets);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                mask_strings(field, secrets);
            }
        }
        _ => {}
    }
}

fn masked_text(text: &str, secrets: &SecretValues) -> String {
    String::from_utf8_lossy(&secrets.mask(text.as_bytes())).into_owned()
}
