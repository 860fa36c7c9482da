//! The manifest of a run's Job. This module does no I/O.

use std::{net::SocketAddr, time::Duration};

use paddock_sandbox::{ResourceLimits, inside};
use serde_json::{Map, Value, json};

use crate::wire::BOOTSTRAP_VARIABLE;

/// The label that holds the run's id, on its Job and its pod.
const RUN_LABEL: &str = "paddock.dev/run";
const USER_ID: u32 = 10_001;
/// Memory beyond the run's limit, for the pod's own two processes.
const SPARE_MEMORY: u64 = 128 << 20;
/// Disk beyond the run's limit, for the tools, and for the workspace's pack and diff.
const SPARE_DISK: u64 = 1 << 30;

/// The directories of the scratch volume, and where the agent's container mounts each.
const SCRATCH_MOUNTS: [(&str, &str); 5] = [
    ("workspace", inside::WORKSPACE),
    ("home", inside::HOME),
    ("tmp", "/tmp"),
    ("run", inside::RUN_DIR),
    ("tools", inside::TOOLS),
];

/// How a runner makes the pods of its runs.
pub struct PodSettings {
    /// The namespace of the Jobs. Its NetworkPolicy lets pods reach `listen`, and nothing else.
    pub namespace: String,
    /// The runner's own address, as pods reach it.
    pub listen: SocketAddr,
    /// Paddock's own image, from which the tools are copied.
    pub tools_image: String,
    /// The image of a run that names none.
    pub default_image: String,
    pub pull_policy: String,
    /// More fields of the pod's spec, such as `runtimeClassName`. Those that Paddock sets win.
    pub pod: Map<String, Value>,
    /// The resource requests of each container.
    pub requests: Map<String, Value>,
}

/// What differs between the Jobs of two runs.
pub struct RunJob<'a> {
    /// The Job's own name. A run has one for its agent, and one for each set-up.
    pub name: &'a str,
    pub run_id: &'a str,
    /// The agent's image. If it is empty, the default one is used.
    pub image: &'a str,
    pub limits: ResourceLimits,
    /// How long Kubernetes lets the Job live.
    pub deadline: Duration,
    /// The pod's [`PodBootstrap`](crate::wire::PodBootstrap), as JSON.
    pub bootstrap: String,
}

impl RunJob<'_> {
    /// The Job, as Kubernetes takes it.
    pub fn manifest(&self, settings: &PodSettings) -> Value {
        let labels = json!({
            "app.kubernetes.io/name": "paddock",
            "app.kubernetes.io/component": "run",
            RUN_LABEL: self.run_id,
        });
        json!({
            "metadata": {"name": self.name, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": self.deadline.as_secs(),
                "ttlSecondsAfterFinished": 10,
                "template": {
                    "metadata": {
                        "labels": labels,
                        "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
                    },
                    "spec": self.pod_spec(settings),
                },
            },
        })
    }

    fn pod_spec(&self, settings: &PodSettings) -> Map<String, Value> {
        let required = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostNetwork": false,
            "shareProcessNamespace": false,
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "terminationGracePeriodSeconds": 1,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER_ID,
                "runAsGroup": USER_ID,
                "fsGroup": USER_ID,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": self.disk_limit()}}],
            "initContainers": [self.tools_container(settings)],
            "containers": [self.agent_container(settings)],
        });
        let mut spec = settings.pod.clone();
        if let Value::Object(required) = required {
            spec.extend(required);
        }
        spec
    }

    /// The init container, which fills the scratch volume. The pod's own user makes the
    /// directories, since git refuses a repository that is another user's.
    fn tools_container(&self, settings: &PodSettings) -> Value {
        let tools = inside::TOOLS;
        let script = format!(
            "cd /scratch && mkdir -p workspace home tmp run/bin run/state tools \
             && cp -RP {tools}/. tools && ln -sf {tools}/bin/paddock run/bin"
        );
        json!({
            "name": "tools",
            "image": settings.tools_image,
            "imagePullPolicy": settings.pull_policy,
            "command": [format!("{tools}/bin/sh"), "-c", script],
            "securityContext": container_security(),
            "resources": self.resources(settings),
            "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        })
    }

    fn agent_container(&self, settings: &PodSettings) -> Value {
        let image = if self.image.is_empty() {
            &settings.default_image
        } else {
            self.image
        };
        let mounts = SCRATCH_MOUNTS.map(|(directory, path)| {
            json!({
                "name": "scratch",
                "subPath": directory,
                "mountPath": path,
                "readOnly": path == inside::TOOLS,
            })
        });
        json!({
            "name": "agent",
            "image": image,
            "imagePullPolicy": settings.pull_policy,
            "command": [format!("{}/bin/paddock", inside::TOOLS), "pod"],
            "workingDir": "/",
            "env": [{"name": BOOTSTRAP_VARIABLE, "value": self.bootstrap}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": container_security(),
            "resources": self.resources(settings),
            "volumeMounts": mounts,
        })
    }

    fn resources(&self, settings: &PodSettings) -> Value {
        let memory = self.limits.memory_bytes.saturating_add(SPARE_MEMORY);
        json!({
            "requests": settings.requests,
            "limits": {"memory": memory.to_string(), "ephemeral-storage": self.disk_limit()},
        })
    }

    fn disk_limit(&self) -> String {
        let bytes = self.limits.disk_bytes.saturating_add(SPARE_DISK);
        bytes.to_string()
    }
}

fn container_security() -> Value {
    json!({
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_can_add_to_the_pod_but_not_weaken_it() {
        let extra = json!({"runtimeClassName": "gvisor", "hostNetwork": true});
        let settings = PodSettings {
            namespace: "runs".into(),
            listen: ([127, 0, 0, 1], 1).into(),
            tools_image: "paddock".into(),
            default_image: "debian".into(),
            pull_policy: "Never".into(),
            pod: extra.as_object().unwrap().clone(),
            requests: Map::new(),
        };
        let job = RunJob {
            name: "run-r1",
            run_id: "r1",
            image: "",
            limits: ResourceLimits {
                memory_bytes: 1 << 30,
                ..ResourceLimits::default()
            },
            deadline: Duration::from_secs(60),
            bootstrap: "{}".into(),
        };
        let manifest = job.manifest(&settings);
        assert_eq!(manifest["metadata"]["name"], "run-r1");

        let pod = &manifest["spec"]["template"]["spec"];
        assert_eq!(pod["runtimeClassName"], "gvisor");
        assert_eq!(pod["hostNetwork"], false);

        let agent = &pod["containers"][0];
        assert_eq!(agent["image"], "debian");
        assert_eq!(agent["resources"]["limits"]["memory"], "1207959552");
        assert_eq!(agent["securityContext"]["readOnlyRootFilesystem"], true);
    }
}
