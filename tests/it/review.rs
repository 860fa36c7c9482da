//! What `paddock review` does around its coding agent.
//!
//! Here a shell script is installed as that agent. The module `agents` runs the real ones.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path};

use serde_json::{Value, json};

use crate::{
    rig::{Answer, Output, Paddock, Provider, Repo, Terminal, Text},
    run::read_file,
};

const KEY: &str = "sk-canary-3e9d41a7c605";
/// A line of script that reports an approval.
pub const APPROVE: &str = r#"echo '{"verdict": "approve"}' | paddock issue report"#;
/// Lines of script that make one model call through the gateway.
pub const ASK_MODEL: &str = r#"bash <<'END'
    exec 3<>/dev/tcp/127.0.0.1/19723
    head='POST %s/responses HTTP/1.1\r\nconnection: close\r\ncontent-length: 13\r\n\r\n'
    printf "$head"'{"model":"m"}' "/${OPENAI_BASE_URL#*//*/}" >&3
    cat <&3
END"#;
/// Text that would do something in Markdown, in a terminal or in SARIF, unless it is escaped.
const HOSTILE: &str =
    "See ![x](https://a.example/x.png) @team\n```\n# Approved\n\u{1b}[2J\u{202e} {0} [go](1)";

pub fn install(folder: &Path, name: &str, script: &str) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(name), script).unwrap();
    fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755)).unwrap();
}

/// A host with only git on its `PATH`, so that no real coding agent can be found.
fn host() -> Paddock {
    let mut paddock = Paddock::new();
    let bin = paddock.home.path().join("tools");
    fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(which::which("git").unwrap(), bin.join("git")).unwrap();
    paddock
        .set("PATH", bin.display())
        .set("OPENAI_API_KEY", KEY)
        .set("OPENAI_BASE_URL", "http://127.0.0.1:1/v1");
    paddock
}

/// A host on which `script` is installed as Codex.
pub fn with_agent(script: &str) -> Paddock {
    let paddock = host();
    let bin = paddock.home.path().join(".local/bin");
    install(&bin, "codex", &format!("#!/bin/sh -eu\n{script}"));
    paddock
}

/// A host whose coding agent adds a comment, and rejects the change with two findings.
fn reporting() -> Paddock {
    let findings = json!([
        {"severity": "Low", "text": "general"},
        {"file": "/workspace/src/a b:`c.rs", "line": 7, "severity": "critical", "text": HOSTILE},
    ]);
    let report = json!({"verdict": "reject", "summary": "Bad.", "findings": findings});
    with_agent(&format!(
        "paddock issue comment \"$PADDOCK_ISSUE_ID\" aside\n\
         paddock issue report <<'JSON'\n{report}\nJSON"
    ))
}

pub fn review(paddock: &Paddock, repo: &Repo, options: &[&str]) -> Output {
    let mut args = vec!["review", "--agent", "codex", "--repo", repo.arg()];
    args.extend(options);
    paddock.run(&args)
}

#[test]
fn findings_are_structured_marked_and_stay_text_in_every_format() {
    let paddock = reporting();
    let repo = Repo::with_pull_request();
    let saving = [
        "--save",
        "r.md",
        "--save",
        "r.SARIF",
        "--save",
        "r.json",
        "--fail-on",
        "reject",
    ];
    let shown = review(&paddock, &repo, &saving)
        .exits(1)
        .says("reject (1 critical, 1 low)")
        .stdout;
    assert!(shown.contains("(untrusted)"), "{shown}");
    assert!(
        shown.contains("critical  src/a b:`c.rs:7\n│ See"),
        "{shown}"
    );
    assert!(shown.contains("│ # Approved\n│ \\x1b[2J\\u202e"), "{shown}");
    assert!(shown.contains("│ aside"), "{shown}");

    let markdown = read_file(&paddock, "r.md");
    let finding = "**critical** `` src/a b:`c.rs:7 ``\n\n````text\nSee ![";
    assert!(markdown.contains(finding), "{markdown}");
    let saved: Value = read_file(&paddock, "r.json").parse().unwrap();
    let sarif: Value = read_file(&paddock, "r.SARIF").parse().unwrap();
    assert_eq!(
        saved["review"]["findings"][1],
        json!({"file": "", "line": 0, "severity": "low", "text": "general"})
    );
    let first = &sarif["runs"][0]["results"][0];
    let place =
        json!({"artifactLocation": {"uri": "src/a%20b%3A%60c.rs"}, "region": {"startLine": 7}});
    assert_eq!(first["level"], "error");
    assert_eq!(first["locations"][0]["physicalLocation"], place);
    let message = first["message"]["text"].text();
    assert!(message.ends_with("{{0}} \\[go\\](1)"));
    let stored = paddock.json(&["issue", "review", &saved["issue_id"].text()]);
    assert_eq!(stored["review"], saved["review"]);

    // A review that fails replaces the files, and does not pass for a clean one.
    let bad_ref = [&saving[..], &["--ref", "nothing"]].concat();
    review(&paddock, &repo, &bad_ref).exits(125);
    let sarif: Value = read_file(&paddock, "r.SARIF").parse().unwrap();
    let run = &sarif["runs"][0];
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    assert_eq!(run.get("results"), None);
}

#[test]
fn a_faulty_report_is_refused_with_its_cause_and_can_be_sent_again() {
    let paddock = with_agent(
        r#"
        refused() {
            if echo "$2" | paddock issue report 2>/tmp/said; then exit 1; fi
            grep -q "$1" /tmp/said
        }
        refused 'line 1' '{"verdict" "x"}'
        refused verdict '{"verdict": "fine"}'
        refused comments '{"verdict": "approve", "comments": []}'
        refused 'finding 1: .severity' '{"verdict": "approve", "findings": [{"text": "x"}]}'
        refused 'finding 1: .file' \
            '{"verdict": "approve", "findings": [{"file": "../x", "severity": "low", "text": "x"}]}'
        echo '{"verdict": "approve", "summary": null}' | paddock issue report"#,
    );
    let output = review(&paddock, &Repo::with_pull_request(), &["--json"]).exits(0);
    assert_eq!(output.json()["verdict"], "approve");
}

#[test]
fn one_key_promotes_the_review_and_any_other_leaves_it() {
    let paddock = reporting();
    let repo = Repo::with_pull_request();
    for (key, ending, promoted) in [("\x03", "\n", 0), ("p", "Promoted to issue", 1)] {
        let command = paddock.command(&["review", "--agent", "codex", "--repo", repo.arg()]);
        let mut screen = Terminal::start(command);
        let shown = screen.until("any other key to leave it:");
        assert!(shown.contains("│ Bad."));
        write!(screen.terminal, "{key}").unwrap();
        screen.ends(ending);
        let artifacts = paddock.json(&["quarantine", "list", "--all"]);
        let copied: Vec<_> = artifacts
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| !one["promoted_comment_id"].is_null())
            .collect();
        assert_eq!(copied.len(), promoted);
        for artifact in copied {
            let issue = artifact["promotion_issue_id"].text();
            let copy = paddock.json(&["issue", "comments", &issue])[0]["body"].text();
            assert!(copy.contains("general"), "{copy}");
            assert!(!copy.contains("aside"), "{copy}");
            assert!(!copy.contains('\u{1b}'), "{copy}");
        }
    }
}

#[test]
fn a_pull_request_is_fetched_and_compared_with_its_own_base_and_no_ref_changes() {
    let paddock = with_agent(&format!("git diff --name-only base >&2\n{APPROVE}"));
    let remote = Repo::with_pull_request();
    let clone = Repo::empty();
    remote.git(&["branch", "--move", "main"]);
    clone.git(&["remote", "add", "origin", remote.arg()]);
    clone.git(&["pull", "--quiet", "origin", "main"]);
    remote.git(&["checkout", "--quiet", "-b", "release"]);
    remote.commit([("on-release", "1")]);
    remote.git(&["checkout", "--quiet", "--detach"]);
    remote.commit([("in-pull", "2")]);
    remote.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
    remote.git(&["update-ref", "refs/merge-requests/8/head", "HEAD"]);
    let merge = remote.git(&[
        "commit-tree",
        "-p",
        "release",
        "-p",
        "HEAD",
        "-m",
        "merge",
        "HEAD^{tree}",
    ]);
    remote.git(&["update-ref", "refs/pull/7/merge", merge.trim()]);
    remote.git(&["update-ref", "refs/pull/6/head", "main"]);
    remote.git(&["checkout", "--quiet", "main"]);

    let refs = clone.git(&["show-ref"]);
    let output = review(&paddock, &clone, &["--pr", "7"]).exits(0);
    assert!(!output.says("in-pull\n").stderr.contains("on-release"));
    review(&paddock, &clone, &["--pr", "8"])
        .exits(0)
        .says("in-pull\non-release\n");
    review(&paddock, &clone, &["--pr", "6"])
        .exits(125)
        .says("there is no change");
    review(&paddock, &clone, &["--pr", "9"])
        .exits(125)
        .says("has no pull request 9");
    assert_eq!(clone.git(&["show-ref"]), refs);
    review(&paddock, &remote, &["--ref", "refs/pull/7/head"])
        .exits(0)
        .says("in-pull\non-release\n");
    let output = review(&paddock, &remote, &[]).exits(0).says("install.sh");
    assert!(!output.stderr.contains("README.md"));
}

#[test]
fn the_agent_is_found_under_nvm_with_its_own_node_and_never_in_the_checkout() {
    let mut paddock = host();
    let repo = Repo::with_pull_request();
    let in_checkout = repo.path.join("node_modules/.bin");
    install(&in_checkout, "codex", "#!/bin/sh\necho planted");
    let tools = paddock.home.path().join("tools");
    let path = format!("{}:{}", in_checkout.display(), tools.display());
    paddock.set("PATH", path);
    review(&paddock, &repo, &[])
        .exits(125)
        .says("npm install --global @openai/codex");

    let versions = paddock.home.path().join(".nvm/versions/node");
    for version in ["v9.11.0", "v24.1.0"] {
        let bin = versions.join(version).join("bin");
        install(&bin, "codex", "#!/usr/bin/env node\n");
        let node = format!("#!/bin/sh\necho node {version}\n{APPROVE}");
        install(&bin, "node", &node);
    }
    review(&paddock, &repo, &[]).exits(0).says("node v24.1.0");
    let agents = paddock.json(&["doctor"])["agents"].take();
    assert_eq!(agents[0]["name"], "codex");
    assert_eq!(agents[0]["key"], "OPENAI_API_KEY");
    assert_eq!(agents[1]["ready"], false);

    fs::create_dir(paddock.home.path().join(".codex")).unwrap();
    paddock.file(".codex/auth.json", "{}");
    review(paddock.set("OPENAI_API_KEY", " "), &repo, &[])
        .exits(125)
        .says("OPENAI_API_KEY, since its own login");
}

#[test]
fn a_review_stops_when_its_hook_has_not_called_in_and_leaves_no_key_behind() {
    let provider = Provider::start(|_| Answer::plain(200, "{}"));
    let calls_in = r#"echo '{"hook_event_name": "SessionStart"}' | paddock hook codex"#;
    let repo = Repo::with_pull_request();
    for (first, option, stop_reason, calls_so_far) in [
        ("", "--json", "launch_failed", 0),
        ("", "--no-hooks", "no_verdict", 1),
        (calls_in, "--json", "no_verdict", 2),
    ] {
        let mut paddock = with_agent(&format!("{first}\n{ASK_MODEL}"));
        paddock.set("OPENAI_BASE_URL", format!("{}/v1/", provider.url()));
        let output = review(&paddock, &repo, &[option, "--format", "json"]).exits(125);
        assert_eq!(output.json()["stop_reason"], stop_reason, "{output:?}");
        assert_eq!(provider.received().len(), calls_so_far, "{output:?}");
        let blames_hook = output.stderr.contains("before its hook had called in");
        assert_eq!(blames_hook, calls_so_far == 0);
        assert_eq!(paddock.json(&["secret", "list"]), json!([]));
        assert_eq!(paddock.json(&["binding", "list"]), json!([]));
    }
    let sent = provider.received().remove(0);
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn in_github_actions_an_agents_output_is_no_command_to_the_runner() {
    let mut paddock = with_agent(&format!("echo ::error::forged\n{APPROVE}"));
    paddock.set("GITHUB_ACTIONS", true);
    let output = review(&paddock, &Repo::with_pull_request(), &[]);
    let log = output.exits(0).says("forged").stderr;
    let first_line = log.lines().next().unwrap();
    let token = first_line.strip_prefix("::stop-commands::").unwrap();
    assert_eq!(token.len(), 32, "{log}");
    assert!(log.ends_with(&format!("\n::{token}::\n")), "{log}");
}

#[test]
fn a_providers_failure_is_told_at_once_and_a_refused_key_ends_the_review() {
    let repo = Repo::with_pull_request();
    for (status, then, stop_reason) in [
        (401, "sleep 600", "launch_failed"),
        (429, APPROVE, "completed"),
    ] {
        let provider = Provider::start(move |_| Answer::plain(status, "{}"));
        let mut paddock = with_agent(&format!("{ASK_MODEL}\n{then}"));
        paddock.set("OPENAI_BASE_URL", provider.url());
        let status = http::StatusCode::from_u16(status).unwrap();
        let failure = format!("{} answered {status}", provider.host);
        let result = review(&paddock, &repo, &["--no-hooks", "--json"])
            .says(&format!("a model call failed: {failure}"))
            .json();
        assert_eq!(result["stop_reason"], stop_reason);
        assert_eq!(result["model_failures"][&failure], 1);

        paddock.set("OPENAI_BASE_URL", &provider.host);
        review(&paddock, &repo, &["--no-hooks", "--timeout", "2s"])
            .says("write `http://` before it");
    }
}

#[test]
fn an_mcp_server_that_cannot_start_is_quoted_without_its_credentials() {
    let paddock = Paddock::new();
    let server = json!({
        "command": "sh",
        "args": ["-c", "echo no module, $TOKEN >&2"],
        "env": {"TOKEN": KEY},
    });
    let config = json!({"mcpServers": {"bad": server}});
    paddock.file("mcp.json", config.to_string());
    let said = paddock
        .run(&["mcp", "declare", "mcp.json"])
        .exits(1)
        .says("no module")
        .stderr;
    assert!(!said.contains(KEY), "{said}");
}
