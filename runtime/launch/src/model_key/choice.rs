//! Decides which API a coding agent uses, when the person has not said.

use anyhow::{Context, Result, bail, ensure};
use paddock_agents::CodingAgent;
use paddock_api::secrets::ModelApi;

use super::{HostEnvironment, azure, bedrock, direct, variables::Variables, vertex};

/// The API of a stored key: the agent's only one that is not a cloud. No variable changes that,
/// because it would send the key to somebody who did not issue it.
pub fn for_stored_key(agent: CodingAgent) -> Result<ModelApi> {
    match direct_apis(agent).as_slice() {
        [only] => Ok(*only),
        _ => bail!("say with --provider whose key that is"),
    }
}

/// The cloud whose switch is on, or else the first of the agent's APIs that has its variables set.
pub fn from_environment(agent: CodingAgent, environment: &HostEnvironment) -> Result<ModelApi> {
    let variables = Variables::of_agent(agent, environment);
    let switches = agent.clouds().switches;
    let mut switched_on = switches
        .iter()
        .filter(|switch| variables.is_on(switch.variable));
    if let Some(switch) = switched_on.next() {
        ensure!(
            switched_on.next().is_none(),
            "more than one cloud is switched on for {agent}; choose one with --provider"
        );
        return Ok(switch.api);
    }

    let needs_switch = |api| switches.iter().any(|switch| switch.api == api);
    let mut apis = agent.apis().iter().copied();
    apis.find(|api| !needs_switch(*api) && is_configured(*api, variables))
        .with_context(|| missing_key_message(agent))
}

fn is_configured(api: ModelApi, variables: Variables<'_>) -> bool {
    match api {
        ModelApi::Bedrock => bedrock::is_configured(variables),
        ModelApi::Vertex => vertex::is_configured(variables),
        ModelApi::Azure => azure::is_configured(variables),
        _ => direct::find_key(api, variables).is_some(),
    }
}

fn direct_apis(agent: CodingAgent) -> Vec<ModelApi> {
    let apis = agent.apis().iter().copied();
    apis.filter(|api| !api.is_cloud()).collect()
}

fn missing_key_message(agent: CodingAgent) -> String {
    let mut names = Vec::new();
    for api in direct_apis(agent) {
        names.push(api.variables().key);
    }
    let mut message = format!("{agent} needs an API key in {}", names.join(" or "));
    if agent.has_login() {
        message += ", since its own login is not brokered";
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model_key::testing::environment;

    fn chosen(agent: &str, assignments: &str) -> Option<ModelApi> {
        from_environment(agent.parse().unwrap(), &environment(assignments)).ok()
    }

    #[test]
    fn a_stored_key_needs_an_api_only_if_the_agent_has_several_providers() {
        let api_of = |agent: &str| for_stored_key(agent.parse().unwrap());
        assert_eq!(api_of("codex").unwrap(), ModelApi::Openai);
        assert_eq!(api_of("claude").unwrap(), ModelApi::Anthropic);
        assert!(api_of("pi").unwrap_err().to_string().contains("--provider"));
    }

    #[test]
    fn a_switch_wins_over_a_key_unless_it_is_off() {
        let on = "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=1";
        assert_eq!(chosen("claude", on), Some(ModelApi::Bedrock));
        let off = "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=0";
        assert_eq!(chosen("claude", off), Some(ModelApi::Anthropic));
        let vertex = "GEMINI_API_KEY=k GOOGLE_GENAI_USE_VERTEXAI=True";
        assert_eq!(chosen("gemini", vertex), Some(ModelApi::Vertex));
    }

    #[test]
    fn two_switches_are_refused() {
        let both = "CLAUDE_CODE_USE_BEDROCK=1 CLAUDE_CODE_USE_VERTEX=1";
        assert_eq!(chosen("claude", both), None);
    }

    #[test]
    fn a_switch_is_only_for_its_own_agent() {
        let claudes = "OPENAI_API_KEY=k CLAUDE_CODE_USE_BEDROCK=1";
        assert_eq!(chosen("pi", claudes), Some(ModelApi::Openai));
    }

    #[test]
    fn a_cloud_that_has_a_switch_is_never_chosen_without_it() {
        assert_eq!(chosen("claude", "AWS_BEARER_TOKEN_BEDROCK=k"), None);
        assert_eq!(chosen("gemini", "GOOGLE_CLOUD_LOCATION=global"), None);
    }

    #[test]
    fn a_providers_key_wins_over_a_clouds_variables() {
        let clouds = "AWS_PROFILE=p GOOGLE_CLOUD_LOCATION=global AZURE_OPENAI_RESOURCE_NAME=r";
        for agent in CodingAgent::ALL {
            for api in direct_apis(*agent) {
                let assignments = format!("{clouds} {}=k", api.variables().key);
                assert_eq!(chosen(agent.name(), &assignments), Some(api));
            }
        }
        assert_eq!(chosen("codex", clouds), Some(ModelApi::Azure));
        assert_eq!(chosen("pi", "AWS_PROFILE=p"), Some(ModelApi::Bedrock));
    }
}
