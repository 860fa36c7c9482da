//! The lineage and policy that a new issue gets.

use paddock_api::{Error, Result, field, policy::RegisterIssueRequest};
use paddock_trust::{
    CompanyId, Containment, Identity, IssueId, Lineage, Policy, Reason, Standing,
    table::CreateIssue,
};

use super::policies;

const MAX_DEPTH: usize = 64;

/// An issue that is to be registered.
pub struct NewIssue {
    pub lineage: Lineage,
    pub policy: Policy,
    /// Whether a tainted run made the issue or one of its ancestors.
    pub tainted: bool,
    /// The digest of the request, which tells a retry from another request with the same id.
    pub request_digest: [u8; 32],
}

impl NewIssue {
    /// Places the issue that `creator` asks for below `parent`.
    pub fn lineage(
        request: &RegisterIssueRequest,
        action: &CreateIssue,
        creator: &Standing,
        company: CompanyId,
        parent: Option<&Lineage>,
    ) -> Result<Lineage> {
        let id = field::id("issue_id", &request.issue_id)?;
        let project = action.project_for(creator, parent);
        let mut lineage = Lineage::of_new(id, company, parent, project);
        lineage.creator = Some(creator.actor());
        if lineage.ancestors.len() >= MAX_DEPTH {
            return Err(Error::too_large("parent_id", MAX_DEPTH, "levels"));
        }
        Ok(lineage)
    }

    /// The policy that `issue` gets when `creator` makes `request`.
    pub fn policy(
        request: &RegisterIssueRequest,
        creator: &Standing,
        company: CompanyId,
        issue: IssueId,
    ) -> Result<Policy> {
        let mut policy = policies::parse_storable(company, request.policy.as_ref())?;
        let is_untrusted_bridge =
            matches!(&creator.identity, Identity::Bridge { scope, .. } if !scope.trusted);
        if is_untrusted_bridge && policy != Policy::default() {
            let message = "a task bridge that is not trusted attaches no policy";
            return Err(Error::new(Reason::ActionNotPermitted, message));
        }

        let must_be_own_root = request.contain || is_untrusted_bridge;
        if must_be_own_root || request.names_pull_request {
            let is_own_root = policies::contain_unless_scoped(&mut policy, issue);
            if must_be_own_root && !is_own_root {
                return Err(Error::invalid(
                    "policy",
                    "must state no scope when `contain` is set",
                ));
            }
        }
        Ok(policy)
    }
}

/// An issue's own policy, as it is stored.
pub struct IssuePolicy {
    pub policy: Policy,
    /// The boundary that the issue's creator had.
    pub inherited: Option<Containment>,
    pub version: i64,
}

#[cfg(test)]
mod tests {
    use paddock_trust::{Boundary, BridgeScope, Id, Resolution};

    use super::*;

    fn bridge(trusted: bool) -> Standing {
        let scope = BridgeScope {
            trusted,
            ..BridgeScope::default()
        };
        Standing {
            company: Some(Id::generate()),
            identity: Identity::Bridge {
                key: Id::generate(),
                scope,
            },
            resolution: Resolution::Standard,
        }
    }

    fn with_root(root: IssueId) -> RegisterIssueRequest {
        let policy = Policy {
            boundary: Some(Boundary {
                root: Some(root),
                ..Boundary::default()
            }),
            ..Policy::default()
        };
        RegisterIssueRequest {
            policy: Some((&policy).into()),
            ..RegisterIssueRequest::default()
        }
    }

    /// The root of the boundary that `issue` gets.
    fn root(
        request: &RegisterIssueRequest,
        creator: &Standing,
        issue: IssueId,
    ) -> Result<Option<IssueId>, Reason> {
        let policy = NewIssue::policy(request, creator, Id::generate(), issue);
        let policy = policy.map_err(|error| error.reason)?;
        Ok(policy.boundary.and_then(|boundary| boundary.root))
    }

    #[test]
    fn the_issues_of_an_untrusted_bridge_are_always_contained() {
        let issue = IssueId::generate();
        let plain = RegisterIssueRequest::default();
        assert_eq!(root(&plain, &bridge(true), issue), Ok(None));
        assert_eq!(root(&plain, &bridge(false), issue), Ok(Some(issue)));

        let refused = root(&with_root(Id::generate()), &bridge(false), issue);
        assert_eq!(refused, Err(Reason::ActionNotPermitted));
    }

    #[test]
    fn a_pull_request_keeps_a_stated_scope_and_contain_refuses_one() {
        let issue = IssueId::generate();
        let other = IssueId::generate();
        let mut request = with_root(other);
        request.names_pull_request = true;
        assert_eq!(root(&request, &bridge(true), issue), Ok(Some(other)));

        request.contain = true;
        let refused = root(&request, &bridge(true), issue);
        assert_eq!(refused, Err(Reason::InvalidArgument));

        request.contain = false;
        request.policy = None;
        assert_eq!(root(&request, &bridge(true), issue), Ok(Some(issue)));
    }
}
