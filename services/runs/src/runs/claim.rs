//! Starts a run: policy admits and grants it, and then one transaction checks its issue out.

use paddock_api::{
    Channel, Error, Result, Time, convert, field,
    policy::{GrantRunRequest, GrantRunResponse, InjectableBinding},
    runs::{ClaimRunRequest, ClaimRunResponse, Ruling, RuntimeServiceState, StopReason},
    secrets::MatchBindingsRequest,
};
use paddock_guard::{Call, Permit};
use paddock_trust::{Class, Reason, table::ClaimRun};

use super::{
    rules::{DEFAULT_LEASE, LEASES, Run},
    store::{self, Facts},
};
use crate::{RunsRoom, budgets, issues, quarantine::store::promotion_target};

impl RunsRoom {
    pub(super) async fn claim(
        &self,
        call: &Call,
        permit: &Permit<ClaimRun>,
        facts: Facts,
        request: ClaimRunRequest,
    ) -> Result<ClaimRunResponse> {
        let mut run = store::get(permit, facts.id).await?;
        run.lease = field::duration("lease", request.lease, LEASES)?.unwrap_or(DEFAULT_LEASE);
        run.check_claimable(permit.actor())?;
        // Trials, so that a run whose issue is not free, or whose budget has no room, stays queued.
        if run.takes_checkout() {
            issues::store::get(permit).await?.check_out(run.id, run.agent)?;
        }
        if run.started.is_none() {
            let mut ledger = budgets::store::peek(permit, run.company, &run.payers()).await?;
            run.timeout = ledger.admit(&run.payer(), run.details.limits, run.timeout).map_err(no_room)?;
        }

        let (error, reason) = match grant(&call.forward(&self.onward), &run, request).await {
            Err(error) if error.reason.class() == Class::Denied => (error, StopReason::AdmissionRefused),
            Err(error) => return Err(error),
            Ok(granted) => match start(permit, &run, granted).await {
                // It lost a race. A grant is given only once, so the run cannot wait for another.
                Err(error) if error.reason.class() == Class::Precondition => {
                    (error, StopReason::LaunchFailed)
                }
                started => return started,
            },
        };
        permit.amend(|summary| summary.reason = Some(error.reason));
        if run.started.is_none() {
            self.end_run(call, permit, facts, Some(reason), None).await?;
        }
        Err(error)
    }
}

fn no_room(ruling: Ruling) -> Error {
    Error::new(ruling.reason.parse().unwrap_or(Reason::BudgetExhausted), ruling.message)
        .next("see `paddock budget list`")
}

async fn grant(onward: &Channel, run: &Run, request: ClaimRunRequest) -> Result<GrantRunResponse> {
    let (agent_id, issue_id) = (run.agent.to_string(), run.issue.to_string());
    let matched = onward
        .secrets()
        .match_bindings(MatchBindingsRequest { agent_id: agent_id.clone(), issue_id: issue_id.clone() })
        .await?;
    let bindings = matched.into_inner().bindings.into_iter().map(|binding| InjectableBinding {
        id: binding.id,
        secret_id: binding.secret_id,
        owner: binding.owner,
        target_id: binding.target_id,
        env_name: binding.env_name,
    });
    let request = GrantRunRequest {
        run_id: run.id.to_string(),
        agent_id,
        issue_id,
        kind: run.kind.into(),
        runtime: request.runtime,
        env: run.details.env.clone(),
        forebear_run_ids: run.details.forebears.clone(),
        bindings: bindings.collect(),
        lease: run.next_lease(Time::now()).try_into().ok(),
        tainted: run.tainted,
    };
    Ok(onward.grants().grant_run(request).await?.into_inner())
}

async fn start(
    permit: &Permit<ClaimRun>,
    wanted: &Run,
    granted: GrantRunResponse,
) -> Result<ClaimRunResponse> {
    let standing = convert::read_standing(granted.identity, granted.resolution).map_err(Error::internal)?;
    let mut tx = permit.write().await?;
    let mut run = store::lock(&mut tx, wanted.id).await?;
    permit.concerns(run.id.any());
    run.check_claimable(permit.actor())?;
    let mut issue = issues::store::lock(&mut tx, run.issue).await?;
    if run.started.is_none() {
        if run.takes_checkout() {
            issue.check_out(run.id, run.agent)?;
            issues::store::save(&mut tx, &mut issue).await?;
        }
        let mut ledger = budgets::store::lock(&mut tx, run.company, run.payers()).await?;
        run.timeout = ledger.admit(&run.payer(), run.details.limits, run.timeout).map_err(no_room)?;
        budgets::store::save(&mut tx, run.company, &ledger).await?;
        run.lease = wanted.lease;
        run.preset = standing.resolution.preset().map(Into::into);
        run.tainted = standing.run().is_none_or(|granted| granted.tainted);
        run.promote_to = Some(promotion_target(&standing, issue.id, issue.parent));
        let services = granted.launch.iter().flat_map(|launch| &launch.services);
        run.details.services = services
            .map(|service| RuntimeServiceState { name: service.name.clone(), running: true })
            .collect();
        run.start(permit.actor(), Time::now());
        store::save(&mut tx, &run).await?;
    }
    tx.commit().await?;
    // The task is shown as the run may see it, not as its holder may.
    Ok(ClaimRunResponse {
        run: run.message(),
        token: granted.token,
        issue: issue.message(&standing)?,
        launch: granted.launch,
    })
}
