//! A person is never offered a part of an action to approve.

use serde_json::json;

use crate::rig::{Browser, Shape, Text, World};

#[tokio::test]
async fn every_place_that_offers_a_step_shows_all_of_it() {
    let world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let (run, _) = world.review().await;
    let browser = Browser::sign_in(&world.processes[0].console, &world.admin).await;
    for padding in [100, 100_000] {
        let command = format!(
            "git push --force origin {} the-very-end",
            "x".repeat(padding)
        );
        let step = json!({"tool": "shell", "arguments": json!({"command": command}).to_string()});
        let card = run.ok("BeginStep", json!({"step": step})).await["card_id"].text();

        assert!(
            world
                .cli
                .run(&["card", "list"])
                .exits(0)
                .stdout
                .contains(&command)
        );
        assert!(
            world
                .cli
                .run(&["card", "show", &card])
                .exits(0)
                .stdout
                .contains(&command)
        );
        assert!(browser.page("/").await.contains(&command));
        let accepted = world
            .cli
            .run(&["card", "accept", &card])
            .exits(0)
            .says(&command);
        assert_eq!(accepted.stdout, format!("{card}  accepted\n"));
    }
}

#[tokio::test]
async fn a_list_of_cards_has_all_that_each_kind_asks() {
    let world = World::new().await;
    let issue = world.issue(json!({})).await;
    let long = |end: &str| format!("{}\n{end}", "x".repeat(100));
    let payloads = [
        json!({"request_confirmation": {"prompt": long("end-1"), "details": long("end-2"), "target": long("end-3")}}),
        json!({"request_checkbox_confirmation": {"prompt": "p", "options": [{"id": "a", "label": long("end-4")}]}}),
        json!({"request_item_verdicts": {"prompt": "p", "items": [{"id": "a", "label": long("end-5")}]}}),
        json!({"suggest_tasks": {"prompt": "p", "tasks": [{"id": "a", "title": "t", "description": long("end-6")}]}}),
        json!({"ask_user_questions": {"prompt": "p", "questions": [{"id": "a", "prompt": long("end-7"), "allow_free_text": true}]}}),
    ];
    for payload in &payloads {
        world
            .admin
            .ok("CreateCard", json!({"issue_id": issue, "payload": payload}))
            .await;
    }
    let listed = world.cli.run(&["card", "list"]).exits(0).stdout;
    assert!(
        (1..=7).all(|number| listed.contains(&format!("end-{number}"))),
        "{listed}"
    );
    assert_eq!(listed.lines().count(), 1 + payloads.len());
}

#[tokio::test]
async fn a_hooked_write_that_is_too_large_to_show_is_denied_if_it_needs_a_person() {
    let world = World::here().await;
    // On the host, since a sandbox would undo these writes and nobody would be asked.
    let queued = world
        .queue(
            &world.agent("a").await,
            &world.issue(json!({})).await,
            json!({}),
        )
        .await;
    let run = world.claimed(
        world
            .service("runner")
            .ok("ClaimRun", json!({"run_id": queued}))
            .await,
    );
    let begin = async |path: &str, size: usize| {
        let input = json!({"file_path": path, "content": "x".repeat(size)});
        let event = json!({"hook_event_name": "PreToolUse", "cwd": "/workspace", "tool_name": "Write", "tool_input": input});
        let event = "claude"
            .parse::<paddock_agents::Client>()
            .unwrap()
            .read_event(event.to_string().as_bytes());
        let Ok(paddock_agents::hook::Event::Before(call)) = event else {
            panic!("the event was not read")
        };
        let request = paddock_api::runs::BeginStepRequest {
            step: Some(call.proposal()),
            ..Default::default()
        };
        run.api
            .0
            .steps()
            .begin_step(request)
            .await
            .unwrap()
            .into_inner()
    };
    let hook = "/workspace/.git/hooks/pre-commit";
    assert_ne!(begin(hook, 150_000).await.card_id, "");
    let too_large = begin(hook, 300_000).await;
    assert_eq!(too_large.ruling.unwrap().reason, "limit_exceeded");
    assert_eq!(too_large.card_id, "");
    let harmless = begin("/workspace/notes.txt", 300_000).await;
    assert_eq!(
        harmless.ruling.unwrap().decision(),
        paddock_api::runs::Decision::Proceed
    );
}
