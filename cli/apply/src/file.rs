//! The format. These comments are also the descriptions in the JSON Schema.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_saphyr::Spanned;

use crate::{Document, Fault};

/// The JSON Schema of a file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(File).into()
}

/// A name or an id, with the line that it is on.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Name(Spanned<String>);

impl Name {
    pub fn text(&self) -> &str {
        &self.0.value
    }

    pub fn line(&self) -> u64 {
        self.0.referenced.line()
    }

    pub fn fault(&self, problem: impl ToString) -> Fault {
        Fault::new(self.line(), problem)
    }
}

impl JsonSchema for Name {
    fn schema_name() -> Cow<'static, str> {
        "Name".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// What `paddock apply` declares. Each thing replaces the one of its name, and what is not named stays.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// For editors.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    pub(crate) projects: Vec<Project>,
    pub(crate) environments: Vec<Environment>,
    pub(crate) skills: Vec<Skill>,
    pub(crate) agents: Vec<Agent>,
    pub(crate) bindings: Vec<Binding>,
}

impl FromIterator<Self> for File {
    fn from_iter<I: IntoIterator<Item = Self>>(documents: I) -> Self {
        documents.into_iter().fold(Self::default(), |mut all, next| {
            all.projects.extend(next.projects);
            all.environments.extend(next.environments);
            all.skills.extend(next.skills);
            all.agents.extend(next.agents);
            all.bindings.extend(next.bindings);
            all
        })
    }
}

/// Variables by name. A number or a boolean is taken as it is spelt.
pub type Env = BTreeMap<String, String>;
/// Variables by name, each with the secret that it gets. An injected binding in the same file adds its own.
pub type SecretEnv = BTreeMap<String, Name>;

/// A group of issues with a shared policy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: Name,
    /// Only to keep an id that policy documents already use.
    pub id: Option<Name>,
    #[serde(alias = "executionWorkspacePolicy")]
    pub policy: Option<Document>,
    /// Environment variables.
    #[serde(default)]
    pub env: Env,
    /// Environment variables, each with the name of a secret that a binding injects.
    #[serde(default)]
    pub secrets: SecretEnv,
}

/// Variables and runtime services that agents can share.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    pub name: Name,
    /// Environment variables.
    #[serde(default)]
    pub env: Env,
    /// Environment variables, each with the name of a secret that a binding injects.
    #[serde(default)]
    pub secrets: SecretEnv,
    #[serde(default)]
    pub services: Vec<Service>,
}

/// A process that runs beside the agent, in the same sandbox.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub name: String,
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
}

/// Know-how that is handed to the agents that name it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skill {
    pub name: Name,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub instructions: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub name: Name,
    /// Only to keep an id that policy documents already use.
    pub id: Option<Name>,
    #[serde(alias = "permissions")]
    pub policy: Option<Document>,
    /// Refuse its keys and its live runs.
    #[serde(default)]
    pub disabled: bool,
    /// The program and its arguments. No shell reads them.
    #[serde(default)]
    pub command: Vec<String>,
    pub environment: Option<Name>,
    #[serde(default)]
    pub skills: Vec<Name>,
    /// Its instruction bundle: each file's path and content.
    #[serde(default)]
    pub instructions: BTreeMap<String, String>,
    /// Environment variables.
    #[serde(default)]
    pub env: Env,
    /// Environment variables, each with the name of a secret that a binding injects.
    #[serde(default)]
    pub secrets: SecretEnv,
}

/// Lets one agent, project or environment use one secret in one way: `route`, `env` or `fetched`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    pub name: Name,
    /// Only to keep an id that policy documents already use.
    pub id: Option<Name>,
    /// A secret that `paddock secret create` has stored. Values are never in this file.
    pub secret: Name,
    /// Pins a version. Without it, the binding follows the latest.
    pub version: Option<std::num::NonZeroU32>,
    pub agent: Option<Name>,
    pub project: Option<Name>,
    pub environment: Option<Name>,
    /// Brokers the secret: only the gateway gets it, for these requests.
    pub route: Option<Route>,
    /// Injects the secret as this environment variable.
    pub env: Option<String>,
    /// Lets standard runs fetch the secret.
    #[serde(default)]
    pub fetched: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub host: String,
    pub methods: Vec<String>,
    /// Each covers that path and those below it.
    pub paths: Vec<String>,
}
