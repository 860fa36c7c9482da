//! Which runs are a caller's to take.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, field,
    policy::{InjectableBinding, describe_agents_response::Agent},
    runs::StopReason,
    secrets::Binding,
};
use paddock_trust::{AgentId, CompanyId, Id, IssueId, Reason, RunId, Standing};

use super::runs::{Run, RunRef};

const DEFAULT_CONCURRENCY: u32 = 4;

/// The work that one dispatcher can take.
pub struct Offer<'a> {
    /// An adapter runs only its own agent. A runner has none.
    pub own_agent: Option<AgentId>,
    pub companies: BTreeSet<CompanyId>,
    pub repositories: &'a [String],
}

/// A queued run that could start now.
pub struct ReadyRun {
    pub run: RunId,
    pub company: CompanyId,
    pub agent: AgentId,
    /// A person queued it, with a workspace of their own.
    pub submitted: bool,
    pub contained: bool,
    pub repository: String,
    /// How many runs of its agent are running.
    pub running: u32,
}

impl Offer<'_> {
    /// Whether the caller can give `ready` a workspace. An adapter makes its own, and a runner
    /// needs the repository.
    pub fn has_workspace_for(&self, ready: &ReadyRun) -> bool {
        let needs_none = ready.repository.is_empty() || ready.repository == field::NO_REPOSITORY;
        self.own_agent.is_some()
            || ready.submitted
            || needs_none
            || self.repositories.contains(&ready.repository)
    }

    /// Whether this kind of caller can carry out `ready`, which is a run of `agent`.
    pub fn can_run(&self, ready: &ReadyRun, agent: &Agent) -> bool {
        let is_runner = self.own_agent.is_none();
        if ready.submitted {
            is_runner
        } else if is_runner {
            agent.startable
        } else {
            // An adapter has no sandbox, so it leaves contained work to a runner that can start it.
            !(agent.startable && ready.contained)
        }
    }
}

/// How many runs of `agent` may be running once `ready` has started.
pub fn concurrency_limit(ready: &ReadyRun, agent: &Agent) -> u32 {
    match agent.concurrency {
        0 if ready.submitted => u32::MAX,
        0 => DEFAULT_CONCURRENCY,
        limit => limit,
    }
}

/// How a run ends whose dispatched claim was refused for `reason`. With `None`, it goes on waiting.
pub fn ending_after_refusal(run: &Run, reason: Reason) -> Option<StopReason> {
    if run.has_started() || reason == Reason::AgentAtCapacity {
        return None;
    }
    if reason == Reason::BudgetExhausted {
        return Some(StopReason::CostExceeded);
    }
    // Whoever submitted it is waiting to hear.
    if run.has_ended() || !run.details.woken {
        return Some(StopReason::AdmissionRefused);
    }
    None
}

/// The companies whose work `caller` is given, when its request has `named` these.
pub fn served_companies(caller: &Standing, named: &[String]) -> Result<BTreeSet<CompanyId>> {
    let Some(scope) = caller.runner_scope() else {
        return Ok(caller.company.into_iter().collect());
    };
    let named = field::ids("company_ids", named)?;
    if let Some(company) = named.iter().find(|company| !scope.allows(**company)) {
        let message = format!("this runner's key is not for the company {company}");
        let next = "have the operator make one with \
            `paddock key create --service runner --company`";
        return Err(Error::new(Reason::NotFoundOrDenied, message).next(next));
    }
    Ok(scope.served(&named))
}

/// The run's issue, as the decision table is to see it. To a runner that does not serve the run's
/// company, it does not exist.
pub fn issue_as_seen_by(caller: &Standing, named_companies: &[String], run: &RunRef) -> IssueId {
    let Some(scope) = caller.runner_scope() else {
        return run.issue;
    };
    let named = named_companies
        .iter()
        .map(|company| CompanyId::target(company))
        .collect();
    if scope.served(&named).contains(&run.company) {
        run.issue
    } else {
        IssueId::NONEXISTENT
    }
}

/// The bindings that policy is offered for `run`, or with none, for a preview. A binding that was
/// made for one run is offered to no other.
pub fn injectable(bindings: Vec<Binding>, run: Option<RunId>) -> Vec<InjectableBinding> {
    let run_id = field::or_empty(run);
    let mut offered = Vec::new();
    for binding in bindings {
        if binding.run_id.is_empty() || binding.run_id == run_id {
            offered.push(InjectableBinding {
                id: binding.id,
                secret_id: binding.secret_id,
                owner: binding.owner,
                target_id: binding.target_id,
                env_name: binding.env_name,
            });
        }
    }
    offered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binding_for_one_run_is_offered_to_no_other_and_to_no_preview() {
        let run = RunId::generate();
        let bindings = vec![
            Binding::default(),
            Binding {
                run_id: run.to_string(),
                ..Binding::default()
            },
        ];
        assert_eq!(injectable(bindings.clone(), Some(run)).len(), 2);
        assert_eq!(
            injectable(bindings.clone(), Some(RunId::generate())).len(),
            1
        );
        assert_eq!(injectable(bindings, None).len(), 1);
    }

    #[test]
    fn an_adapter_leaves_contained_work_to_a_runner_that_can_start_it() {
        let ready = ReadyRun {
            run: Id::generate(),
            company: Id::generate(),
            agent: Id::generate(),
            submitted: false,
            contained: true,
            repository: String::new(),
            running: 0,
        };
        let adapter = Offer {
            own_agent: Some(ready.agent),
            companies: BTreeSet::new(),
            repositories: &[],
        };
        let mut agent = Agent::default();
        assert!(adapter.can_run(&ready, &agent));
        agent.startable = true;
        assert!(!adapter.can_run(&ready, &agent));
    }
}
