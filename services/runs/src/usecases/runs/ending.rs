//! Ends runs. The token dies at policy first. Then one transaction ends the run, frees its issue,
//! voids its approvals and settles its reservations.

use std::time::Duration;

use paddock_api::{
    Result, Time,
    interactions::Expiry,
    policy::EndGrantRequest,
    runs::{ArtifactKind, StepState, StopReason},
};
use paddock_guard::{Call, Permit, Stamped, Write};
use paddock_trust::{
    AnyId, Id, RunId,
    table::{Changing, EndRun},
};

use super::{access, follow_up};
use crate::{
    rules::{
        artifacts::TextOrigin,
        budgets::amounts,
        runs::{Run, RunRef, lifecycle::HolderReport, refusal},
        steps::finish,
    },
    store::{
        self,
        locks::{Graph, HeldLock, Locked},
    },
    usecases::context::Context,
};

/// The method that an ending by the service itself is checked and recorded as.
const CANCEL_RUN: &str = "/paddock.runs.v1.RunService/CancelRun";

/// Why a run ends.
pub enum RunEnding {
    Stopped(StopReason),
    /// Its holder says that the agent has ended. That is kept even if the run has ended already.
    Reported(HolderReport),
}

/// Ends a run, and returns it. The first ending stands.
pub async fn end<A: Changing>(
    context: &Context,
    call: &Call,
    permit: &Permit<A>,
    target: RunRef,
    ending: RunEnding,
) -> Result<Run> {
    let grant = EndGrantRequest {
        run_id: target.id.to_string(),
        agent_id: target.agent.to_string(),
        issue_id: target.issue.to_string(),
    };
    context.as_caller(call).grants().end_grant(grant).await?;

    let mut tx = permit.begin_write().await?;
    let graph = store::graphs::lock(&mut tx, target.company).await?;
    let mut run = store::runs::lock(&mut tx, graph, target.id).await?;
    permit.record_subject(run.id.any());
    let reason = match ending {
        RunEnding::Stopped(reason) => Some(reason),
        RunEnding::Reported(report) => {
            let reason = report.stop_reason;
            keep_report(&mut tx, &mut run, report).await?;
            reason
        }
    };

    let was_live = !run.has_ended();
    if was_live && run.has_started() && reason == Some(StopReason::AdmissionRefused) {
        run.details.admission_faults = vec![refusal::not_isolated()];
    }
    let now = Time::now();
    let time_used = run.time_used(now);
    run.end(reason, now);
    store::runs::save(&mut tx, &run).await?;
    let mut had_open_cards = false;
    if was_live {
        had_open_cards = release_all(&mut tx, graph, &run, time_used).await?;
    }
    if run.is_submitted() {
        store::transfers::delete_input(&mut tx, run.id).await?;
    }
    tx.commit().await?;

    if was_live && let Some(reason) = run.stop_reason {
        let reason = reason.to_string();
        metrics::counter!("paddock_runs_ended_total", "stop_reason" => reason).increment(1);
    }
    if had_open_cards {
        context.outbox.try_deliver_for(run.issue).await;
    }
    context.notify_all();
    Ok(run.into_inner())
}

/// Ends a run on nobody's word, if `reason` finds one when the run is read again.
pub async fn end_if(
    context: &Context,
    id: RunId,
    reason: impl FnOnce(&Run) -> Option<StopReason>,
) -> Result<()> {
    let call = context.background_call(CANCEL_RUN)?;
    let target = access::look_up(&context.guard, id).await?;
    let action = EndRun {
        issue: target.issue,
        agent: target.agent,
    };
    let permit = context.guard.check(&call, action).await?;
    let run = store::runs::get(&mut permit.reader(), id).await?;
    if let Some(reason) = reason(&run) {
        end(context, &call, &permit, target, RunEnding::Stopped(reason)).await?;
    }
    Ok(())
}

/// Ends the runs whose leases have lapsed.
pub async fn end_lapsed(context: &Context) -> Result<()> {
    for id in store::runs::lapsed(&mut context.background_reader()).await? {
        // A renewal may have got in since the list was read.
        end_if(context, id, |run| run.lapse_reason(Time::now())).await?;
    }
    Ok(())
}

/// Keeps the holder's first report, with an untrusted run's patch in quarantine.
async fn keep_report<A>(tx: &mut Write<'_, A>, run: &mut Run, report: HolderReport) -> Result<()> {
    if run.reported {
        return Ok(());
    }
    run.reported = true;
    run.exit_code = report.exit_code;
    run.details.refusals = report.refusals;

    // A run can always be ended, but past its sponsor's quota its patch is not kept.
    tx.count_against(run.quota_owner());
    tx.allow_past_quota();
    if let Some(stamp) = run.stamp()
        && tx.has_quota().await?
    {
        let origin = TextOrigin {
            company: run.company,
            issue: run.issue,
            promote_to: run.promote_to.unwrap_or(run.issue),
        };
        let patch = Stamped::from_run(stamp, report.patch);
        store::artifacts::keep(tx, AnyId::generate(), origin, ArtifactKind::Patch, &patch)?;
    }
    Ok(())
}

/// Gives back all that a run held. Returns whether any of its steps' cards was still open.
async fn release_all<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    run: &Locked<Run>,
    time_used: Duration,
) -> Result<bool> {
    follow_up::free_issue(tx, graph, run).await?;
    if let Some(notice) = run.stopped_notice() {
        store::notices::post(tx, &notice).await?;
    }
    if !run.has_started() {
        return Ok(false);
    }
    let had_open_cards = close_steps(tx, run).await?;
    if had_open_cards {
        store::cards::queue_expiry(tx, run.issue, Expiry::RunEnded, Some(run.id)).await?;
    }
    let mut ledger = store::accounts::lock(tx, run).await?;
    ledger.settle(amounts::time(run.timeout), amounts::time(time_used));
    store::accounts::save(tx, run.company, ledger).await?;
    Ok(had_open_cards)
}

/// Charges in full each step that the run never finished, and has its approvals lapse. Returns
/// whether any card was still open.
async fn close_steps<A>(tx: &mut Write<'_, A>, run: &Locked<Run>) -> Result<bool> {
    let mut steps = store::steps::open(tx, run).await?;
    let had_open_cards = steps
        .iter()
        .any(|step| step.state == StepState::AwaitingApproval);
    if steps.iter().any(|step| step.state == StepState::Running) {
        let mut ledger = store::accounts::lock(tx, run).await?;
        for step in &mut steps {
            if step.state == StepState::Running {
                finish::abandon(step, &mut ledger, Time::now());
            }
        }
        store::accounts::save(tx, run.company, ledger).await?;
    }
    for step in &mut steps {
        if step.has_open_approval() {
            step.expire(Time::now());
        }
    }
    store::steps::save(tx, run.held(), &steps)?;
    Ok(had_open_cards)
}
