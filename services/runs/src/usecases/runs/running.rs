//! Reads runs, and changes those that are running: their leases, halts and runtime services.

use paddock_api::{
    Result, Time,
    policy::RenewGrantRequest,
    runs::{
        self as pb, RenewLeaseResponse, RuntimeServiceState, SetRuntimeServiceRequest,
        SetRuntimeServiceResponse, StopReason,
    },
};
use paddock_guard::{Call, Permit, Reply, begin};
use paddock_store::{Page, PageRequest};
use paddock_trust::{
    RunId,
    table::{HoldRun, ListRuns, ManageRuntime, ReadRun, ResumeRun},
};

use super::ending::{self, RunEnding};
use crate::{
    rules::{
        filters::RunFilter,
        runs::{Run, RunRef},
    },
    store,
    usecases::context::Context,
};

pub async fn get(permit: &Permit<ReadRun>, id: RunId) -> Result<Run> {
    store::runs::get(&mut permit.reader(), id).await
}

pub async fn list(
    permit: &Permit<ListRuns>,
    filter: &RunFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Run>> {
    store::runs::list(permit, filter, page).await
}

/// Extends the run's grant at policy, and then its lease here. A run past its deadline is ended.
pub async fn renew_lease(
    context: &Context,
    call: &Call,
    permit: &Permit<HoldRun>,
    target: RunRef,
) -> Result<RenewLeaseResponse> {
    let run = store::runs::get(&mut permit.reader(), target.id).await?;
    run.check_running()?;
    if run.is_overdue(Time::now()) {
        let overdue = RunEnding::Stopped(StopReason::DeadlineExceeded);
        let ended = ending::end(context, call, permit, target, overdue).await?;
        return Err(ended.illegal_move());
    }
    let lease = run.next_lease(Time::now());
    let renewal = RenewGrantRequest {
        run_id: run.id.to_string(),
        lease: lease.try_into().ok(),
    };
    let renewed = context
        .as_caller(call)
        .grants()
        .renew_grant(renewal)
        .await?;

    let mut tx = permit.begin_write().await?;
    let mut run = store::runs::lock_without_graph(&mut tx, target.id).await?;
    permit.record_subject(run.id.any());
    run.check_running()?;
    run.lease_expires = Some(Time::now() + lease);
    store::runs::save(&mut tx, &run).await?;
    tx.commit().await?;
    Ok(RenewLeaseResponse {
        run: Some(run.message()),
        token: renewed.into_inner().token,
    })
}

/// Lets a halted run take steps again.
pub async fn resume(context: &Context, permit: &Permit<ResumeRun>, id: RunId) -> Result<Run> {
    let mut tx = permit.begin_write().await?;
    let mut run = store::runs::lock_without_graph(&mut tx, id).await?;
    run.resume()?;
    permit.record_subject(run.id.any());
    store::runs::save(&mut tx, &run).await?;
    tx.commit().await?;
    context.notify_all();
    Ok(run.into_inner())
}

pub async fn set_runtime_service(
    permit: &Permit<ManageRuntime>,
    request: &SetRuntimeServiceRequest,
    wanted: &RuntimeServiceState,
) -> Reply<SetRuntimeServiceResponse> {
    let mut tx = begin!(permit, *request);
    let mut run = store::runs::lock_without_graph(&mut tx, permit.action().run).await?;
    run.set_service(wanted)?;
    store::runs::save(&mut tx, &run).await?;
    let run = Some(run.message());
    tx.reply(SetRuntimeServiceResponse { run }).await
}
