//! A model provider's key that a client brings for one run. The gateway adds it to the run's
//! calls, so the sandbox never holds it.

use anyhow::{Context, Result, bail, ensure};
use paddock_agents::{CodingAgent, join_names};
use paddock_api::secrets::{ModelApi, Route};
use secrecy::SecretString;

/// Anthropic takes the key in this variable as a bearer token, and not in its own header.
const ANTHROPIC_BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

/// A key, and the requests that it is for.
pub struct ModelKey {
    pub route: Route,
    pub source: KeySource,
}

/// Where a key's value is.
pub enum KeySource {
    /// Here. It is stored as a secret for as long as the run lasts.
    Value(SecretString),
    /// In the stored secret with this id.
    Secret(String),
}

impl ModelKey {
    /// The key for `api` in the stored `secret`, or else in this process's environment. The
    /// environment may also give the API another base URL.
    pub fn for_api(api: ModelApi, secret: Option<String>) -> Result<Self> {
        let (usual_variable, url_variable) = api.variables();
        let url = variable(url_variable).unwrap_or_else(|| api.home().into());
        let mut route =
            Route::below(&url, &["GET", "POST"]).map_err(|error| error.about(url_variable))?;
        route.set_api(api);
        if let Some(secret) = secret {
            let source = KeySource::Secret(secret);
            return Ok(Self { route, source });
        }

        let name = key_variable(api).unwrap_or(usual_variable);
        let value = variable(name).with_context(|| format!("{name} is not set"))?;
        if name == ANTHROPIC_BEARER_VARIABLE {
            route.header = "authorization".into();
        }
        let source = KeySource::Value(value.into());
        Ok(Self { route, source })
    }

    /// The key for a coding agent. With no `api`, it is for the agent's only one, or else for the
    /// first whose key is in the environment.
    pub fn for_coding_agent(
        agent: CodingAgent,
        api: Option<ModelApi>,
        secret: Option<String>,
    ) -> Result<Self> {
        let api = match (api, &secret, agent.apis()) {
            (Some(api), ..) => {
                Self::check_api(agent, api)?;
                api
            }
            (None, Some(_), [only]) => *only,
            (None, Some(_), _) => bail!("say with --provider whose key that is"),
            (None, None, apis) => *apis
                .iter()
                .find(|api| key_variable(**api).is_some())
                .with_context(|| missing_key_message(agent))?,
        };
        Self::for_api(api, secret)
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
}

/// The first of the API's usual variables that holds a key in this process's environment.
pub fn key_variable(api: ModelApi) -> Option<&'static str> {
    let (usual, _) = api.variables();
    let alternative = match api {
        ModelApi::Anthropic => ANTHROPIC_BEARER_VARIABLE,
        ModelApi::Gemini => "GOOGLE_API_KEY",
        ModelApi::Openai | ModelApi::Unspecified => "CODEX_API_KEY",
    };
    [usual, alternative]
        .into_iter()
        .find(|name| variable(name).is_some())
}

/// Says which variable to set for a coding agent that has no key.
pub fn missing_key_message(agent: CodingAgent) -> String {
    let mut names = Vec::new();
    for api in agent.apis() {
        let (key_variable, _) = api.variables();
        names.push(key_variable);
    }
    let mut message = format!("{agent} needs an API key in {}", names.join(" or "));
    if agent.has_login() {
        message += ", since its own login cannot be kept outside the sandbox";
    }
    message
}

/// An environment variable's value, trimmed. A blank one counts as not set.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored_key_for(agent: &str, api: Option<ModelApi>) -> Result<ModelApi, String> {
        match ModelKey::for_coding_agent(agent.parse().unwrap(), api, Some("id".into())) {
            Ok(key) => Ok(key.route.api()),
            Err(error) => Err(error.to_string()),
        }
    }

    #[test]
    fn a_stored_key_needs_an_api_only_if_the_agent_has_several() {
        assert_eq!(stored_key_for("codex", None), Ok(ModelApi::Openai));
        assert!(
            stored_key_for("pi", None)
                .unwrap_err()
                .contains("--provider")
        );
        let chosen = stored_key_for("pi", Some(ModelApi::Gemini));
        assert_eq!(chosen, Ok(ModelApi::Gemini));
    }

    #[test]
    fn an_api_that_the_agent_lacks_is_refused() {
        let error = stored_key_for("codex", Some(ModelApi::Gemini)).unwrap_err();
        assert!(error.starts_with("codex does not support that API; use gemini"));
    }
}
