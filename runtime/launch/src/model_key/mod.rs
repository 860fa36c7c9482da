//! A model provider's key that a client brings for one run. The gateway adds it to the run's
//! calls, so the sandbox never holds it.
//!
//! Everything here comes from the variables that the agents and the providers' SDKs already read.
//! `choice` decides which API a coding agent uses. Then `direct`, `bedrock`, `vertex` or `azure`
//! finds that API's route and credential, and `headers` adds the fixed headers.

mod azure;
mod bedrock;
mod choice;
mod cloud_cli;
mod direct;
mod headers;
mod variables;
mod vertex;

use anyhow::{Result, ensure};
use paddock_agents::{CodingAgent, join_names};
use paddock_api::secrets::{Header, ModelApi, Route};
use secrecy::SecretString;

use self::variables::{Setting, Variables};
pub use self::{
    cloud_cli::{CloudCli, FoundCli},
    variables::HostEnvironment,
};

/// Anthropic's clients send the key in this variable as a bearer token.
const ANTHROPIC_BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
/// What is sent to a proxy that has the cloud's credential itself, and asks for no other.
const NO_CREDENTIAL: &str = "paddock-no-credential";

/// A key, and the requests that it is for.
pub struct ModelKey {
    pub route: Route,
    pub source: KeySource,
    /// Fixed headers that look like credentials. They are stored with the key, not in the route.
    pub sealed_headers: Vec<Header>,
}

/// Where a key's value is.
pub enum KeySource {
    /// In this process's environment. It is stored as a secret for as long as the run lasts.
    Variable {
        name: &'static str,
        value: SecretString,
    },
    /// A cloud's command-line tool prints it. It is stored too, and replaced before it expires.
    Command(CloudCli),
    /// In the stored secret with this id.
    Secret(String),
}

impl From<Setting<'_>> for KeySource {
    fn from(setting: Setting<'_>) -> Self {
        Self::Variable {
            name: setting.name,
            value: setting.value.into(),
        }
    }
}

impl ModelKey {
    /// The key for `api`, for any program. It is in the stored `secret`, or else comes from
    /// `environment`, which also has the API's address and fixed headers.
    pub fn for_api(
        api: ModelApi,
        secret: Option<String>,
        environment: &HostEnvironment,
    ) -> Result<Self> {
        Self::read(api, secret, Variables::of_any_client(environment))
    }

    /// The key for a coding agent. With no `api`, it is for the one that the agent would choose.
    pub fn for_coding_agent(
        agent: CodingAgent,
        api: Option<ModelApi>,
        secret: Option<String>,
        environment: &HostEnvironment,
    ) -> Result<Self> {
        let api = match api {
            Some(api) => api,
            None if secret.is_some() => choice::for_stored_key(agent)?,
            None => choice::from_environment(agent, environment)?,
        };
        Self::check_api(agent, api)?;
        Self::read(api, secret, Variables::of_agent(agent, environment))
    }

    /// Fails unless `agent` can use `api`, and then names the agents that can.
    pub fn check_api(agent: CodingAgent, api: ModelApi) -> Result<()> {
        let others: Vec<_> = CodingAgent::ALL
            .iter()
            .filter(|other| other.apis().contains(&api))
            .map(|other| other.name())
            .collect();
        ensure!(
            agent.apis().contains(&api),
            "{agent} does not support that API; use {}",
            join_names(&others, "or")
        );
        Ok(())
    }

    fn read(api: ModelApi, secret: Option<String>, variables: Variables<'_>) -> Result<Self> {
        let mut route = match api {
            ModelApi::Bedrock => bedrock::route(variables)?,
            ModelApi::Vertex => vertex::route(variables)?,
            ModelApi::Azure => azure::route(variables)?,
            _ => direct::route(api, variables)?,
        };
        route.set_api(api);
        let source = match (secret, api) {
            (Some(secret), _) => KeySource::Secret(secret),
            (None, ModelApi::Bedrock) => bedrock::credential(variables)?,
            (None, ModelApi::Vertex) => vertex::credential(variables),
            (None, ModelApi::Azure) => azure::credential(variables),
            (None, _) => direct::credential(api, variables)?,
        };
        if let Some(header) = source.unusual_header(api) {
            route.header = header.into();
        }

        let headers = headers::read(api, variables)?;
        route.headers = headers.plain;
        route.check()?;
        Ok(Self {
            route,
            source,
            sealed_headers: headers.sealed,
        })
    }
}

impl KeySource {
    /// The header that the key goes in, if that is not the API's usual one.
    fn unusual_header(&self, api: ModelApi) -> Option<&'static str> {
        let Self::Variable { name, .. } = self else {
            return None;
        };
        match api {
            ModelApi::Anthropic if *name == ANTHROPIC_BEARER_VARIABLE => Some("authorization"),
            ModelApi::Vertex if vertex::holds_api_key(name) => Some("x-goog-api-key"),
            _ => None,
        }
    }

    /// The credential for a proxy in front of a cloud, if `switch` says that the proxy is not to
    /// get the cloud's own.
    fn for_proxy(switch: &'static str, variables: Variables<'_>) -> Option<Self> {
        if !variables.reads_anthropics() || !variables.is_on(switch) {
            return None;
        }
        let no_credential = Setting {
            name: switch,
            value: NO_CREDENTIAL,
        };
        let token = variables.get(ANTHROPIC_BEARER_VARIABLE);
        Some(token.unwrap_or(no_credential).into())
    }
}

/// The route for model calls to `url` and every path below it.
fn route_below(url: &str) -> paddock_api::Result<Route> {
    Route::below(url, &["GET", "POST"])
}

#[cfg(test)]
mod testing {
    use secrecy::ExposeSecret;

    use super::*;

    /// Reads assignments such as `A=1 B=2`.
    pub fn environment(assignments: &str) -> HostEnvironment {
        let words = assignments.split_whitespace();
        words.map(|word| word.split_once('=').unwrap()).collect()
    }

    pub fn key_for(agent: &str, assignments: &str) -> Result<ModelKey> {
        let environment = environment(assignments);
        ModelKey::for_coding_agent(agent.parse().unwrap(), None, None, &environment)
    }

    pub fn error_for(agent: &str, assignments: &str) -> String {
        key_for(agent, assignments).err().unwrap().to_string()
    }

    /// The key's value, or the program that prints it.
    pub fn credential_of(key: &ModelKey) -> &str {
        match &key.source {
            KeySource::Variable { value, .. } => value.expose_secret(),
            KeySource::Command(cli) => cli.program,
            KeySource::Secret(id) => id,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{testing::*, *};

    #[test]
    fn an_api_that_the_agent_lacks_is_refused() {
        let error = ModelKey::check_api("codex".parse().unwrap(), ModelApi::Gemini).unwrap_err();
        let expected = "codex does not support that API; use gemini";
        assert!(error.to_string().starts_with(expected));
    }

    #[test]
    fn a_stored_key_for_a_cloud_takes_only_its_route_from_the_environment() {
        let environment = environment("AWS_REGION=eu-west-3 AWS_BEARER_TOKEN_BEDROCK=other");
        let key = ModelKey::for_api(ModelApi::Bedrock, Some("id".into()), &environment).unwrap();
        assert_eq!(credential_of(&key), "id");
        assert_eq!(key.route.aws_region(), Some("eu-west-3"));
    }
}
