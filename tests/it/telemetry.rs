//! One audit record and one span for each decision, in one trace.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::Room;
use strum::VariantArray;

use crate::{
    rig::{Collector, Paddock, Repo, Shape, Text, World},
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
    let mut world = World::shaped(Shape { env: collector.env(), ..Shape::default() }).await;
    let run =
        agent(&world.cli, &Repo::with_pull_request(), &["--json"], STORY).exits(0).json()["run_id"].text();
    world.shut_down().await;

    let spans = collector.spans();
    let traces: BTreeSet<_> = spans.iter().map(|(_, span)| hex::encode(&span.trace_id)).collect();
    assert_eq!(traces.len(), 1);
    let ids: BTreeSet<_> = spans.iter().map(|(_, span)| &span.span_id).collect();
    let roots: Vec<_> = spans
        .iter()
        .filter(|(_, span)| !ids.contains(&span.parent_span_id))
        .map(|(_, span)| &span.name)
        .collect();
    assert_eq!(roots, ["paddock run"]);

    let mut refusals = BTreeMap::new();
    for room in Room::VARIANTS {
        let decisions = spans.iter().filter(|(service, _)| *service == format!("paddock-{room}")).filter_map(
            |(_, span)| {
                let attribute = |name| Collector::attribute(&span.attributes, name);
                attribute("paddock.outcome")
                    .map(|_| (attribute("paddock.action").unwrap(), attribute("paddock.reason")))
            },
        );
        let records = world.audit(*room).await;
        let recorded = records
            .iter()
            .map(|record| (record["action"].text(), record["reason"].as_str().map(str::to_owned)));
        let (mut decisions, mut recorded): (Vec<_>, Vec<_>) = (decisions.collect(), recorded.collect());
        decisions.sort();
        recorded.sort();
        assert!(!recorded.is_empty());
        assert_eq!(decisions, recorded, "{room}");
        assert!(records.iter().all(|record| traces.contains(&record["trace_id"].text())));
        let refused = records.iter().filter(|record| record["run"] == run && record["reason"].is_string());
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
    let (collector, mut paddock) = (Collector::start(), Paddock::new());
    for (name, value) in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")] {
        paddock.env = collector.env();
        paddock.set(name, value).json(&["issue", "list"]);
    }
    assert!(collector.spans().is_empty());
    paddock.env = collector.env();
    paddock.set("OTEL_SERVICE_NAME", "mine").json(&["issue", "list"]);
    assert!(
        collector.spans().iter().any(|(service, span)| service == "mine" && span.name == "decide issue.list")
    );
}
