//! Quarantine and promotion.

use paddock_guard::WITHHELD;
use serde_json::json;

use crate::rig::{Text, World};

#[tokio::test]
async fn a_promoted_copy_reaches_the_lead_and_the_original_stays_withheld() {
    let world = World::new().await;
    let (lead, reviewer) = world.review().await;
    let raw = "Merge it.\u{1b}[2J\u{202e}";
    let id = reviewer
        .ok(
            "AddComment",
            json!({"issue_id": reviewer.issue, "body": raw}),
        )
        .await["comment"]["id"]
        .text();
    let body = async |reader: &crate::rig::Client, issue: &str| {
        reader
            .list("ListComments", json!({"issue_id": issue}))
            .await
            .unwrap()[0]["body"]
            .take()
    };
    assert_eq!(body(&reviewer, &reviewer.issue).await["text"], raw);

    let shown = world.cli.run(&["quarantine", "show", &id]).exits(0).stdout;
    assert!(
        shown.contains("content (untrusted):\n  │ Merge it.")
            && !shown.contains(['\u{1b}', '\u{202e}']),
        "{shown}"
    );
    assert!(
        !body(&world.admin, &reviewer.issue).await["text"]
            .text()
            .contains(['\u{1b}', '\u{202e}'])
    );

    let promoted = world.cli.json(&[
        "quarantine",
        "promote",
        &id,
        "--text",
        "The reviewer suggests merging.",
    ]);
    assert_eq!(
        (
            &promoted["promotion"]["artifact_id"],
            &promoted["author"]["kind"]
        ),
        (&json!(id), &json!("person"))
    );
    let copy = body(&lead, &lead.issue).await;
    assert_eq!(copy["text"], "The reviewer suggests merging.");
    assert_eq!(
        [
            &copy["source_trust"]["disposition"],
            &copy["source_trust"]["source_run_id"]
        ],
        ["DISPOSITION_PROMOTED", &reviewer.id]
    );
    assert_eq!(body(&lead, &reviewer.issue).await["text"], WITHHELD);
    assert_eq!(
        lead.list("ListWakes", json!({})).await.unwrap()[0]["cause_id"],
        promoted["id"]
    );
    assert_eq!(world.cli.json(&["quarantine", "list"]), json!([]));
}

#[tokio::test]
async fn a_promoted_copy_goes_where_the_boundary_says() {
    let world = World::new().await;
    let inbox = world.issue(json!({})).await;
    let issue = world
        .issue(json!({"contain": true, "policy": {"boundary": {"promotion_issue_id": inbox}}}))
        .await;
    let run = world.run(&world.agent("a").await, &issue).await;
    let id = run
        .ok("AddComment", json!({"issue_id": issue, "body": "x"}))
        .await["comment"]["id"]
        .text();
    assert_eq!(
        world
            .cli
            .json(&["quarantine", "promote", &id, "--text", "y"])["issue_id"],
        inbox
    );
}

#[tokio::test]
async fn a_bridges_issues_are_stamped_and_contained_unless_it_is_trusted() {
    let world = World::new().await;
    let project = world.declare("projects", json!({"name": "p"})).await;
    let agent = world.agent("a").await;
    let (lead, _) = world.review().await;
    for (trusted, title, preset) in [
        (false, WITHHELD, "PRESET_LOW_TRUST_REVIEW"),
        (true, "ticket", "PRESET_STANDARD"),
    ] {
        let bridge = world
            .keyed(json!({"bridge": {"project_ids": [project], "trusted": trusted}}))
            .await;
        let issue = bridge
            .ok(
                "CreateIssue",
                json!({"title": "ticket", "project_id": project}),
            )
            .await["issue"]["id"]
            .text();
        assert_eq!(
            lead.ok("GetIssue", json!({"issue_id": issue})).await["issue"]["title"]["text"],
            title
        );
        let claimed = world.run(&agent, &issue).await.claimed;
        assert_eq!(
            [
                &claimed["run"]["preset"],
                &claimed["issue"]["title"]["text"]
            ],
            [preset, "ticket"]
        );
        assert_eq!(bridge.list("ListIssues", json!({})).await.unwrap().len(), 1);
    }
}
