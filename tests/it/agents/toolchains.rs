//! The real Go and Maven, through their egress profiles, to mock registries under the real names.

use std::{fs, path::Path};

use serde_json::json;

use crate::rig::{Answer, Internet, Output, Paddock, Provider, Repo, Text, provided};

fn run(paddock: &Paddock, repo: &Repo, options: &[&str], command: &[&str]) -> Output {
    let run = ["run", "--json", "--repo", repo.arg()];
    paddock.run(&[&run[..], options, &["--"], command].concat())
}

#[track_caller]
fn assert_blocked(output: &Output, host: &str) {
    assert_ne!(output.code, 0);
    let blocked = output.json()["blocked"][0].take();
    assert_eq!(blocked["reason"], "egress_not_listed", "{output:?}");
    assert!(blocked["detail"].text().contains(host), "{blocked}");
}

const GO_HOSTS: [&str; 3] = [
    "proxy.golang.org",
    "sum.golang.org",
    "storage.googleapis.com",
];
const GREETING_MODULE: &str = "module example.com/greeting\n";
const GREETING_ARCHIVE: &str = "/proxy-golang-org-prod/1f-example.com:greeting-v1.0.0.zip";

/// A module proxy that redirects to its bucket for an archive, as the real one does.
fn module_proxy() -> Provider {
    let module = Repo::empty();
    module.commit([("go.mod", GREETING_MODULE)]);
    let prefix = "--prefix=example.com/greeting@v1.0.0/";
    module.git(&["archive", prefix, "--output=module.zip", "HEAD"]);
    let archive = fs::read(module.path.join("module.zip")).unwrap();
    let location = format!("https://storage.googleapis.com{GREETING_ARCHIVE}?Signature=a%2Fb");
    Provider::start(move |request| match request.path_without_query() {
        "/example.com/greeting/@v/v1.0.0.info" => Answer::plain(200, r#"{"Version":"v1.0.0"}"#),
        "/example.com/greeting/@v/v1.0.0.mod" => Answer::plain(200, GREETING_MODULE),
        "/example.com/greeting/@v/v1.0.0.zip" => {
            Answer::plain(302, "").header("location", &location)
        }
        GREETING_ARCHIVE => Answer::binary(archive.clone()),
        _ => Answer::plain(404, "not found"),
    })
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn go_downloads_modules_under_its_own_profile_only() {
    let registry = module_proxy();
    let mut paddock = Paddock::new();
    let _internet = Internet::start(&mut paddock, &GO_HOSTS, &registry);
    let repo = Repo::empty();
    let manifest = "module app\ngo 1.21\nrequire example.com/greeting v1.0.0\n";
    repo.commit([("go.mod", manifest)]);
    let go = provided("PADDOCK_TEST_GO");
    let download = [&go, "mod", "download", "-json", "example.com/greeting"];

    let unverified = ["--egress", "go", "--env", "GOSUMDB=off"];
    let output = run(&paddock, &repo, &unverified, &download).exits(0);
    assert_eq!(output.json()["blocked"], json!([]));
    output.says("greeting/@v/v1.0.0.zip");

    // The mock cannot sign as the checksum database, so this shows only that Go reaches it.
    let output = run(&paddock, &repo, &["--egress", "go"], &download);
    assert_eq!(output.json()["blocked"], json!([]));
    let last = registry.received().pop().unwrap();
    assert_eq!(last.header("host"), "sum.golang.org");

    let output = run(&paddock, &repo, &["--egress", "npm"], &download);
    assert_blocked(&output, "proxy.golang.org");
}

const PARENT: &str = "<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>";

fn pom(content: &str) -> String {
    let model = "<modelVersion>4.0.0</modelVersion><packaging>pom</packaging>";
    format!("<project>{model}{content}</project>")
}

#[test]
#[ignore = "run with `tests/run agents`"]
fn maven_downloads_under_its_own_profile_only() {
    let central = Provider::start(|request| match request.path.as_str() {
        "/maven2/acme/parent/1/parent-1.pom" => Answer::plain(200, pom(PARENT)),
        _ => Answer::plain(404, "not found"),
    });
    let mut paddock = Paddock::new();
    let _internet = Internet::start(&mut paddock, &["repo.maven.apache.org"], &central);
    let repo = Repo::empty();
    // Maven needs no plugin to download a project's parent.
    let project = format!("<parent>{PARENT}</parent><artifactId>app</artifactId>");
    repo.commit([("pom.xml", pom(&project))]);
    let maven = provided("PADDOCK_TEST_MAVEN");
    let validate = [&maven, "--batch-mode", "--lax-checksums", "validate"];

    let mut common = vec!["--env", "JAVA_TOOL_OPTIONS=-Xmx200m"];
    // Only a Maven of the system's is in the sandbox already, along with its JDK.
    let prefix = Path::new(&maven).ancestors().nth(2).unwrap();
    if !prefix.starts_with("/usr") {
        common.extend(["--mount-ro", prefix.to_str().unwrap()]);
    }

    let options = [&common[..], &["--egress", "maven"]].concat();
    let output = run(&paddock, &repo, &options, &validate).exits(0);
    assert_eq!(output.json()["blocked"], json!([]));
    output.says("Downloaded from central").says("-Xmx200m");

    let options = [&common[..], &["--egress", "npm"]].concat();
    let output = run(&paddock, &repo, &options, &validate);
    assert_blocked(&output, "repo.maven.apache.org");
}
