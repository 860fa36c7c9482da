//! The format of the file that `paddock apply` takes.
//!
//! The doc comments of these types are also the descriptions in the JSON Schema, so they are
//! written for the people who write the file.

use std::collections::BTreeMap;

use paddock_guardrails::GuardrailRule;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::{
    Document, FileError, build_keys::DeclaredService, located::Located, read, translate::catalog,
};

/// Returns the JSON Schema of a file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(File).into()
}

/// The configuration that `paddock apply` sets. Each entry replaces the existing one of the same
/// name. Anything that the file does not name is left as it is.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// The location of this schema, for editors. Paddock ignores it.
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
    #[serde(rename = "modelFeatures")]
    pub(crate) model_features: Option<Vec<ModelFeature>>,
    /// The budget of the whole company.
    pub(crate) budget: Option<Budget>,
}

/// Treats a key that has no value as if it had been left out.
pub(crate) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl File {
    /// Parses YAML or JSON. Several YAML documents are merged into one file.
    pub fn parse(text: &str) -> Result<Self, FileError> {
        let mut file = Self::default();
        for document in read(text)? {
            file.merge(document)?;
        }
        Ok(file)
    }

    /// Returns the file's guardrails, for checking commands without a server.
    pub fn guardrails(&self) -> Result<Vec<GuardrailRule>, FileError> {
        let mut rules = Vec::new();
        for declared in self.guardrails.iter().flatten() {
            rules.push(GuardrailRule::from(&catalog::guardrail(declared)?));
        }
        Ok(rules)
    }

    fn merge(&mut self, other: Self) -> Result<(), FileError> {
        self.projects.extend(other.projects);
        self.environments.extend(other.environments);
        self.skills.extend(other.skills);
        self.agents.extend(other.agents);
        self.bindings.extend(other.bindings);
        if let Some(tools) = other.tools {
            self.tools.get_or_insert_default().extend(tools);
        }
        if let Some(guardrails) = other.guardrails {
            self.guardrails.get_or_insert_default().extend(guardrails);
        }
        if let Some(prices) = other.prices {
            self.prices.get_or_insert_default().extend(prices);
        }
        if let Some(features) = other.model_features {
            self.model_features.get_or_insert_default().extend(features);
        }
        if let Some(budget) = other.budget {
            if self.budget.is_some() {
                let problem = "two documents give the company's `budget`";
                return Err(FileError::new(1, problem));
            }
            self.budget = Some(budget);
        }
        Ok(())
    }
}

/// Environment variables by name. A number or a boolean is used as written, and a missing value is
/// an empty string.
pub type Env = BTreeMap<String, Option<String>>;
/// Environment variables by name, each with the name of its secret. A variable that a binding in
/// the same file injects need not be listed.
pub type SecretEnv = BTreeMap<String, Located>;

/// A group of issues with a shared policy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: Located,
    /// A fixed id. Set it only if existing policy documents already refer to that id.
    pub id: Option<Located>,
    #[serde(alias = "executionWorkspacePolicy")]
    pub policy: Option<Document>,
    pub budget: Option<Budget>,
    /// Where the runs on its issues may download from, besides their agent's `egress`.
    #[serde(default, deserialize_with = "or_empty")]
    pub egress: Vec<String>,
    /// A shell script that sets the repository up. With `inputs` and `registries`, it replaces that
    /// of the repository's `.paddock.yaml`.
    pub setup: Option<Located>,
    /// The files whose change makes `setup` run again. The default is the known manifests and
    /// lockfiles.
    #[serde(default, deserialize_with = "or_empty")]
    pub inputs: Vec<Located>,
    /// The public registries that `setup` may download from, such as npm.
    #[serde(default, deserialize_with = "or_empty")]
    pub registries: Vec<Located>,
    /// The shell command that runs the repository's tests.
    pub test: Option<Located>,
    /// The servers that start in the sandbox before the agent does.
    #[serde(default, deserialize_with = "or_empty")]
    pub services: Vec<DeclaredService>,
    /// Environment variables.
    #[serde(default, deserialize_with = "or_empty")]
    pub env: Env,
    /// Environment variables whose values are secrets, as `VARIABLE: secret-name`. Each needs a
    /// binding that injects that secret.
    #[serde(default, deserialize_with = "or_empty")]
    pub secrets: SecretEnv,
}

/// A set of environment variables and runtime services that several agents can share.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    pub name: Located,
    /// Environment variables.
    #[serde(default, deserialize_with = "or_empty")]
    pub env: Env,
    /// Environment variables whose values are secrets, as `VARIABLE: secret-name`. Each needs a
    /// binding that injects that secret.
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
    /// The program and its arguments. They are not passed through a shell.
    pub command: Vec<String>,
}

/// Instructions and permissions that are given to each agent that lists this skill.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skill {
    pub name: Located,
    #[serde(default, deserialize_with = "or_empty")]
    pub description: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub instructions: String,
    /// The steps that this skill permits. If any of an agent's skills has a manifest, the agent is
    /// denied every step that no rule permits.
    #[serde(default, deserialize_with = "or_empty")]
    pub manifest: Vec<ManifestRule>,
    /// low, medium or high. If it is high, a person must approve each of the skill's steps except
    /// reads.
    pub risk: Option<Located>,
}

/// An identity that runs act as, and how a runner starts it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub name: Located,
    /// A fixed id. Set it only if existing policy documents already refer to that id.
    pub id: Option<Located>,
    #[serde(alias = "permissions")]
    pub policy: Option<Document>,
    pub budget: Option<Budget>,
    /// Refuse all calls from this agent's keys and from its live runs.
    #[serde(default, deserialize_with = "or_empty")]
    pub disabled: bool,
    /// The program and its arguments. They are not passed through a shell.
    #[serde(default, deserialize_with = "or_empty")]
    pub command: Vec<String>,
    pub environment: Option<Located>,
    /// The coding agent that a runner starts instead of `command`: codex, claude, gemini or pi.
    pub client: Option<String>,
    /// The model that the coding agent uses.
    pub model: Option<String>,
    /// How many of this agent's runs may be running at once. The default is 4.
    pub concurrency: Option<std::num::NonZeroU32>,
    /// The time limit of each run that a runner starts, such as 30m. The default is one hour.
    pub timeout: Option<Located>,
    /// The container image that the agent runs in on Kubernetes. The default is the runner's image.
    pub image: Option<String>,
    /// Where the agent's runs may download from: crates, go, maven, npm, pypi, or a host or URL.
    #[serde(default, deserialize_with = "or_empty")]
    pub egress: Vec<String>,
    /// A shell script that sets the repository up. With `inputs` and `registries`, it replaces that
    /// of the project, and of the repository's `.paddock.yaml`.
    pub setup: Option<Located>,
    /// The files whose change makes `setup` run again. The default is the known manifests and
    /// lockfiles.
    #[serde(default, deserialize_with = "or_empty")]
    pub inputs: Vec<Located>,
    /// The public registries that `setup` may download from, such as npm.
    #[serde(default, deserialize_with = "or_empty")]
    pub registries: Vec<Located>,
    /// The shell command that runs the repository's tests.
    pub test: Option<Located>,
    /// The servers that start in the sandbox before the agent does.
    #[serde(default, deserialize_with = "or_empty")]
    pub services: Vec<DeclaredService>,
    #[serde(default, deserialize_with = "or_empty")]
    pub skills: Vec<Located>,
    /// The agent's instruction files, as `path: content`.
    #[serde(default, deserialize_with = "or_empty")]
    pub instructions: BTreeMap<String, String>,
    /// Environment variables.
    #[serde(default, deserialize_with = "or_empty")]
    pub env: Env,
    /// Environment variables whose values are secrets, as `VARIABLE: secret-name`. Each needs a
    /// binding that injects that secret.
    #[serde(default, deserialize_with = "or_empty")]
    pub secrets: SecretEnv,
}

/// Lets one agent, project or environment use one secret. Give exactly one of `route`, `env` and
/// `fetched` to say how.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    pub name: Located,
    /// A fixed id. Set it only if existing policy documents already refer to that id.
    pub id: Option<Located>,
    /// The name of a secret that was stored with `paddock secret create`. A secret's value never
    /// goes in this file.
    pub secret: Located,
    /// The version of the secret to use. The default is always the latest.
    pub version: Option<std::num::NonZeroU32>,
    pub agent: Option<Located>,
    pub project: Option<Located>,
    pub environment: Option<Located>,
    /// Brokers the secret: the gateway adds it to the requests that match, and the agent never sees
    /// it.
    pub route: Option<Route>,
    /// Injects the secret as this environment variable.
    pub env: Option<String>,
    /// Lets standard runs fetch the secret.
    #[serde(default, deserialize_with = "or_empty")]
    pub fetched: bool,
}

/// The HTTP requests to which the gateway adds a brokered secret.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Route {
    pub host: String,
    pub methods: Vec<String>,
    /// The URL paths to allow. Each also allows every path below it.
    pub paths: Vec<String>,
    /// The model API that the host serves: anthropic, openai, gemini, bedrock, vertex or azure. It
    /// is not needed for a provider's own host.
    pub api: Option<Located>,
    /// The header that carries the secret. The default is the model API's usual header, or else
    /// `authorization`.
    pub header: Option<String>,
    /// Connect without TLS. This is allowed only for a private host.
    #[serde(default, deserialize_with = "or_empty")]
    pub plaintext: bool,
    /// Headers that the gateway sets on every request. Their values are not kept secret.
    #[serde(default, deserialize_with = "or_empty")]
    pub headers: BTreeMap<String, Located>,
    /// For Bedrock: the region that requests are signed for. The default is the one in `host`.
    pub region: Option<String>,
    /// For Azure OpenAI: the `api-version` of a request that names none.
    pub api_version: Option<Located>,
}

/// A field or a type of model requests that the gateway does not know, and is to pass on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelFeature {
    /// The name, as the gateway's refusal spells it.
    pub name: Located,
    /// Why it is harmless.
    pub reason: String,
}

/// The price of a model, per million tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Price {
    pub model: Located,
    /// The model costs nothing, as a local one does. Give either this, or `input` and `output`.
    #[serde(default, deserialize_with = "or_empty")]
    pub free: bool,
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub input: Option<Located>,
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub output: Option<Located>,
    /// The default is the price of input.
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_read: Option<Located>,
    /// The default is the price of input.
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_write: Option<Located>,
    /// Other prices for calls with a long input.
    pub long: Option<LongPrice>,
    /// The most input tokens that the model reads, which bounds what a document can cost.
    pub context_window: Option<std::num::NonZeroU64>,
}

/// The prices of a call whose input is longer than `above`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LongPrice {
    /// A number of input tokens.
    pub above: u64,
    #[schemars(extend("type" = ["number", "string"]))]
    pub input: Located,
    #[schemars(extend("type" = ["number", "string"]))]
    pub output: Located,
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_read: Option<Located>,
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub cache_write: Option<Located>,
}

/// Says whether a skill may take one kind of action on the things that match a pattern.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ManifestRule {
    /// read, write, external or modify_file.
    pub action: Located,
    /// A pattern for the values of a tool's `entities` arguments. `*` matches any text.
    pub entity: String,
    /// allow, confirm or deny. The default is allow.
    pub effect: Option<Located>,
}

/// A tool that agents may call, if the step gate allows the call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tool {
    pub name: Located,
    /// The tool's class. A contained run may use the tool only if its `allowedToolClasses` lists
    /// this class.
    pub class: String,
    /// read, write, external or modify_file.
    pub action: Located,
    /// The names of the arguments whose values are matched against skill manifests.
    #[serde(default, deserialize_with = "or_empty")]
    pub entities: Vec<String>,
    /// low, medium or high. A person must approve each call of a high-risk tool. The default is
    /// high for an external tool, and medium for any other.
    pub risk: Option<Located>,
    /// How much each call counts against the `toolCost` limit of a budget.
    #[serde(default, deserialize_with = "or_empty")]
    pub cost: u64,
    /// Whether repeating a call would do harm. If so, it is granted only once for each idempotency
    /// key. The default is true for an external tool.
    pub outside_effect: Option<bool>,
    /// Whether the tool returns text that an outsider wrote. If so, calling it taints a standard
    /// run.
    #[serde(default, deserialize_with = "or_empty")]
    pub untrusted_output: bool,
    /// The name of the argument that holds a shell command, which the guardrails then check.
    pub shell_argument: Option<String>,
    /// The name of the argument that holds a file's path, which the guardrails then check.
    pub path_argument: Option<String>,
    /// The expected digest of the tool's schema. A step that reports a different digest is denied.
    pub schema_digest: Option<String>,
}

/// A guardrail of your own. Give either `command` or `path`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guardrail {
    pub name: Located,
    /// allow, confirm or deny.
    pub decision: Located,
    pub reason: Option<String>,
    /// The command to match: a program and the words after it. `*` is a wildcard.
    pub command: Option<String>,
    /// The files to match, as a glob that is absolute, starts with `~`, or is relative to the
    /// workspace.
    pub path: Option<String>,
    /// The kinds of access to `path` that match: read, write or both. The default is both.
    #[serde(default, deserialize_with = "or_empty")]
    pub access: Vec<String>,
}

/// Limits on what a company, project or agent may spend.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Budget {
    /// The limits on the total, which never resets.
    pub lifetime: Option<Limits>,
    /// The limits for each calendar month, in UTC.
    pub monthly: Option<Limits>,
    /// The limits for each single run.
    pub per_run: Option<Limits>,
}

/// The most that may be spent. Anything that is left out is unlimited.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    pub steps: Option<u64>,
    pub tokens: Option<u64>,
    pub tool_cost: Option<u64>,
    /// An amount such as 12.50, in the same currency as your prices.
    #[schemars(extend("type" = ["number", "string", "null"]))]
    pub money: Option<Located>,
    /// The wall-clock time of runs, such as 10h.
    pub time: Option<Located>,
}
