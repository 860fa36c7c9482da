//! Queues a run, with what it takes over from its parent or from the attempt before it.

use paddock_api::{Error, Result, common::RunKind, field, runs::CreateRunRequest};
use paddock_guard::Permit;
use paddock_trust::{Reason, table::OpenRun};

use super::{
    rules::{DEFAULT_TIMEOUT, Run},
    store,
};
use crate::budgets;

const MAX_ATTEMPTS: u32 = 10;
pub const MAX_GENERATIONS: usize = 32;

pub async fn queued(permit: &Permit<OpenRun>, request: &CreateRunRequest) -> Result<Run> {
    field::variables("env", &request.env)?;
    let issue = permit.target()?;
    let mut run = Run {
        retry_of: field::optional_id("retry_of_run_id", &request.retry_of_run_id)?,
        kind: field::choice("kind", request.kind)?.unwrap_or(RunKind::Task),
        tainted: request.tainted,
        timeout: field::duration("timeout", request.timeout, paddock_api::bounds::TIMEOUTS)?
            .unwrap_or(DEFAULT_TIMEOUT),
        ..Run::queued(
            issue.company,
            (issue.issue, issue.project),
            permit.action().agent,
            permit.actor(),
        )
    };
    run.details.env = request.env.clone();
    run.details.limits = request.limits;

    match (
        run.retry_of,
        field::optional_id("parent_run_id", &request.parent_run_id)?,
    ) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid(
                "parent_run_id",
                "is taken from the run that is retried",
            ));
        }
        (Some(earlier), None) => {
            let earlier = store::find(permit, earlier)
                .await?
                .filter(|earlier| (earlier.agent, earlier.issue) == (run.agent, run.issue));
            let earlier =
                earlier.ok_or_else(|| Error::not_found("run of that agent on that issue"))?;
            if !earlier.has_ended() {
                return Err(earlier.illegal_move().next("cancel it first"));
            }
            if earlier.details.attempt >= MAX_ATTEMPTS {
                return Err(Error::too_large(
                    "retry_of_run_id",
                    MAX_ATTEMPTS as usize,
                    "attempts",
                ));
            }
            run.kind = earlier.kind;
            run.details.attempt = earlier.details.attempt + 1;
            run.details.limits = run.details.limits.or(earlier.details.limits);
            run.details.parents.clone_from(&earlier.details.parents);
            run.inherit(&earlier);
        }
        (None, Some(parent)) => {
            // An agent key draws only on its own agent's runs.
            let is_usable = |parent: &Run| {
                issue.is_under(parent.issue)
                    && permit
                        .standing()
                        .agent()
                        .is_none_or(|own| own == parent.agent)
            };
            let parent = store::find(permit, parent)
                .await?
                .filter(is_usable)
                .ok_or_else(|| Error::not_found("run on that issue or above it"))?;
            if parent.started.is_none() {
                return Err(Error::new(
                    Reason::IllegalTransition,
                    "the parent run has not started",
                ));
            }
            field::count(
                "parent_run_id",
                parent.details.parents.len() + 1,
                MAX_GENERATIONS,
            )?;
            run.details.parents =
                [vec![parent.id.to_string()], parent.details.parents.clone()].concat();
            if let Some(deadline) = parent.deadline().filter(|_| !parent.has_ended()) {
                run.details.limits = budgets::rules::lower(
                    run.details.limits,
                    Some(budgets::rules::within(deadline.since(run.created))),
                );
            }
            run.inherit(&parent);
        }
        (None, None) => {}
    }
    Ok(run)
}
