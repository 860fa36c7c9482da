//! The route and credential for Amazon Bedrock.

use anyhow::{Context, Result};
use paddock_api::secrets::Route;
use serde_json::json;

use super::{
    CloudCli, KeySource, route_below,
    variables::{Names, Variables},
};

const API_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
const ACCESS_KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const BASE_URL: Names = Names {
    anthropic: &[
        "ANTHROPIC_BEDROCK_BASE_URL",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    ],
    native: &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
};
const CLI: CloudCli = CloudCli {
    program: "aws",
    arguments: &["configure", "export-credentials", "--format", "process"],
    alternative: "AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
};

/// Whether the environment names an AWS identity.
pub fn is_configured(variables: Variables<'_>) -> bool {
    let identity = variables.first(&[API_KEY, "AWS_PROFILE", ACCESS_KEY_ID]);
    identity.is_some()
}

pub fn route(variables: Variables<'_>) -> Result<Route> {
    let Some(url) = variables.find(&BASE_URL) else {
        let host = format!("bedrock-runtime.{}.amazonaws.com", region(variables)?);
        return Ok(route_below(&host)?);
    };
    let mut route = url.route()?;
    // A host that names a region accepts no signature for another.
    if route.aws_region().is_none() {
        route.region = region(variables)?.into();
    }
    Ok(route)
}

fn region(variables: Variables<'_>) -> Result<&str> {
    let region = variables.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let region = region.context("Bedrock needs a region; set AWS_REGION")?;
    region.word()
}

pub fn credential(variables: Variables<'_>) -> Result<KeySource> {
    if let Some(key) = variables.get(API_KEY) {
        return Ok(key.into());
    }
    if let Some(source) = KeySource::for_proxy("CLAUDE_CODE_SKIP_BEDROCK_AUTH", variables) {
        return Ok(source);
    }
    let Some(id) = variables.get(ACCESS_KEY_ID) else {
        return Ok(KeySource::Command(CLI));
    };
    let secret = variables
        .get("AWS_SECRET_ACCESS_KEY")
        .context("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not")?;
    let mut keys = json!({"AccessKeyId": id.value, "SecretAccessKey": secret.value});
    if let Some(token) = variables.get("AWS_SESSION_TOKEN") {
        keys["SessionToken"] = token.value.into();
    }
    Ok(KeySource::Variable {
        name: id.name,
        value: keys.to_string().into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{ModelKey, model_key::testing::*};

    const SWITCH: &str = "CLAUDE_CODE_USE_BEDROCK=1";

    fn key_with(assignments: &str) -> ModelKey {
        let assignments = format!("{SWITCH} AWS_REGION=eu-west-3 {assignments}");
        key_for("claude", &assignments).unwrap()
    }

    #[test]
    fn the_region_is_required_and_cannot_change_the_domain() {
        let host = key_with("").route.host;
        assert_eq!(host, "bedrock-runtime.eu-west-3.amazonaws.com");
        assert!(error_for("claude", SWITCH).ends_with("set AWS_REGION"));
        let misspelt = format!("{SWITCH} AWS_REGION=a.example/");
        assert!(error_for("claude", &misspelt).starts_with("AWS_REGION must"));
    }

    #[test]
    fn a_hosts_own_region_wins() {
        let proxy = key_with("ANTHROPIC_BEDROCK_BASE_URL=https://llm.example/aws");
        assert_eq!(proxy.route.aws_region(), Some("eu-west-3"));
        let other = key_with("ANTHROPIC_BEDROCK_BASE_URL=bedrock-runtime.us-west-2.amazonaws.com");
        assert_eq!(other.route.aws_region(), Some("us-west-2"));
    }

    #[test]
    fn an_api_key_wins_over_access_keys_and_those_over_the_command() {
        let keys = "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=s AWS_SESSION_TOKEN=t";
        let with_api_key = key_with(&format!("{keys} AWS_BEARER_TOKEN_BEDROCK=k"));
        assert_eq!(credential_of(&with_api_key), "k");

        let stored: Value = serde_json::from_str(credential_of(&key_with(keys))).unwrap();
        let expected = json!({"AccessKeyId": "a", "SecretAccessKey": "s", "SessionToken": "t"});
        assert_eq!(stored, expected);
        assert_eq!(credential_of(&key_with("AWS_PROFILE=p")), "aws");
    }

    #[test]
    fn a_proxy_that_signs_gets_no_aws_keys() {
        let key = key_with(
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH=1 ANTHROPIC_AUTH_TOKEN=t \
             AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=s",
        );
        assert_eq!(credential_of(&key), "t");
    }
}
