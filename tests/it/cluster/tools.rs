//! Runs the programs that look at the cluster.

use std::{
    io::Write,
    process::{Command, Stdio},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::rig::{Output, Text, wait_until};

pub fn run(program: &str, args: &[&str]) -> Output {
    run_with_input(program, args, "")
}

pub fn run_with_input(program: &str, args: &[&str], input: &str) -> Output {
    let mut child = Command::new(program)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    drop(stdin);
    child.wait_with_output().unwrap().into()
}

/// Runs `kubectl` in Paddock's namespace, and returns its output. Spaces separate the arguments.
#[track_caller]
pub fn kubectl(command: &str) -> String {
    let mut args = vec!["--namespace", "paddock"];
    args.extend(command.split(' '));
    run("kubectl", &args).exits(0).stdout
}

/// The objects that `kubectl get` finds with these arguments.
pub fn items(query: &str) -> Vec<Value> {
    let list: Value = kubectl(&format!("get {query} -o json")).parse().unwrap();
    list["items"].as_array().unwrap().clone()
}

/// The pods of a role that are not being deleted.
pub fn pods(role: &str) -> Vec<Value> {
    let mut pods = items(&format!("pods -l app.kubernetes.io/component={role}"));
    pods.retain(|pod| !is_being_deleted(pod));
    pods
}

/// The address of a role's first pod.
pub fn pod_ip(role: &str) -> String {
    pods(role)[0]["status"]["podIP"].text()
}

/// One value of the Kubernetes Secret `paddock-NAME`.
pub fn secret(name: &str, key: &str) -> String {
    let secret = kubectl(&format!("get secret paddock-{name} -o json"));
    let secret: Value = secret.parse().unwrap();
    let value = BASE64_STANDARD.decode(secret["data"][key].text()).unwrap();
    String::from_utf8(value).unwrap()
}

fn is_being_deleted(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

fn is_ready_or_finished(pod: &Value) -> bool {
    let is_finished = pod["status"]["phase"] == "Succeeded";
    let is_ready = pod["status"]["containerStatuses"][0]["ready"] == true;
    !is_being_deleted(pod) && (is_finished || is_ready)
}

pub async fn wait_until_pods_are_ready() {
    wait_until("every pod is ready", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        items("pods").iter().all(is_ready_or_finished)
    })
    .await;
}

/// The page of metrics that each of a role's pods gives Prometheus.
pub async fn scrape(role: &str) -> Vec<String> {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut pages = Vec::new();
    for pod in pods(role) {
        let url = format!("http://{}:7419/metrics", pod["status"]["podIP"].text());
        pages.push(client.get(url).send().await.unwrap().text().await.unwrap());
    }
    pages
}
