//! `.paddock.yaml` and the set-up that it declares, with real sandboxes.

mod cache;
mod file;
mod init;
mod isolation;
mod network;
mod runners;
mod services;
mod user_config;

use serde_json::{Value, json};

use crate::{
    rig::{Output, Paddock, Repo},
    run::agent,
};

/// A set-up that copies its input into the workspace and the home directory.
const INSTALL: &str = "mkdir -p deps ~/.cache; cp lock deps/installed; cp lock ~/.cache/download";

/// The text of a file whose set-up is `script`, and whose one input is `lock`.
fn file_with(script: &str) -> String {
    json!({"setup": script, "inputs": ["lock"]}).to_string()
}

/// A repository whose `main` has this `.paddock.yaml`, with the branch `change` checked out.
fn project(file: &str) -> Repo {
    let repo = Repo::empty();
    repo.commit([(".paddock.yaml", file), ("lock", "v1"), ("code", "base")]);
    repo.git(&["branch", "--move", "main"]);
    repo.git(&["checkout", "--quiet", "-b", "change"]);
    repo.commit([("code", "changed")]);
    repo
}

fn commit_on_main(repo: &Repo, name: &str, content: &str) {
    repo.git(&["checkout", "--quiet", "main"]);
    repo.commit([(name, content)]);
    repo.git(&["checkout", "--quiet", "change"]);
}

/// Runs a script, which must succeed, on the change.
#[track_caller]
fn run(paddock: &Paddock, repo: &Repo, script: &str) -> Output {
    agent(paddock, repo, &["--json", "--base", "main"], script).exits(0)
}

/// What became of the set-up on the base and of that on the change, such as `cached, ran`.
fn states(output: &Output) -> String {
    let setup = output.json()["setup"].take();
    let name = |state: &Value| match state.as_str() {
        None | Some("unspecified") => "none".to_owned(),
        Some(name) => name.to_owned(),
    };
    format!("{}, {}", name(&setup["on_base"]), name(&setup["on_change"]))
}
