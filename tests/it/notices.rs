//! The outbox of notifications. `tests/run console` checks the signatures with a stock library.

use serde_json::json;

use crate::rig::{Answer, Paddock, Provider, Shape, Text, World, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn replicas_send_each_notice_once_and_a_partial_answer_is_none() {
    let receiver = Provider::start(|_| Answer::plain(200, ""));
    let mut world = World::shaped(Shape::replicated()).await;
    let file = json!([{"name": "chat", "url": receiver.url(), "format": "Slack"}]);
    std::fs::write(
        world.cli.data().join("keys/webhooks.json"),
        format!("\u{feff}{file}\r\n"),
    )
    .unwrap();
    for place in (0..world.processes.len())
        .filter(|place| world.processes[*place].role == "runs")
        .collect::<Vec<_>>()
    {
        world.kill(place);
        world.revive(place);
    }
    let issue = world.issue(json!({})).await;
    let mut cards = Vec::new();
    let payload = json!({"request_item_verdicts": {"prompt": "?", "items": [{"id": "a", "label": "a"}, {"id": "b", "label": "b"}]}});
    for _ in 0..20 {
        let card = world
            .admin
            .ok(
                "CreateCard",
                json!({"issue_id": issue, "payload": payload, "audience": {"allow_creator": true}}),
            )
            .await["card"]
            .take();
        let verdicts = json!([{"item_id": "a", "judgement": "JUDGEMENT_APPROVE"}]);
        world
            .admin
            .ok(
                "SubmitVerdicts",
                json!({"card_id": card["id"], "target_digest": card["target_digest"], "verdicts": verdicts}),
            )
            .await;
        cards.push(card["id"].text());
    }
    let count = |card: &String| {
        receiver
            .received()
            .iter()
            .filter(|sent| sent.body.contains(card))
            .count()
    };
    eventually("all are sent", async || {
        let is_sent = cards.iter().all(|card| count(card) > 0);
        (is_sent
            && world
                .db
                .query(paddock_api::ServiceName::Runs, "SELECT id FROM notices")
                .await
                .is_empty())
        .then_some(())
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
            r#"[{"name": "a", "url": "https://example.invalid", "format": "slack", "events": ["cards"]}]"#,
            "card.opened",
        ),
        (r#"[{"name": "a", "uri": "HIDDEN"}]"#, "unknown field `uri`"),
        (r#"["https://example.invalid/HIDDEN"]"#, "line 1"),
    ] {
        std::fs::write(paddock.data().join("keys/webhooks.json"), file).unwrap();
        assert!(
            !paddock
                .run(&["whoami"])
                .exits(0)
                .says("webhooks.json")
                .says(cause)
                .stderr
                .contains("HIDDEN")
        );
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
