//! Ends runs. The token dies at policy first, and then one transaction ends the run and frees its issue.

use paddock_api::{
    Channel, Result, Time,
    policy::EndGrantRequest,
    runs::{ArtifactKind, FinishRunRequest, StopReason},
};
use paddock_guard::{Call, Permit, Stamped};
use paddock_trust::{AnyId, Id, table::EndRun};

use super::{
    rules::Run,
    store::{self, Facts},
};
use crate::{RunsRoom, issues, quarantine::store::Author};

const CANCEL_RUN: &str = "/paddock.runs.v1.RunService/CancelRun";

/// The holder's `report` is kept even when the run has been ended for it.
pub async fn end<A>(
    onward: &Channel,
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
    onward.grants().end_grant(grant).await?;

    let mut tx = permit.write().await?;
    let mut run = store::lock(&mut tx, facts.id).await?;
    if let Some(report) = report.filter(|_| !run.reported) {
        (run.reported, run.exit_code, run.lists.refusals) = (true, report.exit_code, report.refusals);
        if let Some(stamp) = run.stamp() {
            let author = Author {
                company: run.company,
                issue: run.issue,
                promote_to: run.promote_to.unwrap_or(run.issue),
            };
            author
                .keep(
                    &mut tx,
                    AnyId::generate(),
                    ArtifactKind::Patch,
                    &Stamped::from_run(stamp, report.patch),
                )
                .await?;
        }
    }
    run.end(reason, Time::now());
    store::save(&mut tx, &run).await?;

    let mut issue = issues::store::lock(&mut tx, run.issue).await?;
    if issue.checkout == Some(run.id) {
        issue.release(run.id);
        issues::store::save(&mut tx, &mut issue).await?;
    }
    tx.commit().await?;
    Ok(run)
}

impl RunsRoom {
    /// Ends the runs whose lease has lapsed. Any number of replicas may do this at once.
    pub async fn sweep(&self) -> Result<()> {
        for id in store::lapsed(&mut self.guard.facts()).await? {
            let (call, facts) = (
                Call::background(CANCEL_RUN, &self.token)?,
                store::facts(&mut self.guard.facts(), id).await?,
            );
            let permit = self.guard.check(&call, EndRun { issue: facts.issue, agent: facts.agent }).await?;
            let run = store::get(&permit, id).await?;
            // A renewal may have got in since the list was read.
            let Some(lapsed) = run.lease_expires.filter(|expires| *expires <= Time::now()) else { continue };
            let reason =
                if run.is_overdue(lapsed) { StopReason::DeadlineExceeded } else { StopReason::ProcessLost };
            end(&call.forward(&self.onward), &permit, facts, Some(reason), None).await?;
        }
        Ok(())
    }
}
