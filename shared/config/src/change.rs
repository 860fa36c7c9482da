//! Describes each change of a plan in words: who would gain or lose what.

use std::{collections::BTreeSet, time::Duration};

use paddock_api::{
    Result,
    common::Preset,
    money,
    policy::{ModelFeature, Policy},
    reflect,
    runs::{Budget, Limits},
    secrets::{Binding, Mode},
};
use prost::{Message, Name};
use prost_reflect::ReflectMessage;
use serde::Serialize;

use crate::{Kind, Names};

/// What something allows, as one phrase for each right.
pub(crate) type Rights = BTreeSet<String>;

const STANDARD_TRUST: &str = "standard trust, which reaches the whole company";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    Create,
    Update,
    Remove,
    Unchanged,
}

/// What a plan does to one thing.
#[derive(Debug, Serialize)]
pub struct Change {
    pub verb: Verb,
    pub kind: Kind,
    pub name: String,
    pub gains: Vec<String>,
    pub loses: Vec<String>,
    /// The fields that differ. Their values are not shown, since one could be a credential.
    pub fields: Vec<String>,
}

impl Change {
    /// Compares two versions of a thing. `rights_of` says what one version allows.
    pub(crate) fn between<M: Message + Name>(
        kind: Kind,
        name: &str,
        old: Option<&M>,
        new: &M,
        rights_of: impl Fn(&M) -> Rights,
    ) -> Result<Self> {
        let old_rights = old.map(&rights_of).unwrap_or_default();
        let new_rights = rights_of(new);
        let fields = match old {
            Some(old) => differing_fields(old, new)?,
            None => Vec::new(),
        };
        let verb = match old {
            None => Verb::Create,
            Some(_) if fields.is_empty() => Verb::Unchanged,
            Some(_) => Verb::Update,
        };
        Ok(Self {
            verb,
            kind,
            name: name.into(),
            gains: not_covered(&new_rights, &old_rights),
            loses: not_covered(&old_rights, &new_rights),
            fields,
        })
    }

    pub(crate) fn removal(kind: Kind, name: &str, rights: Rights) -> Self {
        Self {
            verb: Verb::Remove,
            kind,
            name: name.into(),
            gains: Vec::new(),
            loses: rights.into_iter().collect(),
            fields: Vec::new(),
        }
    }
}

fn differing_fields<M: Message + Name>(old: &M, new: &M) -> Result<Vec<String>> {
    let old = reflect::dynamic(old)?;
    let new = reflect::dynamic(new)?;
    let mut names = Vec::new();
    for field in old.descriptor().fields() {
        if old.get_field(&field) != new.get_field(&field) {
            names.push(field.name().to_owned());
        }
    }
    Ok(names)
}

/// Returns the `rights` that `others` do not include.
fn not_covered(rights: &Rights, others: &Rights) -> Vec<String> {
    // Standard trust includes every right that a boundary can give.
    if others.contains(STANDARD_TRUST) {
        return Vec::new();
    }
    rights.difference(others).cloned().collect()
}

/// Returns the most that a run can have under `policy`. Other policies can only narrow it.
pub(crate) fn describe_policy(policy: &Option<Policy>, names: &Names) -> Rights {
    let policy = policy.clone().unwrap_or_default();
    if policy.boundary.is_none() && policy.preset() != Preset::LowTrustReview {
        return Rights::from([STANDARD_TRUST.to_owned()]);
    }
    let boundary = policy.boundary.unwrap_or_default();
    let mut rights = Rights::new();
    if !boundary.root_issue_id.is_empty() {
        rights.insert(format!("the subtree of issue {}", boundary.root_issue_id));
    } else if boundary.project_ids.is_none() && boundary.issue_ids.is_none() {
        rights.insert("the issues that other policy sources put in scope".into());
    }
    let lists = [
        ("the issues of project", boundary.project_ids),
        ("issue", boundary.issue_ids),
        ("agent", boundary.allowed_agent_ids),
        ("binding", boundary.allowed_secret_binding_ids),
        ("tool class", boundary.allowed_tool_classes),
    ];
    for (label, list) in lists {
        for item in list.unwrap_or_default().items {
            rights.insert(format!("{label} `{}`", names.name_of(&item)));
        }
    }
    rights
}

/// Says what a binding lets its target do.
pub(crate) fn describe_binding(binding: &Binding, names: &Names) -> Rights {
    let how = match (binding.mode(), &binding.route) {
        (Mode::Injected, _) => format!("as ${}", binding.env_name),
        (_, Some(route)) => {
            let methods = route.methods.join(",");
            let paths = route.paths.join(",");
            format!("brokered for {methods} {} {paths}", route.host)
        }
        _ => "on demand".into(),
    };
    let version = match binding.version {
        0 => String::new(),
        pinned => format!(" version {pinned}"),
    };
    let secret = names.name_of(&binding.secret_id);
    let target_kind = binding.owner();
    let target = names.name_of(&binding.target_id);
    let right = format!("secret `{secret}`{version} for {target_kind} `{target}`, {how}");
    Rights::from([right])
}

pub(crate) fn describe_model_feature(feature: &ModelFeature) -> Rights {
    Rights::from([format!(
        "`{}` in the model requests of every run",
        feature.name
    )])
}

/// Returns a phrase for each of a budget's limits.
pub fn describe_budget(budget: &Budget) -> BTreeSet<String> {
    let periods = [
        ("in all", budget.lifetime),
        ("a month", budget.monthly),
        ("a run", budget.per_run),
    ];
    let mut phrases = BTreeSet::new();
    for (period, limits) in periods {
        for amount in describe_amounts(limits.unwrap_or_default()) {
            phrases.insert(format!("a limit of {amount} {period}"));
        }
    }
    phrases
}

fn describe_amounts(limits: Limits) -> Vec<String> {
    let mut amounts = Vec::new();
    if let Some(steps) = limits.steps {
        amounts.push(format!("{steps} steps"));
    }
    if let Some(tokens) = limits.tokens {
        amounts.push(format!("{tokens} tokens"));
    }
    if let Some(cost) = limits.tool_cost {
        amounts.push(format!("{cost} of tool cost"));
    }
    if let Some(micros) = limits.money_micros {
        amounts.push(format!("{} of money", money::show(micros)));
    }
    if let Some(millis) = limits.time_millis {
        amounts.push(humantime::format_duration(Duration::from_millis(millis)).to_string());
    }
    amounts
}
