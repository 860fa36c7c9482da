//! One audit record and one span for each decision, in one trace.

use std::collections::BTreeSet;

use opentelemetry_proto::tonic::trace::v1::Span;
use paddock_api::ServiceName;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{
    cards::answer,
    rig::{
        Api, Client, Collector, Fixture, Paddock, Provider, Repo, Text, Topology, Turn, wait_until,
    },
    run::agent,
};

/// An agent that calls each service, and is refused by three of them.
const SCRIPT: &str = "
    paddock issue get $PADDOCK_ISSUE_ID
    paddock issue get $PADDOCK_PARENT_ISSUE_ID || true
    paddock secret list || true
    paddock card accept $PADDOCK_ISSUE_ID --digest x || true
    paddock issue done $PADDOCK_ISSUE_ID --verdict reject";

/// A decision, as both a span and an audit record have it. One that allows has no reason.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Decision {
    action: String,
    reason: Option<String>,
}

/// The decisions in one service's spans, sorted.
fn traced_decisions(collector: &Collector, service: ServiceName) -> Vec<Decision> {
    let mut decisions = Vec::new();
    for (exporter, span) in collector.spans() {
        let is_decision = attribute(&span, "paddock.outcome").is_some();
        if is_decision && exporter == format!("paddock-{service}") {
            decisions.push(Decision {
                action: attribute(&span, "paddock.action").unwrap(),
                reason: attribute(&span, "paddock.reason"),
            });
        }
    }
    decisions.sort();
    decisions
}

/// The decisions in these audit records, sorted.
fn recorded_decisions(records: &[Value]) -> Vec<Decision> {
    let mut decisions = Vec::new();
    for record in records {
        decisions.push(Decision {
            action: record["action"].text(),
            reason: record["reason"].as_str().map(str::to_owned),
        });
    }
    decisions.sort();
    decisions
}

fn attribute(span: &Span, name: &str) -> Option<String> {
    Collector::attribute(&span.attributes, name)
}

/// The spans of all services.
fn all_spans(collector: &Collector) -> Vec<Span> {
    let spans = collector.spans();
    spans.into_iter().map(|(_, span)| span).collect()
}

/// The spans whose name ends with `ending`.
fn named<'a>(spans: &'a [Span], ending: &str) -> Vec<&'a Span> {
    spans
        .iter()
        .filter(|span| span.name.ends_with(ending))
        .collect()
}

/// Whether a span whose name ends with `later` has a link to one whose name ends with `earlier`.
fn is_linked(spans: &[Span], later: &str, earlier: &str) -> bool {
    let causes = named(spans, earlier);
    let mut links = named(spans, later).into_iter().flat_map(|span| &span.links);
    links.any(|link| causes.iter().any(|cause| cause.span_id == link.span_id))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_one_trace_across_four_processes_and_each_decision_is_recorded_once() {
    let collector = Collector::start();
    let mut fixture = Fixture::with_topology(Topology {
        env: collector.env(),
        ..Topology::default()
    })
    .await;
    let output = agent(
        &fixture.cli,
        &Repo::with_pull_request(),
        &["--json"],
        SCRIPT,
    )
    .exits(0);
    let run = output.json()["run_id"].text();
    fixture.shut_down().await;

    let spans = all_spans(&collector);
    let traces: BTreeSet<_> = spans
        .iter()
        .map(|span| hex::encode(&span.trace_id))
        .collect();
    assert_eq!(traces.len(), 1);
    let ids: BTreeSet<_> = spans.iter().map(|span| &span.span_id).collect();
    let roots: Vec<_> = spans
        .iter()
        .filter(|span| !ids.contains(&span.parent_span_id))
        .map(|span| &span.name)
        .collect();
    assert_eq!(roots, ["paddock run"]);

    let mut refused_actions = BTreeSet::new();
    for service in ServiceName::VARIANTS {
        let records = fixture.audit(*service).await;
        assert!(!records.is_empty());
        let traced = traced_decisions(&collector, *service);
        assert_eq!(traced, recorded_decisions(&records), "{service}");
        for record in records {
            assert!(traces.contains(&record["trace_id"].text()), "{record}");
            if record["run"] == run && record["reason"].is_string() {
                assert_eq!(record["preset"], "low_trust_review");
                refused_actions.insert(record["action"].text());
            }
        }
    }
    let expected = ["card.read", "card.resolve", "issue.read", "secret.list"];
    assert_eq!(Vec::from_iter(refused_actions), expected);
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
    let spans = collector.spans();
    assert!(
        spans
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
    let mut fixture = Fixture::with_topology(Topology {
        env: collector.env(),
        ..Topology::default()
    })
    .await;
    let mut runner = crate::trees::Runner::start(&fixture.cli, &[]);
    fixture
        .cli
        .set("ANTHROPIC_BASE_URL", provider.url())
        .set("ANTHROPIC_API_KEY", "sk-canary-77d1e0b94a");
    let ask = r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/19723
        head="POST /${ANTHROPIC_BASE_URL#*//*/}/v1/messages HTTP/1.1\r\nconnection: close\r\n"
        printf "${head}content-length: 28\r\n\r\n%s" "$0" >&3; cat <&3' \
        '{"model":"claude-haiku-4-5"}'"#;
    let options = ["--on-server", "--provider", "anthropic"];
    agent(&fixture.cli, &repo, &options, ask).exits(0);

    let issue = fixture.issue(json!({"backlog": true})).await;
    let card = Fixture::card(&fixture.admin, &issue, json!({"allow_creator": true})).await;
    fixture.admin.ok("AcceptCard", answer(&card)).await;
    let command = ["sh", "-c", "paddock issue done $PADDOCK_ISSUE_ID"];
    let config = json!({"name": "woken", "command": command});
    let woken = fixture.declare("agents", config).await;
    let task = fixture.issue(json!({"assignee_agent_id": woken})).await;
    wait_until("it is done", async || {
        fixture.cli.json(&["issue", "get", &task])["status"] == "done"
    })
    .await;
    runner.stop().await;
    fixture.shut_down().await;

    let spans = all_spans(&collector);
    let root = named(&spans, "paddock run")[0];
    let chat = named(&spans, "chat")[0];
    assert_eq!(chat.trace_id, root.trace_id);
    let model = attribute(chat, "gen_ai.request.model");
    assert_eq!(model.unwrap(), "claude-haiku-4-5");
    let output_tokens = attribute(chat, "gen_ai.usage.output_tokens");
    assert_eq!(output_tokens.unwrap(), "IntValue(5)");
    assert!(is_linked(&spans, "/AcceptCard", "/CreateCard"));
    assert!(is_linked(&spans, "invoke_agent", "/CreateIssue"));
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
    let mut fixture = Fixture::with_topology(Topology {
        env: env.map(|(name, value)| (name.into(), value.into())).into(),
        ..Topology::default()
    })
    .await;
    for _ in 0..50 {
        fixture.admin.ok("ListIssues", json!({})).await;
    }
    // With the policy service gone, a call fails and the runs service logs a warning.
    fixture.kill_service(ServiceName::Policy);
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let headers = [("traceparent", &*format!("00-{trace}-b7ad6b7169203331-01"))];
    let path = Client::method("ListIssues").path;
    fixture.admin.raw(path, &headers, b"").await.unwrap_err();

    let logs = fixture.logs();
    let lines: Vec<Value> = logs.lines().map(|line| line.parse().unwrap()).collect();
    let has_warning = lines.iter().any(|line| {
        line["trace_id"] == trace && line["service"] == "paddock-runs" && line["level"] == "warn"
    });
    assert!(has_warning, "{logs}");
}
