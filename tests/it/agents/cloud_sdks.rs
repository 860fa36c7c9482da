//! Each cloud's Python client works under `paddock run --provider`, created as the manual says.

use std::fs;

use super::{KEY, mock_model::MockModel};
use crate::rig::{Dialect, Paddock, ROOT, Repo, provided};

/// Runs the function `client` of `clouds.py` against a mock of `cloud`.
fn streams_an_answer(client: &str, cloud: &str, dialect: Dialect) {
    let model = MockModel::start(dialect, |_, _| None);
    let mut paddock = Paddock::new();
    paddock
        .set("PATH", provided("PADDOCK_TEST_AGENTS_PATH"))
        .set("AWS_REGION", "us-west-2")
        .set("AWS_BEARER_TOKEN_BEDROCK", KEY)
        .set("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", model.url())
        .set("GOOGLE_CLOUD_PROJECT", "acme")
        .set("GOOGLE_CLOUD_LOCATION", "us-east5")
        .set("CLOUDSDK_AUTH_ACCESS_TOKEN", KEY)
        .set("GOOGLE_VERTEX_BASE_URL", model.url())
        .set("AZURE_OPENAI_ENDPOINT", model.url())
        .set("AZURE_OPENAI_AD_TOKEN", format!("eyJ{KEY}"));

    let repo = Repo::empty();
    let script = fs::read_to_string(format!("{ROOT}/tests/agents/sdks/clouds.py")).unwrap();
    repo.commit([("clouds.py", script.as_str())]);
    let python = provided("PADDOCK_TEST_PYTHON");
    let mut args = vec!["run", "--json", "--timeout", "2m", "--repo", repo.arg()];
    args.extend(["--provider", cloud, "--", &python, "clouds.py", client]);
    let output = paddock.run(&args).exits(0).says("model: done");

    assert!(model.calls()[0].header("authorization").ends_with(KEY));
    model.assert_charged_exactly(&output.json());
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn clients_of_bedrock() {
    streams_an_answer("aws", "bedrock", Dialect::BedrockConverse);
    streams_an_answer("anthropic_bedrock", "bedrock", Dialect::BedrockInvoke);
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn clients_of_vertex() {
    streams_an_answer("anthropic_vertex", "vertex", Dialect::VertexAnthropic);
    streams_an_answer("google", "vertex", Dialect::Gemini);
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn client_of_azure() {
    streams_an_answer("azure", "azure", Dialect::OpenaiChat);
}
