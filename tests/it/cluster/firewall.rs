//! Stands in for a network plugin, by turning the cluster's NetworkPolicies into firewall rules.
//!
//! It knows only what the chart uses: label selectors and TCP ports, between pods.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

use serde_json::{Value, json};

use super::tools::{items, run_with_input};
use crate::rig::provided;

const PORTS: [u64; 9] = [5432, 7410, 7411, 7412, 7413, 7414, 7419, 7420, 7421];

/// A direction of traffic, as the names that a NetworkPolicy has for it.
#[derive(Clone, Copy)]
struct Direction {
    policy_type: &'static str,
    rules_field: &'static str,
    peers_field: &'static str,
}

const EGRESS: Direction = Direction {
    policy_type: "Egress",
    rules_field: "egress",
    peers_field: "to",
};

const INGRESS: Direction = Direction {
    policy_type: "Ingress",
    rules_field: "ingress",
    peers_field: "from",
};

/// The items of an array. One that is absent has none.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether a label selector matches. An empty one matches everything.
fn selects(selector: &Value, labels: &Value) -> bool {
    let Some(required) = selector["matchLabels"].as_object() else {
        return true;
    };
    required.iter().all(|(key, value)| labels[key] == *value)
}

/// Whether `pod` is selected by `peer`, which is a part of `policy` that has a `podSelector`.
fn is_peer(peer: &Value, policy: &Value, pod: &Value) -> bool {
    let namespace = &pod["metadata"]["namespace"];
    let is_in_namespace = match peer.get("namespaceSelector") {
        Some(selector) => selects(selector, &json!({"kubernetes.io/metadata.name": namespace})),
        None => *namespace == policy["metadata"]["namespace"],
    };
    is_in_namespace && selects(&peer["podSelector"], &pod["metadata"]["labels"])
}

fn applies_to(policy: &Value, direction: Direction, pod: &Value) -> bool {
    let spec = &policy["spec"];
    list(&spec["policyTypes"]).contains(&direction.policy_type.into()) && is_peer(spec, policy, pod)
}

/// Whether a rule of `policy` admits traffic with the pod `other` on `port`.
fn admits(policy: &Value, direction: Direction, other: &Value, port: u64) -> bool {
    for rule in list(&policy["spec"][direction.rules_field]) {
        let ports = list(&rule["ports"]);
        let has_port = ports.iter().any(|listed| listed["port"] == port);
        let peers = list(&rule[direction.peers_field]);
        let has_peer = peers.is_empty() || peers.iter().any(|peer| is_peer(peer, policy, other));
        if has_port && has_peer {
            return true;
        }
    }
    false
}

/// Whether the policies of the pod `own` let it talk with `other`. A pod with none is open.
fn allows(policies: &[Value], direction: Direction, own: &Value, other: &Value, port: u64) -> bool {
    let mut is_isolated = false;
    for policy in policies {
        if applies_to(policy, direction, own) {
            if admits(policy, direction, other, port) {
                return true;
            }
            is_isolated = true;
        }
    }
    !is_isolated
}

/// Each connection that the policies allow, as `SOURCE . DESTINATION . PORT`.
fn allowed_connections(pods: &[Value], policies: &[Value]) -> BTreeSet<String> {
    let mut allowed = BTreeSet::new();
    for from in pods {
        for to in pods {
            // A pod that is still starting has no address.
            let Some(source) = from["status"]["podIP"].as_str() else {
                continue;
            };
            let Some(destination) = to["status"]["podIP"].as_str() else {
                continue;
            };
            for port in PORTS {
                if allows(policies, EGRESS, from, to, port)
                    && allows(policies, INGRESS, to, from, port)
                {
                    allowed.insert(format!("{source} . {destination} . {port}"));
                }
            }
        }
    }
    allowed
}

/// The nftables script for the pods and the policies that the cluster has at this moment.
fn current_rules() -> String {
    let (pods, policies): (Vec<_>, Vec<_>) = items("pods,networkpolicies -A")
        .into_iter()
        .partition(|item| item["kind"] == "Pod");
    let allowed = Vec::from_iter(allowed_connections(&pods, &policies)).join(", ");
    format!(
        "table inet fence {{}}\n\
         delete table inet fence\n\
         table inet fence {{\n\
         chain forward {{\n\
         type filter hook forward priority 0\n\
         ct state established,related accept\n\
         ip saddr . ip daddr . tcp dport {{ {allowed} }} accept\n\
         reject\n\
         }}\n\
         }}\n"
    )
}

fn apply(rules: &str) {
    let kube = provided("PADDOCK_TEST_KUBE");
    run_with_input(&kube, &["in", "nft", "-f", "-"], rules).exits(0);
}

/// Keeps the firewall rules in step with the cluster until it is dropped.
pub struct Firewall {
    is_running: Arc<AtomicBool>,
    updater: Option<JoinHandle<()>>,
}

impl Firewall {
    /// Returns once the first rules are in force.
    pub fn start() -> Self {
        let applied = current_rules();
        apply(&applied);
        let is_running = Arc::new(AtomicBool::new(true));
        let flag = is_running.clone();
        let updater = std::thread::spawn(move || keep_updated(applied, &flag));
        Self {
            is_running,
            updater: Some(updater),
        }
    }
}

fn keep_updated(mut applied: String, is_running: &AtomicBool) {
    while is_running.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(300));
        let rules = current_rules();
        if rules != applied {
            apply(&rules);
            applied = rules;
        }
    }
}

impl Drop for Firewall {
    fn drop(&mut self) {
        self.is_running.store(false, Ordering::Relaxed);
        if let Some(updater) = self.updater.take() {
            let _ = updater.join();
        }
    }
}
