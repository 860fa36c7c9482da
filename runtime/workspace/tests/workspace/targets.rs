//! Which commit is the tip of the branch that a change is for.

use paddock_workspace::{SourceRepository, TargetTip};

use crate::fixture::*;
use crate::harness::*;

cases![
    the_target_is_the_default_branchs_tip_and_not_the_merge_base,
    a_given_base_is_the_target,
    a_commit_inside_a_merged_change_is_not_the_default_branchs,
    a_pull_request_is_never_the_target,
    the_remotes_default_outranks_the_local_branch,
    a_clone_of_a_working_copy_does_not_target_the_change,
    there_is_no_target_without_a_default_branch,
];

const DIVERGED: &str = "commit first; git branch pr; commit later; git checkout -q pr; commit own";

async fn target(directory: &str, base: Option<&str>) -> Option<TargetTip> {
    let source = SourceRepository::open(&home(directory), "HEAD", base).await;
    source.unwrap().target_tip().await.unwrap()
}

fn on_default_branch(name: &str) -> TargetTip {
    TargetTip {
        commit: host(&format!("git rev-parse {name}")).trim().into(),
        is_on_default_branch: true,
    }
}

async fn the_target_is_the_default_branchs_tip_and_not_the_merge_base() {
    repository(DIVERGED);
    assert_eq!(target(REPO, None).await, Some(on_default_branch("main")));
}

async fn a_given_base_is_the_target() {
    repository(&format!("{DIVERGED}; commit more"));
    let older = target(REPO, Some("main~1")).await;
    assert_eq!(older, Some(on_default_branch("main~1")));

    let within_change = TargetTip {
        is_on_default_branch: false,
        ..on_default_branch("pr~1")
    };
    assert_eq!(target(REPO, Some("pr~1")).await, Some(within_change));
}

async fn a_commit_inside_a_merged_change_is_not_the_default_branchs() {
    let merge = "git checkout -q main; git merge -q --strategy=ours --no-edit pr; commit next";
    repository(&format!("{DIVERGED}; commit more; {merge}"));
    let inside = target(REPO, Some("pr~1")).await.unwrap();
    assert!(!inside.is_on_default_branch);
}

async fn a_pull_request_is_never_the_target() {
    repository(&format!(
        "{DIVERGED}; git update-ref refs/pull/7/head pr; commit more"
    ));
    let found = target(REPO, Some("refs/pull/7/head")).await;
    assert_eq!(found, Some(on_default_branch("main")));
}

async fn the_remotes_default_outranks_the_local_branch() {
    repository("commit; git clone -q --bare . ~/remote.git; git clone -q ~/remote.git ~/clone");
    host("cd ~/clone; commit unpushed");
    assert_eq!(target("clone", None).await, Some(on_default_branch("main")));
}

async fn a_clone_of_a_working_copy_does_not_target_the_change() {
    repository(&format!("{DIVERGED}; git clone -q . ~/clone"));
    assert_eq!(target("clone", None).await, Some(on_default_branch("main")));
}

async fn there_is_no_target_without_a_default_branch() {
    repository(&format!("{DIVERGED}; git branch -m main other"));
    assert_eq!(target(REPO, None).await, None);
}
