//! Installs and upgrades the chart, and gives clients that reach what it runs.

use std::path::Path;

use paddock_server::{Tls, connect_balanced};
use serde_json::{Value, json};

use super::tools::{kubectl, pod_ip, run, run_with_input, secret, wait_until_pods_are_ready};
use crate::rig::{Client, Output, Paddock, provided};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
/// The cluster IP of the API's Service.
const API_IP: &str = "10.96.0.50";

/// The chart, installed in the namespace `paddock`.
pub struct Installation {
    /// Set up to reach the installation as its operator.
    pub cli: Paddock,
    /// Calls as the operator.
    pub admin: Client,
    /// Calls with no credential.
    pub bare: Client,
    values: Value,
}

impl Installation {
    /// Installs the chart. `extra_values` are added at the top level of its values.
    pub fn install(extra_values: Value) -> Self {
        let mut cli = Paddock::new();
        create_namespace_and_volume();
        let small = json!({"requests": {"cpu": "10m"}});
        let mut values = json!({
            "image": {"repository": "localhost/paddock", "tag": "dev"},
            "database": {"trial": {"enabled": true, "image": "localhost/postgres:dev"}},
            "api": {"clusterIP": API_IP},
            "services": {"resources": small, "drainSeconds": 3},
            "runner": {"resources": small, "graceSeconds": 30, "args": ["--lease=12s"]},
            "runs": {"requests": {"cpu": "10m", "ephemeral-storage": "0"}},
            "clusterDns": false,
        });
        for (key, value) in extra_values.as_object().unwrap() {
            values[key] = value.clone();
        }
        helm_upgrade(&values);

        let address = format!("https://{API_IP}:7410");
        let token = secret("keys", "admin.token");
        let authority = cli.file("ca.crt", secret("gateway-tls", "ca.crt"));
        let authority = cli.home.path().join(authority);
        cli.set("PADDOCK_ADDR", &address)
            .set("PADDOCK_TOKEN", &token)
            .set("PADDOCK_TLS_CA", authority.display());
        let tls = Tls {
            authority: Some(authority),
            ..Tls::default()
        };
        let bare = Client(connect_balanced(&address, &tls).unwrap());
        Self {
            cli,
            admin: bare.as_caller(&token),
            bare,
            values,
        }
    }

    /// Sets the value at a path such as `database.name`, and waits until no old pod is left.
    pub async fn upgrade(&mut self, path: &str, value: Value) {
        let mut target = &mut self.values;
        for key in path.split('.') {
            target = &mut target[key];
        }
        *target = value;
        helm_upgrade(&self.values);
        wait_until_pods_are_ready().await;
    }

    /// Runs one of PostgreSQL's programs as the role `user`.
    pub fn postgres(&self, user: &str, program: &str, args: &[&str]) -> Output {
        // A service's role ends with the service's name, under which its password is kept.
        let owner = user.rsplit('_').next().unwrap();
        let program = Path::new(&provided("PADDOCK_TEST_POSTGRES_BIN")).join(program);
        let mut command = self.cli.program(program);
        command
            .args(args)
            .env("PGHOST", pod_ip("postgres"))
            .env("PGUSER", user)
            .env("PGPASSWORD", secret("keys", &format!("{owner}.password")))
            .env("PGDATABASE", "paddock");
        command.output().unwrap().into()
    }
}

/// Creates a namespace that enforces the strictest pod security, and a volume for the database.
fn create_namespace_and_volume() {
    let disk = Path::new(&provided("KUBE_RIG_DIR")).join("state/volume");
    run("install", &["-d", "-m", "777", disk.to_str().unwrap()]).exits(0);
    let labels = json!({
        "pod-security.kubernetes.io/enforce": "restricted",
        "pod-security.kubernetes.io/warn": "restricted",
    });
    let namespace = json!({"name": "paddock", "labels": labels});
    create_object("Namespace", namespace, json!({}));
    let volume = json!({
        "capacity": {"storage": "8Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": disk},
    });
    create_object("PersistentVolume", json!({"name": "disk"}), volume);
}

fn create_object(kind: &str, metadata: Value, spec: Value) {
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec});
    run_with_input("kubectl", &["apply", "-f", "-"], &object.to_string()).exits(0);
}

/// Packages the chart, and installs or upgrades it. A warning about pod security is a failure.
fn helm_upgrade(values: &Value) {
    let folder = tempfile::tempdir().unwrap();
    let destination = folder.path().to_str().unwrap();
    run("helm", &["package", CHART, "--destination", destination]).exits(0);
    let mut files = std::fs::read_dir(&folder).unwrap();
    let package = files.next().unwrap().unwrap().path();

    let mut args = vec!["upgrade", "--install", "paddock", package.to_str().unwrap()];
    args.extend(["--namespace", "paddock", "--values", "-"]);
    args.extend(["--wait", "--timeout", "4m"]);
    let output = run_with_input("helm", &args, &values.to_string());
    assert_eq!(output.code, 0, "{}", diagnosis(&output));
    assert!(
        !output.stderr.contains("PodSecurity"),
        "{}",
        diagnosis(&output)
    );
}

/// What helm said, with the state of the pods and the end of their logs.
fn diagnosis(helm: &Output) -> String {
    let state = kubectl("get pods,events");
    let mut args = vec!["-n", "paddock", "logs", "--prefix", "--tail=5"];
    args.extend(["--max-log-requests=50", "-l", "app.kubernetes.io/name"]);
    let logs = run("kubectl", &args);
    format!("{}\n{state}\n{logs:?}", helm.stderr)
}
