//! Where an untrusted run may read raw text.

use serde_json::{Value, json};

use super::{create, tainted_run};
use crate::rig::{Client, Run, World, contained_in};

/// Has `writer` put `mark` into each kind of text on its own issue.
async fn write_everywhere(writer: &Run, mark: &str) {
    let issue = &writer.issue;
    writer
        .ok(
            "UpdateIssue",
            json!({"issue_id": issue, "title": mark, "description": mark}),
        )
        .await;
    writer
        .ok("AddComment", json!({"issue_id": issue, "body": mark}))
        .await;
    writer
        .ok(
            "PutDocument",
            json!({"issue_id": issue, "name": mark, "body": mark}),
        )
        .await;
    writer
        .ok(
            "BeginStep",
            json!({"step": {"tool": "model", "intent": mark}}),
        )
        .await;
    let payload = json!({"request_confirmation": {"prompt": mark}});
    writer
        .ok("CreateCard", json!({"issue_id": issue, "payload": payload}))
        .await;
    let review = json!({"summary": mark});
    writer
        .ok(
            "FinishIssue",
            json!({"issue_id": issue, "verdict": "VERDICT_REJECT", "review": review}),
        )
        .await;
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

/// The methods by which `reader` finds the mark that was written on `issue`.
async fn reads_that_show(
    world: &World,
    reader: &Client,
    issue: &str,
    mark: &str,
) -> Vec<&'static str> {
    let card = world
        .admin
        .ok("ListCards", json!({"issue_id": issue}))
        .await["cards"][0]["id"]
        .take();
    let mut showing = Vec::new();
    for method in READS {
        let body = match method {
            "GetDocument" => json!({"issue_id": issue, "name": mark}),
            "GetCard" => json!({"card_id": card}),
            "ListIssues" | "ListSituations" | "ListSteps" | "ListCards" => json!({}),
            _ => json!({"issue_id": issue}),
        };
        let answer = reader.call(method, body).await.unwrap_or(Value::Null);
        if answer.to_string().contains(mark) {
            showing.push(method);
        }
    }
    showing
}

#[tokio::test]
async fn a_tainted_run_reads_raw_text_only_in_its_own_subtree() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let parent = world.issue(json!({})).await;
    let own = world.issue(json!({"parent_id": parent})).await;
    let child = world.issue(json!({"parent_id": own})).await;
    let grandchild = world.issue(json!({"parent_id": child})).await;
    let sibling = world.issue(json!({"parent_id": parent})).await;
    let unrelated = world.issue(json!({})).await;
    let places = [
        ("from-below", &grandchild),
        ("from-above", &parent),
        ("from-beside", &sibling),
        ("from-afar", &unrelated),
    ];
    for (mark, issue) in places {
        write_everywhere(&tainted_run(&world, &agent, issue).await, mark).await;
    }

    // The reader taints itself, as any standard run can.
    let browse = json!({"name": "browse", "class": "web", "action": "TOOL_ACTION_READ", "untrusted_output": true});
    world.declare("tools", browse).await;
    let reader = world.run(&agent, &own).await;
    assert_eq!(
        reads_that_show(&world, &reader, &grandchild, "from-below").await,
        [""; 0]
    );
    reader
        .ok("BeginStep", json!({"step": {"tool": "browse"}}))
        .await;

    assert_eq!(
        reads_that_show(&world, &reader, &grandchild, "from-below").await,
        READS
    );
    for (mark, issue) in &places[1..] {
        assert_eq!(
            reads_that_show(&world, &reader, issue, mark).await,
            [""; 0],
            "{mark}"
        );
    }

    // What it wrote itself, it reads anywhere.
    let for_peer = create(
        &reader,
        json!({"title": "own words", "assignee_agent_id": world.agent("peer").await}),
    )
    .await;
    assert_eq!(
        reader.ok("GetIssue", json!({"issue_id": for_peer})).await["issue"]["title"]["text"],
        "own words"
    );
}

#[tokio::test]
async fn a_tainted_run_cannot_have_a_contained_child_read_the_quarantine_for_it() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let project = world.declare("projects", json!({"name": "p"})).await;
    let victim = world
        .issue(json!({"project_id": project, "contain": true}))
        .await;
    world
        .run(&agent, &victim)
        .await
        .ok("UpdateIssue", json!({"issue_id": victim, "title": "raw"}))
        .await;
    let whole_project = json!({"boundary": {"project_ids": {"items": [project]}}});
    let title_for = async |run: &Run| {
        run.ok("GetIssue", json!({"issue_id": victim})).await["issue"]["title"].take()
    };

    // An operator may give a contained run that reach.
    let declared = world
        .issue(json!({"project_id": project, "policy": whole_project}))
        .await;
    assert_eq!(
        title_for(&world.run(&agent, &declared).await).await["text"],
        "raw"
    );

    let tainted = tainted_run(
        &world,
        &agent,
        &world.issue(json!({"project_id": project})).await,
    )
    .await;
    let child = create(
        &tainted,
        json!({"parent_id": tainted.issue, "policy": whole_project}),
    )
    .await;
    assert_eq!(
        title_for(&world.run(&agent, &child).await).await["withheld"],
        true
    );

    // The peer that it files an issue for still reads its task.
    let policy = contained_in(&tainted.issue);
    let task = create(
        &tainted,
        json!({"title": "task", "parent_id": tainted.issue, "policy": policy}),
    )
    .await;
    assert_eq!(
        world.run(&agent, &task).await.claimed["issue"]["title"]["text"],
        "task"
    );
}
