//! `paddock review` on Bedrock, Vertex AI and Azure, set up only by each agent's usual variables.
//!
//! The clouds are mocks, and so are the `aws` and `gcloud` programs.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{reviewer::Reviewer, sigv4::AwsSession};
use crate::rig::{Dialect, Paddock, Received};

const AWS: AwsSession = AwsSession {
    region: "eu-west-3",
    access_key_id: "ASIAEXAMPLE7F3K2M9QX",
    secret_access_key: "aws/canary+4be1907c55d2a8f36e0b71c9d4a2f",
    session_token: "session/canary+93d0c6a1e87b42f5",
};
const AWS_SECRETS: [&str; 2] = [AWS.secret_access_key, AWS.session_token];
const GOOGLE_TOKEN: &str = "ya29.canary-6d1f40b8a27c";
const AZURE_KEY: &str = "azure-canary-0c7e93f1b5d4";

const BEDROCK_MODEL: &str = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0";

fn set_aws_keys(host: &mut Paddock) {
    host.set("AWS_ACCESS_KEY_ID", AWS.access_key_id)
        .set("AWS_SECRET_ACCESS_KEY", AWS.secret_access_key)
        .set("AWS_SESSION_TOKEN", AWS.session_token);
}

/// Asserts that the call is signed, and is for this operation of Bedrock's on this model.
fn assert_bedrock_call(call: &Received, model: &str, operation: &str) {
    AWS.assert_signed(call);
    // A slash in the model's id must be escaped. Clients differ on whether a colon is.
    let segment = model.replace('/', "%2F");
    let path = call.path.replace("%3A", ":");
    assert_eq!(path, format!("/model/{segment}/{operation}"));
}

fn install_gcloud(reviewer: &Reviewer) {
    let subcommand = "auth application-default print-access-token";
    reviewer.install_program("gcloud", subcommand, GOOGLE_TOKEN);
}

/// Asserts that the call has gcloud's token, and is for this method in the host's project.
fn assert_vertex_call(call: &Received, location: &str, publisher: &str, method: &str) {
    let bearer = format!("Bearer {GOOGLE_TOKEN}");
    assert_eq!(call.header("authorization"), bearer);
    assert!(!call.headers.contains_key("x-goog-api-key"));

    let path = call.path_without_query();
    let models = format!("/projects/acme/locations/{location}/publishers/{publisher}/models/");
    let version = path.split_once(&models).map(|(version, _)| version);
    assert!(matches!(version, Some("/v1" | "/v1beta1")), "{path}");
    assert!(path.ends_with(method), "{path}");
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn claude_reviews_on_bedrock_with_keys_from_the_environment() {
    let mut reviewer = Reviewer::new("claude", Dialect::BedrockInvoke);
    set_aws_keys(&mut reviewer.host);
    reviewer
        .host
        .set("CLAUDE_CODE_USE_BEDROCK", 1)
        .set("AWS_REGION", AWS.region)
        .set("ANTHROPIC_BEDROCK_BASE_URL", reviewer.model.url());

    for call in reviewer.review(&["--model", BEDROCK_MODEL], &AWS_SECRETS) {
        assert_bedrock_call(&call, BEDROCK_MODEL, "invoke-with-response-stream");
        assert_eq!(call.json()["anthropic_version"], "bedrock-2023-05-31");
    }
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn claude_reviews_on_bedrock_by_arn_with_keys_from_the_aws_cli() {
    let mut reviewer = Reviewer::new("claude", Dialect::BedrockInvoke);
    let expiry = SystemTime::now() + Duration::from_secs(3_600);
    let exported = json!({
        "Version": 1,
        "AccessKeyId": AWS.access_key_id,
        "SecretAccessKey": AWS.secret_access_key,
        "SessionToken": AWS.session_token,
        "Expiration": humantime::format_rfc3339_seconds(expiry).to_string(),
    });
    let subcommand = "configure export-credentials";
    reviewer.install_program("aws", subcommand, &format!("{exported:#}"));
    reviewer
        .host
        .set("CLAUDE_CODE_USE_BEDROCK", 1)
        .set("AWS_PROFILE", "reviews")
        .set("AWS_REGION", AWS.region)
        .set("ANTHROPIC_BEDROCK_BASE_URL", reviewer.model.url());

    let arn = format!("arn:aws:bedrock:eu-west-3:123456789012:inference-profile/{BEDROCK_MODEL}");
    for call in reviewer.review(&["--model", &arn], &AWS_SECRETS) {
        assert_bedrock_call(&call, &arn, "invoke-with-response-stream");
    }
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn pi_reviews_on_bedrock_through_converse() {
    let mut reviewer = Reviewer::new("pi", Dialect::BedrockConverse);
    set_aws_keys(&mut reviewer.host);
    reviewer
        .host
        .set("AWS_REGION", AWS.region)
        .set("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", reviewer.model.url());

    for call in reviewer.review(&["--model", BEDROCK_MODEL], &AWS_SECRETS) {
        assert_bedrock_call(&call, BEDROCK_MODEL, "converse-stream");
    }
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn claude_reviews_on_vertex_with_a_token_from_gcloud() {
    let mut reviewer = Reviewer::new("claude", Dialect::VertexAnthropic);
    install_gcloud(&reviewer);
    reviewer
        .host
        .set("CLAUDE_CODE_USE_VERTEX", 1)
        .set("ANTHROPIC_VERTEX_PROJECT_ID", "acme")
        .set("CLOUD_ML_REGION", "us-east5")
        .set("ANTHROPIC_VERTEX_BASE_URL", reviewer.model.url() + "/v1");

    let options = ["--model", "claude-sonnet-4-5@20250929"];
    for call in reviewer.review(&options, &[GOOGLE_TOKEN]) {
        assert_vertex_call(&call, "us-east5", "anthropic", ":streamRawPredict");
        assert_eq!(call.json()["anthropic_version"], "vertex-2023-10-16");
    }
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn gemini_reviews_on_vertex_with_a_token_from_gcloud() {
    let mut reviewer = Reviewer::new("gemini", Dialect::Gemini);
    install_gcloud(&reviewer);
    reviewer
        .host
        .set("GOOGLE_GENAI_USE_VERTEXAI", true)
        .set("GOOGLE_CLOUD_PROJECT", "acme")
        .set("GOOGLE_CLOUD_LOCATION", "europe-west4")
        .set("GOOGLE_VERTEX_BASE_URL", reviewer.model.url());

    for call in reviewer.review(&[], &[GOOGLE_TOKEN]) {
        assert_vertex_call(&call, "europe-west4", "google", ":streamGenerateContent");
    }
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn codex_reviews_on_azure_with_its_api_version() {
    let mut reviewer = Reviewer::new("codex", Dialect::OpenaiResponses);
    reviewer
        .host
        .set("AZURE_OPENAI_API_KEY", AZURE_KEY)
        .set("AZURE_OPENAI_API_VERSION", "2025-04-01-preview")
        .set("AZURE_OPENAI_BASE_URL", reviewer.model.url() + "/openai");

    for call in reviewer.review(&[], &[AZURE_KEY]) {
        let path = "/openai/responses?api-version=2025-04-01-preview";
        assert_eq!(call.path, path);
        assert_eq!(call.header("api-key"), AZURE_KEY);
        assert!(!call.headers.contains_key("authorization"));
    }
}
