//! The real package managers, through the egress profiles, to the real registries.

use serde_json::json;

use crate::rig::{Paddock, Repo, provided};

/// A mirror on the host's own network may stand in for any of these.
const REGISTRIES: &str =
    "index.crates.io,static.crates.io,registry.npmjs.org,pypi.org,files.pythonhosted.org";

#[test]
#[ignore = "run with `tests/run agents`"]
fn cargo_npm_and_pip_download_under_their_own_profile_only() {
    let mut paddock = Paddock::new();
    let repo = Repo::empty();
    repo.commit([
        (
            "Cargo.toml",
            "[package]\nname = \"a\"\n[dependencies]\nitoa = \"1\"\n",
        ),
        ("src/lib.rs", ""),
    ]);
    paddock.set(
        "PATH",
        format!(
            "{}:{}",
            provided("PADDOCK_TEST_AGENTS_PATH"),
            provided("PATH")
        ),
    );
    let inherited = ["SSL_CERT_FILE", "HTTPS_PROXY", "NO_PROXY"]
        .into_iter()
        .flat_map(|name| Some((name.into(), std::env::var(name).ok()?)));
    paddock.env.extend(inherited);
    let python = provided("PADDOCK_TEST_PYTHON");
    for (profile, other, command) in [
        (
            "crates",
            "npm",
            &[env!("CARGO"), "fetch", "--config", "net.retry=0"][..],
        ),
        (
            "npm",
            "pypi",
            &[
                "npm",
                "install",
                "--fetch-retries=0",
                "--ignore-scripts",
                "@types/ms@2.1.0",
            ],
        ),
        (
            "pypi",
            "crates",
            &[
                &python,
                "-m",
                "pip",
                "download",
                "--retries=0",
                "six==1.16.0",
            ],
        ),
    ] {
        let run = |egress| {
            paddock.run(
                &[
                    &[
                        "run",
                        "--json",
                        "--repo",
                        repo.arg(),
                        "--allow-private",
                        REGISTRIES,
                        "--egress",
                        egress,
                        "--",
                    ],
                    command,
                ]
                .concat(),
            )
        };
        assert_eq!(run(profile).exits(0).json()["blocked"], json!([]));
        let refused = run(other);
        assert_eq!(
            (refused.code != 0, &refused.json()["blocked"][0]["reason"]),
            (true, &json!("egress_not_listed"))
        );
    }
}
