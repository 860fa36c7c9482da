//! The image and the chart on a real Kubernetes. `tests/run cluster` starts it, and runs this in its network.

mod fence;
mod load;
mod site;

use std::time::Instant;

use fence::Fence;
use load::{Load, Pair, SECRET};
use serde_json::{Value, json};
use site::{CHART, RUNS, Site, items, kubectl, pods, run, scrape, secret, settle};

use crate::rig::{Output, Repo, Text, eventually, provided, scale};

const SERVICES: [&str; 6] = [
    "policy",
    "secrets",
    "interactions",
    "runs",
    "gateway",
    "console",
];
const REVIEWER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/reviewer.sh");

fn review(site: &Site, repo: &Repo, rest: &[&str]) -> Output {
    site.cli.run(
        &[
            &["run", "--json", "--repo", repo.arg(), "--base", "HEAD~1"],
            rest,
        ]
        .concat(),
    )
}

async fn nothing_is_left() {
    eventually("the runs' namespace is empty", async || {
        items(&format!("jobs,pods -n {RUNS}"))
            .is_empty()
            .then_some(())
    })
    .await;
}

/// One test, since each part builds on the installation that the last has left.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by `tests/run cluster`"]
async fn the_chart_contains_runs_and_survives_faults() {
    let began = Instant::now();
    let repo = Repo::with_pull_request();
    let done = |what: &str| println!("{:4} s  {what}", began.elapsed().as_secs());
    the_chart_refuses_bad_values_and_renders_its_options();
    // Nothing listens there, so all of this also runs with a dead collector.
    let mut site = Site::install(json!({"tracing": {"endpoint": "http://127.0.0.1:1"}}));
    assert!(
        SERVICES
            .iter()
            .chain(&["runner"])
            .all(|role| pods(role).len() == 2)
    );
    done("installed");

    let refused = review(&site, &repo, &["--", REVIEWER])
        .exits(125)
        .says("not enforcing its NetworkPolicy")
        .json();
    assert_eq!(
        (&refused["stop_reason"], &refused["verdict"]),
        (&json!("admission_refused"), &json!("inconclusive"))
    );
    assert!(
        site.cli
            .run(&["logs", &refused["run_id"].text()])
            .stdout
            .contains("not enforcing")
    );
    let _fence = Fence::raise();
    a_review_runs_in_a_pod_of_its_own(&site, &repo);
    done("reviewed");
    nothing_outlives_its_run(&site, &repo).await;
    the_console_signs_in_on_one_replica_and_is_read_on_another(&site).await;
    each_service_has_only_its_own(&site).await;
    nothing_is_left().await;
    if scale(0, 1) == 0 {
        return;
    }

    a_runner_that_dies_leaves_nothing(&site).await;
    done("killed the runners");
    let load = Load::start(&site).await;
    let keys = secret("keys", "master.key");
    site.upgrade("podAnnotations.version", "2".into()).await;
    load.recovers().await;
    let tally = load.finish(&site).await.unwrap();
    assert_eq!(
        (tally.failures, secret("keys", "master.key")),
        (vec![], keys)
    );
    done(&format!(
        "upgraded under {} rounds of six calls, with no failure",
        tally.rounds
    ));

    let load = Load::start(&site).await;
    for role in SERVICES.into_iter().chain(["postgres"]) {
        kill(role);
        load.recovers().await;
        settle().await;
    }
    let tally = load.finish(&site).await.unwrap();
    assert!(!tally.failures.is_empty(), "the kills went unnoticed");
    done(&format!(
        "killed every pod under {} rounds; {} calls failed meanwhile",
        tally.rounds,
        tally.failures.len()
    ));
    review(&site, &repo, &["--", REVIEWER]).exits(0);

    site.postgres("postgres", "pg_dump", &["--format=custom", "--file=backup"])
        .exits(0);
    site.postgres("postgres", "createdb", &["restored"])
        .exits(0);
    site.postgres(
        "postgres",
        "pg_restore",
        &["--no-owner", "--no-acl", "--dbname=restored", "backup"],
    )
    .exits(0);
    let services = [
        "paddock-policy",
        "paddock-secrets",
        "paddock-interactions",
        "paddock-runs",
    ];
    run(
        "kubectl",
        &[
            &[
                "-n",
                "paddock",
                "delete",
                "deployment",
                "--cascade=foreground",
            ][..],
            &services,
        ]
        .concat(),
        "",
    )
    .exits(0);
    site.upgrade("database.name", "restored".into()).await;
    site.postgres(
        "postgres",
        "dropdb",
        &["--force", "--maintenance-db=restored", "paddock"],
    )
    .exits(0);
    site.cli.run(&["audit", "verify"]).exits(0);
    let fetched = Pair::new(&site)
        .await
        .lead
        .0
        .secrets()
        .fetch_secret(paddock_api::secrets::FetchSecretRequest { name: "s".into() })
        .await;
    assert_eq!(fetched.unwrap().into_inner().value, SECRET.as_bytes());
    done("restored");
}

/// `kill -9` of every process of a role, all at once.
fn kill(role: &str) {
    for pod in pods(role) {
        let container = pod["status"]["containerStatuses"][0]["containerID"]
            .text()
            .replace("containerd://", "");
        run(
            &provided("PADDOCK_TEST_KUBE"),
            &[
                "in", "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", &container,
            ],
            "",
        )
        .exits(0);
    }
}

fn the_chart_refuses_bad_values_and_renders_its_options() {
    let render = |values: &str| {
        run(
            "helm",
            &[
                "template",
                "p",
                CHART,
                "--kube-version=1.34.0",
                "--set",
                &format!("image.repository=r,{values}"),
            ],
            "",
        )
    };
    for (values, cause) in [
        ("database.name=a", "database.host"),
        ("services.replica=3", "replica"),
        ("database.sslMode=prefer", "sslMode"),
    ] {
        render(values).exits(1).says(cause);
    }
    let all = "database.host=h,database.adminSecret=a,keys.existingSecret=k,tls.issuerRef.name=i,services.autoscaling.enabled=true,\
               monitoring.operator=true,monitoring.dashboard=true,runs.runtimeClassName=gvisor,\
               oidc.issuer=https://i,oidc.clientId=c,oidc.clientSecret=s,oidc.roles.a=admin,oidc.roles.b=viewer,notifications.secret=n";
    let rendered = render(all).exits(0).stdout;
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
    run(
        &provided("PADDOCK_TEST_PROMTOOL"),
        &["check", "rules", &format!("{CHART}/files/alerts.yaml")],
        "",
    )
    .exits(0);
}

fn a_review_runs_in_a_pod_of_its_own(site: &Site, repo: &Repo) {
    let began = Instant::now();
    let result = review(site, repo, &["--", REVIEWER])
        .exits(0)
        .says("pipes a download into a shell")
        .json();
    println!("        a review took {:.1?}", began.elapsed());
    assert_eq!(
        (&result["verdict"], &result["preset"]),
        (&json!("request_changes"), &json!("low_trust_review"))
    );

    // In an image that has neither git nor paddock. The other address is a pod of this very installation.
    let script = format!(
        r#"test "$FROM_IMAGE $(hostname | cut -c 1-40)" = "yes run-$PADDOCK_RUN_ID" && postgres --version
        test ! -e /var/run/secrets -a ! -e AGENTS.md -a -z "$(git remote)${{PADDOCK_INVITATION:-}}"
        if paddock issue get "$PADDOCK_PARENT_ISSUE_ID" || nc -w 1 {} 7410 </dev/null; then exit 1; fi
        echo fixed > README.md; paddock issue done "$PADDOCK_ISSUE_ID" --verdict approve"#,
        pods("gateway")[0]["status"]["podIP"].text()
    );
    let result = review(
        site,
        repo,
        &[
            "--image",
            "localhost/postgres:dev",
            "--",
            "sh",
            "-euc",
            &script,
        ],
    )
    .exits(0)
    .says("(PostgreSQL)")
    .json();
    assert_eq!(result["blocked"][0]["reason"], "outside_trust_boundary");
    repo.git(&["apply", "--check", &result["patch"].text()]);
    review(site, repo, &["--image", "Not An Image", "--", "true"])
        .exits(125)
        .says("did not start");
}

async fn each_service_has_only_its_own(site: &Site) {
    let owner = "SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'runs'";
    let prefix = site
        .postgres("postgres", "psql", &["-At", "--command", owner])
        .exits(0)
        .stdout
        .replace("_runs\n", "");
    for (own, table) in [
        ("policy", "keys"),
        ("secrets", "secrets"),
        ("interactions", "cards"),
        ("runs", "runs"),
    ] {
        for role in &SERVICES[..4] {
            let read = site.postgres(
                &format!("{prefix}_{role}"),
                "psql",
                &["--command", &format!("SELECT 1 FROM {own}.{table} LIMIT 0")],
            );
            assert_eq!(
                read.stderr.contains("permission denied"),
                own != *role,
                "{read:?}"
            );
            assert_eq!(read.code == 0, own == *role, "{read:?}");
        }
    }
    assert_eq!(
        kubectl("exec deployment/paddock-runs -- ls /etc/paddock/keys/"),
        "runs.key\nruns.token\n"
    );
    let reaches = |from: &str, to: &str, port: &str| {
        let words = [
            "-n",
            "paddock",
            "exec",
            &format!("deployment/paddock-{from}"),
            "--",
            "nc",
            "-w",
            "1",
            &pods(to)[0]["status"]["podIP"].text(),
            port,
            "-e",
            "true",
        ];
        run("kubectl", &words, "").code == 0
    };
    assert_eq!(
        [
            reaches("runs", "secrets", "7412"),
            reaches("secrets", "runs", "7414"),
            reaches("gateway", "postgres", "5432")
        ],
        [true, false, false]
    );

    let mut figures = String::new();
    for role in SERVICES.iter().chain(&["runner"]) {
        figures.extend(scrape(role).await);
    }
    for line in [
        "paddock_pods_unfenced_total 1",
        "paddock_runs_running",
        r#"outcome="outside_trust_boundary""#,
        "paddock_pod_start_seconds_bucket",
    ] {
        assert!(figures.contains(line), "{line}");
    }
    let logs = kubectl("logs deployment/paddock-runs");
    assert!(
        logs.lines()
            .all(|line| line.starts_with("listening on") || line.parse::<Value>().is_ok()),
        "{logs}"
    );
}

async fn the_console_signs_in_on_one_replica_and_is_read_on_another(site: &Site) {
    let [first, second] = [0, 1].map(|replica| {
        let address = (
            pods("console")[replica]["status"]["podIP"]
                .text()
                .parse::<std::net::IpAddr>()
                .unwrap(),
            7400,
        )
            .into();
        let authority =
            reqwest::Certificate::from_pem(secret("console-tls", "ca.crt").as_bytes()).unwrap();
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        client
            .tls_certs_only([authority])
            .resolve("localhost", address)
            .build()
            .unwrap()
    });
    let link = site.cli.run(&["console", "--link"]).exits(0).stdout;
    let (url, code) = link.trim().split_once("/sign-in#").unwrap();
    let browser = crate::rig::Browser::with_code(first, url, code).await;
    let cookie = &browser.set_cookie;
    assert!(
        cookie.starts_with("__Secure-") && cookie.contains("; Secure"),
        "{cookie}"
    );
    let browser = crate::rig::Browser {
        http: second,
        ..browser
    };
    assert!(browser.page("/runs").await.contains("admission refused"));
}

async fn nothing_outlives_its_run(site: &Site, repo: &Repo) {
    review(
        site,
        repo,
        &["--timeout", "60s", "--", "sh", "-c", "sleep 600 &"],
    )
    .exits(0);
    let stubborn = "trap '' TERM; echo begun; while :; do sleep 1; done";
    let waiting = site
        .cli
        .command(&["run", "--repo", repo.arg(), "--", "sh", "-c", stubborn])
        .spawn()
        .unwrap();
    let run = eventually("it begins", async || {
        let run = site.cli.json(&["runs", "list", "--status", "running"])[0]["id"]
            .as_str()?
            .to_owned();
        site.cli
            .run(&["logs", &run])
            .stdout
            .contains("begun")
            .then_some(run)
    })
    .await;
    site.cli.run(&["runs", "cancel", &run]).exits(0);
    nothing_is_left().await;
    Output::from(waiting.wait_with_output().unwrap()).exits(125);
}

async fn a_runner_that_dies_leaves_nothing(site: &Site) {
    let script = r#"grep -q 'earlier attempt' "$PADDOCK_TASK_DIR/brief.md" || { echo begun; sleep 600; }; paddock issue done "$PADDOCK_ISSUE_ID""#;
    site.admin
        .ok(
            "ApplyConfig",
            json!({"agents": [{"name": "woken", "command": ["sh", "-c", script]}]}),
        )
        .await;
    let issue = site
        .cli
        .json(&["issue", "create", "work", "--assignee", "woken"])["id"]
        .text();
    eventually("it begins", async || {
        site.cli
            .run(&["logs", &issue])
            .stdout
            .contains("begun")
            .then_some(())
    })
    .await;
    kill("runner");
    eventually("it is done", async || {
        (site.admin.ok("GetIssue", json!({"issue_id": issue})).await["issue"]["status"]
            == "ISSUE_STATUS_DONE")
            .then_some(())
    })
    .await;
    nothing_is_left().await;
    settle().await;
}
