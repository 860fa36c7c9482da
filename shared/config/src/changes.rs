//! Says who would gain or lose what.

use std::collections::BTreeSet;

use paddock_api::{Result, common::Preset, policy::Policy, reflect};
use prost::{Message, Name};
use prost_reflect::ReflectMessage;
use serde::Serialize;

use crate::{Current, current::Kind};

const STANDARD: &str = "standard trust, which reaches the whole company";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    Create,
    Update,
    Remove,
    Unchanged,
}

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
    /// `rights` spells out what one version of the thing allows.
    pub(crate) fn between<M: Message + Name>(
        kind: Kind,
        name: &str,
        (old, new): (Option<&M>, Option<&M>),
        rights: impl Fn(&M) -> BTreeSet<String>,
    ) -> Result<Self> {
        let had = old.map(&rights).unwrap_or_default();
        let has = new.map(&rights).unwrap_or_default();
        let mut fields = Vec::new();
        if let Some((old, new)) = old.zip(new) {
            let old = reflect::dynamic(old)?;
            let new = reflect::dynamic(new)?;
            let descriptor = old.descriptor();
            let differing = descriptor
                .fields()
                .filter(|field| old.get_field(field) != new.get_field(field));
            fields.extend(differing.map(|field| field.name().to_owned()));
        }
        // Standard trust covers every right that a boundary can give.
        let beyond = |these: &BTreeSet<String>, those: &BTreeSet<String>| {
            these
                .difference(those)
                .filter(|_| !those.contains(STANDARD))
                .cloned()
                .collect()
        };
        let verb = match (old, new) {
            (None, _) => Verb::Create,
            (_, None) => Verb::Remove,
            _ if fields.is_empty() => Verb::Unchanged,
            _ => Verb::Update,
        };
        Ok(Self {
            verb,
            kind,
            name: name.into(),
            gains: beyond(&has, &had),
            loses: beyond(&had, &has),
            fields,
        })
    }
}

/// The most that runs can have under `policy`, each right in words. Other sources can only narrow it.
pub fn rights(policy: &Option<Policy>, names: &Current) -> BTreeSet<String> {
    let policy = policy.clone().unwrap_or_default();
    if policy.boundary.is_none() && policy.preset() != Preset::LowTrustReview {
        return [STANDARD.to_owned()].into();
    }
    let boundary = policy.boundary.unwrap_or_default();
    let mut rights = BTreeSet::new();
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
    for (what, list) in lists {
        rights.extend(
            list.iter()
                .flat_map(|list| &list.items)
                .map(|item| format!("{what} `{}`", names.name(item))),
        );
    }
    rights
}
