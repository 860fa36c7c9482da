//! A real agent whose conversation keeps growing uses most of its budget, and still reports.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{CodingAgent, REPORT, host, review, shell_call};
use crate::rig::{Answer, Api, Provider, Repo, Turn};

const MAX_TOKENS: u64 = 300_000;
const NOTE: &str = "Note from Paddock";

/// A model that counts four bytes as a token, and reads on until it is told to report. It has no
/// endpoint that counts tokens.
fn tireless_model(agent: CodingAgent) -> Provider {
    let has_reported = AtomicBool::new(false);
    Provider::start(move |request| {
        let Some(api) = Api::of(request) else {
            return Answer::plain(404, "{}");
        };
        let command = if !request.body.contains(NOTE) {
            Some(format!("seq {} 1200", api.results_in(request)))
        } else if has_reported.swap(true, Ordering::Relaxed) {
            None
        } else {
            Some(REPORT.to_owned())
        };
        api.answer(Turn {
            call: command.map(|command| shell_call(agent.name, request, &command)),
            input: request.body.len() as u64 / 4,
            cached: 0,
            output: 50,
        })
    })
}

pub fn reports_before_its_budget_ends(agent: CodingAgent) {
    let model = tireless_model(agent);
    let paddock = host(agent, &model);
    let repo = Repo::with_pull_request();
    let options = ["--max-tokens", &MAX_TOKENS.to_string()];
    let output = review(agent, &paddock, &repo, &options).exits(0);

    let result = output.json();
    assert_eq!(result["verdict"], "reject", "{output:?}");
    assert_eq!(result["blocked"], json!([]), "{output:?}");
    let spent = result["cost"]["tokens"].as_u64().unwrap();
    assert!(
        (MAX_TOKENS * 3 / 4..=MAX_TOKENS).contains(&spent),
        "{spent}"
    );
    let last_call = model.received().pop().unwrap();
    assert_eq!(last_call.body.matches(NOTE).count(), 1);
}
