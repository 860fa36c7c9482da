//! A model that answers in a real service's dialect, and the check that a run paid for just that.

use serde_json::Value;

use crate::rig::{Answer, Dialect, Provider, Received, Turn};

/// What the model reports for each call.
const USAGE: Turn = Turn {
    call: None,
    input: 1_300,
    cached: 1_000,
    output: 70,
};

pub struct MockModel {
    dialect: Dialect,
    server: Provider,
}

impl MockModel {
    /// `next_call` gets each request and the number of tool results in it. It gives the tool to
    /// call and its arguments, or nothing to end the conversation.
    pub fn start(
        dialect: Dialect,
        next_call: impl Fn(&Received, usize) -> Option<(String, Value)> + Send + Sync + 'static,
    ) -> Self {
        let server = Provider::start(move |request| {
            if !dialect.is_call(request) {
                return Answer::plain(404, "{}");
            }
            let call = next_call(request, dialect.results_in(request));
            dialect.answer(request, &Turn { call, ..USAGE })
        });
        Self { dialect, server }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The model calls that it has answered, in order.
    pub fn calls(&self) -> Vec<Received> {
        let mut received = self.server.received();
        received.retain(|request| self.dialect.is_call(request));
        received
    }

    /// Asserts that a run's `result` charges the tokens that were reported, at a known price.
    #[track_caller]
    pub fn assert_charged_exactly(&self, result: &Value) {
        let calls = self.calls().len() as u64;
        let cost = &result["cost"];
        let tokens = calls * (USAGE.input + USAGE.output);
        assert_eq!(cost["tokens"], tokens, "{cost}");

        let spend = &cost["models"][0];
        assert_eq!(spend["input_tokens"], calls * USAGE.input, "{cost}");
        assert_eq!(spend["cached_tokens"], calls * USAGE.cached, "{cost}");
        assert_eq!(spend["output_tokens"], calls * USAGE.output, "{cost}");
        assert_eq!(spend["priced"], true, "{cost}");
        assert!(cost["money_micros"].as_u64().unwrap() > 0, "{cost}");
    }
}
