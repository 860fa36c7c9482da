//! The driver for Kubernetes.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use paddock_pod::{IsolatedPod, NotIsolated, PodManager};
use paddock_sandbox::{SandboxSpec, TimeLimit};

use super::{
    ProgramSource, ReserveError, ReservedSandbox, RunOutline, RunningSandbox, SandboxControl,
    SandboxDriver,
};
use crate::SandboxOptions;

/// Runs each agent in the pod of a Kubernetes Job.
pub struct KubernetesDriver {
    pods: Arc<PodManager>,
}

impl KubernetesDriver {
    /// Connects to the cluster, and starts to listen for pods.
    pub async fn open(settings: paddock_pod::PodSettings) -> Result<Self> {
        let pods = PodManager::open(settings).await?;
        Ok(Self { pods })
    }
}

impl SandboxDriver for KubernetesDriver {
    fn programs(&self) -> ProgramSource {
        ProgramSource::Image
    }

    fn check<'a>(&'a self, options: &'a SandboxOptions) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            ensure!(
                options.mounts.is_empty(),
                "--mount-ro does not work with --kubernetes; put the files in the pod's image"
            );
            Ok(())
        })
    }

    fn reserve<'a>(
        &'a self,
        request: RunOutline<'a>,
    ) -> BoxFuture<'a, Result<Box<dyn ReservedSandbox>, ReserveError>> {
        Box::pin(async move {
            let reserving = self.pods.reserve(
                request.name,
                request.run_id,
                request.image,
                request.limits,
                request.timeout,
                |status| request.log.note(status),
            );
            match reserving.await {
                Ok(pod) => Ok(Box::new(ReservedPod(pod)) as Box<dyn ReservedSandbox>),
                Err(error) if error.is::<NotIsolated>() => Err(ReserveError::NotContained(error)),
                Err(error) => Err(ReserveError::Failed(error)),
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.pods.close())
    }
}

/// A pod that has shown that the network policy holds it.
struct ReservedPod(IsolatedPod);

impl ReservedSandbox for ReservedPod {
    fn start(self: Box<Self>, spec: SandboxSpec) -> BoxFuture<'static, Result<RunningSandbox>> {
        Box::pin(async move {
            let started = self.0.start(spec).await?;
            Ok(RunningSandbox {
                control: Arc::new(PodControl(started.control)),
                outcome: started.outcome,
                stdout: Box::new(started.stdout),
                stderr: Box::new(started.stderr),
                terminal: None,
                api_connections: started.api,
                proxy_connections: started.proxy,
            })
        })
    }
}

struct PodControl(paddock_pod::PodControlHandle);

impl SandboxControl for PodControl {
    fn stop(&self, grace: Duration) {
        self.0.stop(grace);
    }

    fn set_time_limit(&self, time_limit: TimeLimit) {
        self.0.set_time_limit(time_limit);
    }

    fn start_service<'a>(
        &'a self,
        name: &'a str,
        command: &'a [String],
    ) -> BoxFuture<'a, Result<()>> {
        self.0.start_service(name, command);
        Box::pin(async { Ok(()) })
    }

    fn stop_service<'a>(&'a self, name: &'a str, grace: Duration) -> BoxFuture<'a, Result<()>> {
        self.0.stop_service(name, grace);
        Box::pin(async { Ok(()) })
    }
}
