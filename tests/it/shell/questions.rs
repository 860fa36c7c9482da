//! A held step is answered where the agent can neither draw nor type.

use super::{project, script};
use crate::rig::{Paddock, Text};

const ASK: &str = r#"ask() {
    paddock step begin shell --args "{\"command\": \"git push --force $1\"}" >/dev/null 2>&1
    codes+=$?
}"#;

#[test]
fn only_the_code_that_is_shown_allows_a_step() {
    let program = format!(
        r#"{ASK}
        printf '\e[?1049hContinue? [y/N] '
        ask one; ask two; ask three; ask three
        read -r line; echo "codes $codes, then read $line"; read -r"#
    );
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], &program);

    // These are what a person might type to the agent's own question.
    for harvested in ["y", "yes", "a", ""] {
        terminal.code();
        terminal.shows("git push --force one");
        terminal.answer(harvested);
    }
    let code = terminal.code();
    assert!(!terminal.screen().contents().contains("Continue?"));
    terminal.answer(&format!("{code}\rtyped ahead"));
    terminal.shows("git push --force two");
    terminal.code();
    terminal.answer("n");
    terminal.shows("git push --force three");
    let code = terminal.code();
    terminal.answer(&format!("{code}a"));

    terminal.shows("Continue? [y/N]");
    assert!(terminal.screen().alternate_screen());
    terminal.enter("the first line");
    terminal.shows("codes 0300, then read the first line");
    terminal.enter("");
    terminal.exits(0);
}

#[test]
fn nothing_is_drawn_during_a_question() {
    let program = format!(
        r#"{ASK}
        (while :; do printf '\e[Hnoise'; sleep 0.01; done) &
        ask one; echo " codes $codes""#
    );
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], &program);
    terminal.shows("to refuse:");
    // The card is answered from outside, which gives the agent time to try.
    let card = paddock.json(&["card", "list"])[0]["id"].text();
    paddock.json(&["card", "accept", &card]);
    terminal.exits(0);

    let received = terminal.received();
    let (_, after_heading) = received.split_once("── paddock: ").unwrap();
    let (question, _) = after_heading.split_once("The card is now").unwrap();
    assert!(!question.contains(['\x1b']), "{question:?}");
}

#[test]
fn a_session_that_ends_during_a_question_draws_nothing_over_it() {
    let program = r#"
        paddock step begin shell --no-wait --args '{"command": "git push -f"}' >/dev/null 2>&1
        trap 'echo last words; exit' TERM
        sleep 600 & wait"#;
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], program);
    terminal.code();
    terminal.press("\x03");
    terminal.exits(125);
    assert!(!terminal.received().contains("last words"));
}
