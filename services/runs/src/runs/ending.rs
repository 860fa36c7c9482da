//! Ends runs. The token dies at policy first. Then one transaction ends the run, frees its issue, voids its
//! approvals and settles its reservations.

use paddock_api::{
    Result, Time,
    interactions::Expiry,
    policy::EndGrantRequest,
    runs::{ArtifactKind, FinishRunRequest, RunStatus, StopReason},
};
use paddock_guard::{Call, Permit, Stamped, Write};
use paddock_trust::{AnyId, Id, RunId, table::EndRun};

use super::{
    rules::Run,
    store::{self, Facts},
};
use crate::{
    RunsServer, budgets, cards::outbox, dispatch::sequel, issues, quarantine::store::Author, steps,
};

const CANCEL_RUN: &str = "/paddock.runs.v1.RunService/CancelRun";

impl RunsServer {
    /// The holder's `report` is kept even when the run has been ended for it.
    pub(crate) async fn end_run<A>(
        &self,
        call: &Call,
        permit: &Permit<A>,
        facts: Facts,
        reason: Option<StopReason>,
        report: Option<FinishRunRequest>,
    ) -> Result<Run> {
        let grant = EndGrantRequest {
            run_id: facts.id.to_string(),
            agent_id: facts.agent.to_string(),
            issue_id: facts.issue.to_string(),
        };
        call.forward(&self.onward).grants().end_grant(grant).await?;

        let mut tx = permit.write().await?;
        issues::graph::lock(&mut tx, facts.company).await?;
        let mut run = store::lock(&mut tx, facts.id).await?;
        permit.concerns(run.id.any());
        if let Some(report) = report.filter(|_| !run.reported) {
            run.reported = true;
            run.exit_code = report.exit_code;
            run.details.refusals = report.refusals;
            // A run can always be ended, but past its sponsor's quota its patch is not kept.
            tx.count_against(run.quota_owner());
            tx.allow_past_quota();
            if let Some(stamp) = run.stamp()
                && tx.has_quota().await?
            {
                let author = Author {
                    company: run.company,
                    issue: run.issue,
                    promote_to: run.promote_to.unwrap_or(run.issue),
                };
                author.keep(
                    &mut tx,
                    AnyId::generate(),
                    ArtifactKind::Patch,
                    &Stamped::from_run(stamp, report.patch),
                )?;
            }
        }
        let was_live = !run.has_ended();
        let lease = run.lease_expires;
        if was_live && run.started.is_some() && reason == Some(StopReason::AdmissionRefused) {
            run.details.admission_faults = vec![super::refusal::not_isolated()];
        }
        run.end(reason, Time::now());
        store::save(&mut tx, &run).await?;
        let had_cards = was_live && wind_up(&mut tx, &run, lease).await?;
        if !run.details.submission.is_empty() {
            crate::parcels::forget_input(&mut tx, run.id).await?;
        }
        tx.commit().await?;
        if let Some(reason) = run.stop_reason.filter(|_| was_live) {
            metrics::counter!("paddock_runs_ended_total", "stop_reason" => reason.to_string())
                .increment(1);
        }
        if had_cards {
            self.hurry_outbox(run.issue).await;
        }
        self.announce();
        Ok(run)
    }

    /// Ends a run on nobody's word, if `reason` still finds one when the run is read again.
    pub(crate) async fn end_by_itself(
        &self,
        id: RunId,
        reason: impl FnOnce(&Run) -> Option<StopReason>,
    ) -> Result<()> {
        let call = Call::background(CANCEL_RUN, &self.token)?;
        let facts = store::facts(&mut self.guard.facts(), id).await?;
        let permit = self
            .guard
            .check(
                &call,
                EndRun {
                    issue: facts.issue,
                    agent: facts.agent,
                },
            )
            .await?;
        let Some(reason) = reason(&store::get(&permit, id).await?) else {
            return Ok(());
        };
        self.end_run(&call, &permit, facts, Some(reason), None)
            .await
            .map(drop)
    }

    pub(crate) async fn end_lapsed_runs(&self) -> Result<()> {
        for id in store::lapsed(&mut self.guard.facts()).await? {
            self.end_by_itself(id, |run| {
                // A renewal may have got in since the list was read.
                let lapsed = run
                    .lease_expires
                    .filter(|expires| *expires <= Time::now())?;
                Some(if run.is_overdue(lapsed) {
                    StopReason::DeadlineExceeded
                } else {
                    StopReason::ProcessLost
                })
            })
            .await?;
        }
        Ok(())
    }
}

/// Gives back all that a run held. Says whether any of its steps' cards was still open.
async fn wind_up<A>(tx: &mut Write<'_, A>, run: &Run, lease: Option<Time>) -> Result<bool> {
    sequel::follow(tx, run).await?;
    if let Some(reason) = run
        .stop_reason
        .filter(|_| matches!(run.status, RunStatus::Failed | RunStatus::TimedOut))
    {
        run.notice(crate::notices::Event::RunStopped, reason)
            .post(tx)
            .await?;
    }
    let Some(started) = run.started else {
        return Ok(false);
    };
    let had_cards = steps::close_all(tx, run).await?;
    if had_cards {
        outbox::post(tx, run.issue, Expiry::RunEnded, Some(run.id)).await?;
    }
    let lived = lease
        .map_or(Time::now(), |expires| expires.min(Time::now()))
        .since(started)
        .min(run.timeout);
    let mut ledger = budgets::store::lock(tx, run.company, run.payers()).await?;
    ledger.settle(
        budgets::rules::time(run.timeout),
        budgets::rules::time(lived),
    );
    budgets::store::save(tx, run.company, &ledger).await?;
    Ok(had_cards)
}
