//! Which policies may be stored, and how the stored ones resolve to an agent's trust on an issue.

use paddock_api::{Error, Result, convert, policy as pb};
use paddock_trust::{
    Boundary, CompanyId, Containment, Denial, IssueId, Layer, Policy, Preset, Reason, Resolution,
    Source,
};

/// Parses a policy, and refuses one that no other source could ever make resolve.
pub fn parse_storable(company: CompanyId, policy: Option<&pb::Policy>) -> Result<Policy> {
    let policy = convert::read_policy(policy)?;
    if let Some(boundary) = &policy.boundary {
        if boundary.company.is_some_and(|named| named != company) {
            return Err(denied(Reason::CrossCompanyBoundary));
        }
        if boundary.scope().is_some_and(|scope| scope.is_empty()) {
            return Err(denied(Reason::MissingLowTrustBoundaryScope));
        }
    }
    Ok(policy)
}

fn denied(reason: Reason) -> Error {
    let denial = Denial {
        reason,
        source: None,
    };
    denial.refusal().into()
}

/// Makes `issue` the root of its own boundary, unless `policy` states a scope already. Returns
/// whether it changed the policy.
pub fn contain_unless_scoped(policy: &mut Policy, issue: IssueId) -> bool {
    let boundary = policy.boundary.get_or_insert_with(Boundary::default);
    if boundary.scope().is_some() {
        return false;
    }
    boundary.root = Some(issue);
    policy.preset = Some(Preset::LowTrustReview);
    true
}

/// The policy of one agent, project or issue.
pub struct SourcePolicy {
    pub source: Source,
    /// The company that owns the source.
    pub owner: CompanyId,
    pub policy: Policy,
    /// For an issue, the boundary that its creator had.
    pub inherited: Option<Containment>,
}

/// Resolves `sources`, which are in order of rank from the highest, within all of `snapshots`.
pub fn resolve(
    company: CompanyId,
    sources: &[SourcePolicy],
    snapshots: &[Containment],
) -> Resolution {
    let mut layers = Vec::new();
    for stored in sources {
        // What an issue inherited from its creator outranks the policy that the creator attached.
        if let Some(inherited) = &stored.inherited {
            layers.push(Layer::Resolved(inherited));
        }
        layers.push(Layer::Document {
            source: stored.source,
            owner: stored.owner,
            policy: &stored.policy,
        });
    }
    layers.extend(snapshots.iter().map(Layer::Resolved));
    paddock_trust::resolve(company, &layers)
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    #[test]
    fn containing_an_issue_leaves_a_stated_scope_alone() {
        let issue = IssueId::generate();
        let mut policy = Policy::default();
        assert!(contain_unless_scoped(&mut policy, issue));
        assert_eq!(policy.preset, Some(Preset::LowTrustReview));

        assert!(!contain_unless_scoped(&mut policy, IssueId::generate()));
        assert_eq!(policy.boundary.unwrap().root, Some(issue));
    }

    #[test]
    fn a_boundary_in_another_company_is_not_stored() {
        let company = CompanyId::generate();
        let policy = pb::Policy::from(&Policy {
            boundary: Some(Boundary {
                company: Some(company),
                ..Boundary::default()
            }),
            ..Policy::default()
        });
        assert!(parse_storable(company, Some(&policy)).is_ok());
        let refusal = parse_storable(CompanyId::generate(), Some(&policy)).unwrap_err();
        assert_eq!(refusal.reason, Reason::CrossCompanyBoundary);
    }
}
