//! What a model request may ask for.
//!
//! A provider will also search, fetch URLs, run code, call MCP servers and keep files. Each of
//! those is a way out of the sandbox, or has a cost that cannot be bounded beforehand. Providers
//! keep adding more, so only what the [`table`] lists is passed on. A company can declare a name
//! that the table does not have, and a runner's operator can allow any.

mod filter;
mod table;
pub mod walk;

use std::{
    collections::HashMap,
    fmt::{self, Display},
    sync::LazyLock,
};

use paddock_api::Error;
use paddock_trust::Reason;

pub use self::{filter::FeatureFilter, table::TABLE};
use super::endpoint::Format;

/// The part of a request in which a name stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Header,
    /// A top-level field of a request in one format.
    Field(Format),
    /// A field of Converse's `additionalModelRequestFields`.
    ModelField,
    /// The value of a `type`, at any depth.
    Type,
    /// A tool of Gemini's or of Converse's. Those have no `type`, and are named by their only key.
    Tool,
    /// A key at any depth. One that the table does not list is passed on.
    Key,
    /// The value of the key with this name, at any depth.
    Setting(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Pass,
    /// The request is sent without it.
    Remove,
    Refuse,
}

/// One row of the table.
pub struct Feature {
    pub place: Place,
    pub treatment: Treatment,
    /// Separated by spaces. At the end of a name, `DATE` stands for digits and `*` for anything.
    pub names: &'static str,
    /// Why they are treated so. A refusal quotes it.
    pub reason: &'static str,
}

/// Something in a request that the table does not let through.
#[derive(Debug, PartialEq, Eq)]
pub struct Objection {
    /// What kind of thing it is, such as "field".
    pub kind: &'static str,
    /// The name by which it can be allowed.
    pub name: String,
    /// Why it is refused. It is `None` for a name that the table does not have.
    pub reason: Option<&'static str>,
}

impl Feature {
    /// Finds the row for `name`. An exact name comes first, and then the first pattern that fits.
    pub fn find(place: Place, name: &str) -> Option<&'static Self> {
        static BY_PLACE: LazyLock<HashMap<Place, Index>> = LazyLock::new(build_indexes);
        let index = BY_PLACE.get(&place)?;
        if let Some(feature) = index.exact.get(name) {
            return Some(feature);
        }
        let mut patterns = index.patterns.iter();
        let found = patterns.find(|pattern| pattern.fits(name))?;
        Some(found.feature)
    }

    pub fn has_treatment(place: Place, name: &str, treatment: Treatment) -> bool {
        Self::find(place, name).is_some_and(|feature| feature.treatment == treatment)
    }
}

/// The rows for one place.
#[derive(Default)]
struct Index {
    exact: HashMap<String, &'static Feature>,
    patterns: Vec<Pattern>,
}

struct Pattern {
    text: &'static str,
    feature: &'static Feature,
}

impl Pattern {
    fn fits(&self, name: &str) -> bool {
        match self.text.strip_suffix("DATE") {
            Some(prefix) => name
                .strip_prefix(prefix)
                .is_some_and(|date| date.parse::<u32>().is_ok()),
            None => name.starts_with(self.text.trim_end_matches('*')),
        }
    }
}

fn build_indexes() -> HashMap<Place, Index> {
    let mut by_place = HashMap::<Place, Index>::new();
    for feature in TABLE {
        let index = by_place.entry(feature.place).or_default();
        for text in feature.names.split_whitespace() {
            if text.ends_with('*') || text.ends_with("DATE") {
                index.patterns.push(Pattern { text, feature });
            } else {
                index.exact.insert(feature.place.spelling(text), feature);
            }
        }
    }
    by_place
}

impl Place {
    /// Returns `name` as it is looked up in this place.
    fn spelling(self, name: &str) -> String {
        match self {
            Self::Key | Self::Tool => walk::normalize_key(name),
            _ => name.to_owned(),
        }
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Header => "header",
            Self::Field(_) | Self::ModelField | Self::Key => "field",
            Self::Type => "type",
            Self::Tool => "tool",
            Self::Setting(name) => name,
        }
    }
}

impl Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header => write!(formatter, "Headers"),
            Self::Field(format) => write!(formatter, "Top-level fields: {format:?}"),
            Self::ModelField => write!(formatter, "Converse's `additionalModelRequestFields`"),
            Self::Type => write!(formatter, "Values of `type`"),
            Self::Tool => write!(formatter, "Tools of Gemini and Converse"),
            Self::Key => write!(formatter, "Keys at any depth"),
            Self::Setting(name) => write!(formatter, "Values of `{name}`"),
        }
    }
}

impl Objection {
    /// Builds the refusal, which says why, or else how to allow the feature.
    pub fn refusal(&self) -> Error {
        let explanation = self.reason.unwrap_or(
            "it is unknown; if it is harmless, add it to `modelFeatures` in an apply file, or pass \
             --allow-feature",
        );
        let Self { kind, name, .. } = self;
        let message = format!("the {kind} `{name:.128}` is not passed on: {explanation}");
        Error::new(Reason::ProviderFeatureDenied, message)
    }
}

/// Builds the refusal of something that nobody can allow.
pub fn denied(what: impl Display) -> Error {
    let message = format!("{what} is not passed on to a provider");
    Error::new(Reason::ProviderFeatureDenied, message)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_name_has_two_rows() {
        let mut seen = HashSet::new();
        for feature in TABLE {
            for name in feature.names.split_whitespace() {
                let spelling = feature.place.spelling(name);
                assert!(seen.insert((feature.place, spelling)), "{name}");
            }
        }
    }

    #[test]
    fn a_hosted_tool_is_refused_in_every_version_and_its_results_pass() {
        let treatment = |name| Feature::find(Place::Type, name).map(|row| row.treatment);
        assert_eq!(treatment("web_search_20990101"), Some(Treatment::Refuse));
        assert_eq!(treatment("web_search_tool_result"), Some(Treatment::Pass));
        assert_eq!(treatment("bash_20990101"), Some(Treatment::Pass));
        assert_eq!(treatment("bash_remote"), None);
    }
}
