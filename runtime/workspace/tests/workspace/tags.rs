//! Tags that the commit reaches come along, with the history that `git describe` needs.

use crate::fixture::*;
use crate::harness::*;

cases![
    describe_agrees_with_the_host_beyond_the_usual_history,
    describe_counts_a_branch_that_began_before_the_tag,
    no_tag_shadows_a_branch_or_head,
    unreachable_tags_bring_nothing,
    a_tag_beyond_the_limit_does_not_deepen_the_clone,
    only_the_nearest_of_too_many_tags_come_along,
];

const DESCRIBE: &str = "git describe; git describe --tags
                        git describe --dirty --tags --long --match '*[0-9]*'";

/// `grow COUNT` adds commits that change `file` to the current branch, each newer than the last.
const GROW: &str = r#"
    grow() {
        branch=$(git symbolic-ref HEAD); start=$(git rev-list --all --count)
        for n in $(seq $((start + 1)) $((start + $1))); do
            printf 'commit %s\ncommitter t <t@t> %s +0000\ndata 0\n' $branch $((1700000000 + n))
            [ $n != $((start + 1)) ] || [ $start = 0 ] || echo "from $branch^0"
            printf 'M 644 inline file\ndata <<END\n%s\nEND\n' $n
        done | git fast-import --quiet
        git reset -q --hard
    }
"#;

fn with_history(script: &str) {
    repository(&format!("{GROW}{script}"));
}

async fn describe_agrees_with_the_host_beyond_the_usual_history() {
    with_history(
        "grow 100; git tag -am old v0.9; grow 100; git tag -am release v1.0; grow 200
         git tag v1.1rc1; grow 80; git tag nightly; grow 60",
    );
    for base in [None, Some("HEAD~3")] {
        let workspace = workspace(base).await;
        assert_eq!(look(&workspace, DESCRIBE).await, host(DESCRIBE));
        let script = "git fsck; git log -p > /dev/null; git rev-list --count HEAD; git tag";
        assert_eq!(
            look(&workspace, script).await,
            "342\nnightly\nv1.0\nv1.1rc1\n"
        );
    }
}

async fn describe_counts_a_branch_that_began_before_the_tag() {
    with_history(
        "grow 20; git branch side; grow 90; git tag -am release v1; grow 70
         git checkout -q side; grow 5; git checkout -q main; git merge -q -s ours -m merge side",
    );
    assert_eq!(look(&workspace(None).await, DESCRIBE).await, host(DESCRIBE));
}

async fn no_tag_shadows_a_branch_or_head() {
    repository(
        "commit one; git tag basement; commit two; commit three
         for name in base review Base REVIEW HEAD head heads/base refs/heads/review; do
             git update-ref refs/tags/$name refs/heads/main~2
         done",
    );
    let workspace = workspace(Some("refs/heads/main~1")).await;
    let script = "git tag; git show -s --format=%s base review 2>&1";
    assert_eq!(look(&workspace, script).await, "basement\ntwo\nthree\n");
}

async fn unreachable_tags_bring_nothing() {
    repository(&format!(
        "commit; git tag v1; git checkout -qb other; put file {CANARY}; commit
         git tag -am {CANARY} v2; git tag v3; git tag blob HEAD:file; git checkout -q main"
    ));
    let workspace = workspace(None).await;
    assert_eq!(look(&workspace, "git tag").await, "v1\n");
    let objects = look(&workspace, "git cat-file --batch-all-objects --batch").await;
    assert!(!objects.contains(CANARY), "{objects}");
}

async fn a_tag_beyond_the_limit_does_not_deepen_the_clone() {
    with_history("grow 1; git tag v1; grow 2000");
    let script = "git tag; git rev-list --count HEAD";
    assert_eq!(look(&workspace(None).await, script).await, "51\n");
}

async fn only_the_nearest_of_too_many_tags_come_along() {
    repository(
        "commit; seq -f 'create refs/tags/a%g HEAD' 1100 | git update-ref --stdin
         commit; git tag z",
    );
    let script = "git tag | wc -l; git describe --tags";
    assert_eq!(look(&workspace(None).await, script).await, "1000\nz\n");
}
