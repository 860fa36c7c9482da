//! The route and credential for Vertex AI.

use anyhow::{Result, ensure};
use paddock_api::secrets::Route;

use super::{
    CloudCli, KeySource, route_below,
    variables::{Names, Setting, Variables},
};

const API_KEY: &str = "GOOGLE_CLOUD_API_KEY";
/// It holds a key for the Gemini API, unless `GOOGLE_GENAI_USE_VERTEXAI` is on.
const SHARED_API_KEY: &str = "GOOGLE_API_KEY";
const PROJECT: Names = Names {
    anthropic: &[
        "ANTHROPIC_VERTEX_PROJECT_ID",
        "GOOGLE_CLOUD_PROJECT",
        "GCLOUD_PROJECT",
    ],
    native: &[
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_PROJECT_ID",
        "GCLOUD_PROJECT",
    ],
};
const LOCATION: Names = Names {
    anthropic: &["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"],
    native: &["GOOGLE_CLOUD_LOCATION"],
};
const BASE_URL: Names = Names {
    anthropic: &["ANTHROPIC_VERTEX_BASE_URL"],
    native: &["GOOGLE_VERTEX_BASE_URL"],
};
/// Anthropic's SDK calls the first of these, and Google's the second.
const VERSIONS: [&str; 2] = ["/v1", "/v1beta1"];
const CLI: CloudCli = CloudCli {
    program: "gcloud",
    arguments: &["auth", "application-default", "print-access-token"],
    alternative: "CLOUDSDK_AUTH_ACCESS_TOKEN",
};

/// Whether the environment has a variable that is only for Vertex AI. A project is not enough,
/// because every Google Cloud tool reads that.
pub fn is_configured(variables: Variables<'_>) -> bool {
    variables.get(API_KEY).is_some() || variables.find(&LOCATION).is_some()
}

/// A route that covers one location of one project, although the credential may reach others.
pub fn route(variables: Variables<'_>) -> Result<Route> {
    let project = project_id(variables.require(&PROJECT, "Vertex AI needs a project")?)?;
    let location = variables.require(&LOCATION, "Vertex AI needs a location")?;
    let location = location.word()?;
    let mut route = match variables.find(&BASE_URL) {
        Some(url) => url.route()?,
        None => route_below(&host_of(location))?,
    };

    let given_path = route.paths.pop().unwrap_or_default();
    let prefix = without_version(&given_path);
    for version in VERSIONS {
        let path = format!("{prefix}{version}/projects/{project}/locations/{location}");
        route.paths.push(path);
    }
    Ok(route)
}

/// Checks a project's id. An old one may start with its organization's domain and a colon.
fn project_id(setting: Setting<'_>) -> Result<&str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte);
    ensure!(
        setting.value.bytes().all(is_plain),
        "{} must hold a project's id or number",
        setting.name
    );
    Ok(setting.value)
}

fn host_of(location: &str) -> String {
    match location {
        "global" => "aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
        _ => format!("{location}-aiplatform.googleapis.com"),
    }
}

fn without_version(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    let shortened = VERSIONS
        .iter()
        .find_map(|version| path.strip_suffix(version));
    shortened.unwrap_or(path)
}

pub fn credential(variables: Variables<'_>) -> KeySource {
    if let Some(key) = api_key(variables) {
        return key.into();
    }
    if let Some(source) = KeySource::for_proxy("CLAUDE_CODE_SKIP_VERTEX_AUTH", variables) {
        return source;
    }
    match variables.get(CLI.alternative) {
        Some(token) => token.into(),
        None => KeySource::Command(CLI),
    }
}

/// Only Google's own models accept an API key.
fn api_key(variables: Variables<'_>) -> Option<Setting<'_>> {
    if !variables.reads_native() {
        return None;
    }
    if variables.is_on("GOOGLE_GENAI_USE_VERTEXAI") {
        return variables.first(&[API_KEY, SHARED_API_KEY]);
    }
    variables.get(API_KEY)
}

/// Whether the variable `name` holds an API key, and not an access token.
pub fn holds_api_key(name: &str) -> bool {
    [API_KEY, SHARED_API_KEY].contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model_key::testing::*;

    const BOTH_AGENTS: &str = "\
        CLAUDE_CODE_USE_VERTEX=1 ANTHROPIC_VERTEX_PROJECT_ID=a CLOUD_ML_REGION=us-east5 \
        GOOGLE_GENAI_USE_VERTEXAI=true GOOGLE_CLOUD_PROJECT=g GOOGLE_CLOUD_LOCATION=global";

    #[test]
    fn each_agent_gets_the_project_in_its_own_variables() {
        let claude = key_for("claude", BOTH_AGENTS).unwrap().route;
        assert_eq!(claude.host, "us-east5-aiplatform.googleapis.com");
        assert_eq!(claude.paths[0], "/v1/projects/a/locations/us-east5");

        let gemini = key_for("gemini", BOTH_AGENTS).unwrap().route;
        assert_eq!(gemini.host, "aiplatform.googleapis.com");
        assert_eq!(gemini.paths[1], "/v1beta1/projects/g/locations/global");
        assert_eq!(host_of("eu"), "aiplatform.eu.rep.googleapis.com");
    }

    #[test]
    fn a_missing_setting_is_named_as_the_agent_names_it() {
        let error = error_for("claude", "CLAUDE_CODE_USE_VERTEX=1");
        assert!(error.ends_with("set ANTHROPIC_VERTEX_PROJECT_ID"));
        let error = error_for(
            "gemini",
            "GOOGLE_GENAI_USE_VERTEXAI=1 GOOGLE_CLOUD_PROJECT=g",
        );
        assert!(error.ends_with("set GOOGLE_CLOUD_LOCATION"));
    }

    #[test]
    fn a_proxys_path_is_kept_with_or_without_its_version() {
        for url in ["llm.example/gcp", "llm.example/gcp/v1/"] {
            let assignments = format!("{BOTH_AGENTS} ANTHROPIC_VERTEX_BASE_URL={url}");
            let route = key_for("claude", &assignments).unwrap().route;
            assert_eq!(route.paths[0], "/gcp/v1/projects/a/locations/us-east5");
        }
    }

    #[test]
    fn an_api_key_is_only_for_googles_models() {
        let assignments = format!("{BOTH_AGENTS} GOOGLE_API_KEY=k");
        let gemini = key_for("gemini", &assignments).unwrap();
        assert_eq!(credential_of(&gemini), "k");
        assert_eq!(gemini.route.header, "x-goog-api-key");

        let claude = key_for("claude", &assignments).unwrap();
        assert_eq!(credential_of(&claude), "gcloud");
        assert_eq!(claude.route.header, "");
    }
}
