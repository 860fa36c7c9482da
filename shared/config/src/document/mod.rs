//! A policy document inside a file. It may use names where the API takes ids.

mod node;
mod schema;

use paddock_api::policy::Policy;
use paddock_trust::{DocumentError, parse_document};
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use self::node::Node;
use crate::{FileError, Kind, Names};

const AUTHORIZATION_KEY: &str = "authorizationPolicy";
const BOUNDARY_KEY: &str = "trustBoundary";
/// The lists in a boundary whose items may be names, each with the kind of thing that it names.
const NAMED_LISTS: [(&str, Kind); 3] = [
    ("projectIds", Kind::Project),
    ("allowedAgentIds", Kind::Agent),
    ("allowedSecretBindingIds", Kind::Binding),
];

/// A policy document that has been read but not checked. It keeps the line of each of its parts.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Document(Spanned<Node>);

/// A policy document that has been checked.
#[derive(Default)]
pub struct ParsedPolicy {
    pub policy: Policy,
    /// The keys that belong to other settings, and that Paddock does not act on.
    pub ignored_keys: Vec<String>,
}

impl Document {
    /// Replaces the document's names with ids, and checks it.
    pub fn parse(&self, names: &Names) -> Result<ParsedPolicy, FileError> {
        let mut json = self.0.value.to_json();
        self.replace_names(&mut json, names)?;
        let parsed = parse_document(&json).map_err(|error| self.explain(&error))?;
        for key in &parsed.ignored {
            self.check_ignored_key(&json, key)?;
        }
        Ok(ParsedPolicy {
            policy: Policy::from(&parsed.policy),
            ignored_keys: parsed.ignored,
        })
    }

    fn replace_names(&self, json: &mut Value, names: &Names) -> Result<(), FileError> {
        for (list, kind) in NAMED_LISTS {
            let pointer = format!("/{AUTHORIZATION_KEY}/{BOUNDARY_KEY}/{list}");
            let Some(Value::Array(items)) = json.pointer_mut(&pointer) else {
                continue;
            };
            for (index, item) in items.iter_mut().enumerate() {
                if let Value::String(name) = item {
                    let path = [AUTHORIZATION_KEY, BOUNDARY_KEY, list, &index.to_string()];
                    *name = names.resolve_at(kind, name, self.line_of(&path))?;
                }
            }
        }
        Ok(())
    }

    fn explain(&self, error: &DocumentError) -> FileError {
        let line = self.line_of(&error.path);
        let is_unknown_key = !error.known.is_empty();
        let mut explained = match error.path.last() {
            None => FileError::new(line, format!("a policy {error}")),
            Some(_) if !is_unknown_key => FileError::new(line, error),
            Some(key) if key == BOUNDARY_KEY => FileError::new(
                line,
                "`trustBoundary` belongs directly under `authorizationPolicy`",
            ),
            Some(key) => FileError::unknown_key(line, key, error.known),
        };
        explained.problem += &format!(" ({})", error.reason);
        explained
    }

    /// Refuses an ignored key that mentions the low-trust preset.
    ///
    /// Its author meant to contain an agent, and ignoring the key would leave the agent trusted.
    fn check_ignored_key(&self, json: &Value, key: &str) -> Result<(), FileError> {
        let path = match key.strip_prefix("authorizationPolicy.") {
            Some(inner_key) => vec![AUTHORIZATION_KEY, inner_key],
            None => vec![key],
        };
        let mut value = json;
        for step in &path {
            value = &value[step];
        }
        if !value.to_string().contains("\"low_trust_review\"") {
            return Ok(());
        }
        let problem = format!(
            "`{key}` names the low-trust preset and is no policy key; \
             use `trustPreset` or `authorizationPolicy.trustBoundary`"
        );
        Err(FileError::new(self.line_of(&path), problem))
    }

    /// Returns the line of the last key in `path` that the document has.
    fn line_of(&self, path: &[impl AsRef<str>]) -> u64 {
        let mut line = self.0.referenced.line();
        let mut node = &self.0.value;
        for key in path {
            let Some(child) = node.child(key.as_ref()) else {
                break;
            };
            line = child.line;
            node = &child.node;
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<ParsedPolicy, FileError> {
        let documents: Vec<Document> = crate::read(text).unwrap();
        documents[0].parse(&Names::default())
    }

    #[test]
    fn an_unknown_name_is_reported_on_its_own_line() {
        let text = "\
authorizationPolicy:
  trustBoundary:
    mode: low_trust_review
    projectIds:
      - 01900000-0000-7000-8000-000000000001
      - site
";
        let error = parse(text).err().unwrap();
        assert_eq!(error.to_string(), "line 6: there is no project `site`");
    }

    #[test]
    fn the_keys_of_other_settings_are_ignored() {
        let parsed = parse("canCreateAgents: true\n").unwrap();
        assert_eq!(parsed.ignored_keys, ["canCreateAgents"]);
    }

    #[test]
    fn a_key_that_was_meant_to_contain_is_not_ignored() {
        let text = "canCreateAgents: true\nlevel: low_trust_review\n";
        let error = parse(text).err().unwrap();
        assert_eq!(error.line, 2);
        let problem = error.problem;
        assert!(problem.contains("names the low-trust preset"), "{problem}");
    }
}
