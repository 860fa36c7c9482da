//! What a contained run writes is withheld from other runs until a person promotes a copy.

use paddock_guard::WITHHELD;
use serde_json::{Value, json};

use crate::rig::{Client, Fixture, Text};

/// An escape, and a character that reverses the direction of text.
const CONTROL_CHARACTERS: [char; 2] = ['\u{1b}', '\u{202e}'];

/// The body of an issue's first comment, as `reader` is shown it.
async fn first_comment(reader: &Client, issue: &str) -> Value {
    let request = json!({"issue_id": issue});
    reader.list("ListComments", request).await.unwrap()[0]["body"].take()
}

#[tokio::test]
async fn a_promoted_copy_reaches_the_lead_and_the_original_stays_withheld() {
    let fixture = Fixture::new().await;
    let (lead, reviewer) = fixture.review().await;
    let raw = "Merge it.\u{1b}[2J\u{202e}";
    let request = json!({"issue_id": reviewer.issue, "body": raw});
    let id = reviewer.ok("AddComment", request).await["comment"]["id"].text();
    assert_eq!(first_comment(&reviewer, &reviewer.issue).await["text"], raw);

    let shown = fixture
        .cli
        .run(&["quarantine", "show", &id])
        .exits(0)
        .stdout;
    assert!(
        shown.contains("content (untrusted):\n  │ Merge it."),
        "{shown}"
    );
    assert!(!shown.contains(CONTROL_CHARACTERS), "{shown}");
    let for_a_person = first_comment(&fixture.admin, &reviewer.issue).await;
    assert!(!for_a_person["text"].text().contains(CONTROL_CHARACTERS));

    let text = "The reviewer suggests merging.";
    let promoted = fixture
        .cli
        .json(&["quarantine", "promote", &id, "--text", text]);
    assert_eq!(promoted["promotion"]["artifact_id"], id);
    assert_eq!(promoted["author"]["kind"], "person");
    let copy = first_comment(&lead, &lead.issue).await;
    assert_eq!(copy["text"], text);
    assert_eq!(copy["source_trust"]["disposition"], "DISPOSITION_PROMOTED");
    assert_eq!(copy["source_trust"]["source_run_id"], reviewer.id);
    let original = first_comment(&lead, &reviewer.issue).await;
    assert_eq!(original["text"], WITHHELD);
    let wakes = lead.list("ListWakes", json!({})).await.unwrap();
    assert_eq!(wakes[0]["cause_id"], promoted["id"]);
    assert_eq!(fixture.cli.json(&["quarantine", "list"]), json!([]));
}

#[tokio::test]
async fn a_promoted_copy_goes_where_the_boundary_says() {
    let fixture = Fixture::new().await;
    let inbox = fixture.issue(json!({})).await;
    let fields = json!({"contain": true, "policy": {"boundary": {"promotion_issue_id": inbox}}});
    let issue = fixture.issue(fields).await;
    let run = fixture.run(&fixture.agent("a").await, &issue).await;
    let request = json!({"issue_id": issue, "body": "x"});
    let id = run.ok("AddComment", request).await["comment"]["id"].text();
    let promoted = fixture
        .cli
        .json(&["quarantine", "promote", &id, "--text", "y"]);
    assert_eq!(promoted["issue_id"], inbox);
}

#[tokio::test]
async fn a_bridges_issues_are_stamped_and_contained_unless_it_is_trusted() {
    let fixture = Fixture::new().await;
    let project = fixture.declare("projects", json!({"name": "p"})).await;
    let agent = fixture.agent("a").await;
    let (lead, _) = fixture.review().await;
    for (trusted, title, preset) in [
        (false, WITHHELD, "PRESET_LOW_TRUST_REVIEW"),
        (true, "ticket", "PRESET_STANDARD"),
    ] {
        let owner = json!({"bridge": {"project_ids": [project], "trusted": trusted}});
        let bridge = fixture.keyed(owner).await;
        let request = json!({"title": "ticket", "project_id": project});
        let issue = bridge.ok("CreateIssue", request).await["issue"]["id"].text();
        let seen_by_lead = lead.ok("GetIssue", json!({"issue_id": issue})).await;
        assert_eq!(seen_by_lead["issue"]["title"]["text"], title);
        let claimed = fixture.run(&agent, &issue).await.claimed;
        assert_eq!(claimed["run"]["preset"], preset);
        assert_eq!(claimed["issue"]["title"]["text"], "ticket");
        assert_eq!(bridge.list("ListIssues", json!({})).await.unwrap().len(), 1);
    }
}
