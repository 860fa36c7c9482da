//! Folds ranked policy sources into one resolution.
//!
//! Scopes are never merged. Each stays a clause that the target must satisfy, and grants only
//! intersect, so a lower source has no way to widen what a higher one allows.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{
    AgentId, AnyId, BindingId, CompanyId, IssueId, Lineage, Policy, Preset, Reason, Refusal, Scope,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Rank {
    Agent,
    Project,
    Issue,
    Run,
}

/// The agent, project, issue or run whose policy said something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub rank: Rank,
    pub id: Option<AnyId>,
}

impl Source {
    pub fn new(rank: Rank, id: AnyId) -> Self {
        Self { rank, id: Some(id) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.rank)?;
        self.id.map_or(Ok(()), |id| write!(f, " {id}"))
    }
}

/// One input to [`resolve`].
#[derive(Clone, Copy, Debug)]
pub enum Layer<'a> {
    Document {
        source: Source,
        owner: CompanyId,
        policy: &'a Policy,
    },
    /// An earlier resolution that still binds: a run's snapshot, or the boundary of an issue's
    /// creator.
    Resolved(&'a Containment),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clause {
    pub source: Source,
    pub scope: Scope,
}

/// What a contained identity may reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Containment {
    /// The highest-ranked containing source, which is the ceiling for grants.
    pub ceiling: Source,
    /// An issue is inside when every clause admits it.
    pub clauses: Vec<Clause>,
    pub agents: BTreeSet<AgentId>,
    pub bindings: BTreeSet<BindingId>,
    pub tool_classes: BTreeSet<String>,
    /// The highest-ranked source that names one decides.
    pub promotion_target: Option<IssueId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Denial {
    pub reason: Reason,
    /// No single source is at fault for a missing scope.
    pub source: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution {
    Standard,
    Contained(Containment),
    Denied(Denial),
}

/// Resolves `layers`, which come highest rank first.
pub fn resolve(company: CompanyId, layers: &[Layer<'_>]) -> Resolution {
    if let Some(source) = foreign_source(company, layers) {
        return Resolution::Denied(Denial {
            reason: Reason::CrossCompanyBoundary,
            source: Some(source),
        });
    }
    let mut resolved: Option<Containment> = None;
    for layer in layers {
        match *layer {
            Layer::Document { source, policy, .. } if policy.contains() => {
                resolved
                    .get_or_insert_with(|| Containment::ceiling(source, policy))
                    .narrow(source, policy);
            }
            Layer::Document { .. } => {}
            Layer::Resolved(earlier) => resolved
                .get_or_insert_with(|| earlier.clone())
                .intersect(earlier),
        }
    }
    match resolved {
        None => Resolution::Standard,
        Some(containment) if containment.has_scope() => Resolution::Contained(containment),
        Some(_) => Resolution::Denied(Denial {
            reason: Reason::MissingLowTrustBoundaryScope,
            source: None,
        }),
    }
}

/// A source that another company owns is reported before a boundary that names another company.
fn foreign_source(company: CompanyId, layers: &[Layer<'_>]) -> Option<Source> {
    let documents = || {
        layers.iter().filter_map(|layer| match *layer {
            Layer::Document {
                source,
                owner,
                policy,
            } => Some((source, owner, policy)),
            Layer::Resolved(_) => None,
        })
    };
    let names_another = |policy: &Policy| {
        policy
            .boundary
            .as_ref()
            .and_then(|b| b.company)
            .is_some_and(|c| c != company)
    };
    documents()
        .find(|&(_, owner, _)| owner != company)
        .or_else(|| documents().find(|(_, _, policy)| names_another(policy)))
        .map(|(source, ..)| source)
}

impl Containment {
    fn ceiling(source: Source, policy: &Policy) -> Self {
        let stated = policy.boundary.clone().unwrap_or_default();
        Self {
            ceiling: source,
            clauses: Vec::new(),
            agents: stated.agents.unwrap_or_default(),
            bindings: stated.bindings.unwrap_or_default(),
            tool_classes: stated.tool_classes.unwrap_or_default(),
            promotion_target: None,
        }
    }

    fn narrow(&mut self, source: Source, policy: &Policy) {
        let Some(boundary) = &policy.boundary else {
            return;
        };
        if let Some(scope) = boundary.scope() {
            self.require(Clause { source, scope });
        }
        keep_only(&mut self.agents, boundary.agents.as_ref());
        keep_only(&mut self.bindings, boundary.bindings.as_ref());
        keep_only(&mut self.tool_classes, boundary.tool_classes.as_ref());
        self.promotion_target = self.promotion_target.or(boundary.promotion_target);
    }

    fn intersect(&mut self, other: &Self) {
        other
            .clauses
            .iter()
            .cloned()
            .for_each(|clause| self.require(clause));
        keep_only(&mut self.agents, Some(&other.agents));
        keep_only(&mut self.bindings, Some(&other.bindings));
        keep_only(&mut self.tool_classes, Some(&other.tool_classes));
        self.promotion_target = self.promotion_target.or(other.promotion_target);
    }

    /// A scope that is already required is skipped, or snapshots would double at each generation.
    fn require(&mut self, clause: Clause) {
        if self.clauses.iter().all(|known| known.scope != clause.scope) {
            self.clauses.push(clause);
        }
    }

    fn has_scope(&self) -> bool {
        let rootless = || {
            self.clauses
                .iter()
                .map(|clause| &clause.scope)
                .filter(|scope| scope.root.is_none())
        };
        !self.clauses.is_empty()
            && !rootless().any(Scope::is_empty)
            && share_an_id(
                rootless()
                    .filter(|scope| scope.issues.is_empty())
                    .map(|scope| &scope.projects),
            )
            && share_an_id(
                rootless()
                    .filter(|scope| scope.projects.is_empty())
                    .map(|scope| &scope.issues),
            )
    }

    /// The source of the first clause that keeps `target` out. The company is checked apart.
    pub fn excluded_by(&self, target: &Lineage) -> Option<Source> {
        self.clauses
            .iter()
            .find(|clause| !clause.scope.admits(target))
            .map(|clause| clause.source)
    }
}

fn keep_only<T: Ord>(granted: &mut BTreeSet<T>, stated: Option<&BTreeSet<T>>) {
    if let Some(stated) = stated {
        granted.retain(|item| stated.contains(item));
    }
}

fn share_an_id<'a, T: Ord + 'a>(mut sets: impl Iterator<Item = &'a BTreeSet<T>> + Clone) -> bool {
    sets.next().is_none_or(|first| {
        first
            .iter()
            .any(|id| sets.clone().all(|set| set.contains(id)))
    })
}

impl Resolution {
    /// Whether an identity of `company` with this resolution has `target` inside its boundary.
    pub fn is_inside(&self, company: CompanyId, target: &Lineage) -> bool {
        target.company == company
            && match self {
                Self::Standard => true,
                Self::Contained(containment) => containment.excluded_by(target).is_none(),
                Self::Denied(_) => false,
            }
    }

    pub fn containment(&self) -> Option<&Containment> {
        match self {
            Self::Contained(containment) => Some(containment),
            Self::Standard | Self::Denied(_) => None,
        }
    }

    pub fn preset(&self) -> Option<Preset> {
        match self {
            Self::Standard => Some(Preset::Standard),
            Self::Contained(_) => Some(Preset::LowTrustReview),
            Self::Denied(_) => None,
        }
    }
}

impl Denial {
    pub fn refusal(self) -> Refusal {
        let (rule, next) = match self.reason {
            Reason::MissingLowTrustBoundaryScope => (
                "the policy asks for containment and leaves no scope",
                "give a source `rootIssueId`, `projectIds` or `issueIds` that the other sources \
                 share",
            ),
            Reason::CrossCompanyBoundary => (
                "a policy source belongs to another company",
                "remove or correct its `companyId`",
            ),
            _ => (
                "a policy document is malformed",
                "have an admin correct the document",
            ),
        };
        Refusal::new(self.reason, rule, next).by(self.source)
    }
}
