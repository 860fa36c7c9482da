//! The outbox of notifications. `tests/run console` checks the signatures with a stock library.

use paddock_api::ServiceName;
use serde_json::json;

use crate::rig::{Answer, Fixture, Paddock, Provider, Text, Topology, wait_until};

fn has_notice_of(receiver: &Provider, card: &str) -> bool {
    let notices = receiver.received();
    notices.iter().any(|notice| notice.body.contains(card))
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_send_each_notice_once_and_a_partial_answer_is_none() {
    let receiver = Provider::start(|_| Answer::plain(200, ""));
    let mut fixture = Fixture::with_topology(Topology::replicated()).await;
    let file = json!([{"name": "chat", "url": receiver.url(), "format": "Slack"}]);
    let path = fixture.cli.data().join("keys/webhooks.json");
    std::fs::write(path, format!("\u{feff}{file}\r\n")).unwrap();
    // The file is read at start-up.
    for replica in fixture.replicas_of(ServiceName::Runs) {
        fixture.kill(replica);
        fixture.restart(replica);
    }
    let issue = fixture.issue(json!({})).await;
    let mut cards = Vec::new();
    let items = json!([{"id": "a", "label": "a"}, {"id": "b", "label": "b"}]);
    let create = json!({
        "issue_id": issue,
        "payload": {"request_item_verdicts": {"prompt": "?", "items": items}},
        "audience": {"allow_creator": true},
    });
    for _ in 0..20 {
        let card = fixture.admin.ok("CreateCard", create.clone()).await["card"].take();
        let partial_answer = json!({
            "card_id": card["id"],
            "target_digest": card["target_digest"],
            "verdicts": [{"item_id": "a", "judgement": "JUDGEMENT_APPROVE"}],
        });
        fixture.admin.ok("SubmitVerdicts", partial_answer).await;
        cards.push(card["id"].text());
    }
    wait_until("all are sent", async || {
        let all_arrived = cards.iter().all(|card| has_notice_of(&receiver, card));
        all_arrived && fixture.db.count(ServiceName::Runs, "notices").await == 0
    })
    .await;
    assert_eq!(receiver.received().len(), cards.len());
}

#[test]
fn a_faulty_file_of_webhooks_is_named_and_its_secrets_are_not() {
    let paddock = Paddock::new();
    paddock.json(&["whoami"]);
    for (file, cause) in [
        (
            r#"[{"name": "a", "url": "http://example.invalid/HIDDEN", "format": "slack"}]"#,
            "https://",
        ),
        (
            r#"[{"name": "a", "url": "https://example.invalid/HIDDEN"}]"#,
            "`secret` must be",
        ),
        (
            r#"[{"name": "a", "url": "https://example.invalid", "secret": "whsec_HIDDEN"}]"#,
            "`secret` must be",
        ),
        (
            concat!(
                r#"[{"name": "a", "url": "https://example.invalid", "format": "slack", "#,
                r#""events": ["cards"]}]"#,
            ),
            "card.opened",
        ),
        (r#"[{"name": "a", "uri": "HIDDEN"}]"#, "unknown field `uri`"),
        (r#"["https://example.invalid/HIDDEN"]"#, "line 1"),
    ] {
        std::fs::write(paddock.data().join("keys/webhooks.json"), file).unwrap();
        let output = paddock.run(&["whoami"]).exits(0);
        let warning = output.says("webhooks.json").says(cause).stderr;
        assert!(!warning.contains("HIDDEN"));
    }
    paddock
        .run(&[
            "serve",
            "--listen=127.0.0.1:0",
            "--console-listen=127.0.0.1:0",
        ])
        .exits(1)
        .says("webhooks.json");
}
