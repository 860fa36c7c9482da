//! `paddock run` at a real terminal.

use std::io::Write;

use serde_json::json;

use crate::{
    rig::{Paddock, Repo, Terminal, Text},
    run::agent,
};

fn run(paddock: &Paddock, repo: &Repo, options: &[&str], script: &str) -> Terminal {
    let arguments = [
        &["run", "--timeout", "60s", "--repo", repo.arg()],
        options,
        &["--", "sh", "-c", script],
    ];
    Terminal::start(paddock.command(&arguments.concat()))
}

#[test]
fn a_step_is_asked_about_in_place_with_its_exact_action() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let script = r#"
        ask() {
            paddock step begin shell --args "{\"command\": \"git push --force $1\"}" >/dev/null 2>&1
            printf %s "$?"
        }
        echo "codes $(ask a)$(ask a)$(ask b)$(ask b)$(ask c)""#;
    let mut screen = run(&paddock, &repo, &[], script);
    // An answer that is typed before its question does not count.
    writeln!(screen.terminal, "n").unwrap();
    let question = screen.answer("[N]o: ", "y");
    assert!(question.contains(r#"Exactly: {"command":"git push --force a"}"#));
    screen.answer("[N]o: ", "");
    screen.answer("[N]o: ", "alwasy");
    screen.answer("[N]o: ", "a");
    assert!(screen.until("[N]o: ").contains("--force c"));
    // The last question is answered from outside the terminal.
    let card = paddock.json(&["card", "list"])[0]["id"].text();
    paddock.json(&["card", "accept", &card]);
    screen.ends("codes 03000");
}

#[test]
fn a_run_that_ends_during_a_question_does_not_wait_for_its_answer() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let script = r#"
        paddock step begin shell --no-wait --args '{"command": "git push -f"}'
        sleep 1; echo done"#;
    run(&paddock, &repo, &[], script).ends("done");
}

/// Whether a run with no terminal finds `AGENTS.md` in its workspace.
fn loads(paddock: &Paddock, repo: &Repo, options: &[&str]) -> bool {
    let options = [&["--json"], options].concat();
    let result = agent(paddock, repo, &options, "test -e AGENTS.md").json();
    let is_loaded = result["exit_code"] == 0;
    assert_eq!(result["withheld_files"] == json!([]), is_loaded);
    is_loaded
}

#[test]
fn a_standard_run_loads_agent_files_only_for_content_that_a_person_agreed_to() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let standard = ["--preset", "standard"];
    let standard_always = ["--preset", "standard", "--load-guard", "always"];
    let standard_never = ["--preset", "standard", "--load-guard", "never"];
    let contained = [];
    let contained_always = ["--load-guard", "always"];
    assert!(
        !loads(&paddock, &repo, &standard),
        "with nobody to ask, it is a no"
    );
    assert!(loads(&paddock, &repo, &standard_always));
    assert!(!loads(&paddock, &repo, &contained_always));

    for (typed, shown) in [("n", "withheld"), ("y", "Approve everything")] {
        let mut screen = run(&paddock, &repo, &standard, "cat AGENTS.md; true");
        let question = screen.answer("[y/N] ", typed);
        assert!(question.contains(".claude/settings.json"));
        screen.ends(shown);
    }
    repo.commit([("src/main.c", "changed")]);
    assert!(loads(&paddock, &repo, &standard));
    assert!(!loads(&paddock, &repo, &contained));
    assert!(!loads(&paddock, &repo, &standard_never));
    repo.commit([(".claude/settings.json", "changed")]);
    assert!(!loads(&paddock, &repo, &standard));
}
