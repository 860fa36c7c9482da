//! The route and credential for Azure OpenAI.

use anyhow::{Context, Result};
use paddock_api::secrets::Route;

use super::{
    CloudCli, KeySource, route_below,
    variables::{Setting, Variables},
};

const URLS: [&str; 2] = ["AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT"];
const RESOURCE_NAME: &str = "AZURE_OPENAI_RESOURCE_NAME";
const CLI: CloudCli = CloudCli {
    program: "az",
    arguments: &[
        "account",
        "get-access-token",
        "--resource",
        "https://cognitiveservices.azure.com",
        "--output",
        "json",
    ],
    alternative: "AZURE_OPENAI_API_KEY",
};

/// Whether the environment has a resource's address or credential.
pub fn is_configured(variables: Variables<'_>) -> bool {
    variables.first(&URLS).is_some()
        || variables.get(RESOURCE_NAME).is_some()
        || find_key(variables).is_some()
}

/// A route for everything below the resource's `/openai`.
pub fn route(variables: Variables<'_>) -> Result<Route> {
    let mut route = match variables.first(&URLS) {
        Some(url) => url.route()?,
        None => {
            let resource = variables.get(RESOURCE_NAME);
            let resource = resource.context("Azure needs an address; set AZURE_OPENAI_ENDPOINT")?;
            route_below(&format!("{}.openai.azure.com", resource.word()?))?
        }
    };
    for path in &mut route.paths {
        *path = api_root(path);
    }
    if let Some(version) = variables.first(&["AZURE_OPENAI_API_VERSION", "OPENAI_API_VERSION"]) {
        route.api_version = version.word()?.into();
    }
    Ok(route)
}

/// Cuts `path` after its last segment `openai`, or adds that segment.
fn api_root(path: &str) -> String {
    let directory = format!("{}/", path.trim_end_matches('/'));
    match directory.rsplit_once("/openai/") {
        Some((prefix, _)) => format!("{prefix}/openai"),
        None => format!("{directory}openai"),
    }
}

pub fn credential(variables: Variables<'_>) -> KeySource {
    match find_key(variables) {
        Some(key) => key.into(),
        None => KeySource::Command(CLI),
    }
}

fn find_key(variables: Variables<'_>) -> Option<Setting<'_>> {
    variables.first(&["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
}

#[cfg(test)]
mod tests {
    use crate::model_key::testing::*;

    #[test]
    fn every_spelling_of_a_resource_gives_one_route() {
        for address in [
            "AZURE_OPENAI_RESOURCE_NAME=acme",
            "AZURE_OPENAI_ENDPOINT=https://acme.openai.azure.com/",
            "AZURE_OPENAI_BASE_URL=https://acme.openai.azure.com/openai",
            "AZURE_OPENAI_BASE_URL=https://acme.openai.azure.com/openai/v1/",
        ] {
            let key = key_for("codex", address).unwrap();
            assert_eq!(key.route.host, "acme.openai.azure.com", "{address}");
            assert_eq!(key.route.paths, ["/openai"], "{address}");
            assert_eq!(credential_of(&key), "az");
        }
    }

    #[test]
    fn a_proxys_path_and_the_version_are_kept() {
        let assignments = "AZURE_OPENAI_ENDPOINT=llm.example/team OPENAI_API_VERSION=2024-10-21";
        let route = key_for("codex", assignments).unwrap().route;
        assert_eq!(route.paths, ["/team/openai"]);
        assert_eq!(route.api_version, "2024-10-21");
    }

    #[test]
    fn a_key_needs_an_address() {
        let error = error_for("codex", "AZURE_OPENAI_API_KEY=k");
        assert!(error.ends_with("set AZURE_OPENAI_ENDPOINT"), "{error}");
    }
}
