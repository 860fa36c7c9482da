//! The agent's changes come back, whatever it did to its own repository.

use std::time::Duration;

use paddock_sandbox::{Sandbox, ScriptError};
use paddock_workspace::WorkspaceOptions;

use crate::fixture::*;
use crate::harness::*;

cases![
    an_untouched_workspace_gives_an_empty_patch,
    every_kind_of_change_applies_to_the_source,
    the_agent_cannot_alter_how_the_patch_is_made,
    an_instant_edit_of_the_same_size_is_noticed,
    a_stopped_run_still_gives_its_patch,
    an_oversized_patch_is_refused_whole,
];

fn apply(patch: &str) -> String {
    write(home("changes.patch"), patch, 0o644);
    host("git apply --index ~/changes.patch; git status --porcelain --no-renames")
}

async fn an_untouched_workspace_gives_an_empty_patch() {
    repository("put file; put AGENTS.md; commit");
    let (output, patch) = agent(&workspace(None).await, "cat file").await;
    assert_eq!(output, "file\n");
    assert_eq!(patch, "");
}

async fn every_kind_of_change_applies_to_the_source() {
    repository(
        "put same aaa; put gone; put mode; put dir/file; put AGENTS.md; put .gitignore built; \
         commit",
    );
    let script = r"echo bbb > same; rm -r gone dir; chmod +x mode; printf '\0\377\r\n' > binary
                   ln -s /nowhere dir; echo x > built
                   git add -A; git commit -qm work; echo x > late";
    let (_, patch) = agent(&workspace(None).await, script).await;
    assert_eq!(
        apply(&patch),
        "A  binary\nA  dir\nD  dir/file\nD  gone\nA  late\nM  mode\nM  same\n"
    );
    assert_eq!(
        std::fs::read(home(REPO).join("binary")).unwrap(),
        b"\0\xff\r\n"
    );
}

async fn the_agent_cannot_alter_how_the_patch_is_made() {
    repository("put file; commit");
    let script = "echo changed > file; git update-index --assume-unchanged file; rm -rf .git
                  git config --global diff.noprefix true; echo '* -diff' > .gitattributes
                  git init -q nested; echo x > nested/file; mkfifo nested/.gitignore
                  chmod 000 file nested/.git nested .";
    let (_, patch) = agent(&workspace(None).await, script).await;
    assert!(
        patch.contains("+++ b/file\n@@ -1 +1 @@\n-file\n+changed\n"),
        "{patch}"
    );
    assert_eq!(
        apply(&patch),
        "A  .gitattributes\nM  file\nA  nested/file\n"
    );
}

async fn an_instant_edit_of_the_same_size_is_noticed() {
    repository("put file aaa; commit");
    let script = "touch -r file /tmp/time; echo bbb > file; touch -r /tmp/time file";
    let (_, patch) = agent(&workspace(None).await, script).await;
    assert_eq!(apply(&patch), "M  file\n");
}

async fn a_stopped_run_still_gives_its_patch() {
    repository("commit");
    let workspace = workspace(None).await;
    let mut started = Sandbox::start(spec(&workspace, "echo x > half; echo ready; sleep 120"))
        .await
        .unwrap();
    expect_line(&mut started.stdout, "ready").await;
    started.sandbox.stop(Duration::ZERO);
    let patch = patch_in(finish(started).await.outcome);
    assert_eq!(apply(&patch), "A  half\n");
}

async fn an_oversized_patch_is_refused_whole() {
    repository("commit");
    let options = WorkspaceOptions {
        max_patch_bytes: 1000,
        ..WorkspaceOptions::default()
    };
    let workspace = stage(REPO, None, options).await;
    let finished = run(spec(&workspace, "seq 1000 > big")).await;
    assert_eq!(
        finished.outcome.closing,
        Some(Err(ScriptError::TooLarge { limit: 1000 }))
    );
}
