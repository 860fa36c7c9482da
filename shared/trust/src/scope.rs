//! Where an issue sits, and the sets of issues that a boundary can name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Actor, CompanyId, IssueId, ProjectId};

/// The facts about an issue that never change.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Lineage {
    #[serde(rename = "issue_id")]
    pub issue: IssueId,
    #[serde(rename = "company_id")]
    pub company: CompanyId,
    #[serde(rename = "project_id", default)]
    pub project: Option<ProjectId>,
    /// The parent first, the root last.
    #[serde(rename = "ancestor_ids", default)]
    pub ancestors: Vec<IssueId>,
    #[serde(skip)]
    pub creator: Option<Actor>,
}

impl Lineage {
    pub fn parent(&self) -> Option<IssueId> {
        self.ancestors.first().copied()
    }

    /// Whether this is `root` or one of its descendants.
    pub fn is_under(&self, root: IssueId) -> bool {
        self.issue == root || self.ancestors.contains(&root)
    }

    /// The lineage of a new issue. It is in its parent's project unless another is named.
    pub fn of_new(
        issue: IssueId,
        company: CompanyId,
        parent: Option<&Self>,
        project: Option<ProjectId>,
    ) -> Self {
        let ancestors = parent
            .into_iter()
            .flat_map(|p| [p.issue].into_iter().chain(p.ancestors.clone()));
        let project = project.or(parent.and_then(|p| p.project));
        Self {
            issue,
            company,
            project,
            ancestors: ancestors.collect(),
            creator: None,
        }
    }
}

/// The union of some projects, one subtree and some single issues.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    pub projects: BTreeSet<ProjectId>,
    pub root: Option<IssueId>,
    /// Their children do not follow.
    pub issues: BTreeSet<IssueId>,
}

impl Scope {
    pub fn admits(&self, target: &Lineage) -> bool {
        target
            .project
            .is_some_and(|project| self.projects.contains(&project))
            || self.issues.contains(&target.issue)
            || self.root.is_some_and(|root| target.is_under(root))
    }

    pub fn is_empty(&self) -> bool {
        self.projects.is_empty() && self.root.is_none() && self.issues.is_empty()
    }
}
