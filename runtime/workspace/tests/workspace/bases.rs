//! How the base of a review is found: from the default branch, a pull request or a mirror.

use paddock_workspace::{Error, Mirror, SourceRepository};

use crate::fixture::*;
use crate::harness::*;

cases![
    the_default_branch_or_the_parent_is_the_base,
    a_clone_takes_the_default_that_it_has_on_record,
    a_pull_request_is_compared_with_its_target_branch,
    a_mirror_follows_the_default_branch,
    the_empty_repository_is_made_once,
];

fn commit_of(name: &str) -> String {
    host(&format!("git rev-parse {name}")).trim().to_owned()
}

async fn with_chosen_base(directory: &str, reference: &str) -> Result<SourceRepository, Error> {
    let mut source = SourceRepository::open(&home(directory), reference, None).await?;
    source.choose_base().await?;
    Ok(source)
}

async fn the_default_branch_or_the_parent_is_the_base() {
    repository("commit one; commit two; git checkout -qb topic; commit three");
    let topic = with_chosen_base(REPO, "topic").await.unwrap();
    assert_eq!(topic.base, Some(commit_of("main")));
    assert_eq!(topic.assumed_base.unwrap(), "refs/heads/main");

    let main = with_chosen_base(REPO, "main").await.unwrap();
    assert_eq!(main.base, Some(commit_of("main~1")));
    let first = with_chosen_base(REPO, "main~1").await.unwrap();
    assert_eq!(first.base, None);

    host("git checkout -q main; git merge -q --no-ff --no-edit topic");
    let merged = with_chosen_base(REPO, "topic").await;
    assert!(matches!(merged, Err(Error::AlreadyMerged(_))));

    host("git branch -m main unusual");
    let unknown = with_chosen_base(REPO, "topic").await;
    assert!(matches!(unknown, Err(Error::UnknownLocalDefault)));
}

async fn a_clone_takes_the_default_that_it_has_on_record() {
    repository(
        "commit one; git checkout -qb stable; commit two; git clone -q --bare . ~/forge.git
         git clone -q ~/forge.git ~/clone; cd ~/clone; git checkout -qb topic; commit three",
    );
    let source = with_chosen_base("clone", "topic").await.unwrap();
    assert_eq!(source.base, Some(commit_of("stable")));
    assert_eq!(source.assumed_base, None);
}

async fn a_pull_request_is_compared_with_its_target_branch() {
    repository(
        "commit one; git checkout -qb target; commit two; git checkout -qb topic; commit three
         git update-ref refs/pull/7/head topic; git checkout -q main
         git clone -q --no-local --depth 1 . ~/clone",
    );
    let clone = home("clone");
    let missing = SourceRepository::of_pull(&clone, None, 8, None).await;
    assert!(matches!(missing, Err(Error::NoPull { .. })));

    let without_test_merge = SourceRepository::of_pull(&clone, None, 7, None)
        .await
        .unwrap();
    assert_eq!(without_test_merge.commit, commit_of("topic"));
    assert_eq!(without_test_merge.base, Some(commit_of("main")));

    host("git update-ref refs/pull/7/merge $(git commit-tree -m m -p target -p topic HEAD^{tree})");
    let with_test_merge = SourceRepository::of_pull(&clone, None, 7, None)
        .await
        .unwrap();
    assert_eq!(with_test_merge.base, Some(commit_of("target")));

    host("git update-ref refs/pull/7/head $(git commit-tree -m rebased -p target HEAD^{tree})");
    let rebased = SourceRepository::of_pull(&clone, None, 7, None).await;
    assert!(matches!(rebased, Err(Error::StalePull(7))));
}

async fn a_mirror_follows_the_default_branch() {
    repository("commit one");
    let mirror = Mirror::new(home(REPO).to_str().unwrap(), &home("")).unwrap();
    mirror.refresh().await.unwrap();

    host("git checkout -qb next; commit two");
    let clone = mirror.refresh().await.unwrap();
    let source = SourceRepository::open(&clone, "HEAD", None).await.unwrap();
    assert_eq!(source.commit, commit_of("next"));
}

async fn the_empty_repository_is_made_once() {
    let first = SourceRepository::empty(&home("")).await.unwrap();
    let second = SourceRepository::empty(&home("")).await.unwrap();
    assert_eq!(first.commit, second.commit);
    assert_eq!(first.base, None);
}
