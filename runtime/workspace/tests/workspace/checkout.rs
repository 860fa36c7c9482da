//! What is in the workspace and in the diff, and what stays behind.

use paddock_sandbox::{Error, Sandbox};

use crate::fixture::*;
use crate::harness::*;

cases![
    the_workspace_is_a_clean_working_clone,
    private_parts_of_the_source_stay_behind,
    the_source_is_never_written,
    the_diff_starts_at_the_merge_base,
    attributes_and_settings_cannot_bend_the_diff,
    binary_changes_are_pointed_out,
    a_tree_too_large_for_the_disk_is_explained,
    long_history_is_cut_and_stays_sound,
    a_tree_that_git_refuses_fails_the_set_up,
    abandoned_staging_is_swept_and_live_staging_is_kept,
];

async fn the_workspace_is_a_clean_working_clone() {
    repository(
        "put 'a b/é\nx' odd; put run; chmod +x run; ln -s /nowhere link; commit one; put new; \
         commit two",
    );
    let workspace = workspace(Some("HEAD~1")).await;
    let script = "git status --porcelain; git log --format=%s; git diff --name-only base; cat a*/*
                  test -x run; readlink link; git fsck";
    assert_eq!(
        look(&workspace, script).await,
        "two\none\nnew\nodd\n/nowhere\n"
    );
    assert_eq!(workspace.notes, [""; 0]);
}

async fn private_parts_of_the_source_stay_behind() {
    repository(&format!(
        "put .gitignore ignored; put file; commit
         git checkout -qb other; put branch {CANARY}; commit; git checkout -q main
         put file {CANARY}; git stash -q
         put ignored {CANARY}; put untracked {CANARY}; put file {CANARY}
         git remote add origin https://{CANARY}.invalid; put .git/hooks/pre-commit {CANARY}"
    ));
    let workspace = workspace(None).await;
    let script =
        "git cat-file --batch-all-objects --batch; grep -ra '' .; echo ${PADDOCK_DIFF-no diff}";
    let seen = look(&workspace, script).await;
    assert!(seen.ends_with("no diff\n"), "{seen}");
    assert!(!seen.contains(CANARY), "{seen}");
    assert!(has_note(&workspace, "uncommitted changes"));
    assert!(has_note(&workspace, "untracked files"));
}

async fn the_source_is_never_written() {
    repository("put file; commit; put other; commit; touch -t 200001010000 file");
    let before = file_times();
    let workspace = workspace(Some("HEAD~1")).await;
    agent(&workspace, "echo more >> file; git commit -qam more").await;
    assert_eq!(file_times(), before);
    assert_eq!(workspace.notes, [""; 0]);
}

async fn the_diff_starts_at_the_merge_base() {
    repository(
        "put file; commit; git branch pr; put later; commit; git checkout -q pr; put proposed; \
         commit",
    );
    let script = "grep '^diff' $PADDOCK_DIFF; git diff base | cmp - $PADDOCK_DIFF";
    assert_eq!(
        look(&workspace(Some("main")).await, script).await,
        "diff --git a/proposed b/proposed\n"
    );

    host("git checkout -q --orphan unrelated; commit root");
    let unrelated =
        paddock_workspace::SourceRepository::open(&home(REPO), "HEAD", Some("main")).await;
    assert!(matches!(
        unrelated,
        Err(paddock_workspace::Error::Unrelated)
    ));
}

async fn attributes_and_settings_cannot_bend_the_diff() {
    repository(
        "commit; put .gitattributes '* -diff export-ignore ident eol=crlf filter=mark'
         put code 'evil $Id$'; commit
         git replace $(git rev-parse HEAD:code) $(echo good | git hash-object -w --stdin)
         git config filter.mark.clean 'touch ~/ran; cat'; git config diff.external 'touch ~/ran'
         git config --global diff.noprefix true; touch -t 200001010000 code",
    );
    let script = "cat code; tail -n 3 $PADDOCK_DIFF; git diff base | cmp - $PADDOCK_DIFF";
    let seen = look(&workspace(Some("HEAD~1")).await, script).await;
    assert_eq!(seen, "evil $Id$\n+++ b/code\n@@ -0,0 +1 @@\n+evil $Id$\n");
    assert!(!home("ran").exists());
}

async fn binary_changes_are_pointed_out() {
    repository(r"commit; printf 'evil() # \0' > code; commit");
    assert!(has_note(
        &workspace(Some("HEAD~1")).await,
        "1 changed binary file"
    ));
}

async fn a_tree_too_large_for_the_disk_is_explained() {
    repository("seq 400000 > large; commit");
    let workspace = workspace(None).await;
    let mut spec = spec(&workspace, "true");
    spec.limits.disk_bytes = 1 << 20;
    let error = Sandbox::start(spec).await.err().unwrap();
    assert!(error.to_string().contains("disk limit"), "{error}");
}

async fn long_history_is_cut_and_stays_sound() {
    repository(
        "for n in $(seq 60); do put file $n; commit $n; done; git gc -q
         git checkout -qb pr HEAD~55; put side; commit side; git merge -q --no-edit main",
    );
    let script = "git fsck; git log --format=%s base | tail -n 1; git diff --name-only base...HEAD";
    assert_eq!(
        look(&workspace(Some("main")).await, script).await,
        "10\nside\n"
    );
}

async fn a_tree_that_git_refuses_fails_the_set_up() {
    repository(
        r#"blob=$(echo x | git hash-object -w --stdin)
           inner=$(printf '100644 blob %s\tconfig' $blob | git mktree)
           outer=$(printf '040000 tree %s\t.git' $inner | git mktree)
           git update-ref HEAD $(git commit-tree -m bad $outer)"#,
    );
    let workspace = workspace(None).await;
    let error = Sandbox::start(spec(&workspace, "true"))
        .await
        .err()
        .unwrap();
    assert!(matches!(error, Error::Setup(_)), "{error}");
    assert!(error.to_string().contains(".git/config"), "{error}");
}

async fn abandoned_staging_is_swept_and_live_staging_is_kept() {
    repository("put file; commit");
    write(home("staging/workspace-abandoned/pack"), "", 0o644);
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    let first = workspace(None).await;
    let second = workspace(None).await;
    assert_eq!(look(&first, "cat file").await, "file\n");
    drop(first);
    drop(second);
    assert_eq!(std::fs::read_dir("staging").unwrap().count(), 0);
}
