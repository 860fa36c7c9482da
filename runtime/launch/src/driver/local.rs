//! The driver for the Linux sandbox on this host.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::BoxFuture;
use paddock_sandbox::{Sandbox, SandboxSpec, TimeLimit};
use paddock_server::sockets;
use tokio::task::spawn_blocking;

use super::{
    ProgramSource, ReserveError, ReservedSandbox, RunOutline, RunningSandbox, SandboxControl,
    SandboxDriver,
};
use crate::SandboxOptions;

/// Runs each agent in namespaces on this host.
pub struct LocalDriver;

impl SandboxDriver for LocalDriver {
    fn programs(&self) -> ProgramSource {
        ProgramSource::Host
    }

    fn check<'a>(&'a self, options: &'a SandboxOptions) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            check_host().await?;
            let mut spec = SandboxSpec::new(["/bin/sh"]);
            options.apply_to(&mut spec);
            Ok(spec.check()?)
        })
    }

    fn reserve<'a>(
        &'a self,
        request: RunOutline<'a>,
    ) -> BoxFuture<'a, Result<Box<dyn ReservedSandbox>, ReserveError>> {
        Box::pin(async move {
            // The start refuses an unfit host too. This slow check only makes that refusal come
            // before secrets are decrypted, so a run that has none can skip it.
            if request.has_secrets {
                check_host().await.map_err(ReserveError::Failed)?;
            }
            Ok(Box::new(CheckedHost) as Box<dyn ReservedSandbox>)
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        // The kernel ends a local sandbox along with its runner.
        Box::pin(async {})
    }
}

/// Fails unless this host can start a sandbox.
async fn check_host() -> Result<()> {
    for check in spawn_blocking(paddock_sandbox::diagnose).await? {
        if !check.ok {
            return Err(paddock_sandbox::Error::Unavailable(check.detail).into());
        }
    }
    Ok(())
}

struct CheckedHost;

impl ReservedSandbox for CheckedHost {
    fn start(self: Box<Self>, spec: SandboxSpec) -> BoxFuture<'static, Result<RunningSandbox>> {
        Box::pin(async move {
            let started = Sandbox::start(spec).await?;
            let mut sandbox = started.sandbox;
            Ok(RunningSandbox {
                control: Arc::new(LocalControl(sandbox.control())),
                outcome: Box::pin(async move { Ok(sandbox.wait().await?) }),
                stdout: Box::new(started.stdout),
                stderr: Box::new(started.stderr),
                terminal: started.terminal,
                api_connections: sockets::of_unix(started.api),
                proxy_connections: sockets::of_tcp(started.proxy),
            })
        })
    }
}

struct LocalControl(paddock_sandbox::ControlHandle);

impl SandboxControl for LocalControl {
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
        Box::pin(async move { Ok(self.0.start_service(name, command).await?) })
    }

    fn stop_service<'a>(&'a self, name: &'a str, grace: Duration) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { Ok(self.0.stop_service(name, grace).await?) })
    }
}
