//! A run whose agent is on the host, such as an editor that uses `paddock mcp`. Its steps are gated, and it is not
//! contained, so policy admits only a standard one.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Error,
    runs::{ClaimRunRequest, FinishRunRequest},
};
use paddock_gateway::{Door, Link};
use paddock_text::Secrets;
use secrecy::SecretString;

use crate::{
    Runner,
    lease::{self, Services},
};

/// Short, so that after a crash the issue is soon free for the next start.
const LEASE: Duration = Duration::from_secs(12);

impl Runner {
    /// Claims the run, and holds it while `work` calls the API as it.
    pub async fn hold(
        &self,
        run_id: String,
        work: impl AsyncFnOnce(Link) -> Result<()>,
    ) -> Result<()> {
        let as_runner = self.api.as_caller(&self.token);
        let claim = ClaimRunRequest {
            run_id: run_id.clone(),
            runtime: None,
            lease: LEASE.try_into().ok(),
            company_ids: self.company_ids.clone(),
        };
        let claimed = as_runner.runs().claim_run(claim).await?.into_inner();
        let door = Door::new(
            self.api.clone(),
            SecretString::from(claimed.token),
            Secrets::default(),
        );
        let run = claimed.run.unwrap_or_default();
        let services = Services::new(&[]).1;
        let outcome = tokio::select! {
            done = work(Link::new(door.clone(), self.gateway.clone())) => done,
            lost = lease::keep(&as_runner, &run, LEASE, &door, services) => Err(lost.into()),
        };
        let exit_code = Some(outcome.is_err().into());
        let refusals = door.refusals.kinds();
        let report = FinishRunRequest {
            run_id,
            exit_code,
            refusals,
            ..Default::default()
        };
        if let Err(error) = as_runner
            .runs()
            .finish_run(report)
            .await
            .map_err(Error::from)
        {
            tracing::warn!(%error, "the end of the run could not be recorded, so it will end with its lease");
        }
        outcome
    }
}
