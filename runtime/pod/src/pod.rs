//! The runner's side of a run's pod.

use std::{future::pending, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use k8s_openapi::api::{batch::v1::Job, core::v1 as core};
use kube::{
    Api,
    api::{DeleteParams, ListParams, PostParams},
};
use paddock_sandbox::{Allowed, Limits, Outcome, Spec};
use paddock_server::sockets::{Socket, Sockets};
use tokio::{
    io::AsyncWriteExt,
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{io::SyncIoBridge, task::TaskTracker};

use crate::{
    hub::{Hub, Pass},
    job::{self, RUN_LABEL, Settings},
    wire::{Channel, FromPod, Invitation, Line, Order, ToPod},
};

/// Long enough for a new node to come up and pull an image.
const START_WITHIN: Duration = Duration::from_secs(10 * 60);
const SLOW_AFTER: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// After a stop, for the closing step.
const END_WITHIN: Duration = Duration::from_secs(150);
/// After the end, for output that is still on its way.
const LAST_WORDS: Duration = Duration::from_secs(5);
const HOPELESS: [&str; 5] = [
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "CreateContainerConfigError",
    "CreateContainerError",
];

#[derive(Debug, thiserror::Error)]
#[error(
    "the run's pod could reach the canary, so this cluster is not enforcing its NetworkPolicy; use a network plugin that does"
)]
pub struct Unfenced;

pub struct Pods {
    settings: Settings,
    hub: Arc<Hub>,
    jobs: Api<Job>,
    pods: Api<core::Pod>,
    removals: TaskTracker,
}

/// A pod that is fenced in, and has been told nothing of its run. Dropping it deletes its Job.
pub struct Pod {
    pods: Arc<Pods>,
    line: Line,
    _job: Owned,
    _ticket: Pass,
}

struct Owned(Arc<Pods>, String);

impl Drop for Owned {
    fn drop(&mut self) {
        let jobs = self.0.jobs.clone();
        let name = job::name(&self.1);
        // If this fails, the pod exits by itself, and its Job expires.
        self.0.removals.spawn(async move {
            timeout(LAST_WORDS, jobs.delete(&name, &DeleteParams::background()))
                .await
                .map(drop)
        });
    }
}

pub struct Started {
    pub control: Control,
    /// Dropping it ends the pod.
    pub outcome: BoxFuture<'static, Result<Outcome>>,
    pub stdout: Socket,
    pub stderr: Socket,
    pub door: Sockets,
    pub proxy: Sockets,
}

#[derive(Clone)]
pub struct Control(mpsc::UnboundedSender<ToPod>);

impl Control {
    pub fn stop(&self, grace: Duration) {
        let _ = self.0.send(ToPod::Stop { grace });
    }

    pub fn allow(&self, allowed: Allowed) {
        let _ = self.0.send(ToPod::Allow(allowed));
    }

    pub fn start_service(&self, name: &str, command: &[String]) {
        let _ = self.0.send(ToPod::StartService {
            name: name.into(),
            command: command.into(),
        });
    }

    pub fn stop_service(&self, name: &str, grace: Duration) {
        let _ = self.0.send(ToPod::StopService {
            name: name.into(),
            grace,
        });
    }
}

impl Pods {
    pub async fn open(settings: Settings) -> Result<Arc<Self>> {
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
            hub: Hub::start(settings.listen).await?,
            settings,
            jobs,
            pods,
            removals: TaskTracker::new(),
        }))
    }

    /// Waits until the Jobs of the runs that have ended are deleted.
    pub async fn close(&self) {
        self.removals.close();
        self.removals.wait().await;
    }

    /// `time` is all that the run has left. An empty `image` is the default one. A slow start is explained to `tell`.
    pub async fn reserve(
        self: &Arc<Self>,
        run_id: &str,
        image: &str,
        limits: Limits,
        time: Duration,
        tell: impl Fn(&str),
    ) -> Result<Pod> {
        let began = Instant::now();
        let (ticket, [mut controls]) = self.hub.expect([Channel::Control])?;
        let Hub {
            address: runner,
            canary,
            certificate,
            ..
        } = &*self.hub;
        let invitation = Invitation {
            runner: *runner,
            canary: *canary,
            certificate: hex::encode(certificate),
            ticket: ticket.key,
        };
        let job = self.settings.job(
            run_id,
            image,
            limits,
            time + END_WITHIN,
            serde_json::to_string(&invitation)?,
        );
        let owned = Owned(self.clone(), run_id.into());
        self.jobs
            .create(&PostParams::default(), &serde_json::from_value(job)?)
            .await
            .context("the cluster refused the run's Job")?;

        let mut line = tokio::select! {
            Some(socket) = controls.next() => Line::new(socket),
            why = self.failure_to_start(run_id, tell) => bail!("the run's pod did not start: {why}"),
        };
        let FromPod::Fenced(is_fenced) = line.receive().await? else {
            bail!("the run's pod did not try the canary")
        };
        if !is_fenced {
            metrics::counter!("paddock_pods_unfenced_total").increment(1);
            bail!(Unfenced);
        }
        ensure!(
            self.hub.is_canary_alive().await,
            "the canary is not answering, so it shows nothing"
        );
        metrics::histogram!("paddock_pod_start_seconds").record(began.elapsed());
        Ok(Pod {
            pods: self.clone(),
            line,
            _job: owned,
            _ticket: ticket,
        })
    }

    async fn failure_to_start(&self, run_id: &str, tell: impl Fn(&str)) -> String {
        let until = Instant::now() + START_WITHIN;
        let own = ListParams::default().labels(&format!("{RUN_LABEL}={run_id}"));
        let mut state = "none was made; look at the events in its namespace".to_owned();
        let quiet_until = Instant::now() + SLOW_AFTER;
        let mut told = String::new();
        while Instant::now() < until {
            sleep(LOOK_EVERY).await;
            if Instant::now() > quiet_until && std::mem::replace(&mut told, state.clone()) != state
            {
                tell(&format!("waiting for the run's pod: {state}"));
            }
            let Some(status) = self
                .pods
                .list(&own)
                .await
                .ok()
                .and_then(|mut found| found.items.pop()?.status)
            else {
                continue;
            };
            let containers = status
                .init_container_statuses
                .into_iter()
                .chain(status.container_statuses)
                .flatten();
            for container in containers.filter_map(|container| container.state) {
                if let Some(waiting) = container.waiting.filter(|waiting| {
                    HOPELESS.contains(&waiting.reason.as_deref().unwrap_or_default())
                }) {
                    return waiting.message.or(waiting.reason).unwrap_or_default();
                }
                if let Some(ended) = container.terminated.filter(|ended| ended.exit_code != 0) {
                    return ended.message.or(ended.reason).unwrap_or_default();
                }
            }
            let condition = status
                .conditions
                .into_iter()
                .flatten()
                .filter_map(|condition| condition.message)
                .next_back();
            state = status
                .message
                .or(condition)
                .unwrap_or("it has not called in".into());
            if status.phase.as_deref() == Some("Failed") {
                break;
            }
        }
        state
    }
}

impl Pod {
    /// Returns once the workspace is set up, and the command is running.
    pub async fn start(mut self, spec: Spec) -> Result<Started> {
        let channels = [
            Channel::Input,
            Channel::Stdout,
            Channel::Stderr,
            Channel::Door,
            Channel::Proxy,
        ];
        let (pass, [mut inputs, mut stdouts, mut stderrs, door, proxy]) =
            self.pods.hub.expect(channels)?;
        let Spec {
            command,
            env,
            setup,
            closing,
            limits,
            allowed,
            input,
            ..
        } = spec;
        self.line
            .send(&ToPod::Start(
                Order {
                    key: pass.key,
                    command,
                    env: env.into_iter().collect(),
                    setup,
                    closing,
                    limits,
                    allowed,
                }
                .into(),
            ))
            .await?;

        let deliver = async {
            let socket = inputs.next().await.context("the pod has gone")?;
            let input = input.context("there is no workspace")?;
            let mut bridge = SyncIoBridge::new(socket);
            let sent = tokio::task::spawn_blocking(move || {
                paddock_workspace::archive::pack(&input, &mut bridge).map(|()| bridge.into_inner())
            });
            let mut socket = sent
                .await?
                .context("the workspace could not be sent to the pod")?;
            let _ = socket.shutdown().await;
            stdouts
                .next()
                .await
                .zip(stderrs.next().await)
                .context("the pod has gone")
        };
        let begun = async {
            match self.line.receive().await? {
                FromPod::Started => Ok(()),
                FromPod::Failed(why) => Err(anyhow!("{why:.1000}")),
                _ => bail!("the pod spoke out of turn"),
            }
        };
        let ((stdout, stderr), ()) = tokio::try_join!(deliver, begun)?;
        let (control, requests) = mpsc::unbounded_channel();
        Ok(Started {
            control: Control(control),
            outcome: self.follow(requests, pass).boxed(),
            stdout,
            stderr,
            door,
            proxy,
        })
    }

    async fn follow(
        mut self,
        mut requests: mpsc::UnboundedReceiver<ToPod>,
        pass: Pass,
    ) -> Result<Outcome> {
        let mut until = None;
        let ended = loop {
            let overdue = async {
                match until {
                    Some(until) => sleep_until(until).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                message = self.line.receive() => break message.context("lost the run's pod; it may have been evicted, or run out of memory or disk")?,
                Some(request) = requests.recv() => {
                    until = until.or(matches!(request, ToPod::Stop { .. }).then(|| Instant::now() + END_WITHIN));
                    self.line.send(&request).await?;
                }
                () = overdue => bail!("the run's pod did not stop when it was told to"),
            }
        };
        let FromPod::Ended { ending, closing } = ended else {
            bail!("lost contact with the sandbox in the run's pod")
        };
        let closing = match closing {
            Some(Ok(())) => Some(Ok(timeout(END_WITHIN, self.line.receive_bytes())
                .await??
                .into())),
            other => other.map(|failed| failed.map(|()| Vec::new())),
        };
        tokio::spawn(async move { (sleep(LAST_WORDS).await, drop(pass)) });
        Ok(Outcome { ending, closing })
    }
}
