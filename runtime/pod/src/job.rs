//! A run's Job. No I/O.

use std::{net::SocketAddr, time::Duration};

use paddock_sandbox::{Limits, inside};
use serde_json::{Map, Value, json};

use crate::wire::INVITATION;

pub const RUN_LABEL: &str = "paddock.dev/run";
const USER: u32 = 10_001;
/// For the pod's own two processes.
const SPARE_MEMORY: u64 = 128 << 20;
/// For the tools, and for the workspace's pack and diff.
const SPARE_DISK: u64 = 1 << 30;

pub struct Settings {
    /// Where the Jobs go. Its NetworkPolicy lets pods reach `listen`, and nothing else.
    pub namespace: String,
    /// The runner's own address, as pods reach it.
    pub listen: SocketAddr,
    /// Paddock's own, from which the tools are copied.
    pub tools_image: String,
    pub default_image: String,
    pub pull_policy: String,
    /// More fields of the pod's spec, such as `runtimeClassName`. Those that Paddock sets win.
    pub pod: Map<String, Value>,
    pub requests: Map<String, Value>,
}

impl Settings {
    pub fn job(
        &self,
        run_id: &str,
        image: &str,
        limits: Limits,
        deadline: Duration,
        invitation: String,
    ) -> Value {
        // They are made by the pod's own user, since git refuses a repository that is another's.
        let places = [
            ("workspace", inside::WORKSPACE),
            ("home", inside::HOME),
            ("tmp", "/tmp"),
            ("run", inside::RUN_DIR),
            ("tools", inside::TOOLS),
        ];
        let furnish = format!(
            "cd /scratch && mkdir -p workspace home tmp run/bin run/state tools && cp -RP {0}/. tools && ln -sf {0}/bin/paddock run/bin",
            inside::TOOLS
        );
        let mount = |(part, path)| json!({"name": "scratch", "subPath": part, "mountPath": path, "readOnly": path == inside::TOOLS});
        let security = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
        let memory = limits.memory_bytes.saturating_add(SPARE_MEMORY).to_string();
        let disk = limits.disk_bytes.saturating_add(SPARE_DISK).to_string();
        let resources = json!({"requests": self.requests, "limits": {"memory": memory, "ephemeral-storage": disk}});

        let own = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostNetwork": false,
            "shareProcessNamespace": false,
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": disk}}],
            "initContainers": [{
                "name": "tools",
                "image": self.tools_image,
                "imagePullPolicy": self.pull_policy,
                "command": [format!("{}/bin/sh", inside::TOOLS), "-c", furnish],
                "securityContext": security,
                "resources": resources,
                "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            }],
            "containers": [{
                "name": "agent",
                "image": if image.is_empty() { &self.default_image } else { image },
                "imagePullPolicy": self.pull_policy,
                "command": [format!("{}/bin/paddock", inside::TOOLS), "pod"],
                "workingDir": "/",
                "env": [{"name": INVITATION, "value": invitation}],
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": security,
                "resources": resources,
                "volumeMounts": places.map(mount),
            }],
        });
        let mut pod = self.pod.clone();
        pod.extend(own.as_object().cloned().unwrap_or_default());
        let labels = json!({"app.kubernetes.io/name": "paddock", "app.kubernetes.io/component": "run", RUN_LABEL: run_id});
        json!({
            "metadata": {"name": name(run_id), "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": deadline.as_secs(),
                "ttlSecondsAfterFinished": 10,
                "template": {"metadata": {"labels": labels, "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}, "spec": pod},
            },
        })
    }
}

pub fn name(run_id: &str) -> String {
    format!("run-{run_id}")
}
