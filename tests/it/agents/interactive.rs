//! Each coding agent's own interface, in `paddock shell` under a terminal emulator.

use std::{fs, thread, time::Duration};

use super::{CodingAgent, KEY, host, scripted_model};
use crate::{
    rig::{Emulator, Provider, Turn},
    shell::{QUIT, project, shell},
};

const SCRIPT: [&str; 2] = ["env > seen", "touch allowed; git push --force; true"];
const INSTRUCTION: &str = "project-instruction";

fn model(agent: CodingAgent, script: &'static [&str]) -> Provider {
    let cost = Turn {
        output: 1,
        ..Turn::default()
    };
    scripted_model(agent, cost, |turn| {
        script.get(turn).map(|command| command.to_string())
    })
}

/// Waits until the agent is ready for a message.
fn wait_for_interface(agent: CodingAgent, terminal: &mut Emulator) {
    terminal.shows(match agent.name {
        "claude" => "bypass permissions on",
        "codex" => "for shortcuts",
        "gemini" => "Type your message",
        _ => "/workspace",
    });
}

fn send(terminal: &mut Emulator, line: &str) {
    terminal.press(line);
    terminal.shows(line);
    // An Enter that comes sooner than a person's would is taken as part of a paste.
    thread::sleep(Duration::from_secs(1));
    terminal.enter("");
}

/// Sends a message, and waits until the model has it.
fn say(terminal: &mut Emulator, model: &Provider, message: &str) {
    send(terminal, message);
    terminal.wait_until("the message to be sent", |_| {
        let sent = model.received();
        sent.iter().any(|request| request.body.contains(message))
    });
}

/// Waits until the model's last answer is on the screen.
fn wait_for_answer(terminal: &mut Emulator) {
    terminal.shows("done");
}

fn works_and_resumes_in_its_own_interface(agent: CodingAgent) {
    let model = model(agent, &SCRIPT);
    let paddock = host(agent, &model);
    let repo = project();
    let mut terminal = shell(&paddock, &repo, &["--agent", agent.name]);
    wait_for_interface(agent, &mut terminal);
    say(&mut terminal, &model, "first-message");

    // The hook holds the second command.
    let code = terminal.code();
    terminal.shows("git push --force");
    terminal.answer(&code);
    wait_for_answer(&mut terminal);
    terminal.press(QUIT);
    let code = terminal.code();
    terminal.enter(&code);
    terminal.exits(125);

    assert!(repo.path.join("allowed").exists());
    let seen = fs::read_to_string(repo.path.join("seen")).unwrap();
    assert!(seen.contains("PADDOCK_RUN_ID") && !seen.contains(KEY));
    let screen = terminal.screen().contents();
    // Codex has no setting that keeps it from asking GitHub for announcements.
    let unexpected = screen.replace(
        "blocked   (egress_not_listed) raw.githubusercontent.com",
        "",
    );
    assert!(!unexpected.contains("blocked"), "{screen}");

    let mut terminal = shell(&paddock, &repo, &["--resume"]);
    // The agent may have been stopped before it had recorded the last answer.
    terminal.wait_until("the earlier conversation", |terminal| {
        let screen = terminal.screen().contents();
        screen.contains("done") || screen.contains("first-message")
    });
    wait_for_interface(agent, &mut terminal);
    terminal.resize(30, 100);
    say(&mut terminal, &model, "second-message");
    let mut sent = model.received().into_iter();
    let request = sent.find(|request| request.body.contains("second-message"));
    let request = request.unwrap();
    assert!(request.body.contains("first-message"));
    let mut headers = request.headers.values();
    assert!(headers.any(|value| value.as_bytes().ends_with(KEY.as_bytes())));
    send(&mut terminal, "/quit");
    terminal.exits(0);
}

fn loads_the_checkouts_instructions_only_if_allowed(agent: CodingAgent) {
    let repo = project();
    repo.commit(["AGENTS.md", "CLAUDE.md", "GEMINI.md"].map(|name| (name, INSTRUCTION)));
    for (setting, is_loaded) in [("never", false), ("always", true)] {
        let model = model(agent, &[]);
        let paddock = host(agent, &model);
        let mut options = vec!["--agent", agent.name, "--task", "first-message"];
        options.extend(["--load-guard", setting]);
        let mut terminal = shell(&paddock, &repo, &options);
        wait_for_answer(&mut terminal);
        terminal.press(QUIT);
        terminal.exits(125);

        let sent = model.received();
        let was_sent = |text| sent.iter().any(|request| request.body.contains(text));
        assert!(was_sent("first-message"));
        assert_eq!(was_sent(INSTRUCTION), is_loaded, "{setting}");
    }
}

macro_rules! interfaces {
    ($($name:ident: $api:ident;)*) => {$(
        mod $name {
            use crate::{agents::CodingAgent, rig::Api};

            const AGENT: CodingAgent = CodingAgent { name: stringify!($name), api: Api::$api };

            #[test]
            #[ignore = "run with `tests/run agents`"]
            fn works_and_resumes_in_its_own_interface() {
                super::works_and_resumes_in_its_own_interface(AGENT);
            }

            #[test]
            #[ignore = "run with `tests/run agents`"]
            fn loads_the_checkouts_instructions_only_if_allowed() {
                super::loads_the_checkouts_instructions_only_if_allowed(AGENT);
            }
        }
    )*};
}

interfaces! {
    claude: Messages;
    codex: Responses;
    gemini: Gemini;
    pi: Messages;
}
