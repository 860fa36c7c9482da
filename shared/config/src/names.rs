//! Maps the names in a file to the ids that the API uses, and back.

use std::collections::BTreeMap;

use paddock_trust::{AnyId, Id};

use crate::{FileError, error::most_similar, located::Located};

/// The kinds of things that a file declares or refers to. Each kind has its own set of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, serde::Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Project,
    Environment,
    Skill,
    Agent,
    Binding,
    Secret,
    Tool,
    Guardrail,
    Price,
    ModelFeature,
    Budget,
}

/// The names and ids of one company's things: those that exist, and those that a file declares.
#[derive(Default)]
pub struct Names {
    pub(crate) company_id: String,
    ids: BTreeMap<(Kind, String), String>,
    names_by_id: BTreeMap<String, String>,
}

impl Names {
    pub(crate) fn insert(&mut self, kind: Kind, name: &str, id: &str) {
        self.ids.insert((kind, name.to_owned()), id.to_owned());
        self.names_by_id.insert(id.to_owned(), name.to_owned());
    }

    /// Gives an id to a name that the file declares.
    ///
    /// A thing that exists keeps its id. A new one gets `given_id`, or else an id that is derived
    /// from its name, so that an interrupted apply and its rerun choose the same one.
    pub(crate) fn declare(
        &mut self,
        kind: Kind,
        name: &Located,
        given_id: Option<&Located>,
    ) -> Result<(), FileError> {
        let given_id = given_id.map(parse_id).transpose()?;
        let id = match (self.find(kind, name.text()), given_id) {
            (Some(existing), Some(given)) if existing != given => {
                return Err(name.error(format!(
                    "{kind} `{}` has the id {existing}, and an id never changes",
                    name.text()
                )));
            }
            (Some(existing), _) => existing.to_owned(),
            (None, Some(given)) => given,
            (None, None) => self.derive_id(kind, name.text()),
        };
        self.insert(kind, name.text(), &id);
        Ok(())
    }

    pub(crate) fn find(&self, kind: Kind, name: &str) -> Option<&str> {
        let id = self.ids.get(&(kind, name.to_owned()))?;
        Some(id)
    }

    /// Returns the id for a reference in a file, which may be a name or an id.
    pub(crate) fn resolve(&self, kind: Kind, reference: &Located) -> Result<String, FileError> {
        self.resolve_at(kind, reference.text(), reference.line())
    }

    /// Like [`Self::resolve`], for a reference whose line is known separately.
    pub(crate) fn resolve_at(
        &self,
        kind: Kind,
        reference: &str,
        line: u64,
    ) -> Result<String, FileError> {
        if let Ok(id) = reference.parse::<AnyId>() {
            return Ok(id.to_string());
        }
        if let Some(id) = self.find(kind, reference) {
            return Ok(id.to_owned());
        }
        let hint = self.hint_for_unknown(kind, reference);
        let problem = format!("there is no {kind} `{reference}`{hint}");
        Err(FileError::new(line, problem))
    }

    /// Returns the name for an id, or the id itself if it has no name.
    pub(crate) fn name_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.names_by_id.get(id).map_or(id, String::as_str)
    }

    fn derive_id(&self, kind: Kind, name: &str) -> String {
        let digest = paddock_keys::digest(&[
            self.company_id.as_bytes(),
            kind.to_string().as_bytes(),
            name.as_bytes(),
        ]);
        AnyId::derived(paddock_keys::array(&digest)).to_string()
    }

    fn hint_for_unknown(&self, kind: Kind, name: &str) -> String {
        if kind == Kind::Secret {
            return format!("; store it first with `paddock secret create {name}`");
        }
        let same_kind = self
            .ids
            .keys()
            .filter(|(other_kind, _)| *other_kind == kind)
            .map(|(_, other_name)| other_name.as_str());
        match most_similar(name, same_kind) {
            Some(similar) => format!("; the nearest is `{similar}`"),
            None => String::new(),
        }
    }
}

/// Checks an id, and returns it in its usual spelling.
fn parse_id(id: &Located) -> Result<String, FileError> {
    match id.text().parse::<AnyId>() {
        Ok(parsed) => Ok(parsed.to_string()),
        Err(error) => Err(id.error(error)),
    }
}
