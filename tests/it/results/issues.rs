//! Commands that are given an issue work on what that issue names.

use crate::rig::{Paddock, Repo, Text};

#[test]
fn a_run_on_an_issue_checks_out_the_pull_request_or_the_ref_that_it_names() {
    let forge = Repo::empty();
    forge.commit([("on-main", "1")]);
    forge.git(&["branch", "--move", "main"]);
    forge.git(&["checkout", "--quiet", "-b", "feature"]);
    forge.commit([("in-pull", "2")]);
    forge.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
    forge.git(&["checkout", "--quiet", "main"]);
    let clone = Repo::empty();
    clone.git(&["remote", "add", "origin", forge.arg()]);
    clone.git(&["pull", "--quiet", "origin", "main"]);
    clone.git(&["fetch", "--quiet", "origin"]);

    let paddock = Paddock::new();
    for (option, value) in [("--pr", "7"), ("--ref", "origin/feature")] {
        let create = [
            "issue",
            "create",
            "Review",
            option,
            value,
            "--base",
            "origin/main",
        ];
        let issue = paddock.json(&create)["id"].text();
        paddock
            .run(&["issue", "review", &issue])
            .exits(1)
            .says("has no review");

        let script =
            format!("git diff --name-only base >&2; paddock issue done {issue} --verdict reject");
        let mut args = vec!["run", "--repo", clone.arg(), "--issue", &issue];
        args.extend(["--", "sh", "-c", &script]);
        paddock.run(&args).exits(0).says("in-pull\n");

        // Reopening queues a run, which has no review to show.
        paddock.json(&["issue", "assign", &issue, "local"]);
        paddock.json(&["issue", "reopen", &issue]);
        let review = paddock.json(&["issue", "review", &issue]);
        assert_eq!(review["verdict"], "reject");
    }
}
