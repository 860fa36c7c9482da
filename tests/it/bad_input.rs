//! Whatever is wrong with a run's input gets one clear message, and the agent never starts.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
};

use crate::rig::{Output, PADDOCK, Paddock, Repo};

#[track_caller]
fn assert_refused(output: Output, cause: &str) {
    let output = output.exits(125).says(cause);
    assert_eq!(
        (output.stdout.as_str(), output.stderr.lines().count()),
        ("", 1),
        "{}",
        output.stderr
    );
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
    // A limit on the size of files makes writes fail as a full disk does, and needs no privilege.
    let cramped = || {
        paddock
            .program("sh")
            .args([
                "-c",
                "trap '' XFSZ; ulimit -f 1; exec \"$@\"",
                "sh",
                PADDOCK,
            ])
            .args(run)
            .output()
            .unwrap()
    };
    for _ in 0..2 {
        assert_refused(cramped().into(), "cannot use the data directory");
        assert_eq!(paddock.run(&run).exits(0).stdout, "ran\n");
    }
}

#[test]
fn a_read_only_data_directory_is_named() {
    const NOBODY: u32 = 65_534;
    let paddock = Paddock::new();
    // Modes do not bind root, and another user may not be able to reach the binary where it was built.
    let copy = paddock.home.path().join("paddock");
    fs::hard_link(PADDOCK, &copy)
        .or_else(|_| fs::copy(PADDOCK, &copy).map(drop))
        .unwrap();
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

/// A process whose user has no id in its own user namespace cannot make another, as on a host that forbids them.
#[test]
fn a_host_that_cannot_sandbox_refuses_and_doctor_says_why() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let unable = |args: &[&str]| {
        Output::from(
            paddock
                .program("unshare")
                .args(["--user", PADDOCK])
                .args(args)
                .output()
                .unwrap(),
        )
    };
    assert_eq!(paddock.json(&["doctor"])["ok"], true);
    assert!(unable(&["doctor"]).exits(1).stdout.contains("FAIL"));

    paddock.pipe("value", &["secret", "create", "s"]).exits(0);
    for options in [&[][..], &["--preset", "standard"], &["--secret", "S=s"]] {
        let ran = paddock.home.path().join("ran");
        let args = [
            &["run", "--repo", repo.arg()],
            options,
            &["--", "touch", ran.to_str().unwrap()],
        ]
        .concat();
        assert_refused(unable(&args), "run `paddock doctor`");
        assert!(!ran.exists());
    }
    assert_eq!(paddock.json(&["secret", "access"]), serde_json::json!([]));
}

#[test]
fn text_with_a_nul_byte_is_refused_for_that() {
    let paddock = Paddock::new();
    let issue = paddock.json(&["issue", "create", "Work"]);
    paddock
        .pipe(
            "a\0b",
            &["issue", "comment", issue["id"].as_str().unwrap(), "-"],
        )
        .exits(2)
        .says("has a NUL byte");
}
