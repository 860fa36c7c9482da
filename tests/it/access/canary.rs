//! Puts a marker into everything that an untrusted writer can write, and then looks for it
//! everywhere else. A secret's value is looked for in the same way.

use std::{collections::HashSet, slice, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use paddock_api::{METHODS, ServiceName, interactions::WatchCardsRequest};
use paddock_trust::Reason;
use prost::Message;
use serde_json::json;
use strum::VariantArray;

use super::{
    identities::{Identities, Identity, Resources, SECRET_VALUE},
    proto_fields::{set_text, text_fields},
    rows::request,
};
use crate::rig::{Client, Collector, Fixture, Text, Topology};

const MARKER: &str = "canary-text";

/// Sends each method's good request once for each text field, with the marker in that field and in
/// the headers. Returns how many were accepted.
async fn write_markers(writer: &Identity, identities: &Identities) -> usize {
    let mut accepted = 0;
    for method in METHODS {
        let name = &Client::name(method);
        for path in text_fields(name) {
            let text = format!("{MARKER}-{}", fastrand::u64(..));
            let mut marked = Client::request(name, request(name, &writer.own, identities));
            set_text(&mut marked, &path, &text);
            let entry = format!("a={text}");
            let headers = [
                ("tracestate", &*entry),
                ("baggage", &entry),
                ("user-agent", &text),
            ];
            let message = marked.encode_to_vec();
            if writer
                .api
                .raw(method.path, &headers, &message)
                .await
                .is_ok()
            {
                accepted += 1;
            }
        }
    }
    accepted + write_structured_markers(writer).await
}

/// Covers the fields that refuse a bare marker, because they hold JSON or depend on one another.
async fn write_structured_markers(writer: &Identity) -> usize {
    let issue = &writer.own.issue;
    let step = json!({
        "tool": "shell",
        "arguments": json!({"command": format!("git push -f {MARKER}")}).to_string(),
        "intent": MARKER,
        "place": {"cwd": format!("/{MARKER}")},
    });
    let items = json!([{"id": MARKER, "label": MARKER}]);
    let verdicts = json!({"request_item_verdicts": {"prompt": MARKER, "items": items}});
    let tasks = json!([{"id": MARKER, "title": MARKER}]);
    let suggestion = json!({"suggest_tasks": {"prompt": MARKER, "tasks": tasks}});
    let writes = [
        ("BeginStep", json!({"step": step})),
        (
            "CreateCard",
            json!({"issue_id": issue, "payload": verdicts}),
        ),
        (
            "CreateCard",
            json!({"issue_id": issue, "payload": suggestion}),
        ),
    ];
    let mut accepted = 0;
    for (method, body) in writes {
        if writer.api.call(method, body).await.is_ok() {
            accepted += 1;
        }
    }
    accepted
}

/// Answers the cards whose answers copy their text into other records.
fn answer_marked_cards(fixture: &Fixture) {
    for card in fixture.cli.json(&["card", "list"]).as_array().unwrap() {
        let id = card["id"].text();
        if card["kind"] == "suggest_tasks" {
            fixture.cli.json(&["card", "accept", &id]);
        } else if card["kind"] == "request_item_verdicts" {
            let verdict = format!("{MARKER}=defer");
            fixture.cli.json(&["card", "verdicts", &id, &verdict]);
        }
    }
}

/// Every answer, errors included, that `reader` gets by calling every method on each of `targets`.
async fn read_everything(
    reader: &Client,
    targets: &[Resources],
    identities: &Identities,
) -> String {
    let mut answers = String::new();
    let mut asked = HashSet::new();
    for target in targets {
        for method in METHODS.iter().map(Client::name) {
            // A reader that tainted itself would no longer be a standard one.
            if method == "TaintRun" {
                continue;
            }
            let body = request(&method, target, identities);
            if !asked.insert(format!("{method} {body}")) {
                continue;
            }
            if method.starts_with("List") {
                answers += &format!("{:?}", reader.list(&method, body).await);
            } else {
                answers += &format!("{:?}", reader.call(&method, body).await);
            }
        }
    }
    answers
}

/// A copy of `base` for each issue, card and run that there is.
async fn every_target(admin: &Client, base: &Resources) -> Vec<Resources> {
    let mut targets = Vec::new();
    for issue in admin.list("ListIssues", json!({})).await.unwrap() {
        targets.push_mut(base.clone()).issue = issue["id"].text();
    }
    for card in admin.list("ListCards", json!({})).await.unwrap() {
        targets.push_mut(base.clone()).card = card;
    }
    for run in admin.list("ListRuns", json!({})).await.unwrap() {
        targets.push_mut(base.clone()).run = run["id"].text();
    }
    targets
}

/// Starts a cluster that logs all that it can, and sends its spans to `collector`.
async fn start_with_telemetry(collector: &Collector) -> Fixture {
    let mut env = collector.env();
    env.push(("PADDOCK_LOG".into(), "trace".into()));
    Fixture::with_topology(Topology {
        env,
        ..Topology::default()
    })
    .await
}

/// Renews every running run's lease until the test ends. On a busy machine, it outlasts a lease.
fn keep_runs_alive(fixture: &Fixture) {
    let admin = fixture.admin.clone();
    let runner = fixture.service("runner");
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(120)).await;
            let running = json!({"status": "RUN_STATUS_RUNNING"});
            for run in admin.list("ListRuns", running).await.unwrap_or_default() {
                let _ = runner
                    .call("RenewLease", json!({"run_id": run["id"]}))
                    .await;
            }
        }
    });
}

/// Calls as the run with a new token, since on a busy machine the test outlasts one. A run that has
/// ended gets none, and goes on as `current`.
async fn with_fresh_token(fixture: &Fixture, run_id: &str, current: &Client) -> Client {
    let runner = fixture.service("runner");
    match runner.call("RenewLease", json!({"run_id": run_id})).await {
        Ok(renewed) => fixture.bare.as_caller(&renewed["token"].text()),
        Err(_) => current.clone(),
    }
}

/// Stops the services, and returns their logs, spans and audit records.
async fn stop_and_read_telemetry(fixture: &mut Fixture, collector: &Collector) -> String {
    fixture.shut_down().await;
    let mut all = format!("{}{:?}", fixture.logs(), collector.spans());
    for service in ServiceName::VARIANTS {
        all += &format!("{:?}", fixture.audit(*service).await);
    }
    assert!(all.contains("paddock.outcome"), "there are no spans");
    assert!(all.contains("trace_id"));
    all
}

#[track_caller]
fn assert_absent(marker: &str, place: &str, text: &str) {
    if let Some(position) = text.find(marker) {
        let start = text.floor_char_boundary(position.saturating_sub(300));
        let excerpt = &text[start..position + marker.len()];
        panic!("a marker reached {place}: ...{excerpt}...");
    }
}

async fn check_the_stream_of_cards(reader: &Client) {
    let newest = reader.ok("WatchCards", json!({})).await["cursor"].take();
    let from_the_start = WatchCardsRequest {
        cursor: Some(0),
        ..Default::default()
    };
    let response = reader.0.cards().watch_cards(from_the_start).await.unwrap();
    let mut events = response.into_inner();
    loop {
        let event = events.message().await.unwrap();
        let event = event.unwrap_or_else(|| panic!("the stream ended before event {newest}"));
        assert_absent(MARKER, "a stream", &format!("{event:?}"));
        if newest == event.cursor {
            return;
        }
    }
}

/// A bridge's text does not reach a standard run as its task, even once a person has lifted the
/// issue's containment.
async fn check_a_filed_task(fixture: &Fixture, bridge: &Identity) {
    let Resources { issue, agent, .. } = &bridge.own;
    let edit = json!({"issue_id": issue, "title": MARKER, "description": MARKER});
    bridge.api.ok("UpdateIssue", edit).await;
    let no_policy = json!({"issue_id": issue});
    fixture.admin.ok("SetIssuePolicy", no_policy).await;
    let kind = json!({"kind": "RUN_KIND_WATCHDOG"});
    let task = fixture.run_with(agent, issue, kind).await.claimed;
    assert_eq!(task["issue"]["title"]["withheld"], true);
    assert_absent(MARKER, "a task", &task.to_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn untrusted_text_reaches_no_standard_agent_span_log_or_record() {
    let collector = Collector::start();
    let mut fixture = start_with_telemetry(&collector).await;
    let identities = Identities::new(&fixture).await;
    keep_runs_alive(&fixture);
    for writer in [
        "contained",
        "contained+runs",
        "contained-key",
        "tainted",
        "bridge",
    ] {
        let accepted = write_markers(identities.get(writer), &identities).await;
        assert!(accepted > 0, "{writer}");
    }
    answer_marked_cards(&fixture);

    // A lead on the parent has every writer's issue in its subtree, so its writes echo them too.
    let parent = &identities.parent;
    let lead = fixture.claim(&parent.run, "600s").await.unwrap();
    let kind = json!({"kind": "RUN_KIND_WATCHDOG"});
    let watchdog = fixture.run_with(&parent.agent, &parent.issue, kind).await;
    let base = Resources {
        agent: identities.other.agent.clone(),
        ..identities.get("tainted").own.clone()
    };
    let targets = every_target(&fixture.admin, &base).await;

    let answers = read_everything(&identities.get("viewer").api, &targets, &identities).await;
    assert!(answers.contains(MARKER), "people see it");
    let key = identities.get("key");
    let skill_test = identities.get("skill-test");
    let standard_readers = [
        ("a lead", &lead.api, Some(&lead.id)),
        ("a watchdog", &watchdog.api, Some(&watchdog.id)),
        ("an agent key", &key.api, None),
        ("a skill test", &skill_test.api, Some(&skill_test.own.run)),
    ];
    for (name, api, run_id) in standard_readers {
        let reader = match run_id {
            Some(run_id) => with_fresh_token(&fixture, run_id, api).await,
            None => api.clone(),
        };
        let answers = read_everything(&reader, &targets, &identities).await;
        assert_absent(MARKER, name, &answers);
        // A reader whose token has expired sees no marker, and that proves nothing.
        if let Err(error) = reader.call("GetCaller", json!({})).await {
            assert_ne!(error.reason, Reason::CredentialExpired, "{name}");
        }
    }
    check_the_stream_of_cards(&with_fresh_token(&fixture, &lead.id, &lead).await).await;
    check_a_filed_task(&fixture, identities.get("bridge")).await;

    let telemetry = stop_and_read_telemetry(&mut fixture, &collector).await;
    assert_absent(MARKER, "telemetry", &telemetry);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_value_reaches_no_reply_span_log_record_or_database_file() {
    let collector = Collector::start();
    let mut fixture = start_with_telemetry(&collector).await;
    let identities = Identities::new(&fixture).await;
    let material = json!({"value": STANDARD.encode(SECRET_VALUE)});

    // A name that is taken, a bad one, a good one, a repeated request and a reused request id.
    let mut seen = String::new();
    for name in ["s", "Not A Name", "fresh", "fresh", "other"] {
        let create = json!({"request_id": "r", "name": name, "material": material});
        seen += &format!("{:?}", fixture.admin.call("CreateSecret", create).await);
    }
    let rotate = json!({"request_id": "r", "secret_id": identities.secret, "material": material});
    seen += &fixture.admin.ok("RotateSecret", rotate).await.to_string();

    let standard = identities.get("standard");
    let uses = [
        ("FetchSecret", "runs"),
        ("InjectSecret", "runner"),
        ("BrokerSecret", "gateway"),
    ];
    for (method, service) in uses {
        let api = standard.api.via(&fixture.token(service));
        let reply = api
            .ok(method, request(method, &standard.own, &identities))
            .await;
        assert_eq!(reply["value"], material["value"]);
    }

    let readers = [
        "viewer",
        "key",
        "tainted",
        "contained",
        "bridge",
        "skill-test",
        "foreign-run",
        "operator",
    ];
    for reader in readers.map(|name| identities.get(name)) {
        seen += &read_everything(&reader.api, slice::from_ref(&reader.own), &identities).await;
    }
    seen += &stop_and_read_telemetry(&mut fixture, &collector).await;
    let files = String::from_utf8_lossy(&fixture.db.files().await).into_owned();
    assert!(
        files.contains("standard-injected"),
        "the search can find what is stored in the clear"
    );
    let secrets = [
        SECRET_VALUE.to_owned(),
        STANDARD.encode(SECRET_VALUE),
        hex::encode(SECRET_VALUE),
        fixture.token("admin"),
        fixture.token("runs"),
    ];
    for secret in secrets {
        assert_absent(&secret, "a reply or telemetry", &seen);
        assert_absent(&secret, "the database", &files);
    }
}
