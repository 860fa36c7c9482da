//! The command's program starts wherever it is installed, and brings nothing private along.

use std::os::unix::fs::symlink;

use paddock_sandbox::{Error, Sandbox, SandboxScript, SandboxSpec};

use crate::harness::*;

cases![
    a_script_comes_alone,
    a_relative_path_falls_back_to_the_workspace,
    bad_programs_and_mounts_are_refused_before_the_start,
    a_global_npm_package_brings_its_files_and_its_node,
    a_venv_in_the_checkout_brings_nothing_else_of_it,
    a_shim_brings_its_versions,
    a_rustup_proxy_brings_no_credentials,
    a_mount_joins_the_path,
];

/// Lists the files of the host's home directory that are visible inside.
const LIST: &str = "#!/bin/sh\ncd \"$HOST_HOME\" && find . -type f | sort\n";

/// Runs a program that ends in [`LIST`], and returns the files that it lists.
async fn visible_files(program: &str, search: &[&str], hidden: &[&str]) -> Vec<String> {
    let mut spec = SandboxSpec::new([program]);
    spec.search_path =
        std::env::join_paths(search.iter().map(|directory| home(directory))).unwrap();
    spec.hidden = hidden.iter().map(|path| home(path)).collect();
    spec.set_env("HOST_HOME", home(""));
    let listing = run(spec).await.stdout;
    listing
        .lines()
        .map(|line| line.trim_start_matches("./").into())
        .collect()
}

fn create_files(paths: &[&str]) {
    for path in paths {
        write(home(path), "", 0o644);
    }
}

async fn a_script_comes_alone() {
    write(home("repo/my examples/review.sh"), LIST, 0o700);
    create_files(&["repo/my examples/sibling", "repo/.env"]);
    let seen = visible_files("./repo/../repo/my examples/review.sh", &[], &["repo"]).await;
    assert_eq!(seen, ["repo/my examples/review.sh"]);
}

async fn a_relative_path_falls_back_to_the_workspace() {
    let mut spec = SandboxSpec::new(["./check"]);
    assert!(matches!(
        Sandbox::start(spec.clone()).await,
        Err(Error::Spawn { .. })
    ));
    let script = "cd /workspace; printf '#!/bin/sh\necho inside' > check; chmod +x check".into();
    spec.setup = Some(SandboxScript {
        script,
        timeout: std::time::Duration::from_secs(60),
        max_output_bytes: 0,
    });
    assert_eq!(run(spec).await.stdout, "inside\n");
}

async fn bad_programs_and_mounts_are_refused_before_the_start() {
    create_files(&["plain", "data/key"]);
    write(home("orphan"), "#!/usr/bin/env absent-interpreter\n", 0o755);
    let check = |program: &str| SandboxSpec::new([program]).check().unwrap_err();
    assert!(matches!(check("absent-program"), Error::ProgramNotFound(_)));
    assert!(matches!(
        check("/absent/program"),
        Error::ProgramNotFound(_)
    ));
    assert!(matches!(check("./plain"), Error::NotExecutable(_)));
    assert!(matches!(check("./data"), Error::NotExecutable(_)));
    assert!(matches!(
        check("./orphan"),
        Error::InterpreterNotFound { .. }
    ));

    for mount in ["absent", "/", "/proc", ".", "data"] {
        let spec = SandboxSpec {
            mounts_ro: vec![mount.into()],
            hidden: vec!["data".into()],
            ..shell("true")
        };
        assert!(matches!(spec.check(), Err(Error::Mount { .. })), "{mount}");
    }
}

async fn a_global_npm_package_brings_its_files_and_its_node() {
    write(home("nvm/v1/bin/node"), LIST, 0o755);
    write(
        home("npm/lib/node_modules/@a/agent/cli.js"),
        "#!/usr/bin/env node\n",
        0o755,
    );
    create_files(&[
        "nvm/v1/include/node/node.h",
        "nvm/v1/etc/npmrc",
        "npm/bin/other",
        ".npmrc",
    ]);
    create_files(&[
        "npm/lib/node_modules/@a/agent/lib.js",
        "npm/lib/node_modules/@a/other/lib.js",
    ]);
    symlink("../lib/node_modules/@a/agent/cli.js", "npm/bin/agent").unwrap();
    assert_eq!(
        visible_files("agent", &["npm/bin", "nvm/v1/bin"], &[]).await,
        [
            "npm/lib/node_modules/@a/agent/cli.js",
            "npm/lib/node_modules/@a/agent/lib.js",
            "nvm/v1/bin/node",
            "nvm/v1/include/node/node.h"
        ]
    );
}

async fn a_venv_in_the_checkout_brings_nothing_else_of_it() {
    write(home("py/bin/python"), LIST, 0o755);
    write(
        home("repo/.venv/bin/agent"),
        format!("#!{}\n", home("repo/.venv/bin/python").display()),
        0o755,
    );
    create_files(&[
        "py/lib/python3.1/os.py",
        "repo/.venv/pyvenv.cfg",
        "repo/.venv/pip.conf",
        "repo/.env",
        "other/key",
    ]);
    symlink(home("py/bin/python"), "repo/.venv/bin/python").unwrap();
    symlink(home("other"), "repo/.venv/share").unwrap();
    assert_eq!(
        visible_files("repo/.venv/bin/agent", &[], &["repo"]).await,
        [
            "py/bin/python",
            "py/lib/python3.1/os.py",
            "repo/.venv/bin/agent",
            "repo/.venv/pyvenv.cfg"
        ]
    );
}

async fn a_shim_brings_its_versions() {
    write(home(".pyenv/shims/python"), LIST, 0o755);
    create_files(&[".pyenv/versions/3/bin/python", ".pyenv/.git/config"]);
    let seen = visible_files("python", &[".pyenv/shims"], &[]).await;
    assert_eq!(
        seen,
        [".pyenv/shims/python", ".pyenv/versions/3/bin/python"]
    );
}

async fn a_rustup_proxy_brings_no_credentials() {
    write(home(".cargo/bin/rustup"), LIST, 0o755);
    create_files(&[
        ".cargo/credentials.toml",
        ".cargo/bin/other",
        ".rustup/toolchains/stable/bin/cargo",
    ]);
    symlink("rustup", ".cargo/bin/cargo").unwrap();
    let seen = visible_files("cargo", &[".cargo/bin"], &[]).await;
    assert_eq!(
        seen,
        [".cargo/bin/rustup", ".rustup/toolchains/stable/bin/cargo"]
    );
}

async fn a_mount_joins_the_path() {
    write(home("kit/bin/greet"), "#!/bin/sh\necho hello", 0o755);
    for command in [&["sh", "-c", "greet"][..], &["greet"]] {
        let mut spec = SandboxSpec::new(command);
        spec.mounts_ro.push("kit".into());
        assert_eq!(run(spec).await.stdout, "hello\n");
    }
}
