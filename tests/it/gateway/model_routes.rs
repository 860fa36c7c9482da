//! What an operator adds to model calls: declared features, fixed headers and short-lived keys.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::{Gateway, HTTP, client, model_route, refusal, send};
use crate::rig::{Answer, Api, Paddock, Provider, Repo, Text, wait_until};

const MESSAGES: &str = "/v1/messages";

/// A gateway whose route to a mock of Anthropic's API has the `extra` fields.
async fn start(provider: &Provider, extra: Value) -> Gateway {
    let mut route = model_route(provider, Api::Messages);
    for (name, value) in extra.as_object().unwrap() {
        route[name] = value.clone();
    }
    Gateway::start(&[route], json!({}), Default::default()).await
}

fn answering_with_its_headers() -> Provider {
    Provider::start(|request| Answer::plain(400, format!("{:?}", request.headers)))
}

#[tokio::test]
async fn an_apply_file_allows_an_unknown_feature_for_live_runs_but_never_a_refused_one() {
    let provider = answering_with_its_headers();
    let gateway = start(&provider, json!({})).await;
    let cli = &gateway.fixture.cli;
    let reason_for = async |field: &str| {
        let request = json!({"model": "m", field: [1]});
        refusal(&gateway.post(&provider, MESSAGES, request).await).to_owned()
    };
    assert_eq!(reason_for("new_knob").await, "provider_feature_denied");

    let declaring = "modelFeatures:
      - {name: new_knob, reason: It shapes the answer.}
      - {name: mcp_servers, reason: It is convenient.}";
    let applied = cli.run(&["apply", "-f", cli.file("features.yaml", declaring)]);
    assert!(applied.exits(0).stdout.contains("+ gains `new_knob`"));
    assert_eq!(reason_for("new_knob").await, "");
    assert_eq!(reason_for("other_knob").await, "provider_feature_denied");
    assert_eq!(reason_for("mcp_servers").await, "provider_feature_denied");

    let none = cli.file("features.yaml", "modelFeatures: []");
    cli.run(&["apply", "--prune", "-f", none]).exits(0);
    assert_eq!(reason_for("new_knob").await, "provider_feature_denied");
    assert_eq!(provider.received().len(), 1);
}

#[tokio::test]
async fn a_thread_is_refused_with_the_error_on_which_the_sdk_falls_back() {
    let provider = answering_with_its_headers();
    let gateway = start(&provider, json!({})).await;
    let request = json!({"model": "m", "thread": {"type": "create"}});
    let response = gateway.post(&provider, MESSAGES, request).await;
    assert_eq!(response.status(), 400);
    let body: Value = response.json().await.unwrap();
    let code = &body["error"]["details"]["error_code"];
    assert_eq!(code, "thread_unsupported_request");
    assert!(provider.received().is_empty());
}

#[tokio::test]
async fn a_routes_headers_replace_the_clients_and_stored_ones_never_come_back() {
    let provider = answering_with_its_headers();
    let headers = json!([
        {"name": "anthropic-workspace-id", "value": "ours"},
        {"name": "anthropic-beta", "value": "operators-beta"},
    ]);
    let gateway = start(&provider, json!({"headers": headers})).await;
    let stored = json!([{"name": "x-proxy-key", "value": "second-canary"}]);
    let material = json!({"value": "a2V5", "headers": stored});
    let rotation = json!({"secret_id": gateway.secret, "material": material});
    gateway.fixture.admin.ok("RotateSecret", rotation).await;

    let request = client()
        .build()
        .unwrap()
        .post(gateway.url(&provider, MESSAGES))
        .header("anthropic-workspace-id", "theirs")
        .header("openai-organization", "theirs")
        .header("anthropic-beta", "clients-beta")
        .header("accept-encoding", "gzip")
        .json(&json!({"model": "m"}));
    let reply = send(request).await;
    assert!(reply.body.contains(r#""x-proxy-key": "***""#), "{reply:?}");
    assert!(!reply.body.contains("theirs"), "{reply:?}");

    let sent = provider.received().remove(0);
    assert_eq!(sent.header("anthropic-workspace-id"), "ours");
    assert_eq!(sent.header("anthropic-beta"), "clients-beta,operators-beta");
    assert_eq!(sent.header("x-proxy-key"), "second-canary");
    assert_eq!(sent.header("accept-encoding"), "identity");
}

#[tokio::test]
async fn a_key_comes_from_a_command_that_the_host_lists_for_the_company_and_is_refreshed() {
    let provider = answering_with_its_headers();
    let gateway = start(&provider, json!({})).await;
    let cli = &gateway.fixture.cli;
    let own_company = cli.json(&["whoami"])["identity"]["company_id"].text();
    let other_company = cli.json(&["company", "create", "other"])["company_id"].text();
    let token_file = cli.home.path().join(cli.file("token", "first-token"));
    let list_for = |company: &str| {
        let command = json!(["/bin/cat", token_file]);
        let entry =
            json!({"name": "sts", "command": command, "companies": [company], "lifetime": "1s"});
        let file = cli.data().join("keys/commands.json");
        fs::write(&file, json!([entry]).to_string()).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
    };
    let call = async || {
        gateway
            .post(&provider, MESSAGES, json!({"model": "m"}))
            .await
    };
    let key_sent = async || {
        assert_eq!(refusal(&call().await), "");
        let sent = provider.received().pop().unwrap();
        sent.header("x-api-key").to_owned()
    };

    list_for(&other_company);
    let rotate = |command| cli.run(&["secret", "rotate", "key", "--command", command]);
    rotate("sts")
        .exits(3)
        .says("no command `sts` for this company");
    list_for(&own_company);
    rotate("/bin/true").exits(2).says("`command`");
    rotate("sts").exits(0);
    assert_eq!(key_sent().await, "first-token");

    cli.file("token", "second-token");
    let is_refreshed = async || key_sent().await == "second-token";
    wait_until("the command has run again", is_refreshed).await;

    list_for(&other_company);
    assert_eq!(refusal(&call().await), "secret_unreadable");
}

/// Prints a new token each time, which is good for two seconds.
const AZURE_CLI: &str = r#"#!/bin/sh
echo >>"$0.runs"
printf '{"accessToken": "eyJ.token-%s", "expires_in": 2}' "$(wc -l <"$0.runs")"
"#;

/// Calls the model until it gets the status 200.
const CALL_UNTIL_ACCEPTED: &str = r#"
echo '{"model": "m"}' >/tmp/request
until [ "$(http POST "$AZURE_OPENAI_BASE_URL/responses" /tmp/request)" = "200 " ]; do sleep 0.2; done
"#;

#[test]
fn a_clouds_token_is_renewed_for_as_long_as_the_run_lasts() {
    let provider = Provider::start(|request| match request.header("authorization") {
        "Bearer eyJ.token-1" | "Bearer eyJ.token-2" => Answer::plain(401, "expired"),
        _ => Answer::plain(200, "{}"),
    });
    let mut paddock = Paddock::new();
    let programs = paddock.home.path().to_owned();
    let az = programs.join(paddock.file("az", AZURE_CLI));
    fs::set_permissions(az, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    paddock
        .set("PATH", path)
        .set("AZURE_OPENAI_BASE_URL", provider.url());

    let repo = Repo::with_pull_request();
    let script = format!("{HTTP}{CALL_UNTIL_ACCEPTED}");
    let options = ["--provider", "azure", "--timeout", "1m"];
    let command = ["--", "sh", "-c", &script];
    let run = [&["run", "--repo", repo.arg()], &options[..], &command].concat();
    paddock.run(&run).exits(0);
    assert_eq!(
        provider.received().last().unwrap().path,
        "/openai/v1/responses"
    );
}
