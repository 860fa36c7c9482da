//! The names by which `paddock runner` calls [`crate::deployment`].
#![allow(dead_code, reason = "this file goes when the runner has the new names")]

use std::collections::BTreeMap;

use anyhow::Result;
use paddock_api::{Channel, ServiceName};

use crate::{deployment::StartTimeout, options::Options};

pub type Member = crate::deployment::DeploymentArgs;

impl Member {
    pub fn reach(
        &self,
        services: &[ServiceName],
        options: &Options,
    ) -> Result<BTreeMap<ServiceName, Channel>> {
        self.connect(services, options)
    }

    pub async fn ops(&self) -> Result<Option<paddock_server::Ops>> {
        self.start_ops().await
    }
}

impl StartTimeout {
    pub async fn retry<T>(&self, start: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        paddock_host::retry_start(self.duration(), start).await
    }
}

impl crate::session::Session {
    pub async fn attend<T>(&self, work: impl Future<Output = T>) -> T {
        self.with_background_jobs(work).await
    }
}
