//! Gives a sandbox its run's secrets, which is the last thing before its agent starts.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use anyhow::{Result, ensure};
use paddock_api::{Error, secrets::InjectSecretRequest};
use paddock_sandbox::{SandboxSpec, TimeLimit};
use paddock_text::SecretValues;

use super::{ClaimedRun, Runner};
use crate::driver::{ReservedSandbox, RunningSandbox};

/// A reserved sandbox, and a spec for it that holds the run's secrets.
pub struct SandboxWithSecrets {
    sandbox: Box<dyn ReservedSandbox>,
    spec: SandboxSpec,
}

impl SandboxWithSecrets {
    /// Has the run's secrets decrypted, and adds each to `spec` and to the `masked` values.
    ///
    /// Nothing else in a runner asks for a secret. It takes a claimed run and a reserved sandbox as
    /// proof that admission and all of the driver's checks have passed.
    pub async fn inject(
        sandbox: Box<dyn ReservedSandbox>,
        mut spec: SandboxSpec,
        runner: &Runner,
        claimed: &ClaimedRun,
        masked: &SecretValues,
    ) -> Result<Self> {
        // The run's token, passed on by the runner.
        let delegated = runner.api.as_caller(&claimed.token).via(&runner.token);
        for binding_id in &claimed.launch.binding_ids {
            let binding_id = binding_id.clone();
            let request = InjectSecretRequest { binding_id };
            let reply = delegated.secrets().inject_secret(request).await;
            let secret = reply.map_err(Error::from)?.into_inner();
            ensure!(
                !secret.value.contains(&0),
                "the secret for {} holds a NUL byte, which no variable can",
                secret.env_name
            );
            masked.add(&secret.value);
            spec.set_env(secret.env_name, OsString::from_vec(secret.value));
        }
        Ok(Self { sandbox, spec })
    }

    /// Starts the agent, with `allowed` as its time until the lease is next renewed.
    pub async fn start(mut self, time_limit: TimeLimit) -> Result<RunningSandbox> {
        self.spec.time_limit = Some(time_limit);
        self.sandbox.start(self.spec).await
    }
}
