//! What reaches the person's terminal, and the state that it is left in.

use rustix::process::Signal;

use super::{QUIT, project, script};
use crate::rig::Paddock;

/// Turns on the alternate screen, the mouse and more, and hides the cursor.
const CHANGE_MODES: &str = r"printf '\e[?1049;1;1003;1006;2004h\e[?25l\e=\e[31mready'";

#[test]
fn only_what_draws_reaches_the_terminal() {
    let program = r"printf 'from:\e]52;c;aGk=\a\e]0;title\a\e[21t\eP$qm\e\\\e_G\e\\\5\eZ'
        printf '\e[6n\e[c\e]11;?\a\e[?1004h\e[3J\xc2\x9b\e[32mgreen:to'";
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], &format!("stty -echo; {program}"));
    terminal.exits(0);
    let received = terminal.received();
    assert!(received.contains("from:\x1b[32mgreen:to"), "{received:?}");
}

#[test]
fn a_program_is_told_where_its_cursor_is_and_what_the_terminal_is_like() {
    let program = r#"
        stty -echo -icanon
        ask() { printf "$1"; read -r -d "$2" reply; replies+=" ${reply:2}"; }
        ask '\e[9;5Hab\e[6n' R
        ask '\e[c' c
        ask '\e]11;?\a' $'\\'
        echo "replies:${replies%?}.""#;
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], program);
    terminal.shows("replies: 9;7 ?62;22 11;rgb:ffff/ffff/ffff.");
    terminal.exits(0);
}

#[test]
fn the_terminal_is_restored_however_the_session_ends() {
    let paddock = Paddock::new();
    let repo = project();
    let waits = format!("trap '' INT; {CHANGE_MODES}; sleep 600");

    script(&paddock, &repo, &[], CHANGE_MODES).exits(0);
    script(&paddock, &repo, &["--timeout", "3s"], &waits).exits(125);
    for signal in [Signal::TERM, Signal::HUP, Signal::QUIT] {
        let mut terminal = script(&paddock, &repo, &[], &waits);
        terminal.shows("ready");
        terminal.signal(signal);
        terminal.exits(125);
    }
}

#[test]
fn a_person_can_quit_a_program_that_floods_the_terminal_and_never_reads() {
    let program = r"stty raw -echo; printf ready; while :; do printf '\e[6n\e[c'; done";
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], program);
    terminal.shows("ready");
    terminal.press(QUIT);
    terminal.exits(125);
    terminal.shows("cancelled");
}

#[test]
fn keys_that_are_typed_as_it_ends_do_not_reach_the_persons_shell() {
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], "touch made");
    terminal.code();
    terminal.press("\rtyped ahead\r");
    terminal.exits(0);
}

#[test]
fn a_secret_is_masked_on_the_screen_and_in_the_log() {
    let paddock = Paddock::new();
    let repo = project();
    let create = ["secret", "create", "db"];
    paddock.pipe("s3cr3t-value", &create).exits(0);
    let program = r#"printf "is $DB, and s3c"; read -r"#;
    let mut terminal = script(&paddock, &repo, &["--secret", "DB=db"], program);
    // What only looks like the start of the secret is shown too.
    terminal.shows("is ***, and s3c");
    terminal.enter("");
    terminal.exits(0);

    let runs = paddock.json(&["runs", "list"]);
    let log = paddock.run(&["logs", runs[0]["id"].as_str().unwrap()]);
    assert!(log.stdout.contains("is ***, and s3c"), "{log:?}");
}

#[test]
fn too_much_output_stops_the_session() {
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &["--max-output", "10KB"], "yes");
    terminal.exits(125);
    terminal.shows("raise the limit with --max-output");
    assert!(terminal.received().len() < 20_000);
}
