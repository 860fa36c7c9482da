//! The route and key for a provider's own API, or for another server that copies it.

use anyhow::{Context, Result};
use paddock_api::secrets::{ModelApi, Route};

use super::{
    ANTHROPIC_BEARER_VARIABLE, KeySource, route_below,
    variables::{Setting, Variables},
};

pub fn route(api: ModelApi, variables: Variables<'_>) -> Result<Route> {
    if let Some(url) = variables.get(api.variables().base_url) {
        return url.route();
    }
    let home = api.home().context("that is not a model API")?;
    Ok(route_below(home)?)
}

pub fn credential(api: ModelApi, variables: Variables<'_>) -> Result<KeySource> {
    let key = find_key(api, variables);
    let key = key.with_context(|| format!("{} is not set", api.variables().key))?;
    Ok(key.into())
}

/// The first of the API's usual variables that holds a key.
pub fn find_key(api: ModelApi, variables: Variables<'_>) -> Option<Setting<'_>> {
    let alternative = match api {
        ModelApi::Anthropic => ANTHROPIC_BEARER_VARIABLE,
        ModelApi::Gemini => "GOOGLE_API_KEY",
        ModelApi::Openai => "CODEX_API_KEY",
        _ => return None,
    };
    variables.first(&[api.variables().key, alternative])
}

#[cfg(test)]
mod tests {
    use crate::model_key::testing::*;

    #[test]
    fn only_anthropics_bearer_token_changes_the_header() {
        let key = key_for("claude", "ANTHROPIC_AUTH_TOKEN=t").unwrap();
        assert_eq!(key.route.header, "authorization");
        let key = key_for("claude", "ANTHROPIC_AUTH_TOKEN=t ANTHROPIC_API_KEY=k").unwrap();
        assert_eq!(key.route.header, "");
        assert_eq!(credential_of(&key), "k");
    }

    #[test]
    fn a_bad_address_is_reported_with_its_variable() {
        let error = error_for("codex", "OPENAI_API_KEY=k OPENAI_BASE_URL=ftp://a.example");
        assert!(error.contains("OPENAI_BASE_URL"), "{error}");
    }
}
