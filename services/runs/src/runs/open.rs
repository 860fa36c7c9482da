//! Queues a run, with what it takes over from its parent or from the attempt before it.

use paddock_api::{
    Error, Result, Time,
    common::RunKind,
    field,
    runs::{CreateRunRequest, RunStatus},
};
use paddock_guard::Permit;
use paddock_trust::{Id, Reason, RunId, table::OpenRun};

use super::{
    rules::{DEFAULT_LEASE, DEFAULT_TIMEOUT, Details, Run, TIMEOUTS},
    store,
};
use crate::budgets;

const MAX_ATTEMPTS: u32 = 10;
const MAX_GENERATIONS: usize = 32;

pub async fn queued(permit: &Permit<OpenRun>, request: &CreateRunRequest) -> Result<Run> {
    field::variables("env", &request.env)?;
    let issue = permit.target()?;
    let mut run = Run {
        id: RunId::generate(),
        company: issue.company,
        agent: permit.action().agent,
        issue: issue.issue,
        project: issue.project,
        retry_of: field::optional_id("retry_of_run_id", &request.retry_of_run_id)?,
        creator: permit.actor(),
        kind: field::choice("kind", request.kind)?.unwrap_or(RunKind::Task),
        status: RunStatus::Queued,
        stop_reason: None,
        preset: None,
        tainted: request.tainted,
        exit_code: None,
        verdict: None,
        details: Details {
            env: request.env.clone(),
            limits: request.limits,
            attempt: 1,
            ..Details::default()
        },
        holder: None,
        reported: false,
        promote_to: None,
        timeout: field::duration("timeout", request.timeout, TIMEOUTS)?.unwrap_or(DEFAULT_TIMEOUT),
        lease: DEFAULT_LEASE,
        created: Time::now(),
        started: None,
        lease_expires: None,
        ended: None,
    };

    match (run.retry_of, field::optional_id("parent_run_id", &request.parent_run_id)?) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid("parent_run_id", "is taken from the run that is retried"));
        }
        (Some(earlier), None) => {
            let earlier = store::find(permit, earlier)
                .await?
                .filter(|earlier| (earlier.agent, earlier.issue) == (run.agent, run.issue));
            let earlier = earlier.ok_or_else(|| Error::not_found("run of that agent on that issue"))?;
            if !earlier.has_ended() {
                return Err(earlier.illegal_move().next("cancel it first"));
            }
            if earlier.details.attempt >= MAX_ATTEMPTS {
                return Err(Error::too_large("retry_of_run_id", MAX_ATTEMPTS as usize, "attempts"));
            }
            (run.kind, run.details.attempt) = (earlier.kind, earlier.details.attempt + 1);
            run.details.limits = run.details.limits.or(earlier.details.limits);
            run.details.parents.clone_from(&earlier.details.parents);
            inherit(&mut run, earlier);
        }
        (None, Some(parent)) => {
            // An agent key draws only on its own agent's runs.
            let is_usable = |parent: &Run| {
                issue.is_under(parent.issue)
                    && permit.standing().agent().is_none_or(|own| own == parent.agent)
            };
            let parent = store::find(permit, parent)
                .await?
                .filter(is_usable)
                .ok_or_else(|| Error::not_found("run on that issue or above it"))?;
            if parent.started.is_none() {
                return Err(Error::new(Reason::IllegalTransition, "the parent run has not started"));
            }
            field::count("parent_run_id", parent.details.parents.len() + 1, MAX_GENERATIONS)?;
            run.details.parents = [vec![parent.id.to_string()], parent.details.parents.clone()].concat();
            if let Some(deadline) = parent.deadline().filter(|_| !parent.has_ended()) {
                run.details.limits = budgets::rules::lower(
                    run.details.limits,
                    Some(budgets::rules::within(deadline.since(run.created))),
                );
            }
            inherit(&mut run, parent);
        }
        (None, None) => {}
    }
    Ok(run)
}

fn inherit(run: &mut Run, from: Run) {
    run.tainted |= from.tainted;
    run.details.forebears = [vec![from.id.to_string()], from.details.forebears].concat();
}
