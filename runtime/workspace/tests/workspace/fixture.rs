//! Repositories to review, made with shell scripts.

use std::process::Command;

use paddock_sandbox::{CommandExit, SandboxOutcome, SandboxSpec};
use paddock_workspace::{SourceRepository, Workspace, WorkspaceChanges, WorkspaceOptions};

use crate::harness::{self, home, shell};
pub use crate::load_guard::guard;

/// The directory of the repository. Its name is awkward on purpose.
pub const REPO: &str = "dépôt: \"one\"\ntwo";

/// The start of every script on the host. `put FILE [TEXT]` writes a file, and `commit [MESSAGE]`
/// commits everything.
const PRELUDE: &str = r#"
    git config --global user.name tester; git config --global user.email tester@example.invalid
    put() { mkdir -p "$(dirname "$1")"; echo "${2-$1}" > "$1"; }
    commit() { git add -A; git commit -q --allow-empty -m "${1-change}"; }
    mkdir -p "$REPO"; cd "$REPO"
"#;

/// Runs a script on the host, in [`REPO`].
pub fn host(script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", &format!("{PRELUDE}{script}")])
        .env("REPO", REPO)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Makes the repository, and runs a script in it.
pub fn repository(script: &str) {
    host(&format!("git init -q -b main\n{script}"));
}

/// Prepares a workspace for the `HEAD` of the repository in `directory`.
pub async fn stage(directory: &str, base: Option<&str>, options: WorkspaceOptions) -> Workspace {
    let source = SourceRepository::open(&home(directory), "HEAD", base)
        .await
        .unwrap();
    prepare(&source, options).await
}

pub async fn prepare(source: &SourceRepository, options: WorkspaceOptions) -> Workspace {
    source
        .prepare(&home("staging"), &guard(), options)
        .await
        .unwrap()
}

/// Every file of the repository, with its size and the time of its last change.
pub fn file_times() -> String {
    host("find . -printf '%p %s %C@\\n' | sort | cat -v")
}

pub async fn workspace(base: Option<&str>) -> Workspace {
    stage(REPO, base, WorkspaceOptions::default()).await
}

/// A sandbox that runs a script in the workspace.
pub fn spec(workspace: &Workspace, script: &str) -> SandboxSpec {
    let mut spec = shell(&format!("set -e\n{script}"));
    workspace.configure(&mut spec);
    spec
}

/// Runs a script as the agent, and returns its output and its patch.
pub async fn agent(workspace: &Workspace, script: &str) -> (String, String) {
    let finished = harness::run(spec(workspace, script)).await;
    assert_eq!(
        finished.outcome.ending,
        CommandExit::Exited(0),
        "{}",
        finished.stdout
    );
    (finished.stdout, patch_in(finished.outcome))
}

pub fn patch_in(outcome: SandboxOutcome) -> String {
    let output = outcome.closing.unwrap().unwrap();
    String::from_utf8(WorkspaceChanges::parse(&output).unwrap().patch.to_vec()).unwrap()
}

/// Runs a script as the agent, checks that it leaves no patch, and returns its output.
pub async fn look(workspace: &Workspace, script: &str) -> String {
    // The touch takes the closing script past its shortcut for an untouched workspace.
    let (output, patch) = agent(workspace, &format!("touch .\n{script}")).await;
    assert_eq!(patch, "");
    output
}

pub fn has_note(workspace: &Workspace, words: &str) -> bool {
    workspace.notes.iter().any(|note| note.contains(words))
}
