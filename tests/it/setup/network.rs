//! What a set-up can reach through the gateway, and what its agent can.

use serde_json::{Value, json};

use super::{project, run};
use crate::{
    gateway::HTTP,
    rig::{Answer, Internet, Paddock, Provider, Repo},
    run::agent,
};

const NPM: &str = "registry.npmjs.org";
const GO: &str = "proxy.golang.org";
const PYPI: &str = "pypi.org";

/// A script that sends each request, such as `GET host/path`, and prints their statuses.
fn requesting(requests: &[&str]) -> String {
    let mut script = HTTP.to_owned();
    for request in requests {
        let (method, path) = request.split_once(' ').unwrap();
        script += &format!("http {method} \"http://127.0.0.1:19723/{path}\" /dev/null\n");
    }
    script
}

/// A project whose set-up sends the requests, and adds a line of their statuses to `statuses`.
fn project_requesting(registries: &[&str], requests: &[&str]) -> Repo {
    let setup = format!("exec >>statuses\n{}echo", requesting(requests));
    let file = json!({"setup": setup, "inputs": ["lock"], "registries": registries});
    project(&file.to_string())
}

fn apply(paddock: &Paddock, file: Value) {
    let apply = ["apply", "-f", "-"];
    paddock.pipe(file.to_string(), &apply).exits(0);
}

#[test]
fn set_up_downloads_from_its_registries_and_the_agent_is_offline() {
    let registry = Provider::start(|_| Answer::plain(200, "package"));
    let mut paddock = Paddock::new();
    let _internet = Internet::start(&mut paddock, &[NPM, PYPI], &registry);
    let download = format!("GET {NPM}/a");
    let requests = [
        &download[..],
        &format!("PUT {NPM}/a"),
        &format!("GET {PYPI}/a"),
    ];
    let repo = project_requesting(&["npm"], &requests);

    let directly = requesting(&[&download]);
    let script = format!("cat statuses; printf 'agent '; {directly}");
    run(&paddock, &repo, &script)
        .says("200 403 403")
        .says("agent 403");
    assert_eq!(registry.received().len(), 1);
}

#[test]
fn what_the_gateway_refused_a_set_up_is_listed() {
    let paddock = Paddock::new();
    let repo = project_requesting(&["npm"], &["GET downloads.example/browser.zip"]);
    let blocked = run(&paddock, &repo, "true").json()["blocked"].take();
    assert_eq!(blocked[0]["reason"], "egress_not_listed", "{blocked}");
    assert!(
        blocked.to_string().contains("downloads.example"),
        "{blocked}"
    );
}

#[test]
fn only_the_trusted_set_up_gets_gos_registry_unless_the_operator_grants_it() {
    let registry = Provider::start(|_| Answer::plain(200, "module"));
    let mut paddock = Paddock::new();
    let _internet = Internet::start(&mut paddock, &[NPM, GO], &registry);
    let requests = [&format!("GET {NPM}/a")[..], &format!("GET {GO}/a")];
    let repo = project_requesting(&["npm", "go"], &requests);
    repo.commit([("lock", "v2")]);
    run(&paddock, &repo, "cat statuses").says("200 200 \n200 403 \n");
    agent(
        &paddock,
        &repo,
        &["--json", "--egress", "go"],
        "cat statuses",
    )
    .exits(0)
    .says("200 200 \n200 200 \n");
}

#[test]
fn a_boundary_must_grant_the_registries() {
    let registry = Provider::start(|_| Answer::plain(200, "package"));
    let mut paddock = Paddock::new();
    let _internet = Internet::start(&mut paddock, &[NPM], &registry);
    let repo = project_requesting(&["npm"], &[&format!("GET {NPM}/a")]);
    let run_with_classes = |classes: Value| {
        let boundary = json!({"mode": "low_trust_review", "allowedToolClasses": classes});
        let policy = json!({
            "trustPreset": "low_trust_review",
            "authorizationPolicy": {"trustBoundary": boundary},
        });
        apply(
            &paddock,
            json!({"agents": [{"name": "a", "policy": policy}]}),
        );
        agent(&paddock, &repo, &["--json", "--agent", "a"], "cat statuses").exits(0)
    };
    run_with_classes(json!(["workspace"]))
        .says("set-up gets no registry")
        .says("403");
    assert!(registry.received().is_empty());
    run_with_classes(json!(["workspace", "registries"])).says("200");
}

#[test]
fn set_up_gets_the_read_only_brokered_routes_and_no_others() {
    let server = Provider::start(|_| Answer::plain(200, "package"));
    let paddock = Paddock::new();
    let create = ["secret", "create", "token"];
    paddock.pipe("canary-84be3f10c6", &create).exits(0);
    let binding = |name: &str, methods: Value| {
        let paths = [format!("/{name}")];
        let route =
            json!({"host": server.host, "methods": methods, "paths": paths, "plaintext": true});
        json!({"name": name, "secret": "token", "agent": "a", "route": route})
    };
    let mut model = binding("v1", json!(["GET"]));
    model["route"]["api"] = "openai".into();
    let bindings = [
        binding("registry", json!(["GET"])),
        binding("tracker", json!(["GET", "POST"])),
        model,
    ];
    apply(
        &paddock,
        json!({"agents": [{"name": "a"}], "bindings": bindings}),
    );

    let host = &server.host;
    let requests = [
        &format!("GET {host}/registry/a")[..],
        &format!("GET {host}/tracker/a"),
        &format!("POST {host}/tracker/a"),
        &format!("GET {host}/v1/models"),
    ];
    let repo = project_requesting(&[], &requests);
    let options = ["--json", "--agent", "a"];
    let granted = ["--binding", "registry", "--binding", "tracker"];
    agent(
        &paddock,
        &repo,
        &[&options[..], &granted].concat(),
        "cat statuses",
    )
    .exits(0)
    .says("200 403 403 403");
    let received = server.received();
    assert_eq!(received.len(), 1);
    let credential = received[0].header("authorization");
    assert_eq!(credential, "Bearer canary-84be3f10c6");

    // A run that is not granted the registry does not get what was downloaded from it.
    agent(&paddock, &repo, &options, "cat statuses")
        .exits(0)
        .says("403 403 403 403");
}
