//! The format. These comments are also the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub use crate::name::Name;
use crate::{Document, Fault};

/// The JSON Schema of a file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(File).into()
}

/// What `paddock apply` declares. Each thing replaces the one of its name, and what is not named stays.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// For editors.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub(crate) projects: Vec<Project>,
    #[serde(deserialize_with = "or_empty")]
    pub(crate) environments: Vec<Environment>,
    #[serde(deserialize_with = "or_empty")]
    pub(crate) skills: Vec<Skill>,
    #[serde(deserialize_with = "or_empty")]
    pub(crate) agents: Vec<Agent>,
    #[serde(deserialize_with = "or_empty")]
    pub(crate) bindings: Vec<Binding>,
    pub(crate) tools: Option<Vec<Tool>>,
    pub(crate) guardrails: Option<Vec<Guardrail>>,
    pub(crate) prices: Option<Vec<Price>>,
    /// The company's own budget.
    pub(crate) budget: Option<Budget>,
}

/// A key with nothing after it is as if it were left out.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl File {
    /// Several documents as one.
    pub fn join(documents: Vec<Self>) -> Result<Self, Fault> {
        documents
            .into_iter()
            .try_fold(Self::default(), |mut all, next| {
                all.projects.extend(next.projects);
                all.environments.extend(next.environments);
                all.skills.extend(next.skills);
                all.agents.extend(next.agents);
                all.bindings.extend(next.bindings);
                next.tools
                    .into_iter()
                    .for_each(|tools| all.tools.get_or_insert_default().extend(tools));
                next.guardrails
                    .into_iter()
                    .for_each(|rules| all.guardrails.get_or_insert_default().extend(rules));
                next.prices
                    .into_iter()
                    .for_each(|prices| all.prices.get_or_insert_default().extend(prices));
                match (&all.budget, next.budget) {
                    (Some(_), Some(_)) => {
                        Err(Fault::new(1, "two documents give the company's `budget`"))
                    }
                    (None, budget) => Ok(Self { budget, ..all }),
                    (Some(_), None) => Ok(all),
                }
            })
    }
}

/// Variables by name. A number or a boolean is taken as it is spelt, and no value is an empty one.
pub type Env = BTreeMap<String, Option<String>>;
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
    pub budget: Option<Budget>,
    /// Environment variables.
    #[serde(default, deserialize_with = "or_empty")]
    pub env: Env,
    /// Environment variables, each with the name of a secret that a binding injects.
    #[serde(default, deserialize_with = "or_empty")]
    pub secrets: SecretEnv,
}

/// Variables and runtime services that agents can share.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    pub name: Name,
    /// Environment variables.
    #[serde(default, deserialize_with = "or_empty")]
    pub env: Env,
    /// Environment variables, each with the name of a secret that a binding injects.
    #[serde(default, deserialize_with = "or_empty")]
    pub secrets: SecretEnv,
    #[serde(default, deserialize_with = "or_empty")]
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
    #[serde(default, deserialize_with = "or_empty")]
    pub description: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub instructions: String,
    /// Once any skill of an agent has a manifest, a step that no rule permits is denied.
    #[serde(default, deserialize_with = "or_empty")]
    pub manifest: Vec<ManifestRule>,
    /// low, medium or high. If it is high, each of its steps that is not a read needs a person.
    pub risk: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub name: Name,
    /// Only to keep an id that policy documents already use.
    pub id: Option<Name>,
    #[serde(alias = "permissions")]
    pub policy: Option<Document>,
    pub budget: Option<Budget>,
    /// Refuse its keys and its live runs.
    #[serde(default, deserialize_with = "or_empty")]
    pub disabled: bool,
    /// The program and its arguments. No shell reads them.
    #[serde(default, deserialize_with = "or_empty")]
    pub command: Vec<String>,
    pub environment: Option<Name>,
    /// In place of a command, the coding agent that a runner starts: codex, claude, gemini or pi.
    pub client: Option<String>,
    /// For that client.
    pub model: Option<String>,
    /// The most of its runs at one time. By default, a runner starts 4.
    pub concurrency: Option<std::num::NonZeroU32>,
    /// How long each run that a runner starts may take, such as 30m. By default, an hour.
    pub timeout: Option<Name>,
    /// On Kubernetes, the image that it runs in. By default, the runner's.
    pub image: Option<String>,
    /// What its runs may download from: crates, npm, pypi, or a host or URL.
    #[serde(default, deserialize_with = "or_empty")]
    pub egress: Vec<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub skills: Vec<Name>,
    /// Its instruction bundle: each file's path and content.
    #[serde(default, deserialize_with = "or_empty")]
    pub instructions: BTreeMap<String, String>,
    /// Environment variables.
    #[serde(default, deserialize_with = "or_empty")]
    pub env: Env,
    /// Environment variables, each with the name of a secret that a binding injects.
    #[serde(default, deserialize_with = "or_empty")]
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
    #[serde(default, deserialize_with = "or_empty")]
    pub fetched: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub host: String,
    pub methods: Vec<String>,
    /// Each covers that path and those below it.
    pub paths: Vec<String>,
    /// anthropic, openai or gemini, for a host that serves that API and is not the provider's own.
    pub api: Option<Name>,
    /// The header that carries the secret. By default, the API's own, else authorization.
    pub header: Option<String>,
    /// Use http, for a private host.
    #[serde(default, deserialize_with = "or_empty")]
    pub plaintext: bool,
}

/// What a million of a model's tokens cost.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Price {
    pub model: Name,
    #[schemars(extend("type" = ["number", "string"]))]
    pub input: Name,
    #[schemars(extend("type" = ["number", "string"]))]
    pub output: Name,
    /// By default, the same as input.
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_read: Option<Name>,
    /// By default, the same as input.
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_write: Option<Name>,
    /// The prices of a call with more input than some number of tokens.
    pub long: Option<LongPrice>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LongPrice {
    pub above: u64,
    #[schemars(extend("type" = ["number", "string"]))]
    pub input: Name,
    #[schemars(extend("type" = ["number", "string"]))]
    pub output: Name,
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_read: Option<Name>,
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_write: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ManifestRule {
    /// read, write, external or modify_file.
    pub action: Name,
    /// `*` stands for any text.
    pub entity: String,
    /// allow, which is the default, confirm or deny.
    pub effect: Option<Name>,
}

/// A tool that agents may put to the step gate.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tool {
    pub name: Name,
    /// A contained run needs this in its `allowedToolClasses`.
    pub class: String,
    /// read, write, external or modify_file.
    pub action: Name,
    /// The arguments whose values skill manifests are matched against.
    #[serde(default, deserialize_with = "or_empty")]
    pub entities: Vec<String>,
    /// low, medium or high, which needs a person. By default, high for an external tool and else medium.
    pub risk: Option<Name>,
    /// What each use takes from the `toolCost` of budgets.
    #[serde(default, deserialize_with = "or_empty")]
    pub cost: u64,
    /// Doing it twice does harm, so it is granted once for each key. By default, true for an external tool.
    pub outside_effect: Option<bool>,
    /// Its result is an outsider's text, so it taints a standard run.
    #[serde(default, deserialize_with = "or_empty")]
    pub untrusted_output: bool,
    /// The argument that holds a shell command, for guardrails.
    pub shell_argument: Option<String>,
    /// The argument that holds a file's path, for guardrails.
    pub path_argument: Option<String>,
    /// A step that gives another digest of the tool's schema is denied.
    pub schema_digest: Option<String>,
}

/// One of your own guardrails. It has either a `command` or a `path`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guardrail {
    pub name: Name,
    /// allow, confirm or deny.
    pub decision: Name,
    pub reason: Option<String>,
    /// A program and the words that follow it, with `*` globs.
    pub command: Option<String>,
    /// A glob: absolute, under `~`, or relative to the workspace.
    pub path: Option<String>,
    /// With a path: read, write or, by default, both.
    #[serde(default, deserialize_with = "or_empty")]
    pub access: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Budget {
    pub lifetime: Option<Limits>,
    /// For each calendar month, in UTC.
    pub monthly: Option<Limits>,
    /// For each of its runs.
    pub per_run: Option<Limits>,
}

/// What is left out has no limit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    pub steps: Option<u64>,
    pub tokens: Option<u64>,
    pub tool_cost: Option<u64>,
    /// Such as 12.50, in the currency that you choose.
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub money: Option<Name>,
    /// The wall time of runs, such as 10h.
    pub time: Option<Name>,
}
