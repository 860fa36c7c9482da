//! Watches a pod that has not connected yet, to say why it is slow or why it will never start.

use std::time::Duration;

use k8s_openapi::api::core::v1::{self as core, ContainerState, PodStatus};
use kube::{Api, api::ListParams};
use tokio::time::{Instant, sleep};

/// This is long enough for a new node to come up and pull an image.
const START_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How long a start may take before its progress is reported.
const SLOW_START: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The reasons for waiting from which a container does not recover.
const FATAL_REASONS: [&str; 5] = [
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "CreateContainerConfigError",
    "CreateContainerError",
];

/// Polls a run's pod until it has failed or taken too long, and returns the reason.
pub async fn wait_for_failure(
    pods: &Api<core::Pod>,
    job_name: &str,
    report_progress: impl Fn(&str),
) -> String {
    let began = Instant::now();
    let selector = ListParams::default().labels(&format!("job-name={job_name}"));
    let mut state = "none was made; look at the events in its namespace".to_owned();
    let mut reported = String::new();
    while began.elapsed() < START_TIMEOUT {
        sleep(POLL_INTERVAL).await;
        if began.elapsed() > SLOW_START && reported != state {
            report_progress(&format!("waiting for the run's pod: {state}"));
            reported.clone_from(&state);
        }
        let Some(status) = pod_status(pods, &selector).await else {
            continue;
        };
        if let Some(reason) = container_failure(&status) {
            return reason;
        }
        state = describe(&status).to_owned();
        if status.phase.as_deref() == Some("Failed") {
            break;
        }
    }
    state
}

async fn pod_status(pods: &Api<core::Pod>, selector: &ListParams) -> Option<PodStatus> {
    let mut found = pods.list(selector).await.ok()?;
    found.items.pop()?.status
}

/// Why the first container that has failed for good did so.
fn container_failure(status: &PodStatus) -> Option<String> {
    let init_containers = status.init_container_statuses.iter().flatten();
    let containers = status.container_statuses.iter().flatten();
    init_containers
        .chain(containers)
        .filter_map(|container| container.state.as_ref())
        .find_map(state_failure)
}

fn state_failure(state: &ContainerState) -> Option<String> {
    if let Some(waiting) = &state.waiting
        && let Some(reason) = &waiting.reason
        && FATAL_REASONS.contains(&reason.as_str())
    {
        return Some(waiting.message.as_ref().unwrap_or(reason).clone());
    }
    if let Some(terminated) = &state.terminated
        && terminated.exit_code != 0
    {
        let explanation = terminated.message.as_ref().or(terminated.reason.as_ref());
        return Some(explanation.cloned().unwrap_or_default());
    }
    None
}

/// What Kubernetes last said about a pod.
fn describe(status: &PodStatus) -> &str {
    let conditions = status.conditions.as_deref().unwrap_or_default();
    let last_condition = conditions
        .iter()
        .rev()
        .find_map(|condition| condition.message.as_deref());
    let message = status.message.as_deref().or(last_condition);
    message.unwrap_or("it has not connected to the runner")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn failure_in(state: Value) -> Option<String> {
        let container = json!({"name": "agent", "state": state});
        let status = serde_json::from_value(json!({"containerStatuses": [container]})).unwrap();
        container_failure(&status)
    }

    #[test]
    fn only_a_container_that_cannot_recover_is_a_failure() {
        let creating = json!({"waiting": {"reason": "ContainerCreating"}});
        assert_eq!(failure_in(creating), None);
        assert_eq!(failure_in(json!({"terminated": {"exitCode": 0}})), None);

        let no_image = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no image"}});
        assert_eq!(failure_in(no_image).unwrap(), "no image");
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        assert_eq!(failure_in(killed).unwrap(), "OOMKilled");
    }
}
