//! Starts a run: policy admits and grants it, and then one transaction checks its issue out.

use paddock_api::{
    Channel, Error, Result, Time, convert, field,
    policy::{GrantRunRequest, GrantRunResponse, InjectableBinding},
    runs::{ClaimRunRequest, ClaimRunResponse, RuntimeServiceState, StopReason},
    secrets::MatchBindingsRequest,
};
use paddock_guard::Permit;
use paddock_trust::{Class, Reason, RunId, table::ClaimRun};

use super::{
    ending,
    rules::{DEFAULT_LEASE, LEASES, Run},
    store,
};
use crate::{issues, quarantine::store::promotion_target};

pub async fn claim(
    onward: &Channel,
    permit: &Permit<ClaimRun>,
    id: RunId,
    request: ClaimRunRequest,
) -> Result<ClaimRunResponse> {
    let mut run = store::get(permit, id).await?;
    run.lease = field::duration("lease", request.lease, LEASES)?.unwrap_or(DEFAULT_LEASE);
    run.check_claimable(permit.actor())?;
    // A trial, so that a run whose issue is not free stays queued.
    if run.takes_checkout() {
        issues::store::get(permit).await?.check_out(run.id, run.agent)?;
    }

    let (error, reason) = match grant(onward, &run, request).await {
        Err(error) if error.reason.class() == Class::Denied => (error, StopReason::AdmissionRefused),
        Err(error) => return Err(error),
        Ok(granted) => match start(permit, &run, granted).await {
            // It lost a race for the issue. A grant is given only once, so the run cannot wait for another.
            Err(error) if matches!(error.reason, Reason::IssueCheckedOut | Reason::IllegalTransition) => {
                (error, StopReason::LaunchFailed)
            }
            started => return started,
        },
    };
    if run.started.is_none() {
        ending::end(
            onward,
            permit,
            store::Facts { id, issue: run.issue, agent: run.agent, holder: None },
            Some(reason),
            None,
        )
        .await?;
    }
    Err(error)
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
        env: run.lists.env.clone(),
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
    run.check_claimable(permit.actor())?;
    let mut issue = issues::store::lock(&mut tx, run.issue).await?;
    if run.started.is_none() {
        if run.takes_checkout() {
            issue.check_out(run.id, run.agent)?;
            issues::store::save(&mut tx, &mut issue).await?;
        }
        run.lease = wanted.lease;
        run.preset = standing.resolution.preset().map(Into::into);
        run.tainted = standing.run().is_none_or(|granted| granted.tainted);
        run.promote_to = Some(promotion_target(&standing, issue.id, issue.parent));
        let services = granted.launch.iter().flat_map(|launch| &launch.services);
        run.lists.services = services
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
