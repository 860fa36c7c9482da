//! Feeds mutated input to whatever parses bytes from outside. Nothing may panic, hang, or answer with more than it should.

mod mutate;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use mutate::Mutator;
use paddock_agents::{Client, hook::Event};
use paddock_guardrails::{Call, Context, Decision};
use paddock_trust::{Reason, whatif::Question};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{
    gateway::{Gateway, client, refusal, route},
    rig::{Answer, Api, Provider, Text, Turn, World},
};

const POLICIES: &str = include_str!("../../../shared/trust/tests/trust/vectors/resolve.jsonl");
const RUNTIMES: &str = include_str!("../../../shared/trust/tests/trust/vectors/admit.jsonl");
const CALLS: &str =
    include_str!("../../../shared/guardrails/tests/guardrails/vectors/guardrail.jsonl");
const APIS: [&str; 4] = [
    "MODEL_API_ANTHROPIC",
    "MODEL_API_OPENAI",
    "MODEL_API_OPENAI",
    "MODEL_API_GEMINI",
];

/// `check` says whether the input was taken. A run in which all are, or none, has tested too little.
fn each(inputs: impl Iterator<Item = Vec<u8>>, check: impl Fn(&[u8]) -> bool) {
    let mut counts = [0, 0];
    for input in inputs {
        let taken = catch_unwind(AssertUnwindSafe(|| check(&input)));
        counts[usize::from(taken.unwrap_or_else(|_| panic!("on {}", input.escape_ascii())))] += 1;
    }
    assert!(counts.iter().all(|count| *count > 10), "{counts:?}");
}

#[test]
fn policies() {
    each(
        Mutator::inputs(POLICIES.lines().chain(RUNTIMES.lines()), 2_000),
        |input| {
            let [Ok(one), Ok(two)] = [(); 2].map(|()| serde_json::from_slice::<Question>(input))
            else {
                return false;
            };
            let resolved = one.resolve();
            let admitted = two.admit();
            let reaches_something = resolved["inside"]
                .as_array()
                .unwrap()
                .contains(&json!(true));
            assert!(
                resolved["kind"] != "denied"
                    || (admitted["admitted"] == false && !reaches_something)
            );
            true
        },
    );
}

#[test]
fn apply_files() {
    let seeds = [
        include_str!("../../../examples/paddock.yaml"),
        include_str!("../../../examples/triage/paddock.yaml"),
    ];
    each(Mutator::inputs(seeds, 400), |input| {
        paddock_config::read::<paddock_config::File>(&String::from_utf8_lossy(input)).is_ok()
    });
}

#[test]
fn shell() {
    let context = Context {
        cwd: "/workspace",
        workspace: "/workspace",
        home: "/home/dev",
        sandboxed: false,
        links: None,
    };
    let decide =
        |script: &str| paddock_guardrails::check(Call::Shell(script), &context, &[]).decision;
    let seeds = CALLS
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["input"].text());
    each(Mutator::inputs(seeds, 1_500), |input| {
        let script = String::from_utf8_lossy(input);
        assert_ne!(
            decide(&format!("git push --force\n{script}")),
            Decision::Allow
        );
        decide(&script) == Decision::Allow
    });
}

#[test]
fn hook_input() {
    let patch = "*** Begin Patch\n*** Update File: a.rs\n*** Move to: b.rs\n*** End Patch";
    let calls = [
        (
            "PreToolUse",
            "Bash",
            json!({"command": "ls", "description": "look"}),
        ),
        ("PreToolUse", "apply_patch", json!({"command": patch})),
        (
            "BeforeTool",
            "run_shell_command",
            json!({"command": "ls", "dir_path": "src"}),
        ),
        ("PostToolUse", "Read", json!({"file_path": "a.rs"})),
        (
            "AfterTool",
            "write_file",
            json!({"file_path": "a.rs", "content": "x"}),
        ),
        (
            "PreToolUse",
            "edit",
            json!({"path": "@a.rs", "edits": [{"oldText": "x"}]}),
        ),
    ];
    let seeds = calls.map(|(event, tool, input)| {
        json!({"hook_event_name": event, "cwd": "/workspace", "tool_name": tool, "tool_input": input, "tool_response": {"isError": true}})
            .to_string()
    });
    each(Mutator::inputs(seeds, 3_000), |input| {
        let events: Vec<_> = Client::VARIANTS
            .iter()
            .flat_map(|client| client.read_event(input))
            .collect();
        for event in &events {
            if let Event::Before(call) | Event::After { call, .. } = event {
                assert!(
                    call.proposal()
                        .arguments
                        .parse::<Value>()
                        .unwrap()
                        .is_object()
                );
            }
        }
        !events.is_empty()
    });
}

#[tokio::test]
async fn usage_streams_and_model_requests() {
    let next = Arc::<Mutex<Answer>>::default();
    let answering =
        |next: Arc<Mutex<Answer>>| Provider::start(move |_| next.lock().unwrap().clone());
    let providers = Api::ALL.map(|_| answering(next.clone()));
    let routes: Vec<_> = providers
        .iter()
        .zip(APIS)
        .map(|(provider, api)| route(provider, api))
        .collect();
    let start = async || Gateway::start(&routes, json!({}), Default::default()).await;
    let mut gateway = start().await;
    // Wild figures use up a budget, as they should, so each call has a second try in a new run.
    let mut post = async |provider, path, body: Vec<u8>| {
        let mut has_tried = false;
        loop {
            let response = client()
                .build()
                .unwrap()
                .post(gateway.url(provider, path))
                .body(body.clone())
                .send()
                .await
                .unwrap();
            let status = response.status();
            let refusal = refusal(&response).to_owned();
            let text = response.text().await.unwrap();
            gateway.spent().await;
            if refusal != "budget_exhausted" || std::mem::replace(&mut has_tried, true) {
                break (status, refusal, text);
            }
            gateway = start().await;
        }
    };
    for (api, provider) in Api::ALL.into_iter().zip(&providers) {
        let good = api.answer(Turn {
            call: None,
            input: 300,
            cached: 100,
            output: 50,
        });
        let (path, request) = api.request();
        for stream in Mutator::inputs([good.chunks.concat()], 20) {
            let stream = String::from_utf8_lossy(&stream).into_owned();
            *next.lock().unwrap() = Answer {
                chunks: vec![stream.clone()],
                ..good.clone()
            };
            assert_eq!(
                post(provider, path, request.to_string().into()).await.2,
                stream
            );
        }
        *next.lock().unwrap() = good;
        for body in Mutator::inputs([request.to_string()], 20) {
            let (status, refusal, text) = post(provider, path, body.clone()).await;
            assert!(
                status == 200 || (status.is_client_error() && !refusal.is_empty()),
                "{text} for {}",
                body.escape_ascii()
            );
        }
    }
}

#[tokio::test]
async fn page_tokens() {
    let world = World::here().await;
    let (lead, reviewer) = world.review().await;
    reviewer
        .ok(
            "CreateIssue",
            json!({"title": "below", "parent_id": reviewer.issue}),
        )
        .await;
    for (caller, method) in [
        (&reviewer.api, "ListIssues"),
        (&world.admin, "runs.ListAudit"),
    ] {
        let request = |token: &str| {
            let page = json!({"page_size": 1, "page_token": token});
            if method == "ListIssues" {
                page
            } else {
                json!({"query": page})
            }
        };
        let first = caller.ok(method, request("")).await;
        let token = first.get("page").unwrap_or(&first)["next_page_token"].text();
        let inside = Mutator::inputs([BASE64.decode(&token).unwrap()], 200)
            .map(|bytes| BASE64.encode(bytes));
        for token in inside.chain(
            Mutator::inputs([token], 50).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        ) {
            match caller.call(method, request(&token)).await {
                Ok(page) => assert!(
                    page["issues"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .all(|issue| issue["id"] != *lead.issue)
                ),
                Err(error) => assert_eq!(error.reason, Reason::InvalidArgument, "{token}"),
            }
        }
    }
}
