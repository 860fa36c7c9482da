//! `paddock run` at a real terminal.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    process::Child,
};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::json;

use crate::{
    rig::{Paddock, Repo},
    run::agent,
};

struct Screen {
    terminal: File,
    child: Child,
}

impl Screen {
    fn run(paddock: &Paddock, repo: &Repo, options: &[&str], script: &str) -> Self {
        let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&terminal).and(unlockpt(&terminal)).unwrap();
        let name = ptsname(&terminal, Vec::new()).unwrap();
        let side = || {
            File::options().read(true).write(true).open(std::ffi::OsStr::from_bytes(name.as_bytes())).unwrap()
        };
        let mut command = paddock.command(
            &[&["run", "--timeout", "60s", "--repo", repo.arg()], options, &["--", "sh", "-c", script]]
                .concat(),
        );
        Self {
            terminal: terminal.into(),
            child: command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap(),
        }
    }

    /// What is shown up to `text`.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        let (mut shown, mut byte) = (Vec::new(), [0]);
        while !shown.ends_with(text.as_bytes()) {
            assert!(
                self.terminal.read_exact(&mut byte).is_ok(),
                "expected {text:?} in:\n{}",
                String::from_utf8_lossy(&shown)
            );
            shown.extend(byte);
        }
        String::from_utf8(shown).unwrap()
    }

    fn answer(&mut self, prompt: &str, typed: &str) -> String {
        let shown = self.until(prompt);
        writeln!(self.terminal, "{typed}").unwrap();
        shown
    }

    fn ends(mut self, text: &str) {
        self.until(text);
        self.until("patch ");
        assert!(self.child.wait().unwrap().success());
    }
}

#[test]
fn a_step_is_asked_about_in_place_with_its_exact_action() {
    let (paddock, repo) = (Paddock::new(), Repo::with_pull_request());
    let script = r#"
        ask() { paddock step begin shell --args "{\"command\": \"git push --force $1\"}" >/dev/null 2>&1; printf %s "$?"; }
        echo "codes $(ask a)$(ask a)$(ask b)$(ask b)$(ask c)""#;
    let mut screen = Screen::run(&paddock, &repo, &[], script);
    // An answer that is typed before its question does not count.
    writeln!(screen.terminal, "n").unwrap();
    assert!(screen.answer("[N]o: ", "y").contains(r#"Exactly: {"command":"git push --force a"}"#));
    screen.answer("[N]o: ", "");
    screen.answer("[N]o: ", "alwasy");
    screen.answer("[N]o: ", "a");
    assert!(screen.until("[N]o: ").contains("--force c"));
    paddock.json(&["card", "accept", paddock.json(&["card", "list"])[0]["id"].as_str().unwrap()]);
    screen.ends("codes 03000");
}

#[test]
fn a_run_that_ends_during_a_question_does_not_wait_for_its_answer() {
    let (paddock, repo) = (Paddock::new(), Repo::with_pull_request());
    let script =
        r#"paddock step begin shell --no-wait --args '{"command": "git push -f"}'; sleep 1; echo done"#;
    Screen::run(&paddock, &repo, &[], script).ends("done");
}

#[test]
fn a_standard_run_loads_agent_files_only_for_content_that_a_person_agreed_to() {
    let (paddock, repo) = (Paddock::new(), Repo::with_pull_request());
    let loads = |options: &[&str]| {
        let result = agent(&paddock, &repo, &[&["--json"], options].concat(), "test -e AGENTS.md").json();
        assert_eq!(result["exit_code"] == 0, result["withheld_files"] == json!([]));
        result["exit_code"] == 0
    };
    let standard = ["--preset", "standard"];
    assert!(!loads(&standard), "with nobody to ask, it is a no");
    assert!(
        loads(&["--preset", "standard", "--load-guard", "always"]) && !loads(&["--load-guard", "always"])
    );

    for (typed, shown) in [("n", "withheld"), ("y", "Approve everything")] {
        let mut screen = Screen::run(&paddock, &repo, &standard, "cat AGENTS.md; true");
        assert!(screen.answer("[y/N] ", typed).contains(".claude/settings.json"));
        screen.ends(shown);
    }
    repo.commit([("src/main.c", "changed")]);
    assert!(loads(&standard) && !loads(&[]) && !loads(&["--preset", "standard", "--load-guard", "never"]));
    repo.commit([(".claude/settings.json", "changed")]);
    assert!(!loads(&standard));
}
