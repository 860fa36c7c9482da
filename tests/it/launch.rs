//! What launching a run sets up, and that all of it is undone.

use std::{
    io::{BufRead, BufReader},
    process::Child,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::rig::{Output, Paddock, Repo, Text};

const INJECT_TOKEN: [&str; 2] = ["--secret", "TOKEN=token"];
const CHECK_TOKEN: &str = r#"test "$TOKEN" = opensesame"#;

/// A data directory with the secret `token`, and a repository to run on.
struct LaunchSetup {
    paddock: Paddock,
    repo: Repo,
}

impl LaunchSetup {
    fn new() -> Self {
        let mut paddock = Paddock::new();
        paddock.set("OPENAI_API_KEY", "dummy-key-for-tests");
        let create = ["secret", "create", "token"];
        paddock.pipe("opensesame", &create).exits(0);
        let repo = Repo::with_pull_request();
        Self { paddock, repo }
    }

    fn start(&self, options: &[&str], script: &str) -> Child {
        let mut command = self.paddock.command(&["run", "--repo", self.repo.arg()]);
        command.args(options).args(["--", "sh", "-euc", script]);
        command.spawn().unwrap()
    }

    fn run(&self, options: &[&str], script: &str) -> Output {
        let child = self.start(options, script);
        child.wait_with_output().unwrap().into()
    }

    /// Starts a run whose agent waits, and returns once that agent is running.
    fn start_waiting(&self, options: &[&str]) -> Child {
        let mut child = self.start(options, "echo ready; sleep 600");
        let mut line = String::new();
        let mut stdout = BufReader::new(child.stdout.as_mut().unwrap());
        stdout.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        child
    }

    fn list(&self, kind: &str) -> Vec<Value> {
        let listed = self.paddock.json(&[kind, "list"]);
        listed.as_array().unwrap().clone()
    }

    fn names(&self, kind: &str) -> Vec<String> {
        let items = self.list(kind);
        items.iter().map(|item| item["name"].text()).collect()
    }
}

fn interrupt(child: Child) -> Output {
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_users_own_binding_is_used_and_kept_whatever_its_name() {
    for name in ["tests", "run-tests"] {
        let setup = LaunchSetup::new();
        // The first run declares the default agent.
        setup.run(&[], "true").exits(0);
        let create = ["binding", "create", name, "--secret", "token"];
        let target = ["--agent", "local", "--env", "TOKEN"];
        setup.paddock.json(&[&create[..], &target].concat());

        setup.run(&INJECT_TOKEN, CHECK_TOKEN).exits(0);

        assert_eq!(setup.names("binding"), [name]);
        let uses = setup.paddock.json(&["secret", "access"]);
        assert_eq!(uses[0]["binding_id"], setup.list("binding")[0]["id"]);
    }
}

#[test]
fn a_runs_bindings_are_its_alone_and_go_when_it_is_interrupted() {
    let setup = LaunchSetup::new();
    let options = [&INJECT_TOKEN[..], &["--provider", "openai"]].concat();
    let first = setup.start_waiting(&options);
    let run_id = setup.list("runs")[0]["id"].clone();
    let bindings = setup.list("binding");
    assert_eq!(bindings.len(), 2);
    for binding in &bindings {
        assert_eq!(binding["run_id"], run_id);
    }
    assert_eq!(setup.list("secret").len(), 2);

    // A standard run has no boundary that would keep it from the first run's binding.
    let standard = [&INJECT_TOKEN[..], &["--preset", "standard"]].concat();
    setup.run(&standard, CHECK_TOKEN).exits(0);
    let uses = setup.paddock.json(&["secret", "access"]);
    assert_ne!(uses[0]["binding_id"], uses[1]["binding_id"]);
    assert_eq!(setup.list("binding"), bindings);

    interrupt(first).exits(125);
    assert_eq!(setup.list("runs")[0]["status"], "cancelled");
    assert!(setup.list("binding").is_empty());
    assert_eq!(setup.names("secret"), ["token"]);
}

#[test]
fn a_refused_run_leaves_no_binding_and_no_key() {
    let setup = LaunchSetup::new();
    let refused = ["--json", "--provider", "openai", "--env", "API_KEY=inline"];
    let options = [&INJECT_TOKEN[..], &refused].concat();

    let result = setup.run(&options, "true").exits(125).json();

    assert_eq!(result["stop_reason"], "admission_refused");
    assert_eq!(result["warnings"], json!([]));
    assert!(setup.list("binding").is_empty());
    assert_eq!(setup.names("secret"), ["token"]);
}
