//! What follows the end of a run: its issue is freed, and then it rests, is tried again, or goes to a person.

use std::time::Duration;

use paddock_api::{
    Result, Time,
    runs::{Need, StopReason},
};
use paddock_guard::Write;

use super::queue;
use crate::{
    issues::{
        self,
        graph::{self, By},
        rules::Issue,
        wakes::{self, Cause},
    },
    runs::rules::Run,
    watchdog,
};

const MAX_ATTEMPTS: u32 = 3;
const FIRST_BACK_OFF: Duration = Duration::from_secs(5);

enum Sequel {
    Nothing,
    Retry,
    /// As if it had not been tried.
    Resume,
    Person(Need),
}

fn sequel(run: &Run) -> Sequel {
    use StopReason::*;
    match run.stop_reason.unwrap_or_default() {
        Unspecified | Completed | NoVerdict | Superseded => Sequel::Nothing,
        Paused => Sequel::Resume,
        AgentFailed | DeadlineExceeded | ProcessLost | LaunchFailed | ResourceLimit
            if run.details.attempt < MAX_ATTEMPTS =>
        {
            Sequel::Retry
        }
        AgentFailed | DeadlineExceeded | ProcessLost | LaunchFailed | ResourceLimit => {
            Sequel::Person(Need::RunFailed)
        }
        StepLimit | TokenExhausted | ToolBudgetExceeded | CostExceeded => {
            Sequel::Person(Need::Budget)
        }
        AdmissionRefused => Sequel::Person(Need::AdmissionRefused),
        NoProgress => Sequel::Person(Need::NoProgress),
        Cancelled => Sequel::Person(Need::RunCancelled),
    }
}

fn back_off(run: &Run) -> Time {
    Time::now() + FIRST_BACK_OFF * 4_u32.pow(run.details.attempt - 1)
}

/// The caller holds the graph's lock. A run that someone started by hand is theirs to try again.
pub async fn follow<A>(tx: &mut Write<'_, A>, run: &Run) -> Result<()> {
    let mut issue = issues::store::lock(tx, run.issue).await?;
    let was_queued = queue::remove(tx, run.id).await?;
    if !run.takes_checkout() {
        return of_watchdog(tx, run, issue).await;
    }
    if !was_queued && issue.checkout != Some(run.id) {
        return Ok(());
    }
    // It has many ways to have itself run again: a child, a blocker, a card that expires, a crash. None gives a fresh budget.
    if run.started.is_some() && run.stamp().is_some() && issue.is_active() {
        issue.note_driving_run(run.id);
    }
    let waits = graph::waits(tx, issue.id).await?;
    let is_unfinished = (issue.release(run.id, waits) || was_queued) && issue.is_active();
    let now = Time::now();
    let sequel = if run.details.woken && is_unfinished {
        sequel(run)
    } else {
        Sequel::Nothing
    };
    match sequel {
        Sequel::Nothing if run.details.woken && issue.is_active() => {
            issue.rest_until = issue.details.pace.ran(now)
        }
        Sequel::Retry => issue.rest_until = issue.rest_until.max(back_off(run)),
        // If another run has the issue, what that one leaves will be looked at.
        Sequel::Person(need) if issue.checkout.is_none() => {
            graph::escalate(tx, &mut issue, need).await?
        }
        _ => {}
    }
    // Its wakes have not been dealt with, so they go on to the next run, unless a person said to stop.
    if !matches!(sequel, Sequel::Nothing | Sequel::Person(Need::RunCancelled)) {
        let next = queue::join(tx, &issue, run.agent, false, true).await?;
        wakes::hand_on(tx, run.id, next).await?;
        if !matches!(sequel, Sequel::Person(_)) {
            queue::inherit(tx, next, run, matches!(sequel, Sequel::Retry)).await?;
        }
    }
    graph::save(tx, &mut issue, By::System).await?;
    queue::drop_stale(tx, &issue).await
}

async fn of_watchdog<A>(tx: &mut Write<'_, A>, run: &Run, issue: Issue) -> Result<()> {
    watchdog::stir(tx, vec![issue.id]).await?;
    match sequel(run) {
        _ if !run.details.woken => Ok(()),
        Sequel::Nothing | Sequel::Person(Need::RunCancelled) => Ok(()),
        Sequel::Person(need) => watchdog::give_up(tx, issue, need, Cause::once(run.id.any())).await,
        again => {
            let next = queue::join(tx, &issue, run.agent, true, true).await?;
            wakes::hand_on(tx, run.id, next).await?;
            queue::put_off(tx, next, back_off(run)).await?;
            queue::inherit(tx, next, run, matches!(again, Sequel::Retry)).await
        }
    }
}
