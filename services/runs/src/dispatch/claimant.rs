//! Which runs are a caller's to take: a runner's are those of the companies that it serves.

use std::collections::BTreeSet;

use paddock_api::{Error, Result, field};
use paddock_guard::{Call, Permit};
use paddock_trust::{
    CompanyId, Id, IssueId, Reason, Standing,
    table::{ClaimRun, EndRun},
};

use crate::{RunsServer, runs::store::Facts};

/// The companies whose work `caller` is given, when its request has `named` these.
pub fn served(caller: &Standing, named: &[String]) -> Result<BTreeSet<CompanyId>> {
    let Some(scope) = caller.runner_scope() else {
        return Ok(caller.company.into_iter().collect());
    };
    let named = field::ids("company_ids", named)?;
    if let Some(company) = named.iter().find(|company| !scope.allows(**company)) {
        return Err(Error::new(
            Reason::NotFoundOrDenied,
            format!("this runner's key is not for the company {company}"),
        )
        .next("have the operator make one with `paddock key create --service runner --company`"));
    }
    Ok(scope.served(&named))
}

/// The run's issue, as a decision is to see it. To a runner that does not serve its company, it does not exist.
fn issue_for(caller: &Standing, named: &[String], facts: &Facts) -> IssueId {
    let named = named
        .iter()
        .map(|company| CompanyId::target(company))
        .collect();
    let is_served = caller
        .runner_scope()
        .is_none_or(|scope| scope.served(&named).contains(&facts.company));
    if is_served {
        facts.issue
    } else {
        IssueId::UNKNOWN
    }
}

impl RunsServer {
    pub(crate) async fn check_claim(
        &self,
        call: &Call,
        facts: &Facts,
        named: &[String],
    ) -> Result<Permit<ClaimRun>> {
        let caller = self.guard.identify(call, Some(facts.issue)).await?;
        let is_runner = caller.standing().runner_scope().is_some();
        let issue = issue_for(caller.standing(), named, facts);
        caller
            .check(ClaimRun {
                issue,
                agent: facts.agent,
            })
            .map_err(|error| {
                if is_runner {
                    error.next("check the id, and that this runner serves the run's company")
                } else {
                    error
                }
            })
    }

    /// A runner may end the runs that it holds, and those of the companies that it serves when it names none.
    pub(crate) async fn check_end(&self, call: &Call, facts: &Facts) -> Result<Permit<EndRun>> {
        let caller = self.guard.identify(call, Some(facts.issue)).await?;
        let is_holder = facts.holder == Some(caller.standing().actor());
        let issue = if is_holder {
            facts.issue
        } else {
            issue_for(caller.standing(), &[], facts)
        };
        caller.check(EndRun {
            issue,
            agent: facts.agent,
        })
    }
}
