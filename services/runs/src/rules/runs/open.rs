//! A run that a caller queues, and what it takes over from its parent or from an earlier attempt.

use paddock_api::{
    Error, Result, Time, bounds::TIMEOUTS, common::RunKind, field, runs::CreateRunRequest,
};
use paddock_trust::{AgentId, Lineage, Reason, RunId, Standing};

use super::run::{DEFAULT_TIMEOUT, Run};
use crate::rules::{budgets::amounts, issues::IssueScope};

/// The most attempts that callers may ask for.
const MAX_ATTEMPTS: u32 = 10;
/// The most runs that one run may draw on, since each of its steps locks all their accounts.
pub const MAX_GENERATIONS: usize = 32;

/// The run that a new one takes over from.
#[derive(Clone, Copy)]
pub enum Predecessor {
    EarlierAttempt(RunId),
    Parent(RunId),
}

/// A request for a run, after its fields have been checked.
pub struct NewRun {
    pub run: Run,
    pub predecessor: Option<Predecessor>,
}

impl NewRun {
    pub fn parse(
        request: &CreateRunRequest,
        issue: &Lineage,
        agent: AgentId,
        caller: &Standing,
        now: Time,
    ) -> Result<Self> {
        field::variables("env", &request.env)?;
        let earlier = field::optional_id("retry_of_run_id", &request.retry_of_run_id)?;

        let scope = IssueScope {
            company: issue.company,
            project: issue.project,
            issue: issue.issue,
        };
        let mut run = Run::queued(scope, agent, caller.actor(), now);
        run.kind = field::choice("kind", request.kind)?.unwrap_or(RunKind::Task);
        run.timeout =
            field::duration("timeout", request.timeout, TIMEOUTS)?.unwrap_or(DEFAULT_TIMEOUT);
        run.tainted = request.tainted;
        run.details.env = request.env.clone();
        run.details.limits = request.limits;

        let parent = field::optional_id("parent_run_id", &request.parent_run_id)?;
        let predecessor = match (earlier, parent) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid(
                    "parent_run_id",
                    "is taken from the run that is retried",
                ));
            }
            (Some(earlier), None) => Some(Predecessor::EarlierAttempt(earlier)),
            (None, Some(parent)) => Some(Predecessor::Parent(parent)),
            (None, None) => None,
        };
        Ok(Self { run, predecessor })
    }
}

/// Makes `run` the attempt after `earlier`, which is `None` if the company has no such run.
pub fn continue_attempt(run: &mut Run, earlier: Option<Run>) -> Result<()> {
    let earlier = earlier
        .filter(|earlier| earlier.agent == run.agent && earlier.issue == run.issue)
        .ok_or_else(|| Error::not_found("run of that agent on that issue"))?;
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
    run.become_retry_of(&earlier);
    run.kind = earlier.kind;
    run.details.limits = run.details.limits.or(earlier.details.limits);
    run.details.parents = earlier.details.parents;
    Ok(())
}

/// Makes `run` a child of `parent`, which is `None` if the company has no such run.
pub fn draw_on_parent(
    run: &mut Run,
    parent: Option<Run>,
    issue: &Lineage,
    caller: &Standing,
) -> Result<()> {
    let parent = parent
        .filter(|parent| issue.is_under(parent.issue))
        // An agent key draws only on its own agent's runs.
        .filter(|parent| caller.agent().is_none_or(|own| own == parent.agent))
        .ok_or_else(|| Error::not_found("run on that issue or above it"))?;
    let Some(deadline) = parent.deadline() else {
        return Err(Error::new(
            Reason::IllegalTransition,
            "the parent run has not started",
        ));
    };
    field::count(
        "parent_run_id",
        parent.details.parents.len() + 1,
        MAX_GENERATIONS,
    )?;

    run.details.parents = vec![parent.id.to_string()];
    run.details
        .parents
        .extend_from_slice(&parent.details.parents);
    if !parent.has_ended() {
        let time_left = amounts::time_limit(deadline.since(run.created));
        run.details.limits = amounts::lower(run.details.limits, Some(time_left));
    }
    run.inherit(&parent);
    Ok(())
}
