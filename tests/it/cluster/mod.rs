//! Tests the image and the chart on a real Kubernetes.
//!
//! `tests/run cluster` starts the cluster, and runs this test in its network.

mod firewall;
mod installation;
mod load;
mod tools;

use std::{net::SocketAddr, time::Instant};

use firewall::Firewall;
use installation::{CHART, Installation};
use load::{Load, ReviewRuns, SECRET};
use serde_json::{Value, json};
use tools::{items, kubectl, pod_ip, pods, run, scrape, secret, wait_until_pods_are_ready};

use crate::{
    rig::{Browser, Output, Repo, Text, eventually, provided, scale, wait_until},
    secrets::fetch,
};

const SERVICES: [&str; 4] = ["policy", "secrets", "interactions", "runs"];
/// The chart's components that answer calls. Its name for the router is `gateway`.
const SERVERS: [&str; 6] = [
    "policy",
    "secrets",
    "interactions",
    "runs",
    "gateway",
    "console",
];
/// The namespace of the runs' pods.
const RUNS_NAMESPACE: &str = "paddock-runs";
const REVIEWER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/reviewer.sh");

/// This is one test, since each part builds on the installation that the last has left.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by `tests/run cluster`"]
async fn the_chart_contains_runs_and_survives_faults() {
    let began = Instant::now();
    let repo = Repo::with_pull_request();
    the_chart_refuses_bad_values_and_renders_its_options();
    // Nothing listens there, so all of this also runs with a dead collector.
    let tracing = json!({"tracing": {"endpoint": "http://127.0.0.1:1"}});
    let mut paddock = Installation::install(tracing);
    for role in SERVERS.into_iter().chain(["runner"]) {
        assert_eq!(pods(role).len(), 2, "{role}");
    }
    print_progress(began, "installed");

    no_run_starts_until_network_policies_are_enforced(&paddock, &repo);
    let _firewall = Firewall::start();
    a_review_runs_in_a_pod_of_its_own(&paddock, &repo);
    a_review_runs_in_any_image(&paddock, &repo);
    each_set_up_runs_in_a_pod_before_the_agents(&paddock);
    print_progress(began, "reviewed");
    nothing_outlives_its_run(&paddock, &repo).await;
    the_console_signs_in_on_one_replica_and_is_read_on_another(&paddock).await;
    each_service_reads_only_its_own_tables(&paddock);
    each_service_has_only_its_own_keys_and_peers();
    metrics_and_logs_can_be_collected().await;
    wait_until_no_run_has_a_pod().await;
    let is_quick = scale(0, 1) == 0;
    if is_quick {
        return;
    }

    a_runner_that_dies_leaves_nothing(&paddock).await;
    print_progress(began, "killed the runners");
    an_upgrade_fails_no_call(&mut paddock, began).await;
    calls_recover_when_each_server_is_killed(&paddock, began).await;
    review(&paddock, &repo, &["--", REVIEWER]).exits(0);
    a_restored_backup_serves(&mut paddock).await;
    print_progress(began, "restored");
}

fn print_progress(began: Instant, what: &str) {
    println!("{:4} s  {what}", began.elapsed().as_secs());
}

fn review(paddock: &Installation, repo: &Repo, rest: &[&str]) -> Output {
    let mut args = vec!["run", "--json", "--repo", repo.arg(), "--base", "HEAD~1"];
    args.extend(rest);
    paddock.cli.run(&args)
}

async fn wait_until_no_run_has_a_pod() {
    wait_until("the runs' namespace is empty", async || {
        items(&format!("jobs,pods -n {RUNS_NAMESPACE}")).is_empty()
    })
    .await;
}

/// Kills every process of a role at once, as `kill -9` does.
fn kill(role: &str) {
    let kube = provided("PADDOCK_TEST_KUBE");
    for pod in pods(role) {
        let container = pod["status"]["containerStatuses"][0]["containerID"]
            .text()
            .replace("containerd://", "");
        let args = [
            "in", "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", &container,
        ];
        run(&kube, &args).exits(0);
    }
}

/// Renders the chart with `values`, which are as for `helm --set`.
fn render(values: &str) -> Output {
    let values = format!("image.repository=r,{values}");
    let args = [
        "template",
        "p",
        CHART,
        "--kube-version=1.34.0",
        "--set",
        &values,
    ];
    run("helm", &args)
}

fn the_chart_refuses_bad_values_and_renders_its_options() {
    for (values, cause) in [
        ("database.name=a", "database.host"),
        ("services.replica=3", "replica"),
        ("database.sslMode=prefer", "sslMode"),
    ] {
        render(values).exits(1).says(cause);
    }
    let every_option = [
        "database.host=h",
        "database.adminSecret=a",
        "keys.existingSecret=k",
        "tls.issuerRef.name=i",
        "services.autoscaling.enabled=true",
        "monitoring.operator=true",
        "monitoring.dashboard=true",
        "runs.runtimeClassName=gvisor",
        "oidc.issuer=https://i",
        "oidc.clientId=c",
        "oidc.clientSecret=s",
        "oidc.roles.a=admin",
        "oidc.roles.b=viewer",
        "notifications.secret=n",
    ];
    let rendered = render(&every_option.join(",")).exits(0).stdout;
    for part in [
        "kind: Certificate",
        "kind: HorizontalPodAutoscaler",
        "PaddockFenceOpen",
        "grafana_dashboard",
        "gvisor",
        "a=admin;b=viewer",
        "keys/webhooks.json",
        "sslmode=verify-full",
    ] {
        assert!(rendered.contains(part), "{part}");
    }
    assert!(!rendered.contains("kind: Secret\n"));

    let promtool = provided("PADDOCK_TEST_PROMTOOL");
    let alerts = format!("{CHART}/files/alerts.yaml");
    run(&promtool, &["check", "rules", &alerts]).exits(0);
}

fn no_run_starts_until_network_policies_are_enforced(paddock: &Installation, repo: &Repo) {
    let refused = review(paddock, repo, &["--", REVIEWER])
        .exits(125)
        .says("not enforcing its NetworkPolicy")
        .json();
    assert_eq!(refused["stop_reason"], "admission_refused");
    assert_eq!(refused["verdict"], "inconclusive");
    let log = paddock.cli.run(&["logs", &refused["run_id"].text()]).stdout;
    assert!(log.contains("not enforcing"));
}

fn a_review_runs_in_a_pod_of_its_own(paddock: &Installation, repo: &Repo) {
    let began = Instant::now();
    let result = review(paddock, repo, &["--", REVIEWER])
        .exits(0)
        .says("pipes a download into a shell")
        .json();
    println!("        a review took {:.1?}", began.elapsed());
    assert_eq!(result["verdict"], "request_changes");
    assert_eq!(result["preset"], "low_trust_review");
}

/// The image has neither git nor paddock. The script also tries to reach a pod of the router.
fn each_set_up_runs_in_a_pod_before_the_agents(paddock: &Installation) {
    let repo = Repo::empty();
    let file = "setup: cat lock >>history; cp history ~/copy\ninputs: [lock]\n";
    repo.commit([(".paddock.yaml", file), ("lock", "base")]);
    repo.commit([("lock", "changed")]);
    let check = r#"test "$(cat ~/copy)" = basechanged && test -z "$(git status --porcelain)""#;
    review(paddock, &repo, &["--", "sh", "-c", check]).exits(0);
}

fn a_review_runs_in_any_image(paddock: &Installation, repo: &Repo) {
    let router = pod_ip("gateway");
    let script = format!(
        r#"test "$FROM_IMAGE $(hostname | cut -c 1-40)" = "yes run-$PADDOCK_RUN_ID" &&
            postgres --version
        test ! -e /var/run/secrets -a ! -e AGENTS.md -a -z "$(git remote)${{PADDOCK_INVITATION:-}}"
        if paddock issue get "$PADDOCK_PARENT_ISSUE_ID" || nc -w 1 {router} 7410 </dev/null
        then exit 1; fi
        echo fixed > README.md; paddock issue done "$PADDOCK_ISSUE_ID" --verdict approve"#
    );
    let image = "localhost/postgres:dev";
    let args = ["--image", image, "--", "sh", "-euc", &script];
    let result = review(paddock, repo, &args)
        .exits(0)
        .says("(PostgreSQL)")
        .json();
    assert_eq!(result["blocked"][0]["reason"], "outside_trust_boundary");
    repo.git(&["apply", "--check", &result["patch"].text()]);

    review(paddock, repo, &["--image", "Not An Image", "--", "true"])
        .exits(125)
        .says("did not start");
}

async fn nothing_outlives_its_run(paddock: &Installation, repo: &Repo) {
    let leaves_a_child = ["--timeout", "60s", "--", "sh", "-c", "sleep 600 &"];
    review(paddock, repo, &leaves_a_child).exits(0);

    let cli = &paddock.cli;
    let ignores_term = "trap '' TERM; echo begun; while :; do sleep 1; done";
    let waiting = cli
        .command(&["run", "--repo", repo.arg(), "--", "sh", "-c", ignores_term])
        .spawn()
        .unwrap();
    let run_id = eventually("it begins", async || {
        let running = cli.json(&["runs", "list", "--status", "running"]);
        let run_id = running[0]["id"].as_str()?;
        let log = cli.run(&["logs", run_id]).stdout;
        log.contains("begun").then(|| run_id.to_owned())
    })
    .await;
    cli.run(&["runs", "cancel", &run_id]).exits(0);
    wait_until_no_run_has_a_pod().await;
    Output::from(waiting.wait_with_output().unwrap()).exits(125);
}

/// An HTTP client for which `localhost` is one replica of the console.
fn console_client(replica: usize) -> reqwest::Client {
    let ip = pods("console")[replica]["status"]["podIP"].text();
    let address = SocketAddr::new(ip.parse().unwrap(), 7400);
    let authority = secret("console-tls", "ca.crt");
    let authority = reqwest::Certificate::from_pem(authority.as_bytes()).unwrap();
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([authority])
        .resolve("localhost", address)
        .build()
        .unwrap()
}

async fn the_console_signs_in_on_one_replica_and_is_read_on_another(paddock: &Installation) {
    let first = console_client(0);
    let second = console_client(1);
    let link = paddock.cli.run(&["console", "--link"]).exits(0).stdout;
    let (url, code) = link.trim().split_once("/sign-in#").unwrap();
    let mut browser = Browser::with_code(first, url, code).await;
    let cookie = &browser.set_cookie;
    assert!(cookie.starts_with("__Secure-"), "{cookie}");
    assert!(cookie.contains("; Secure"), "{cookie}");

    browser.http = second;
    assert!(browser.page("/runs").await.contains("admission refused"));
}

fn each_service_reads_only_its_own_tables(paddock: &Installation) {
    let owner = "SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'runs'";
    let role_prefix = paddock
        .postgres("postgres", "psql", &["-At", "--command", owner])
        .exits(0)
        .stdout
        .replace("_runs\n", "");
    for (schema, table) in [
        ("policy", "keys"),
        ("secrets", "secrets"),
        ("interactions", "cards"),
        ("runs", "runs"),
    ] {
        let select = format!("SELECT 1 FROM {schema}.{table} LIMIT 0");
        for service in SERVICES {
            let user = format!("{role_prefix}_{service}");
            let read = paddock.postgres(&user, "psql", &["--command", &select]);
            let is_denied = read.stderr.contains("permission denied");
            assert_eq!(is_denied, schema != service, "{read:?}");
            assert_eq!(read.code == 0, schema == service, "{read:?}");
        }
    }
}

/// Whether a pod of the role `from` can connect to `port` on a pod of the role `to`.
fn reaches(from: &str, to: &str, port: &str) -> bool {
    let deployment = format!("deployment/paddock-{from}");
    let ip = pod_ip(to);
    let mut args = vec!["-n", "paddock", "exec", &deployment, "--"];
    args.extend(["nc", "-w", "1", &ip, port, "-e", "true"]);
    run("kubectl", &args).code == 0
}

fn each_service_has_only_its_own_keys_and_peers() {
    let keys = kubectl("exec deployment/paddock-runs -- ls /etc/paddock/keys/");
    assert_eq!(keys, "runs.key\nruns.token\n");
    assert!(reaches("runs", "secrets", "7412"));
    assert!(!reaches("secrets", "runs", "7414"));
    assert!(!reaches("gateway", "postgres", "5432"));
}

async fn metrics_and_logs_can_be_collected() {
    let mut metrics = String::new();
    for role in SERVERS.into_iter().chain(["runner"]) {
        metrics.extend(scrape(role).await);
    }
    for line in [
        "paddock_pods_unfenced_total 1",
        "paddock_runs_running",
        r#"outcome="outside_trust_boundary""#,
        "paddock_pod_start_seconds_bucket",
    ] {
        assert!(metrics.contains(line), "{line}");
    }
    let logs = kubectl("logs deployment/paddock-runs");
    for line in logs.lines() {
        let is_json = line.parse::<Value>().is_ok();
        assert!(is_json || line.starts_with("listening on"), "{logs}");
    }
}

async fn a_runner_that_dies_leaves_nothing(paddock: &Installation) {
    let script = concat!(
        r#"grep -q 'earlier attempt' "$PADDOCK_TASK_DIR/brief.md" || { echo begun; sleep 600; }; "#,
        r#"paddock issue done "$PADDOCK_ISSUE_ID""#,
    );
    let Installation { admin, cli, .. } = paddock;
    let config = json!({"agents": [{"name": "woken", "command": ["sh", "-c", script]}]});
    admin.ok("ApplyConfig", config).await;
    let issue = cli.json(&["issue", "create", "work", "--assignee", "woken"])["id"].text();
    wait_until("it begins", async || {
        cli.run(&["logs", &issue]).stdout.contains("begun")
    })
    .await;

    kill("runner");
    wait_until("it is done", async || {
        let reply = admin.ok("GetIssue", json!({"issue_id": issue})).await;
        reply["issue"]["status"] == "ISSUE_STATUS_DONE"
    })
    .await;
    wait_until_no_run_has_a_pod().await;
    wait_until_pods_are_ready().await;
}

async fn an_upgrade_fails_no_call(paddock: &mut Installation, began: Instant) {
    let load = Load::start(paddock).await;
    let master_key = secret("keys", "master.key");
    paddock.upgrade("podAnnotations.version", "2".into()).await;
    load.wait_until_steady().await;
    let tally = load.finish(paddock).await.unwrap();
    assert!(tally.failures.is_empty(), "{:?}", tally.failures);
    assert_eq!(secret("keys", "master.key"), master_key);

    let rounds = tally.rounds;
    let summary = format!("upgraded under {rounds} rounds of six calls, with no failure");
    print_progress(began, &summary);
}

async fn calls_recover_when_each_server_is_killed(paddock: &Installation, began: Instant) {
    let load = Load::start(paddock).await;
    for role in SERVERS.into_iter().chain(["postgres"]) {
        kill(role);
        load.wait_until_steady().await;
        wait_until_pods_are_ready().await;
    }
    let tally = load.finish(paddock).await.unwrap();
    assert!(!tally.failures.is_empty(), "the kills went unnoticed");

    let summary = format!(
        "killed every pod under {} rounds; {} calls failed meanwhile",
        tally.rounds,
        tally.failures.len()
    );
    print_progress(began, &summary);
}

async fn a_restored_backup_serves(paddock: &mut Installation) {
    let dump = ["--format=custom", "--file=backup"];
    paddock.postgres("postgres", "pg_dump", &dump).exits(0);
    let create = ["restored"];
    paddock.postgres("postgres", "createdb", &create).exits(0);
    let restore = ["--no-owner", "--no-acl", "--dbname=restored", "backup"];
    paddock
        .postgres("postgres", "pg_restore", &restore)
        .exits(0);

    kubectl(
        "delete deployment --cascade=foreground \
         paddock-policy paddock-secrets paddock-interactions paddock-runs",
    );
    paddock.upgrade("database.name", "restored".into()).await;
    let original = ["--force", "--maintenance-db=restored", "paddock"];
    paddock.postgres("postgres", "dropdb", &original).exits(0);

    paddock.cli.run(&["audit", "verify"]).exits(0);
    let runs = ReviewRuns::start(paddock).await;
    assert_eq!(fetch(&runs.lead.api, "s").await, Ok(SECRET.into()));
}
