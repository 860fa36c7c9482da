//! Checks a step against the manifests of its agent's skills, which say what it may act on.

use std::path::{Path, PathBuf};

use paddock_api::{
    field,
    policy::{Effect, ManifestRule, Risk, Skill, Tool, ToolAction},
    runs::{Place, Ruling},
};
use paddock_trust::Reason;
use serde_json::Value;
use wildmatch::WildMatchPattern;

use super::{
    proposal::Proposal,
    rulings::{confirm, deny},
};

/// A manifest's pattern. `?` is an ordinary character in it, as it is in a URL.
type Pattern = WildMatchPattern<'*', '\0'>;

/// One thing that a step acts on, such as a file, a URL or a mail address.
struct Entity {
    name: String,
    /// For a file on the host, its whole path. Rules for the host's files cannot know where a
    /// server was started, so that counts too.
    host_path: Option<String>,
    /// It has a `..` segment. A pattern cannot see where that leads.
    climbs: bool,
}

/// What one skill says about an entity. Of two, the greater is the stricter.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SkillRuling<'a> {
    effect: Effect,
    skill: &'a str,
}

/// The manifests' objection to a step, if they have one.
pub fn check(proposal: &Proposal, tool: &Tool, skills: &[Skill]) -> Option<Ruling> {
    let mut applicable: Vec<_> = skills
        .iter()
        .filter(|skill| !skill.manifest.is_empty())
        .collect();
    if let Some(name) = field::given(&proposal.asked.skill) {
        let Some(named) = skills.iter().find(|skill| skill.name == name) else {
            return Some(deny(
                Reason::ManifestDenied,
                "",
                "that is not one of your skills",
            ));
        };
        // Naming a skill that has no manifest must not lift the others'.
        if !named.manifest.is_empty() {
            applicable = vec![named];
        }
    }
    if applicable.is_empty() {
        return None;
    }

    let mut held = None;
    for name in entity_names(proposal, tool) {
        let entity = Entity::new(name, proposal, tool);
        let Some(SkillRuling { effect, skill }) = strictest_ruling(&entity, tool, &applicable)
        else {
            let message = "no skill of yours permits that action on that entity";
            return Some(deny(Reason::ManifestDenied, "", message));
        };
        match effect {
            Effect::Deny => {
                let message = "your skill's manifest denies that action on that entity";
                return Some(deny(Reason::ManifestDenied, skill, message));
            }
            Effect::Confirm => {
                held = Some(confirm(skill, "the skill's manifest asks for a person"))
            }
            _ => {}
        }
    }
    held
}

fn strictest_ruling<'a>(
    entity: &Entity,
    tool: &Tool,
    skills: &[&'a Skill],
) -> Option<SkillRuling<'a>> {
    let mut strictest = None;
    for skill in skills {
        let is_risky = skill.risk() == Risk::High && tool.action() != ToolAction::Read;
        let at_least = if is_risky {
            Effect::Confirm
        } else {
            Effect::Allow
        };
        for rule in &skill.manifest {
            if rule.action == tool.action && entity.is_covered_by(rule) {
                let ruling = SkillRuling {
                    effect: rule.effect().max(at_least),
                    skill: &skill.name,
                };
                strictest = strictest.max(Some(ruling));
            }
        }
    }
    strictest
}

impl Entity {
    fn new(name: String, proposal: &Proposal, tool: &Tool) -> Self {
        let mut host_path = None;
        if proposal.asked.on_host && !tool.path_argument.is_empty() {
            let whole = Path::new(&proposal.place.workspace).join(&name);
            host_path = Some(whole.to_string_lossy().into_owned());
        }
        let climbs = name.split(['/', '\\']).any(|segment| segment == "..");
        Self {
            name,
            host_path,
            climbs,
        }
    }

    fn is_covered_by(&self, rule: &ManifestRule) -> bool {
        if self.climbs {
            // It could be anything, so every denial covers it, and only `*` itself permits it.
            return rule.effect() == Effect::Deny || rule.entity == "*";
        }
        let pattern = match rule.effect() {
            Effect::Deny | Effect::Confirm => Pattern::new_case_insensitive(&rule.entity),
            _ => Pattern::new(&rule.entity),
        };
        pattern.matches(&self.name)
            || self
                .host_path
                .as_ref()
                .is_some_and(|path| pattern.matches(path))
    }
}

/// What the step acts on. If it names nothing, that is the empty entity, which only `*` matches.
fn entity_names(proposal: &Proposal, tool: &Tool) -> Vec<String> {
    let mut names = Vec::new();
    for argument in &tool.entity_arguments {
        let values = match proposal.argument(argument) {
            Value::Null => continue,
            Value::Array(items) => items,
            value => vec![value],
        };
        for value in values {
            let text = match value {
                Value::String(text) => text,
                other => other.to_string(),
            };
            if !tool.path_argument.is_empty() {
                names.push(file_name(&text, &proposal.place));
            } else if tool.shell_argument.is_empty() {
                names.extend(split_addresses(text));
            } else {
                names.push(text);
            }
        }
    }
    if names.is_empty() {
        names.push(String::new());
    }
    names
}

/// The one name that a file has, which is relative to the workspace if the file is in it.
fn file_name(path: &str, place: &Place) -> String {
    let whole: PathBuf = Path::new(&place.cwd).join(path).components().collect();
    let name = whole.strip_prefix(&place.workspace).unwrap_or(&whole);
    name.to_string_lossy().into_owned()
}

/// Several mail addresses in one text are several entities, or `*@example.com` would permit all
/// that come before its own.
fn split_addresses(text: String) -> Vec<String> {
    if text.matches('@').count() < 2 {
        return vec![text];
    }
    text.split(|c: char| matches!(c, ',' | ';') || c.is_whitespace())
        .filter(|address| !address.is_empty())
        .map(str::to_owned)
        .collect()
}
