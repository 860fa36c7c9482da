//! Stands in for a network plugin: it turns the cluster's NetworkPolicies, as they are, into firewall rules.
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

use super::site::{items, run};
use crate::rig::provided;

const PORTS: [u64; 9] = [5432, 7410, 7411, 7412, 7413, 7414, 7419, 7420, 7421];

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn selects(selector: &Value, labels: &Value) -> bool {
    selector["matchLabels"]
        .as_object()
        .into_iter()
        .flatten()
        .all(|(key, value)| labels[key] == *value)
}

fn is_peer(peer: &Value, policy: &Value, pod: &Value) -> bool {
    let namespace = &pod["metadata"]["namespace"];
    let is_there = match peer.get("namespaceSelector") {
        Some(selector) => selects(selector, &json!({"kubernetes.io/metadata.name": namespace})),
        None => *namespace == policy["metadata"]["namespace"],
    };
    is_there && selects(&peer["podSelector"], &pod["metadata"]["labels"])
}

/// Whether `own`'s policies of one `kind` let it talk with `other`.
fn allows(
    policies: &[Value],
    (kind, side): (&str, &str),
    own: &Value,
    other: &Value,
    port: u64,
) -> bool {
    let applies = |policy: &&Value| {
        list(&policy["spec"]["policyTypes"]).contains(&kind.into())
            && is_peer(&policy["spec"], policy, own)
    };
    let admits = |policy: &Value| {
        list(&policy["spec"][kind.to_lowercase()])
            .iter()
            .any(|rule| {
                list(&rule["ports"])
                    .iter()
                    .any(|listed| listed["port"] == port)
                    && (list(&rule[side]).is_empty()
                        || list(&rule[side])
                            .iter()
                            .any(|peer| is_peer(peer, policy, other)))
            })
    };
    let mut own_policies = policies.iter().filter(applies).peekable();
    own_policies.peek().is_none() || own_policies.any(admits)
}

fn rules() -> String {
    let (mut pods, policies): (Vec<_>, Vec<_>) = items("pods,networkpolicies -A")
        .into_iter()
        .partition(|item| item["kind"] == "Pod");
    pods.retain(|pod| pod["status"]["podIP"].is_string());
    let mut open = BTreeSet::new();
    for (from, to) in pods
        .iter()
        .flat_map(|from| pods.iter().map(move |to| (from, to)))
    {
        let is_open = |port: &&u64| {
            allows(&policies, ("Egress", "to"), from, to, **port)
                && allows(&policies, ("Ingress", "from"), to, from, **port)
        };
        let pair =
            format!("{} . {}", from["status"]["podIP"], to["status"]["podIP"]).replace('"', "");
        open.extend(
            PORTS
                .iter()
                .filter(is_open)
                .map(|port| format!("{pair} . {port}")),
        );
    }
    format!(
        "table inet fence {{}}\ndelete table inet fence\ntable inet fence {{\nchain forward {{\ntype filter hook forward priority 0\n\
         ct state established,related accept\nip saddr . ip daddr . tcp dport {{ {} }} accept\nreject\n}}\n}}\n",
        Vec::from_iter(open).join(", ")
    )
}

fn apply(rules: &str) {
    run(
        &provided("PADDOCK_TEST_KUBE"),
        &["in", "nft", "-f", "-"],
        rules,
    )
    .exits(0);
}

pub struct Fence(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Fence {
    pub fn raise() -> Self {
        let is_up = Arc::new(AtomicBool::new(true));
        let mut applied = rules();
        apply(&applied);
        let goes_on = is_up.clone();
        let follow = move || {
            while goes_on.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(300));
                if std::mem::replace(&mut applied, rules()) != applied {
                    apply(&applied);
                }
            }
        };
        Self(is_up, Some(std::thread::spawn(follow)))
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
        let _ = self.1.take().map(JoinHandle::join);
    }
}
