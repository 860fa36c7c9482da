//! pi through OpenRouter, which copies OpenAI's Chat Completions and adds to them.

use super::{KEY, reviewer::Reviewer};
use crate::rig::{Dialect, REASONING_SIGNATURE};

#[test]
#[ignore = "run with `tests/run agents`"]
fn pi_sends_reasoning_details_back() {
    let mut reviewer = Reviewer::new("pi", Dialect::OpenRouter);
    reviewer
        .host
        .set("OPENAI_API_KEY", KEY)
        .set("OPENAI_BASE_URL", reviewer.model.url() + "/api/v1");
    let calls = reviewer.review(&["--model", "anthropic/claude-sonnet-4.5"], &[KEY]);

    let second = &calls[1];
    assert_eq!(second.path, "/api/v1/chat/completions");
    assert_eq!(second.header("authorization"), format!("Bearer {KEY}"));
    let body = second.json();
    let messages = body["messages"].as_array().unwrap();
    let answer = messages.iter().find(|sent| sent["role"] == "assistant");
    let details = answer.unwrap()["reasoning_details"].to_string();
    assert!(details.contains(REASONING_SIGNATURE), "{body}");
}
