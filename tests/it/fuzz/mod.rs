//! Feeds mutated input to whatever parses bytes from outside.
//!
//! Nothing may panic, hang, or answer with more than it should.

mod mutate;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use mutate::Mutator;
use paddock_agents::{CodingAgent, hook::Event};
use paddock_guardrails::{CallContext, Decision, ToolCall};
use paddock_trust::{Reason, whatif::Question};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{
    gateway::{Gateway, Reply, client, model_route, send},
    rig::{Answer, Api, Fixture, Provider, Text, Turn},
};

const POLICIES: &str = include_str!("../../../shared/trust/tests/trust/vectors/resolve.jsonl");
const RUNTIMES: &str = include_str!("../../../shared/trust/tests/trust/vectors/admit.jsonl");
const CALLS: &str =
    include_str!("../../../shared/guardrails/tests/guardrails/vectors/guardrail.jsonl");

/// Calls `is_accepted` on each input, and names the input if that panics. If nearly all inputs are
/// accepted, or nearly none, too little has been tested, and that is a failure too.
fn check_each(inputs: impl Iterator<Item = Vec<u8>>, is_accepted: impl Fn(&[u8]) -> bool) {
    let mut accepted = 0;
    let mut rejected = 0;
    for input in inputs {
        match catch_unwind(AssertUnwindSafe(|| is_accepted(&input))) {
            Ok(true) => accepted += 1,
            Ok(false) => rejected += 1,
            Err(_) => panic!("on {}", input.escape_ascii()),
        }
    }
    assert!(accepted > 10, "only {accepted} inputs were accepted");
    assert!(rejected > 10, "only {rejected} inputs were rejected");
}

#[test]
fn policies() {
    let seeds = POLICIES.lines().chain(RUNTIMES.lines());
    check_each(Mutator::inputs(seeds, 2_000), |input| {
        let Ok(question) = serde_json::from_slice::<Question>(input) else {
            return false;
        };
        let resolved = question.resolve();
        let admitted = serde_json::from_slice::<Question>(input).unwrap().admit();
        let inside = resolved["inside"].as_array().unwrap();
        if resolved["kind"] == "denied" {
            assert_eq!(admitted["admitted"], false);
            assert!(!inside.contains(&json!(true)));
        }
        true
    });
}

#[test]
fn apply_files() {
    let seeds = [
        include_str!("../../../examples/paddock.yaml"),
        include_str!("../../../examples/triage/paddock.yaml"),
    ];
    check_each(Mutator::inputs(seeds, 400), |input| {
        paddock_config::read::<paddock_config::File>(&String::from_utf8_lossy(input)).is_ok()
    });
}

fn decide(script: &str) -> Decision {
    let context = CallContext {
        cwd: "/workspace",
        workspace: "/workspace",
        home: "/home/dev",
        sandboxed: false,
        links: None,
    };
    paddock_guardrails::check(ToolCall::Shell(script), &context, &[]).decision
}

#[test]
fn shell() {
    let seeds = CALLS
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["input"].text());
    check_each(Mutator::inputs(seeds, 1_500), |input| {
        let script = String::from_utf8_lossy(input);
        // Nothing that follows a dangerous command can hide it.
        let after_a_push = format!("git push --force\n{script}");
        assert_ne!(decide(&after_a_push), Decision::Allow);
        decide(&script) == Decision::Allow
    });
}

fn hook_event(name: &str, tool: &str, input: Value) -> String {
    let event = json!({
        "hook_event_name": name,
        "cwd": "/workspace",
        "tool_name": tool,
        "tool_input": input,
        "tool_response": {"isError": true},
    });
    event.to_string()
}

#[test]
fn hook_input() {
    let patch = "*** Begin Patch\n*** Update File: a.rs\n*** Move to: b.rs\n*** End Patch";
    let seeds = [
        hook_event(
            "PreToolUse",
            "Bash",
            json!({"command": "ls", "description": "look"}),
        ),
        hook_event("PreToolUse", "apply_patch", json!({"command": patch})),
        hook_event(
            "BeforeTool",
            "run_shell_command",
            json!({"command": "ls", "dir_path": "src"}),
        ),
        hook_event("PostToolUse", "Read", json!({"file_path": "a.rs"})),
        hook_event(
            "AfterTool",
            "write_file",
            json!({"file_path": "a.rs", "content": "x"}),
        ),
        hook_event(
            "PreToolUse",
            "edit",
            json!({"path": "@a.rs", "edits": [{"oldText": "x"}]}),
        ),
    ];
    check_each(Mutator::inputs(seeds, 3_000), |input| {
        let events: Vec<_> = CodingAgent::VARIANTS
            .iter()
            .flat_map(|client| client.read_event(input))
            .collect();
        for event in &events {
            if let Event::Before(call) | Event::After { call, .. } = event {
                let arguments: Value = call.proposal().arguments.parse().unwrap();
                assert!(arguments.is_object());
            }
        }
        !events.is_empty()
    });
}

/// A gateway in front of one mock provider for each API.
struct ModelCalls {
    gateway: Gateway,
    routes: Vec<Value>,
}

impl ModelCalls {
    async fn start(routes: Vec<Value>) -> Self {
        let gateway = Gateway::start(&routes, json!({}), Default::default()).await;
        Self { gateway, routes }
    }

    /// Wild figures use up a budget, as they should, so each call has a second try in a new run.
    async fn post(&mut self, provider: &Provider, path: &str, body: &[u8]) -> Reply {
        let reply = self.post_once(provider, path, body).await;
        if reply.refusal != "budget_exhausted" {
            return reply;
        }
        *self = Self::start(self.routes.clone()).await;
        self.post_once(provider, path, body).await
    }

    /// Returns once the call has been settled.
    async fn post_once(&self, provider: &Provider, path: &str, body: &[u8]) -> Reply {
        let url = self.gateway.url(provider, path);
        let reply = send(client().build().unwrap().post(url).body(body.to_vec())).await;
        self.gateway.spent().await;
        reply
    }
}

#[tokio::test]
async fn usage_streams_and_model_requests() {
    let next_answer = Arc::<Mutex<Answer>>::default();
    let mut providers = Vec::new();
    let mut routes = Vec::new();
    for api in Api::ALL {
        let answer = next_answer.clone();
        let provider = Provider::start(move |_| answer.lock().unwrap().clone());
        routes.push(model_route(&provider, api));
        providers.push(provider);
    }
    let mut calls = ModelCalls::start(routes).await;

    for (api, provider) in Api::ALL.into_iter().zip(&providers) {
        let good_answer = api.answer(Turn {
            call: None,
            input: 300,
            cached: 100,
            output: 50,
        });
        let (path, good_request) = api.request();
        let good_request = good_request.to_string();

        // Whatever the provider streams reaches the agent unchanged.
        for stream in Mutator::inputs([good_answer.chunks.concat()], 20) {
            let stream = String::from_utf8_lossy(&stream).into_owned();
            *next_answer.lock().unwrap() = Answer {
                chunks: vec![stream.clone()],
                ..good_answer.clone()
            };
            let reply = calls.post(provider, path, good_request.as_bytes()).await;
            assert_eq!(reply.body, stream);
        }

        // Whatever the agent sends is passed on, or refused with a reason.
        *next_answer.lock().unwrap() = good_answer;
        for body in Mutator::inputs([good_request], 20) {
            let reply = calls.post(provider, path, &body).await;
            let is_refused = (400..500).contains(&reply.status) && !reply.refusal.is_empty();
            assert!(
                reply.status == 200 || is_refused,
                "{reply:?} for {}",
                body.escape_ascii()
            );
        }
    }
}

fn page_request(method: &str, token: &str) -> Value {
    let page = json!({"page_size": 1, "page_token": token});
    if method == "ListIssues" {
        page
    } else {
        json!({"query": page})
    }
}

/// Mutations of what a page token encodes, and then of its text.
fn mutated_tokens(token: &str) -> Vec<String> {
    let mut tokens = Vec::new();
    for bytes in Mutator::inputs([BASE64.decode(token).unwrap()], 200) {
        tokens.push(BASE64.encode(bytes));
    }
    for bytes in Mutator::inputs([token], 50) {
        tokens.push(String::from_utf8_lossy(&bytes).into_owned());
    }
    tokens
}

#[tokio::test]
async fn page_tokens() {
    let fixture = Fixture::in_process().await;
    let (lead, reviewer) = fixture.review().await;
    let child = json!({"title": "below", "parent_id": reviewer.issue});
    reviewer.ok("CreateIssue", child).await;
    for (caller, method) in [
        (&reviewer.api, "ListIssues"),
        (&fixture.admin, "runs.ListAudit"),
    ] {
        let first = caller.ok(method, page_request(method, "")).await;
        let first_page = first.get("page").unwrap_or(&first);
        for token in mutated_tokens(&first_page["next_page_token"].text()) {
            match caller.call(method, page_request(method, &token)).await {
                Ok(page) => {
                    // No token shows the reviewer an issue outside its boundary.
                    for issue in page["issues"].as_array().unwrap_or(&Vec::new()) {
                        assert_ne!(issue["id"], lead.issue);
                    }
                }
                Err(error) => assert_eq!(error.reason, Reason::InvalidArgument, "{token}"),
            }
        }
    }
}
