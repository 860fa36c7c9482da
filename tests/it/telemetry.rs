//! One audit record and one span for each decision, in one trace.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::ServiceName;
use serde_json::json;
use strum::VariantArray;

use crate::{
    rig::{Api, Client, Collector, Paddock, Provider, Repo, Shape, Text, Turn, World, eventually},
    run::agent,
};

const STORY: &str = "
    paddock issue get $PADDOCK_ISSUE_ID
    paddock issue get $PADDOCK_PARENT_ISSUE_ID || true
    paddock secret list || true
    paddock card accept $PADDOCK_ISSUE_ID --digest x || true
    paddock issue done $PADDOCK_ISSUE_ID --verdict reject";

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_one_trace_across_four_processes_and_each_decision_is_recorded_once() {
    let collector = Collector::start();
    let mut world = World::shaped(Shape {
        env: collector.env(),
        ..Shape::default()
    })
    .await;
    let run = agent(&world.cli, &Repo::with_pull_request(), &["--json"], STORY)
        .exits(0)
        .json()["run_id"]
        .text();
    world.shut_down().await;

    let spans = collector.spans();
    let traces: BTreeSet<_> = spans
        .iter()
        .map(|(_, span)| hex::encode(&span.trace_id))
        .collect();
    assert_eq!(traces.len(), 1);
    let ids: BTreeSet<_> = spans.iter().map(|(_, span)| &span.span_id).collect();
    let roots: Vec<_> = spans
        .iter()
        .filter(|(_, span)| !ids.contains(&span.parent_span_id))
        .map(|(_, span)| &span.name)
        .collect();
    assert_eq!(roots, ["paddock run"]);

    let mut refusals = BTreeMap::new();
    for room in ServiceName::VARIANTS {
        let decisions = spans
            .iter()
            .filter(|(service, _)| *service == format!("paddock-{room}"))
            .filter_map(|(_, span)| {
                let attribute = |name| Collector::attribute(&span.attributes, name);
                attribute("paddock.outcome").map(|_| {
                    (
                        attribute("paddock.action").unwrap(),
                        attribute("paddock.reason"),
                    )
                })
            });
        let records = world.audit(*room).await;
        let recorded = records.iter().map(|record| {
            (
                record["action"].text(),
                record["reason"].as_str().map(str::to_owned),
            )
        });
        let (mut decisions, mut recorded): (Vec<_>, Vec<_>) =
            (decisions.collect(), recorded.collect());
        decisions.sort();
        recorded.sort();
        assert!(!recorded.is_empty());
        assert_eq!(decisions, recorded, "{room}");
        assert!(
            records
                .iter()
                .all(|record| traces.contains(&record["trace_id"].text()))
        );
        let refused = records
            .iter()
            .filter(|record| record["run"] == run && record["reason"].is_string());
        refusals.extend(refused.map(|record| (record["action"].text(), record["preset"].text())));
    }
    assert_eq!(
        refusals.keys().collect::<Vec<_>>(),
        ["card.read", "card.resolve", "issue.read", "secret.list"]
    );
    assert!(refusals.values().all(|preset| preset == "low_trust_review"));
}

#[tokio::test(flavor = "multi_thread")]
async fn spans_are_exported_only_when_asked_for() {
    let collector = Collector::start();
    let mut paddock = Paddock::new();
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
    ] {
        paddock.env = collector.env();
        paddock.set(name, value).json(&["issue", "list"]);
    }
    assert!(collector.spans().is_empty());
    paddock.env = collector.env();
    paddock
        .set("OTEL_SERVICE_NAME", "mine")
        .json(&["issue", "list"]);
    assert!(
        collector
            .spans()
            .iter()
            .any(|(service, span)| service == "mine" && span.name == "decide issue.list")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_elsewhere_is_one_trace_with_its_model_calls_and_wakes_and_cards_link_theirs() {
    let collector = Collector::start();
    let repo = Repo::with_pull_request();
    let provider = Provider::start(|_| {
        Api::Messages.answer(Turn {
            output: 5,
            ..Turn::default()
        })
    });
    let mut world = World::shaped(Shape {
        env: collector.env(),
        ..Shape::default()
    })
    .await;
    let mut runner = crate::trees::Runner::start(&world.cli, &[]);
    world
        .cli
        .set("ANTHROPIC_BASE_URL", provider.url())
        .set("ANTHROPIC_API_KEY", "sk-canary-77d1e0b94a");
    let ask = r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/19723
        printf "POST /${ANTHROPIC_BASE_URL#*//*/}/v1/messages HTTP/1.1\r\nconnection: close\r\ncontent-length: 28\r\n\r\n%s" "$0" >&3; cat <&3' \
        '{"model":"claude-haiku-4-5"}'"#;
    agent(
        &world.cli,
        &repo,
        &["--on-server", "--provider", "anthropic"],
        ask,
    )
    .exits(0);

    let issue = world.issue(json!({"backlog": true})).await;
    let card = World::card(&world.admin, &issue, json!({"allow_creator": true})).await;
    world
        .admin
        .ok(
            "AcceptCard",
            json!({"card_id": card["id"], "target_digest": card["target_digest"]}),
        )
        .await;
    let woken = world
        .declare(
            "agents",
            json!({"name": "woken", "command": ["sh", "-c", "paddock issue done $PADDOCK_ISSUE_ID"]}),
        )
        .await;
    let task = world.issue(json!({"assignee_agent_id": woken})).await;
    eventually("it is done", async || {
        (world.cli.json(&["issue", "get", &task])["status"] == "done").then_some(())
    })
    .await;
    runner.stop().await;
    world.shut_down().await;

    let spans: Vec<_> = collector
        .spans()
        .into_iter()
        .map(|(_, span)| span)
        .collect();
    let named = |name: &'static str| spans.iter().filter(move |span| span.name.ends_with(name));
    let root = named("paddock run").next().unwrap();
    let chat = named("chat").next().unwrap();
    let attribute = |name| Collector::attribute(&chat.attributes, name).unwrap();
    assert_eq!(
        (
            &chat.trace_id,
            attribute("gen_ai.request.model"),
            attribute("gen_ai.usage.output_tokens")
        ),
        (
            &root.trace_id,
            "claude-haiku-4-5".into(),
            "IntValue(5)".into()
        )
    );
    for (later, earlier) in [
        ("/AcceptCard", "/CreateCard"),
        ("invoke_agent", "/CreateIssue"),
    ] {
        assert!(
            named(later)
                .flat_map(|span| &span.links)
                .any(|link| named(earlier).any(|cause| cause.span_id == link.span_id)),
            "{later}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mute_collector_holds_up_no_call_and_a_log_line_names_its_trace() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", mute.local_addr().unwrap());
    let env = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
        ("PADDOCK_LOG_FORMAT", "json"),
    ];
    let mut world = World::shaped(Shape {
        env: env.map(|(name, value)| (name.into(), value.into())).into(),
        ..Shape::default()
    })
    .await;
    for _ in 0..50 {
        world.admin.ok("ListIssues", json!({})).await;
    }
    world.kill(0);
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let headers = [("traceparent", &*format!("00-{trace}-b7ad6b7169203331-01"))];
    world
        .admin
        .raw(Client::method("ListIssues").path, &headers, b"")
        .await
        .unwrap_err();
    let lines: Vec<serde_json::Value> = world
        .logs()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert!(
        lines.iter().any(|line| line["trace_id"] == trace
            && line["service"] == "paddock-runs"
            && line["level"] == "warn"),
        "{lines:?}"
    );
}
