//! Where an untrusted run may read raw text.

use serde_json::{Value, json};

use super::{create, declare_tools, tainted_run};
use crate::rig::{Client, Fixture, Run, contained_in};

/// Has a tainted run put `marker` into each kind of text on `issue`.
async fn write_everywhere(fixture: &Fixture, agent: &str, issue: &str, marker: &str) {
    let writer = fixture
        .run_with(agent, issue, json!({"tainted": true}))
        .await;
    let edit = json!({"issue_id": issue, "title": marker, "description": marker});
    let document = json!({"issue_id": issue, "name": marker, "body": marker});
    let step = json!({"tool": "model", "intent": marker});
    let payload = json!({"request_confirmation": {"prompt": marker}});
    let review = json!({"summary": marker});
    let finish = json!({"issue_id": issue, "verdict": "VERDICT_REJECT", "review": review});
    let writes = [
        ("UpdateIssue", edit),
        ("AddComment", json!({"issue_id": issue, "body": marker})),
        ("PutDocument", document),
        ("BeginStep", json!({"step": step})),
        ("CreateCard", json!({"issue_id": issue, "payload": payload})),
        ("FinishIssue", finish),
    ];
    for (method, body) in writes {
        writer.ok(method, body).await;
    }
}

const READS: [&str; 10] = [
    "GetIssue",
    "ListComments",
    "ListDocuments",
    "GetDocument",
    "GetReview",
    "GetCard",
    "ListIssues",
    "ListSituations",
    "ListSteps",
    "ListCards",
];

/// The methods by which `reader` finds the marker that was written on `issue`.
async fn reads_that_show(
    fixture: &Fixture,
    reader: &Client,
    issue: &str,
    marker: &str,
) -> Vec<&'static str> {
    let cards = fixture
        .admin
        .ok("ListCards", json!({"issue_id": issue}))
        .await;
    let card = &cards["cards"][0]["id"];
    let mut showing = Vec::new();
    for method in READS {
        let body = match method {
            "GetDocument" => json!({"issue_id": issue, "name": marker}),
            "GetCard" => json!({"card_id": card}),
            "ListIssues" | "ListSituations" | "ListSteps" | "ListCards" => json!({}),
            _ => json!({"issue_id": issue}),
        };
        let answer = reader.call(method, body).await.unwrap_or(Value::Null);
        if answer.to_string().contains(marker) {
            showing.push(method);
        }
    }
    showing
}

#[tokio::test]
async fn a_tainted_run_reads_raw_text_only_in_its_own_subtree() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let parent = fixture.issue(json!({})).await;
    let own = fixture.issue(json!({"parent_id": parent})).await;
    let child = fixture.issue(json!({"parent_id": own})).await;
    let grandchild = fixture.issue(json!({"parent_id": child})).await;
    let sibling = fixture.issue(json!({"parent_id": parent})).await;
    let unrelated = fixture.issue(json!({})).await;
    let places = [
        ("from-below", &grandchild),
        ("from-above", &parent),
        ("from-beside", &sibling),
        ("from-afar", &unrelated),
    ];
    for (marker, issue) in places {
        write_everywhere(&fixture, &agent, issue, marker).await;
    }

    declare_tools(&fixture).await;
    let reader = fixture.run(&agent, &own).await;
    let while_standard = reads_that_show(&fixture, &reader, &grandchild, "from-below").await;
    assert!(while_standard.is_empty(), "{while_standard:?}");

    // The reader taints itself, as any standard run can.
    let browse = json!({"step": {"tool": "browse"}});
    reader.ok("BeginStep", browse).await;
    let in_subtree = reads_that_show(&fixture, &reader, &grandchild, "from-below").await;
    assert_eq!(in_subtree, READS);
    for (marker, issue) in &places[1..] {
        let outside = reads_that_show(&fixture, &reader, issue, marker).await;
        assert!(outside.is_empty(), "{marker}: {outside:?}");
    }

    // What it wrote itself, it reads anywhere.
    let peer = fixture.agent("peer").await;
    let for_peer = json!({"title": "own words", "assignee_agent_id": peer});
    let for_peer = create(&reader, for_peer).await;
    assert_eq!(title_of(&reader, &for_peer).await["text"], "own words");
}

async fn title_of(reader: &Run, issue: &str) -> Value {
    reader.ok("GetIssue", json!({"issue_id": issue})).await["issue"]["title"].take()
}

#[tokio::test]
async fn a_tainted_run_cannot_have_a_contained_child_read_the_quarantine_for_it() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let project = fixture.declare("projects", json!({"name": "p"})).await;
    let victim = json!({"project_id": project, "contain": true});
    let victim = fixture.issue(victim).await;
    let edit = json!({"issue_id": victim, "title": "raw"});
    fixture
        .run(&agent, &victim)
        .await
        .ok("UpdateIssue", edit)
        .await;
    let whole_project = json!({"boundary": {"project_ids": {"items": [project]}}});

    // An operator may give a contained run that reach.
    let by_operator = json!({"project_id": project, "policy": whole_project});
    let reader = fixture.run(&agent, &fixture.issue(by_operator).await).await;
    assert_eq!(title_of(&reader, &victim).await["text"], "raw");

    let tainted = tainted_run(&fixture, &agent, json!({"project_id": project})).await;
    let child = json!({"parent_id": tainted.issue, "policy": whole_project});
    let reader = fixture.run(&agent, &create(&tainted, child).await).await;
    assert_eq!(title_of(&reader, &victim).await["withheld"], true);

    // The peer that it files an issue for still reads its task.
    let policy = contained_in(&tainted.issue);
    let task = json!({"title": "task", "parent_id": tainted.issue, "policy": policy});
    let peer = fixture.run(&agent, &create(&tainted, task).await).await;
    assert_eq!(peer.claimed["issue"]["title"]["text"], "task");
}
