//! Looks up what the decision table needs to know of a run, and makes the checks that depend on who
//! is calling.

use paddock_api::Result;
use paddock_guard::{Call, Guard, Permit};
use paddock_trust::{
    RunId,
    table::{ClaimRun, EndRun},
};

use crate::{
    rules::{dispatch::issue_as_seen_by, runs::RunRef},
    store,
};

/// Looks a run up before the check. Nothing of it may go into a response without a permit.
pub async fn look_up(guard: &Guard, id: RunId) -> Result<RunRef> {
    let found = store::runs::find_ref(&mut guard.reader_before_check(), id).await?;
    Ok(found.unwrap_or(RunRef::nonexistent(id)))
}

/// Checks a claim. A runner may claim only the runs of the companies that it serves.
pub async fn check_claim(
    guard: &Guard,
    call: &Call,
    run: &RunRef,
    named_companies: &[String],
) -> Result<Permit<ClaimRun>> {
    let caller = guard.identify(call, Some(run.issue)).await?;
    let is_runner = caller.standing().runner_scope().is_some();
    let issue = issue_as_seen_by(caller.standing(), named_companies, run);
    match caller.check(ClaimRun {
        issue,
        agent: run.agent,
    }) {
        Err(error) if is_runner => {
            Err(error.next("check the id, and that this runner serves the run's company"))
        }
        checked => checked,
    }
}

/// Checks a cancellation. A runner may end the runs that it holds, and those of the companies that
/// it serves when it names none.
pub async fn check_end(guard: &Guard, call: &Call, run: &RunRef) -> Result<Permit<EndRun>> {
    let caller = guard.identify(call, Some(run.issue)).await?;
    let is_holder = run.holder == Some(caller.standing().actor());
    let issue = if is_holder {
        run.issue
    } else {
        issue_as_seen_by(caller.standing(), &[], run)
    };
    caller.check(EndRun {
        issue,
        agent: run.agent,
    })
}
