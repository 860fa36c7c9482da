//! The resolver against its published vectors, and against its laws.
#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod laws;

use paddock_trust::whatif::Question;
use serde_json::Value;

fn check(vectors: &str, count: usize, answer: fn(Question) -> Value) {
    let cases: Vec<Value> = vectors
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), count);
    for mut case in cases {
        let expected = case.as_object_mut().unwrap().remove("expected").unwrap();
        let name = case["name"].clone();
        assert_eq!(
            answer(serde_json::from_value(case).unwrap()),
            expected,
            "{name}"
        );
    }
}

#[test]
fn resolution_matches_every_vector() {
    check(
        include_str!("vectors/resolve.jsonl"),
        400,
        Question::resolve,
    );
}

#[test]
fn admission_matches_every_vector() {
    check(include_str!("vectors/admit.jsonl"), 80, Question::admit);
}
