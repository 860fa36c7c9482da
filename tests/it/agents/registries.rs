//! The real package managers, through the egress profiles, to the real registries.

use serde_json::json;

use crate::rig::{Output, Paddock, Repo, provided};

/// A mirror on the host's own network may stand in for any of these.
const REGISTRIES: &str =
    "index.crates.io,static.crates.io,registry.npmjs.org,pypi.org,files.pythonhosted.org";

fn run_with_egress(paddock: &Paddock, repo: &Repo, profile: &str, command: &[&str]) -> Output {
    let mut args = vec!["run", "--json", "--repo", repo.arg()];
    args.extend(["--allow-private", REGISTRIES, "--egress", profile, "--"]);
    args.extend(command);
    paddock.run(&args)
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn cargo_npm_and_pip_download_under_their_own_profile_only() {
    let mut paddock = Paddock::new();
    let repo = Repo::empty();
    let manifest = "[package]\nname = \"a\"\n[dependencies]\nitoa = \"1\"\n";
    // npm trusts only the certificates that this setting names, and the gateway's is not there.
    let npmrc = "cafile=/etc/ssl/certs/ca-certificates.crt\n";
    repo.commit([
        ("Cargo.toml", manifest),
        ("src/lib.rs", ""),
        (".npmrc", npmrc),
    ]);
    let agents_path = provided("PADDOCK_TEST_AGENTS_PATH");
    paddock.set("PATH", format!("{agents_path}:{}", provided("PATH")));
    for name in ["SSL_CERT_FILE", "HTTPS_PROXY", "NO_PROXY"] {
        if let Ok(value) = std::env::var(name) {
            paddock.set(name, value);
        }
    }

    let python = provided("PADDOCK_TEST_PYTHON");
    let cargo = vec![env!("CARGO"), "fetch", "--config", "net.retry=0"];
    let npm = vec![
        "npm",
        "install",
        "--fetch-retries=0",
        "--ignore-scripts",
        "@types/ms@2.1.0",
    ];
    let pip = vec![
        &python,
        "-m",
        "pip",
        "download",
        "--retries=0",
        "six==1.16.0",
    ];
    for (own_profile, other_profile, command) in [
        ("crates", "npm", cargo),
        ("npm", "pypi", npm),
        ("pypi", "crates", pip),
    ] {
        let allowed = run_with_egress(&paddock, &repo, own_profile, &command).exits(0);
        assert_eq!(allowed.json()["blocked"], json!([]));

        let refused = run_with_egress(&paddock, &repo, other_profile, &command);
        assert_ne!(refused.code, 0);
        assert_eq!(refused.json()["blocked"][0]["reason"], "egress_not_listed");
    }
}

/// Starts a server, and calls it at the address that it listens on.
const OWN_SERVER: &str = r#"
import http.server, threading, urllib.request
server = http.server.HTTPServer(("0.0.0.0", 8123), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("status", urllib.request.urlopen("http://0.0.0.0:8123").status)
"#;

#[test]
#[ignore = "run with `tests/run agents`"]
fn a_call_to_the_sandboxs_own_server_does_not_go_to_the_gateway() {
    let command = [&provided("PADDOCK_TEST_PYTHON"), "-c", OWN_SERVER];
    let output = run_with_egress(&Paddock::new(), &Repo::with_pull_request(), "npm", &command);
    output.exits(0).says("status 200");
}
