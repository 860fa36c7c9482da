//! The two places in which an agent can run, behind one face.

// A new driver must never fall through to another's arm, which could contain less.
#![deny(
    clippy::wildcard_enum_match_arm,
    clippy::match_wildcard_for_single_variants
)]

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{FutureExt, future::BoxFuture};
use paddock_pod::{Pod, Pods};
use paddock_sandbox::{Allowed, Outcome, Sandbox, Spec};
use paddock_server::sockets::{self, Sockets};
use tokio::io::AsyncRead;

#[derive(Clone)]
pub enum Driver {
    Local,
    Kubernetes(Arc<Pods>),
}

/// A place that has passed its checks, and so may be given secrets.
pub(crate) enum Place {
    Local,
    Pod(Box<Pod>),
}

pub(crate) struct Started {
    pub control: Control,
    /// Dropping it kills everything inside.
    pub outcome: BoxFuture<'static, Result<Outcome>>,
    pub stdout: Box<dyn AsyncRead + Unpin + Send>,
    pub stderr: Box<dyn AsyncRead + Unpin + Send>,
    pub door: Sockets,
    pub proxy: Sockets,
}

#[derive(Clone)]
pub(crate) enum Control {
    Local(paddock_sandbox::Control),
    Pod(paddock_pod::Control),
}

/// Fails unless this host can start a sandbox.
pub async fn check_host() -> Result<()> {
    let failed = tokio::task::spawn_blocking(paddock_sandbox::diagnose)
        .await?
        .into_iter()
        .find(|check| !check.ok);
    failed.map_or(Ok(()), |failed| {
        Err(paddock_sandbox::Error::Unavailable(failed.detail).into())
    })
}

impl Driver {
    pub(crate) async fn reserve(
        &self,
        log: &crate::log::Log,
        (spec, image): (&Spec, &str),
        time: Duration,
        has_secrets: bool,
    ) -> Result<Place> {
        match self {
            Self::Kubernetes(pods) => pods
                .reserve(&log.run_id, image, spec.limits, time, |news| log.note(news))
                .await
                .map(|pod| Place::Pod(pod.into())),
            // A start would fail anyway, but only after the secrets had been decrypted for it.
            Self::Local if has_secrets => check_host().await.map(|()| Place::Local),
            Self::Local => Ok(Place::Local),
        }
    }
}

impl Place {
    pub(crate) async fn start(self, spec: Spec) -> Result<Started> {
        match self {
            Self::Local => start_locally(spec).await,
            Self::Pod(pod) => start_in_pod(*pod, spec).await,
        }
    }
}

async fn start_locally(spec: Spec) -> Result<Started> {
    let paddock_sandbox::Started {
        mut sandbox,
        stdout,
        stderr,
        door,
        proxy,
    } = Sandbox::start(spec).await?;
    Ok(Started {
        control: Control::Local(sandbox.control()),
        outcome: async move { Ok(sandbox.wait().await?) }.boxed(),
        stdout: Box::new(stdout),
        stderr: Box::new(stderr),
        door: sockets::of_unix(door),
        proxy: sockets::of_tcp(proxy),
    })
}

async fn start_in_pod(pod: Pod, spec: Spec) -> Result<Started> {
    let paddock_pod::Started {
        control,
        outcome,
        stdout,
        stderr,
        door,
        proxy,
    } = pod.start(spec).await?;
    Ok(Started {
        control: Control::Pod(control),
        outcome,
        stdout: Box::new(stdout),
        stderr: Box::new(stderr),
        door,
        proxy,
    })
}

impl Control {
    pub fn stop(&self, grace: Duration) {
        match self {
            Self::Local(control) => control.stop(grace),
            Self::Pod(control) => control.stop(grace),
        }
    }

    pub fn allow(&self, allowed: Allowed) {
        match self {
            Self::Local(control) => control.allow(allowed),
            Self::Pod(control) => control.allow(allowed),
        }
    }

    pub async fn start_service(&self, name: &str, command: &[String]) -> Result<()> {
        match self {
            Self::Local(control) => control.start_service(name, command).await?,
            Self::Pod(control) => control.start_service(name, command),
        }
        Ok(())
    }

    pub async fn stop_service(&self, name: &str, grace: Duration) -> Result<()> {
        match self {
            Self::Local(control) => control.stop_service(name, grace).await?,
            Self::Pod(control) => control.stop_service(name, grace),
        }
        Ok(())
    }
}
