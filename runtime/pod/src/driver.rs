//! Creates a Job for each run, waits until its pod has shown that it is isolated, and deletes the
//! Job afterwards.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use k8s_openapi::api::{batch::v1::Job, core::v1 as core};
use kube::{
    Api,
    api::{DeleteParams, ListParams, PostParams},
};
use paddock_sandbox::ResourceLimits;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use crate::{
    job::{PodSettings, RunJob},
    listener::PodListener,
    session::{IsolatedPod, STOP_TIMEOUT},
    startup,
    wire::{ControlConnection, FromPod, PodChannel},
};

const DELETE_TIMEOUT: Duration = Duration::from_secs(5);

/// The error for a pod whose network is not isolated.
#[derive(Debug, thiserror::Error)]
#[error(
    "the run's pod could reach the canary, so this cluster is not enforcing its NetworkPolicy; use \
     a network plugin that does"
)]
pub struct NotIsolated;

/// Makes the pods of one runner.
pub struct PodManager {
    settings: PodSettings,
    listener: Arc<PodListener>,
    jobs: Api<Job>,
    pods: Api<core::Pod>,
    /// The deletions of Jobs that are under way.
    deletions: TaskTracker,
}

/// Deletes a run's Job when it is dropped.
pub(crate) struct JobGuard {
    driver: Arc<PodManager>,
    name: String,
}

impl Drop for JobGuard {
    fn drop(&mut self) {
        let jobs = self.driver.jobs.clone();
        let name = self.name.clone();
        self.driver.deletions.spawn(async move {
            let parameters = DeleteParams::background();
            // If this fails, the pod exits by itself, and its Job expires.
            let _ = timeout(DELETE_TIMEOUT, jobs.delete(&name, &parameters)).await;
        });
    }
}

impl PodManager {
    /// Connects to the cluster, and starts to listen for pods.
    pub async fn open(settings: PodSettings) -> Result<Arc<Self>> {
        let client = kube::Client::try_default()
            .await
            .context("cannot find the cluster")?;
        let jobs = Api::namespaced(client.clone(), &settings.namespace);
        let pods = Api::<core::Pod>::namespaced(client, &settings.namespace);
        pods.list(&ListParams::default().limit(1))
            .await
            .with_context(|| format!("cannot list the pods in `{}`", settings.namespace))?;
        metrics::counter!("paddock_pods_unfenced_total").absolute(0);
        Ok(Arc::new(Self {
            listener: PodListener::start(settings.listen).await?,
            settings,
            jobs,
            pods,
            deletions: TaskTracker::new(),
        }))
    }

    /// Waits until the Jobs of the runs that have ended are deleted.
    pub async fn close(&self) {
        self.deletions.close();
        self.deletions.wait().await;
    }

    /// Creates a run's Job called `name`, and returns its pod once that has connected and proved to
    /// be isolated.
    ///
    /// An empty `image` is the default one. `time_left` is all the time that the run still has.
    /// If the start is slow, `report_progress` is told why.
    pub async fn reserve(
        self: &Arc<Self>,
        name: &str,
        run_id: &str,
        image: &str,
        limits: ResourceLimits,
        time_left: Duration,
        report_progress: impl Fn(&str),
    ) -> Result<IsolatedPod> {
        let began = Instant::now();
        let (ticket, [mut control_sockets]) = self.listener.issue_key([PodChannel::Control])?;
        let job = RunJob {
            name,
            run_id,
            image,
            limits,
            deadline: time_left + STOP_TIMEOUT,
            bootstrap: serde_json::to_string(&self.listener.bootstrap(ticket.key))?,
        };
        // The guard comes first, so that the Job is deleted even if this call is cancelled while
        // the Job is being created.
        let job_guard = JobGuard {
            driver: self.clone(),
            name: name.to_owned(),
        };
        let manifest = serde_json::from_value(job.manifest(&self.settings))?;
        self.jobs
            .create(&PostParams::default(), &manifest)
            .await
            .context("the cluster refused the run's Job")?;

        let mut connection = tokio::select! {
            Some(socket) = control_sockets.next() => ControlConnection::new(socket),
            reason = startup::wait_for_failure(&self.pods, name, report_progress) => {
                bail!("the run's pod did not start: {reason}")
            }
        };
        self.verify_isolation(&mut connection).await?;
        metrics::histogram!("paddock_pod_start_seconds").record(began.elapsed());
        Ok(IsolatedPod {
            listener: self.listener.clone(),
            connection,
            _job: job_guard,
            _ticket: ticket,
        })
    }

    async fn verify_isolation(&self, connection: &mut ControlConnection) -> Result<()> {
        let FromPod::Isolated(isolated) = connection.receive().await? else {
            bail!("the run's pod did not try the canary")
        };
        if !isolated {
            metrics::counter!("paddock_pods_unfenced_total").increment(1);
            bail!(NotIsolated);
        }
        ensure!(
            self.listener.is_canary_alive().await,
            "the runner's canary port is not answering, so the pod's isolation cannot be verified"
        );
        Ok(())
    }
}
