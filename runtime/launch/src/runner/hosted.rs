//! Holds a run whose agent is on the host, such as an editor that uses `paddock mcp`.
//!
//! Its steps are gated, but it is not contained, so policy admits only a standard run.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Error,
    runs::{ClaimRunRequest, FinishRunRequest},
};
use paddock_gateway::{ApiProxy, GatewayClient};
use paddock_text::SecretValues;

use super::{ClaimedRun, Runner, lease::Lease};

/// It is short, so that after a crash the issue is soon free for the next start.
const LEASE: Duration = Duration::from_secs(12);

impl Runner {
    /// Claims the run, keeps its lease while `work` calls the API as the run, and then ends it.
    pub async fn hold(
        &self,
        run_id: String,
        work: impl AsyncFnOnce(GatewayClient) -> Result<()>,
    ) -> Result<()> {
        let api = self.authenticated();
        let claim = ClaimRunRequest {
            run_id: run_id.clone(),
            runtime: None,
            lease: LEASE.try_into().ok(),
            company_ids: self.company_ids.clone(),
        };
        let claimed = ClaimedRun::from(api.runs().claim_run(claim).await?.into_inner());
        let api_proxy = ApiProxy::new(self.api.clone(), claimed.token, SecretValues::default());
        let lease = Lease {
            api: &api,
            run: &claimed.run,
            duration: LEASE,
            api_proxy: &api_proxy,
        };
        let outcome = tokio::select! {
            outcome = work(GatewayClient::new(api_proxy.clone(), self.gateway.clone())) => outcome,
            error = lease.keep() => Err(error.into()),
        };

        let finish = FinishRunRequest {
            run_id,
            exit_code: Some(if outcome.is_ok() { 0 } else { 1 }),
            refusals: api_proxy.refusals.kinds(),
            ..Default::default()
        };
        if let Err(status) = api.runs().finish_run(finish).await {
            tracing::warn!(
                error = %Error::from(status),
                "the end of the run could not be recorded, so it will end with its lease"
            );
        }
        outcome
    }
}
