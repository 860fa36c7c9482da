//! One installation of the chart, and the tools that look at it.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use paddock_server::{Tls, connect_balanced};
use serde_json::{Value, json};

use crate::rig::{Client, Output, Paddock, Text, eventually, provided};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
pub const RUNS: &str = "paddock-runs";
const API: &str = "10.96.0.50";

pub fn run(program: &str, arguments: &[&str], input: &str) -> Output {
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    child.wait_with_output().unwrap().into()
}

#[track_caller]
pub fn kubectl(words: &str) -> String {
    run(
        "kubectl",
        &["--namespace", "paddock"]
            .into_iter()
            .chain(words.split(' '))
            .collect::<Vec<_>>(),
        "",
    )
    .exits(0)
    .stdout
}

pub fn items(words: &str) -> Vec<Value> {
    kubectl(&format!("get {words} -o json"))
        .parse::<Value>()
        .unwrap()["items"]
        .as_array()
        .unwrap()
        .clone()
}

/// Those that are not on their way out.
pub fn pods(role: &str) -> Vec<Value> {
    let mut all = items(&format!("pods -l app.kubernetes.io/component={role}"));
    all.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    all
}

pub fn secret(name: &str, key: &str) -> String {
    let secret: Value = kubectl(&format!("get secret paddock-{name} -o json"))
        .parse()
        .unwrap();
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].text()).unwrap()).unwrap()
}

pub struct Site {
    pub cli: Paddock,
    pub admin: Client,
    pub bare: Client,
    values: Value,
}

fn helm(values: &Value) {
    let folder = tempfile::tempdir().unwrap();
    run(
        "helm",
        &[
            "package",
            CHART,
            "--destination",
            folder.path().to_str().unwrap(),
        ],
        "",
    )
    .exits(0);
    let package = std::fs::read_dir(&folder)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let words = [
        "upgrade",
        "--install",
        "paddock",
        package.to_str().unwrap(),
        "--namespace",
        "paddock",
        "--values",
        "-",
        "--wait",
        "--timeout",
        "4m",
    ];
    let done = run("helm", &words, &values.to_string());
    let logs = || {
        run(
            "kubectl",
            &[
                "-n",
                "paddock",
                "logs",
                "--prefix",
                "--tail=5",
                "--max-log-requests=50",
                "-l",
                "app.kubernetes.io/name",
            ],
            "",
        )
    };
    assert!(
        done.code == 0 && !done.stderr.contains("PodSecurity"),
        "{}\n{}\n{:?}",
        done.stderr,
        kubectl("get pods,events"),
        logs()
    );
}

impl Site {
    pub fn install(more: Value) -> Self {
        let mut cli = Paddock::new();
        let disk = Path::new(&provided("KUBE_RIG_DIR")).join("state/volume");
        run("install", &["-d", "-m", "777", disk.to_str().unwrap()], "").exits(0);
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"});
        let volume = json!({"capacity": {"storage": "8Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": disk}});
        for (kind, metadata, spec) in [
            (
                "Namespace",
                json!({"name": "paddock", "labels": labels}),
                json!({}),
            ),
            ("PersistentVolume", json!({"name": "disk"}), volume),
        ] {
            run(
                "kubectl",
                &["apply", "-f", "-"],
                &json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
                    .to_string(),
            )
            .exits(0);
        }
        let small = json!({"requests": {"cpu": "10m"}});
        let mut values = json!({
            "image": {"repository": "localhost/paddock", "tag": "dev"},
            "database": {"trial": {"enabled": true, "image": "localhost/postgres:dev"}},
            "api": {"clusterIP": API},
            "services": {"resources": small, "drainSeconds": 3},
            "runner": {"resources": small, "graceSeconds": 30, "args": ["--lease=12s"]},
            "runs": {"requests": {"cpu": "10m", "ephemeral-storage": "0"}},
            "clusterDns": false,
        });
        values
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        helm(&values);

        let address = format!("https://{API}:7410");
        let token = secret("keys", "admin.token");
        let authority = cli
            .home
            .path()
            .join(cli.file("ca.crt", secret("gateway-tls", "ca.crt")));
        cli.set("PADDOCK_ADDR", &address)
            .set("PADDOCK_TOKEN", &token)
            .set("PADDOCK_TLS_CA", authority.display());
        let bare = Client(
            connect_balanced(
                &address,
                &Tls {
                    authority: Some(authority),
                    ..Tls::default()
                },
            )
            .unwrap(),
        );
        Self {
            cli,
            admin: bare.as_caller(&token),
            bare,
            values,
        }
    }

    /// Sets the value at a path such as `database.name`, and waits until no old pod is left.
    pub async fn upgrade(&mut self, path: &str, value: Value) {
        *path
            .split('.')
            .fold(&mut self.values, |values, key| &mut values[key]) = value;
        helm(&self.values);
        settle().await;
    }

    /// One of PostgreSQL's programs, as the role `user`.
    pub fn postgres(&self, user: &str, program: &str, arguments: &[&str]) -> Output {
        let address = pods("postgres")[0]["status"]["podIP"].text();
        let password = secret(
            "keys",
            &format!("{}.password", user.rsplit('_').next().unwrap()),
        );
        let mut command = self
            .cli
            .program(Path::new(&provided("PADDOCK_TEST_POSTGRES_BIN")).join(program));
        command.args(arguments).envs([
            ("PGHOST", &*address),
            ("PGUSER", user),
            ("PGPASSWORD", &password),
            ("PGDATABASE", "paddock"),
        ]);
        command.output().unwrap().into()
    }
}

pub async fn settle() {
    let is_settled = |pod: &Value| {
        pod["metadata"]["deletionTimestamp"].is_null()
            && (pod["status"]["phase"] == "Succeeded"
                || pod["status"]["containerStatuses"][0]["ready"] == true)
    };
    let look = async || {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        items("pods").iter().all(is_settled).then_some(())
    };
    eventually("every pod is ready", look).await;
}

/// What each of a role's pods gives Prometheus.
pub async fn scrape(role: &str) -> Vec<String> {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut pages = Vec::new();
    for pod in pods(role) {
        let url = format!("http://{}:7419/metrics", pod["status"]["podIP"].text());
        pages.push(client.get(url).send().await.unwrap().text().await.unwrap());
    }
    pages
}
