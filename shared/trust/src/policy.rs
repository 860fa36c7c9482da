//! A policy document once it is known to be well formed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::{AgentId, BindingId, CompanyId, IssueId, ProjectId, Scope};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr, Serialize, Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Standard,
    LowTrustReview,
}

/// What one source says about trust. The default says nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub preset: Option<Preset>,
    pub boundary: Option<Boundary>,
}

/// An omitted list differs from an empty one: it inherits, where the empty one admits nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Boundary {
    pub company: Option<CompanyId>,
    pub projects: Option<BTreeSet<ProjectId>>,
    pub root: Option<IssueId>,
    pub issues: Option<BTreeSet<IssueId>>,
    pub agents: Option<BTreeSet<AgentId>>,
    pub bindings: Option<BTreeSet<BindingId>>,
    pub tool_classes: Option<BTreeSet<String>>,
    pub promotion_target: Option<IssueId>,
}

impl Policy {
    /// Whether this source asks for containment.
    pub fn contains(&self) -> bool {
        self.boundary.is_some() || self.preset == Some(Preset::LowTrustReview)
    }
}

impl Boundary {
    /// The scope that this boundary states, if it states one.
    pub fn scope(&self) -> Option<Scope> {
        (self.projects.is_some() || self.root.is_some() || self.issues.is_some()).then(|| Scope {
            projects: self.projects.clone().unwrap_or_default(),
            root: self.root,
            issues: self.issues.clone().unwrap_or_default(),
        })
    }

    /// A tool class as it is compared: trimmed, and never blank.
    pub fn tool_class(text: &str) -> Option<String> {
        Some(text.trim())
            .filter(|class| !class.is_empty())
            .map(str::to_owned)
    }
}
