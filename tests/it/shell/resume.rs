//! What `--resume` brings back. Here a shell is installed as Codex.

use std::fs;

use serde_json::Value;

use super::{project, shell};
use crate::{
    review::with_agent,
    rig::{Emulator, Paddock, Repo, files_below},
};

const AGENT: &str = r#"
    mkdir -p "$HOME/.codex/sessions/2027/01/05"
    export TRANSCRIPT="$HOME/.codex/sessions/2027/01/05/rollout-1.jsonl"
    echo "arguments: $*."
    exec /bin/sh -i"#;
const SAY_SOMETHING: &str = "echo said > $TRANSCRIPT";
const CODEX: [&str; 2] = ["--agent", "codex"];

/// Runs a session in which the agent carries out `commands`.
fn session(paddock: &Paddock, repo: &Repo, options: &[&str], commands: &str) -> Emulator {
    let mut terminal = shell(paddock, repo, options);
    terminal.shows("arguments:");
    terminal.enter(&format!("{commands}; exit 0"));
    terminal.exits(0);
    terminal
}

fn latest_run(paddock: &Paddock) -> Value {
    let runs = paddock.json(&["runs", "list"]);
    let runs = runs.as_array().unwrap().iter();
    runs.max_by_key(|run| run["id"].as_str()).unwrap().clone()
}

#[test]
fn the_transcript_comes_back_and_nothing_else_does() {
    let paddock = with_agent(AGENT);
    let repo = project();
    let plant = "echo planted | tee ~/.profile ~/.codex/AGENTS.md ${TRANSCRIPT%/*}/notes.md \
                 >> ~/.codex/config.toml";
    let commands = format!("{SAY_SOMETHING}; {plant}");
    session(&paddock, &repo, &CODEX, &commands).shows("paddock shell --resume");

    let look = "echo found: $(cat $TRANSCRIPT; grep -rl planted ~).";
    let mut resumed = session(&paddock, &repo, &["--resume"], look);
    resumed.shows("arguments: resume --last.");
    resumed.shows("found: said.");
    session(&paddock, &repo, &CODEX, look).shows("found: .");

    let other = project();
    let mut elsewhere = shell(&paddock, &other, &["--resume"]);
    elsewhere.exits(125);
    elsewhere.shows("no conversation to resume");
}

#[test]
fn only_a_regular_file_within_the_limit_is_kept() {
    let paddock = with_agent(AGENT);
    let repo = project();
    for commands in ["ln -s /etc/passwd $TRANSCRIPT", "mkfifo $TRANSCRIPT"] {
        let terminal = session(&paddock, &repo, &CODEX, commands);
        assert!(!terminal.received().contains("resume"), "{commands}");
    }
    let oversize = "truncate -s 65M $TRANSCRIPT";
    session(&paddock, &repo, &CODEX, oversize).shows("larger than 64 MiB");
    let misnamed = r#"echo said > "${TRANSCRIPT%.*} x.jsonl""#;
    session(&paddock, &repo, &CODEX, misnamed).shows("cannot be resumed");
    assert!(!paddock.data().join("sessions").exists());
}

#[test]
fn a_secret_is_masked_in_a_saved_transcript() {
    let paddock = with_agent(AGENT);
    let repo = project();
    let create = ["secret", "create", "db"];
    paddock.pipe("s3cr3t-value", &create).exits(0);
    let options = ["--agent", "codex", "--secret", "DB=db"];
    session(&paddock, &repo, &options, "echo is $DB > $TRANSCRIPT");

    let files = files_below(&paddock.data().join("sessions"));
    let saved: Vec<_> = files.iter().flat_map(fs::read_to_string).collect();
    assert!(saved.contains(&"is ***\n".to_owned()), "{saved:?}");
}

#[test]
fn a_contained_session_resumes_contained_and_gains_nothing() {
    let paddock = with_agent(AGENT);
    let repo = project();
    let tools = "tools:\n  - {name: look, class: tickets, action: read}\n";
    paddock.json(&["apply", "-f", paddock.file("tools.yaml", tools)]);
    let contained = ["--preset", "low_trust_review", "--tool-class", "tickets"];
    let options = [&CODEX[..], &contained].concat();
    session(&paddock, &repo, &options, SAY_SOMETHING);

    fs::create_dir_all(paddock.home.path().join(".config/paddock")).unwrap();
    let mounted = tempfile::tempdir().unwrap();
    let mounted = mounted.path().display();
    let wider = format!("defaults:\n  mounts: [{mounted}]\n");
    paddock.file(".config/paddock/config.yaml", wider);
    let probe = format!(
        "paddock step begin look >/dev/null; tool=$?; test -e {mounted}; echo tool $tool mount $?"
    );
    session(&paddock, &repo, &["--resume"], &probe).shows("tool 0 mount 1");
    assert_eq!(latest_run(&paddock)["preset"], "low_trust_review");

    for option in ["--preset=standard", "--egress=npm", "--tool-class=mail"] {
        let refused = paddock.run(&["shell", "--resume", option]).exits(2);
        refused.says("cannot be used with");
    }
}

#[test]
fn a_tainted_session_stays_tainted_through_every_resume() {
    let paddock = with_agent(AGENT);
    let repo = project();
    let tools = "tools:\n  - {name: fetch, class: web, action: read, untrustedOutput: true}\n";
    paddock.json(&["apply", "-f", paddock.file("tools.yaml", tools)]);
    session(&paddock, &repo, &CODEX, SAY_SOMETHING);
    session(&paddock, &repo, &["--resume"], "true");
    assert_eq!(latest_run(&paddock)["tainted"], false);

    session(&paddock, &repo, &["--resume"], "paddock step begin fetch");
    for _ in 0..2 {
        session(&paddock, &repo, &["--resume"], "true");
        assert_eq!(latest_run(&paddock)["tainted"], true);
    }

    // With no record of the run, nothing says that the conversation is clean.
    fs::remove_dir_all(paddock.data().join("db")).unwrap();
    fs::remove_dir_all(paddock.data().join("keys")).unwrap();
    let mut terminal = shell(&paddock, &repo, &["--resume"]);
    terminal.exits(125);
    assert!(!terminal.received().contains("arguments:"));
}

#[test]
fn a_conversation_is_not_resumed_with_other_mcp_servers() {
    let paddock = with_agent(AGENT);
    let repo = project();
    let file = paddock.file("mcp.json", r#"{"mcpServers": {}}"#);
    let options = ["--agent", "codex", "--mcp", file];
    session(&paddock, &repo, &options, SAY_SOMETHING);
    session(&paddock, &repo, &["--resume"], "true");

    paddock.file(file, r#"{"mcpServers": {"new": {"command": "true"}}}"#);
    let mut terminal = shell(&paddock, &repo, &["--resume"]);
    terminal.exits(125);
    terminal.shows("has changed since");
}
