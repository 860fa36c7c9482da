//! Which policies may be stored.

use paddock_api::{Error, Result, convert, policy as pb};
use paddock_trust::{
    Boundary, CompanyId, Denial, Identity, IssueId, Policy, Preset, Reason, Standing,
};

/// Reads a policy, and refuses one that no other source could ever make resolve.
pub fn storable(company: CompanyId, policy: Option<&pb::Policy>) -> Result<Policy> {
    let policy = convert::read_policy(policy)?;
    let reason = match &policy.boundary {
        Some(boundary) if boundary.company.is_some_and(|named| named != company) => {
            Reason::CrossCompanyBoundary
        }
        Some(boundary) if boundary.scope().is_some_and(|scope| scope.is_empty()) => {
            Reason::MissingLowTrustBoundaryScope
        }
        _ => return Ok(policy),
    };
    Err(Denial {
        reason,
        source: None,
    }
    .refusal()
    .into())
}

/// The policy that a new issue gets when `creator` asks for `policy`.
pub fn for_new_issue(
    creator: &Standing,
    issue: IssueId,
    mut policy: Policy,
    mut contain: bool,
) -> Result<Policy> {
    if matches!(&creator.identity, Identity::Bridge { scope, .. } if !scope.trusted) {
        if policy != Policy::default() {
            return Err(Error::new(
                Reason::ActionNotPermitted,
                "a task bridge that is not trusted attaches no policy",
            ));
        }
        contain = true;
    }
    if contain && !contain_unless_scoped(&mut policy, issue) {
        return Err(Error::invalid(
            "policy",
            "must state no scope when `contain` is set",
        ));
    }
    Ok(policy)
}

/// Makes `issue` the root of its own boundary, unless `policy` states a scope already. Returns whether it changed.
pub fn contain_unless_scoped(policy: &mut Policy, issue: IssueId) -> bool {
    let boundary = policy.boundary.get_or_insert_with(Boundary::default);
    if boundary.scope().is_some() {
        return false;
    }
    boundary.root = Some(issue);
    policy.preset = Some(Preset::LowTrustReview);
    true
}
