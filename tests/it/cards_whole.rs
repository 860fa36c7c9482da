//! A person is never offered a part of an action to approve.

use paddock_agents::hook::Event;
use paddock_api::runs::{BeginStepRequest, BeginStepResponse, Decision};
use serde_json::json;

use crate::rig::{Browser, Fixture, Run, Text, Topology};

#[tokio::test]
async fn every_place_that_offers_a_step_shows_all_of_it() {
    let fixture = Fixture::with_topology(Topology {
        embedded: true,
        ..Topology::default()
    })
    .await;
    let (run, _) = fixture.review().await;
    let browser = Browser::sign_in(&fixture.processes[0].console, &fixture.admin).await;
    for padding in [100, 100_000] {
        let command = format!(
            "git push --force origin {} the-very-end",
            "x".repeat(padding)
        );
        let step = json!({"tool": "shell", "arguments": json!({"command": command}).to_string()});
        let card = run.ok("BeginStep", json!({"step": step})).await["card_id"].text();

        let listed = fixture.cli.run(&["card", "list"]).exits(0).stdout;
        assert!(listed.contains(&command));
        let shown = fixture.cli.run(&["card", "show", &card]).exits(0).stdout;
        assert!(shown.contains(&command));
        assert!(browser.page("/").await.contains(&command));
        let accepted = fixture
            .cli
            .run(&["card", "accept", &card])
            .exits(0)
            .says(&command);
        assert_eq!(accepted.stdout, format!("{card}  accepted\n"));
    }
}

/// A text whose second line, `end`, would be lost if it were shortened.
fn long(end: &str) -> String {
    format!("{}\n{end}", "x".repeat(100))
}

#[tokio::test]
async fn a_list_of_cards_has_all_that_each_kind_asks() {
    let fixture = Fixture::new().await;
    let issue = fixture.issue(json!({})).await;
    let payloads = [
        json!({
            "request_confirmation": {
                "prompt": long("end-1"),
                "details": long("end-2"),
                "target": long("end-3"),
            },
        }),
        json!({
            "request_checkbox_confirmation": {
                "prompt": "p",
                "options": [{"id": "a", "label": long("end-4")}],
            },
        }),
        json!({
            "request_item_verdicts": {
                "prompt": "p",
                "items": [{"id": "a", "label": long("end-5")}],
            },
        }),
        json!({
            "suggest_tasks": {
                "prompt": "p",
                "tasks": [{"id": "a", "title": "t", "description": long("end-6")}],
            },
        }),
        json!({
            "ask_user_questions": {
                "prompt": "p",
                "questions": [{"id": "a", "prompt": long("end-7"), "allow_free_text": true}],
            },
        }),
    ];
    for payload in &payloads {
        let request = json!({"issue_id": issue, "payload": payload});
        fixture.admin.ok("CreateCard", request).await;
    }
    let listed = fixture.cli.run(&["card", "list"]).exits(0).stdout;
    for number in 1..=7 {
        assert!(listed.contains(&format!("end-{number}")), "{listed}");
    }
    assert_eq!(listed.lines().count(), 1 + payloads.len());
}

/// Begins the step that Claude Code's hook makes of a write of `size` bytes to `path`.
async fn begin_write(run: &Run, path: &str, size: usize) -> BeginStepResponse {
    let input = json!({"file_path": path, "content": "x".repeat(size)});
    let event = json!({
        "hook_event_name": "PreToolUse",
        "cwd": "/workspace",
        "tool_name": "Write",
        "tool_input": input,
    });
    let claude: paddock_agents::CodingAgent = "claude".parse().unwrap();
    let Ok(Event::Before(call)) = claude.read_event(event.to_string().as_bytes()) else {
        panic!("the event was not read")
    };
    let request = BeginStepRequest {
        step: Some(call.proposal()),
        ..Default::default()
    };
    let response = run.api.0.steps().begin_step(request).await;
    response.unwrap().into_inner()
}

#[tokio::test]
async fn a_hooked_write_that_is_too_large_to_show_is_denied_if_it_needs_a_person() {
    let fixture = Fixture::in_process().await;
    // On the host, since a sandbox would undo these writes and nobody would be asked.
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({})).await;
    let claim = json!({"run_id": fixture.queue(&agent, &issue, json!({})).await});
    let run = fixture.claimed(fixture.service("runner").ok("ClaimRun", claim).await);

    let hook = "/workspace/.git/hooks/pre-commit";
    let held = begin_write(&run, hook, 150_000).await;
    assert_ne!(held.card_id, "");
    let too_large = begin_write(&run, hook, 300_000).await;
    assert_eq!(too_large.ruling.unwrap().reason, "limit_exceeded");
    assert_eq!(too_large.card_id, "");
    let harmless = begin_write(&run, "/workspace/notes.txt", 300_000).await;
    assert_eq!(harmless.ruling.unwrap().decision(), Decision::Proceed);
}
