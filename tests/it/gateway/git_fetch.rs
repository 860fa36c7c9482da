//! Git fetches with a `POST`, which passes as a read. No other `POST` does.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use paddock_gateway::Settings;
use reqwest::RequestBuilder;
use serde_json::json;

use super::{Gateway, ISSUED, KEY, client, egress::listing, send, writes::gzip};
use crate::rig::{Answer, Internet, Paddock, Provider, Received, Repo, Text};

const UPLOAD_PACK: &str = "/ours/app.git/git-upload-pack";
const REQUEST_TYPE: &str = "application/x-git-upload-pack-request";
const WANT: &str = "0032want 0123456789012345678901234567890123456789\n";

/// Answers as a smart HTTP server does, with the real git. It would accept a push.
fn serve_git(repository: &Path, request: &Received) -> Answer {
    let (_, service) = request.path.rsplit_once("git-").unwrap();
    let protocol = match request.headers.get("git-protocol") {
        Some(version) => version.to_str().unwrap(),
        None => "",
    };
    let mut git = Command::new("git");
    git.args([
        "-c",
        "uploadpack.allowFilter=true",
        service,
        "--stateless-rpc",
    ]);
    let mut body = Vec::new();
    let mut kind = "result";
    if request.method == "GET" {
        git.arg("--advertise-refs");
        kind = "advertisement";
        let heading = format!("# service=git-{service}\n");
        write!(body, "{:04x}{heading}0000", heading.len() + 4).unwrap();
    }
    let mut git = git
        .arg(repository)
        .env("GIT_PROTOCOL", protocol)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = git.stdin.take().unwrap();
    stdin.write_all(request.body.as_bytes()).unwrap();
    drop(stdin);
    body.extend(git.wait_with_output().unwrap().stdout);
    Answer::binary(body).header(
        "content-type",
        format!("application/x-git-{service}-{kind}"),
    )
}

const CLONE_AND_PUSH: &str = r#"
url=https://forge.example/ours/app.git
cd /tmp
for version in 0 2; do
    git="git -c protocol.version=$version"
    $git clone -q $url full-$version
    $git clone -q --depth 1 $url shallow-$version
    $git -C shallow-$version fetch -q --unshallow
    echo "version $version has $(git -C shallow-$version rev-list --count HEAD) commits"
done
git clone -q --filter=blob:none $url partial
echo "the file says $(cat partial/file)"
git -C full-2 push -q origin HEAD:refs/heads/pushed || echo "the push failed"
"#;

#[test]
fn git_clones_and_fetches_over_https_and_cannot_push() {
    let origin = Repo::empty();
    // With this many branches to ask for, git gzips its request.
    for number in 1..=30 {
        origin.commit([("file", number.to_string())]);
        origin.git(&["branch", &format!("b{number}")]);
    }
    let path = origin.path.clone();
    let forge = Provider::start(move |request| serve_git(&path, request));
    let mut paddock = Paddock::new();
    let _internet = Internet::start(&mut paddock, &["forge.example"], &forge);

    let repo = Repo::with_pull_request();
    let mut args = vec!["run", "--json", "--repo", repo.arg()];
    args.extend(["--egress", "forge.example/ours"]);
    args.extend(["--", "sh", "-euc", CLONE_AND_PUSH]);
    let output = paddock.run(&args).exits(0);
    let output = output.says("version 0 has 30").says("version 2 has 30");
    let output = output.says("the file says 30").says("the push failed");

    let blocked = output.json()["blocked"].take();
    assert_eq!(blocked.as_array().unwrap().len(), 1, "{blocked}");
    assert!(blocked[0]["detail"].text().contains("git-receive-pack"));
    assert_eq!(origin.git(&["branch", "--list", "pushed"]), "");
}

fn post(gateway: &Gateway, forge: &Provider, path: &str) -> RequestBuilder {
    client().build().unwrap().post(gateway.url(forge, path))
}

fn fetch(gateway: &Gateway, forge: &Provider, path: &str) -> RequestBuilder {
    post(gateway, forge, path).header("content-type", REQUEST_TYPE)
}

#[tokio::test]
async fn nothing_but_a_fetch_is_posted_to_a_listed_host() {
    let forge = Provider::start(|_| Answer::plain(200, "pack"));
    let gateway = Gateway::start(&[], json!({}), listing(&forge, "/ours")).await;
    for path in [
        "/ours/app.git/git-receive-pack",
        "/ours/app.git/git-receive-pack?/git-upload-pack",
        "/ours/app.git/git-receive-pack%3F/git-upload-pack",
        "/ours/app.git/git-upload-pack?service=git-receive-pack",
        "/ours/app.git/git-upload-pack?_method=DELETE",
        "/ours/issues",
        "/theirs/app.git/git-upload-pack",
    ] {
        let reply = send(fetch(&gateway, &forge, path).body(WANT)).await;
        assert_eq!(reply.refusal, "egress_not_listed", "{path}");
    }

    let request = || fetch(&gateway, &forge, UPLOAD_PACK);
    let encoded = |encoding| request().header("content-encoding", encoding);
    let untyped = post(&gateway, &forge, UPLOAD_PACK);
    let too_many = gzip(WANT.repeat(100_000).as_bytes());
    for (request, reason) in [
        (request().body("some words"), "invalid_argument"),
        (request().body(format!("{WANT}words")), "invalid_argument"),
        (request().body(ISSUED), "secret_in_arguments"),
        (untyped.body(WANT), "invalid_argument"),
        (encoded("br").body(WANT), "invalid_argument"),
        (encoded("gzip").body(gzip(b"words")), "invalid_argument"),
        (encoded("gzip").body(too_many), "limit_exceeded"),
    ] {
        assert_eq!(send(request).await.refusal, reason);
    }
    assert!(forge.received().is_empty());

    let reply = send(encoded("gzip").body(gzip(WANT.as_bytes()))).await;
    assert_eq!(reply.body, "pack");
    let sent = forge.received().remove(0);
    assert_eq!(sent.body, WANT);
    assert_eq!(sent.header("content-type"), REQUEST_TYPE);
    assert!(!sent.headers.contains_key("content-encoding"));
}

#[tokio::test]
async fn a_tainted_run_fetches_on_a_brokered_route_that_only_reads() {
    let forge = Provider::start(|request| Answer::plain(200, request.header("authorization")));
    let route = json!({
        "host": forge.host,
        "methods": ["GET"],
        "paths": ["/ours"],
        "plaintext": true,
    });
    let gateway = Gateway::start(&[route], json!({}), Settings::default()).await;
    gateway.taint().await;

    let reply = send(fetch(&gateway, &forge, UPLOAD_PACK).body(WANT)).await;
    assert_eq!(reply.body, "Bearer ***");
    let push = fetch(&gateway, &forge, "/ours/app.git/git-receive-pack");
    assert_eq!(send(push.body(WANT)).await.refusal, "egress_not_listed");

    let sent = forge.received();
    assert_eq!(sent.len(), 1);
    assert_eq!(sent[0].method, "POST");
    assert_eq!(sent[0].header("authorization"), format!("Bearer {KEY}"));
    assert!(gateway.steps().await.is_empty());
}
