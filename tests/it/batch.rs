//! `paddock policy resolve --batch` and `admit --batch` answer a file of questions offline.

use serde_json::Value;

use crate::rig::Paddock;

const RESOLVE: &str = include_str!("../../shared/trust/tests/trust/vectors/resolve.jsonl");
const ADMIT: &str = include_str!("../../shared/trust/tests/trust/vectors/admit.jsonl");

fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn each_line_gets_its_answer_however_the_file_was_saved() {
    let paddock = Paddock::new();
    for (command, vectors) in [("resolve", RESOLVE), ("admit", ADMIT)] {
        let expected: Vec<_> = lines(vectors)
            .into_iter()
            .map(|mut case| case["expected"].take())
            .collect();
        let windows = format!("\u{feff}{}", vectors.replace('\n', "\r\n\r\n"));
        for saved in [vectors, vectors.trim_end(), &windows] {
            let file = paddock.file("cases", saved);
            let output = paddock.run(&["policy", command, "--batch", file]).exits(0);
            assert_eq!(lines(&output.stdout), expected);
        }
        let output = paddock.pipe(vectors, &["policy", command, "--batch", "-"]);
        assert_eq!(lines(&output.exits(0).stdout), expected);
    }
    assert!(!paddock.data().exists());
}

#[test]
fn a_bad_line_is_named_and_keeps_its_place() {
    let good = RESOLVE.lines().next().unwrap();
    let too_deep = "[".repeat(100_000);
    let input = format!("{good}\n{{\"company_id\": \"acme\"}}\n{too_deep}\n{good}\n");
    let output = Paddock::new()
        .pipe(input, &["policy", "resolve", "--batch", "-"])
        .exits(2)
        .says("line 2: expected a UUID")
        .says("line 3");
    let is_answered: Vec<_> = lines(&output.stdout)
        .iter()
        .map(|answer| answer["kind"].is_string())
        .collect();
    assert_eq!(is_answered, [true, false, false, true]);
}
