//! Whatever is wrong with a run's input gets one clear message, and the agent never starts.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
};

use crate::rig::{Output, PADDOCK, Paddock, Repo};

#[track_caller]
fn assert_refused(output: Output, cause: &str) {
    let output = output.exits(125).says(cause);
    assert_eq!(output.stdout, "", "{}", output.stderr);
    assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
}

/// Runs `paddock` under a limit on the size of files. That makes writes fail as a full disk does,
/// and needs no privilege.
fn run_on_a_full_disk(paddock: &Paddock, args: &[&str]) -> Output {
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$@\"";
    let mut command = paddock.program("sh");
    command.args(["-c", script, "sh", PADDOCK]).args(args);
    command.output().unwrap().into()
}

/// Runs `paddock` as on a host that forbids user namespaces. A process whose user has no id in its
/// own user namespace cannot make another.
fn run_without_namespaces(paddock: &Paddock, args: &[&str]) -> Output {
    let mut command = paddock.program("unshare");
    command.args(["--user", PADDOCK]).args(args);
    command.output().unwrap().into()
}

#[test]
fn a_bad_repository_ref_program_or_mount_leaves_no_record() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let empty = Repo::empty();
    let cases: [(&[&str], &str); 7] = [
        (&["--repo", "/nowhere", "--", "echo"], "/nowhere"),
        (&["--repo", ".", "--", "echo"], "not in a git repository"),
        (&["--repo", empty.arg(), "--", "echo"], "commit"),
        (
            &["--repo", repo.arg(), "--ref", "nope", "--", "echo"],
            "nope",
        ),
        (
            &["--repo", repo.arg(), "--base", "HEAD~9", "--", "echo"],
            "HEAD~9",
        ),
        (
            &["--repo", repo.arg(), "--", "no-such-program"],
            "`no-such-program` was not found",
        ),
        (
            &["--repo", repo.arg(), "--mount-ro", "/nowhere", "--", "echo"],
            "/nowhere",
        ),
    ];
    for (args, cause) in cases {
        assert_refused(paddock.run(&[&["run"], args].concat()), cause);
        let result = paddock
            .run(&[&["run", "--json"], args].concat())
            .exits(125)
            .json();
        assert_eq!(result["status"], "failed");
    }
    for (option, rule) in [
        ("--timeout=169h", "from 1ms to 7d"),
        ("--lease=601s", "from 1s to 10m"),
    ] {
        paddock
            .run(&["run", "--repo", repo.arg(), option, "--", "true"])
            .exits(2)
            .says(rule);
    }
    assert_eq!(paddock.json(&["issue", "list"]), serde_json::json!([]));
}

#[test]
fn a_full_data_directory_is_named_and_recovers() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let run = ["run", "--repo", repo.arg(), "--", "echo", "ran"];
    for _ in 0..2 {
        let output = run_on_a_full_disk(&paddock, &run);
        assert_refused(output, "cannot use the data directory");
        assert_eq!(paddock.run(&run).exits(0).stdout, "ran\n");
    }
}

#[test]
fn a_read_only_data_directory_is_named() {
    const NOBODY: u32 = 65_534;
    let paddock = Paddock::new();
    // Modes do not bind root, so root runs the binary as another user, who may not be able to reach
    // it where it was built.
    let copy = paddock.home.path().join("paddock");
    if fs::hard_link(PADDOCK, &copy).is_err() {
        fs::copy(PADDOCK, &copy).unwrap();
    }
    fs::set_permissions(paddock.home.path(), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(paddock.data()).unwrap();
    fs::set_permissions(paddock.data(), Permissions::from_mode(0o555)).unwrap();
    let mut command = paddock.program(&copy);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    Output::from(command.args(["issue", "list"]).output().unwrap())
        .exits(1)
        .says("cannot use the data directory")
        .says("Permission denied");
}

#[test]
fn a_host_that_cannot_sandbox_refuses_and_doctor_says_why() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    assert_eq!(paddock.json(&["doctor"])["ok"], true);
    let report = run_without_namespaces(&paddock, &["doctor"]).exits(1);
    assert!(report.stdout.contains("FAIL"));

    paddock.pipe("value", &["secret", "create", "s"]).exits(0);
    for options in [&[][..], &["--preset", "standard"], &["--secret", "S=s"]] {
        let ran = paddock.home.path().join("ran");
        let args = [
            &["run", "--repo", repo.arg()],
            options,
            &["--", "touch", ran.to_str().unwrap()],
        ]
        .concat();
        let output = run_without_namespaces(&paddock, &args);
        assert_refused(output, "run `paddock doctor`");
        assert!(!ran.exists());
    }
    assert_eq!(paddock.json(&["secret", "access"]), serde_json::json!([]));
}

#[test]
fn text_with_a_nul_byte_is_refused_for_that() {
    let paddock = Paddock::new();
    let issue = paddock.json(&["issue", "create", "Work"]);
    let issue = issue["id"].as_str().unwrap();
    paddock
        .pipe("a\0b", &["issue", "comment", issue, "-"])
        .exits(2)
        .says("has a NUL byte");
}
