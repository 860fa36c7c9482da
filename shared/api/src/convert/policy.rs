//! Policies and resolutions.

use std::collections::BTreeSet;

use paddock_trust::{
    Boundary, Clause, Containment, Denial, Id, Policy, Reason, Resolution, Scope, Source,
};

use crate::{
    Error, Result, common,
    field::{self, or_empty, strings},
    policy::{self as pb, resolution::Kind},
};

const MAX_TOOL_CLASS: usize = 128;

/// Reads a policy that someone wants to store. Leaving it out says nothing, as an empty one does.
pub fn read_policy(policy: Option<&pb::Policy>) -> Result<Policy> {
    let Some(policy) = policy else {
        return Ok(Policy::default());
    };
    let preset = field::choice::<common::Preset>("policy.preset", policy.preset)
        .map_err(|error| Error::new(Reason::UnsupportedTrustPreset, &error.message))?;
    let boundary = policy
        .boundary
        .as_ref()
        .map(read_boundary)
        .transpose()
        .map_err(|error| match error.reason {
            Reason::InvalidArgument => {
                Error::new(Reason::InvalidAuthorizationPolicy, &error.message)
            }
            _ => error,
        })?;
    Ok(Policy {
        preset: preset.and_then(common::Preset::known),
        boundary,
    })
}

fn read_boundary(boundary: &pb::Boundary) -> Result<Boundary> {
    fn ids<T: Id>(name: &str, list: &Option<pb::List>) -> Result<Option<BTreeSet<T>>> {
        list.as_ref()
            .map(|list| field::ids(name, &list.items))
            .transpose()
    }
    let tool_classes = |list: &pb::List| {
        const NAME: &str = "allowed_tool_classes";
        field::count(NAME, list.items.len(), field::MAX_LIST)?;
        let class = |text| {
            Boundary::tool_class(field::text(NAME, text, MAX_TOOL_CLASS)?)
                .ok_or(Error::invalid(NAME, "has a blank item"))
        };
        list.items.iter().map(String::as_str).map(class).collect()
    };
    Ok(Boundary {
        company: field::optional_id("company_id", &boundary.company_id)?,
        projects: ids("project_ids", &boundary.project_ids)?,
        root: field::optional_id("root_issue_id", &boundary.root_issue_id)?,
        issues: ids("issue_ids", &boundary.issue_ids)?,
        agents: ids("allowed_agent_ids", &boundary.allowed_agent_ids)?,
        bindings: ids(
            "allowed_secret_binding_ids",
            &boundary.allowed_secret_binding_ids,
        )?,
        tool_classes: boundary
            .allowed_tool_classes
            .as_ref()
            .map(tool_classes)
            .transpose()?,
        promotion_target: field::optional_id("promotion_issue_id", &boundary.promotion_issue_id)?,
    })
}

impl From<&Policy> for pb::Policy {
    fn from(policy: &Policy) -> Self {
        fn list<T: ToString>(items: &Option<BTreeSet<T>>) -> Option<pb::List> {
            items.as_ref().map(|items| pb::List {
                items: strings(items),
            })
        }
        Self {
            preset: policy
                .preset
                .map(common::Preset::from)
                .unwrap_or_default()
                .into(),
            boundary: policy.boundary.as_ref().map(|boundary| pb::Boundary {
                company_id: or_empty(boundary.company),
                project_ids: list(&boundary.projects),
                root_issue_id: or_empty(boundary.root),
                issue_ids: list(&boundary.issues),
                allowed_agent_ids: list(&boundary.agents),
                allowed_secret_binding_ids: list(&boundary.bindings),
                allowed_tool_classes: list(&boundary.tool_classes),
                promotion_issue_id: or_empty(boundary.promotion_target),
            }),
        }
    }
}

impl From<Source> for pb::Source {
    fn from(source: Source) -> Self {
        Self {
            rank: pb::Rank::from(source.rank).into(),
            id: or_empty(source.id),
        }
    }
}

impl TryFrom<pb::Source> for Source {
    type Error = Error;

    fn try_from(source: pb::Source) -> Result<Self> {
        Ok(Self {
            rank: field::required("rank", source.rank().known())?,
            id: field::optional_id("id", &source.id)?,
        })
    }
}

impl From<&Containment> for pb::Containment {
    fn from(containment: &Containment) -> Self {
        let clause = |clause: &Clause| pb::Clause {
            source: Some(clause.source.into()),
            project_ids: strings(&clause.scope.projects),
            root_issue_id: or_empty(clause.scope.root),
            issue_ids: strings(&clause.scope.issues),
        };
        Self {
            ceiling: Some(containment.ceiling.into()),
            clauses: containment.clauses.iter().map(clause).collect(),
            agent_ids: strings(&containment.agents),
            secret_binding_ids: strings(&containment.bindings),
            tool_classes: strings(&containment.tool_classes),
            promotion_issue_id: or_empty(containment.promotion_target),
        }
    }
}

impl TryFrom<pb::Containment> for Containment {
    type Error = Error;

    fn try_from(containment: pb::Containment) -> Result<Self> {
        let clause = |clause: pb::Clause| {
            let scope = Scope {
                projects: field::ids("project_ids", &clause.project_ids)?,
                root: field::optional_id("root_issue_id", &clause.root_issue_id)?,
                issues: field::ids("issue_ids", &clause.issue_ids)?,
            };
            Ok(Clause {
                source: field::required("source", clause.source)?.try_into()?,
                scope,
            })
        };
        // With no clause, every issue would be inside.
        field::required("clauses", containment.clauses.first())?;
        Ok(Self {
            ceiling: field::required("ceiling", containment.ceiling)?.try_into()?,
            clauses: containment
                .clauses
                .into_iter()
                .map(clause)
                .collect::<Result<_>>()?,
            agents: field::ids("agent_ids", &containment.agent_ids)?,
            bindings: field::ids("secret_binding_ids", &containment.secret_binding_ids)?,
            tool_classes: containment.tool_classes.into_iter().collect(),
            promotion_target: field::optional_id(
                "promotion_issue_id",
                &containment.promotion_issue_id,
            )?,
        })
    }
}

impl From<&Resolution> for pb::Resolution {
    fn from(resolution: &Resolution) -> Self {
        let kind = match resolution {
            Resolution::Standard => Kind::Standard(pb::Standard {}),
            Resolution::Contained(containment) => Kind::Contained(containment.into()),
            Resolution::Denied(denial) => Kind::Denied(pb::Denial {
                reason: denial.reason.to_string(),
                source: denial.source.map(Into::into),
            }),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<pb::Resolution> for Resolution {
    type Error = Error;

    fn try_from(resolution: pb::Resolution) -> Result<Self> {
        Ok(match field::required("resolution", resolution.kind)? {
            Kind::Standard(_) => Self::Standard,
            Kind::Contained(containment) => Self::Contained(containment.try_into()?),
            Kind::Denied(denial) => Self::Denied(Denial {
                reason: denial
                    .reason
                    .parse()
                    .unwrap_or(Reason::InvalidAuthorizationPolicy),
                source: denial.source.map(Source::try_from).transpose()?,
            }),
        })
    }
}
