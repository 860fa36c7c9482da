//! Reads the headers that a client would add to each of its requests. The gateway drops those that
//! come from the sandbox, so they become fixed headers of the run's route.

use std::collections::BTreeMap;

use anyhow::Result;
use paddock_api::secrets::{Header, ModelApi};
use paddock_trust::is_sensitive;

use super::variables::Variables;

/// Where headers come from.
enum Source {
    /// The first of `variables` that is set holds the value of `header`.
    One {
        header: &'static str,
        variables: &'static [&'static str],
    },
    /// The variable has a `Name: value` on each line.
    Lines(&'static str),
    /// The variable has entries of the form `Name: value`, with commas between them.
    Commas(&'static str),
}

const ANTHROPIC_WORKSPACE: Source = Source::One {
    header: "anthropic-workspace-id",
    variables: &["ANTHROPIC_WORKSPACE_ID"],
};
const OPENAI_ORGANIZATION: Source = Source::One {
    header: "openai-organization",
    variables: &["OPENAI_ORG_ID", "OPENAI_ORGANIZATION"],
};
const OPENAI_PROJECT: Source = Source::One {
    header: "openai-project",
    variables: &["OPENAI_PROJECT_ID", "OPENAI_PROJECT"],
};
const GOOGLE_QUOTA_PROJECT: Source = Source::One {
    header: "x-goog-user-project",
    variables: &["GOOGLE_CLOUD_QUOTA_PROJECT"],
};
const ANTHROPIC_CUSTOM: Source = Source::Lines("ANTHROPIC_CUSTOM_HEADERS");
const OPENAI_CUSTOM: Source = Source::Lines("OPENAI_CUSTOM_HEADERS");
const GEMINI_CUSTOM: Source = Source::Commas("GEMINI_CLI_CUSTOM_HEADERS");

/// The headers for one API.
#[derive(Default)]
pub struct FixedHeaders {
    pub plain: Vec<Header>,
    /// Those that look like credentials.
    pub sealed: Vec<Header>,
}

/// Reads the headers for `api`. Of two with one name, the later counts.
pub fn read(api: ModelApi, variables: Variables<'_>) -> Result<FixedHeaders> {
    let mut by_name = BTreeMap::new();
    for source in sources(api, variables) {
        for header in source.read(variables)? {
            by_name.insert(header.name.clone(), header);
        }
    }
    let mut headers = FixedHeaders::default();
    for header in by_name.into_values() {
        // The check is made for variables, whose words are joined by underscores.
        if is_sensitive(&header.name.replace('-', "_"), &header.value) {
            headers.sealed.push(header);
        } else {
            headers.plain.push(header);
        }
    }
    Ok(headers)
}

fn sources(api: ModelApi, variables: Variables<'_>) -> Vec<Source> {
    let mut sources = match api {
        ModelApi::Anthropic => vec![ANTHROPIC_WORKSPACE, ANTHROPIC_CUSTOM],
        ModelApi::Openai => vec![OPENAI_ORGANIZATION, OPENAI_PROJECT, OPENAI_CUSTOM],
        ModelApi::Gemini => vec![GEMINI_CUSTOM],
        ModelApi::Azure => vec![OPENAI_CUSTOM],
        ModelApi::Vertex if variables.reads_native() => vec![GOOGLE_QUOTA_PROJECT, GEMINI_CUSTOM],
        ModelApi::Vertex => vec![GOOGLE_QUOTA_PROJECT],
        ModelApi::Bedrock | ModelApi::Unspecified => Vec::new(),
    };
    if matches!(api, ModelApi::Bedrock | ModelApi::Vertex) && variables.reads_anthropics() {
        sources.push(ANTHROPIC_CUSTOM);
    }
    sources
}

impl Source {
    fn read(&self, variables: Variables<'_>) -> Result<Vec<Header>> {
        let setting = match self {
            Self::One {
                variables: names, ..
            } => variables.first(names),
            Self::Lines(name) | Self::Commas(name) => variables.get(name),
        };
        let Some(setting) = setting else {
            return Ok(Vec::new());
        };
        let entries = match self {
            Self::One { header, .. } => vec![format!("{header}: {}", setting.value)],
            Self::Lines(_) => setting.value.lines().map(String::from).collect(),
            Self::Commas(_) => split_at_commas(setting.value),
        };
        let mut headers = Vec::new();
        for header in entries.iter().filter_map(|entry| parse_entry(entry)) {
            header.parse().map_err(|error| error.about(setting.name))?;
            headers.push(header);
        }
        Ok(headers)
    }
}

/// Reads `Name: value`. Like the SDKs, it skips an entry that has no colon.
fn parse_entry(entry: &str) -> Option<Header> {
    let (name, value) = entry.split_once(':')?;
    let header = Header {
        name: name.trim().to_ascii_lowercase(),
        value: value.trim().to_owned(),
    };
    (!header.value.is_empty()).then_some(header)
}

/// Splits `list` at each comma that a header's name follows. Any other comma is part of a value.
fn split_at_commas(list: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for part in list.split(',') {
        match entries.last_mut() {
            Some(entry) if !starts_with_name(part) => {
                entry.push(',');
                entry.push_str(part);
            }
            _ => entries.push(part.to_owned()),
        }
    }
    entries
}

fn starts_with_name(text: &str) -> bool {
    let Some((name, _)) = text.split_once(':') else {
        return false;
    };
    let name = name.trim();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HostEnvironment;

    fn headers_of(api: ModelApi, pairs: &[(&str, &str)]) -> Result<FixedHeaders> {
        let environment: HostEnvironment = pairs.iter().copied().collect();
        read(api, Variables::of_any_client(&environment))
    }

    fn lines(headers: &[Header]) -> Vec<String> {
        let line = |header: &Header| format!("{}: {}", header.name, header.value);
        headers.iter().map(line).collect()
    }

    #[test]
    fn an_accounts_headers_go_only_to_its_api() {
        let pairs = [
            ("OPENAI_ORGANIZATION", "o"),
            ("OPENAI_PROJECT_ID", "p"),
            ("ANTHROPIC_WORKSPACE_ID", "w"),
        ];
        let plain = |api| lines(&headers_of(api, &pairs).unwrap().plain);
        let expected = ["openai-organization: o", "openai-project: p"];
        assert_eq!(plain(ModelApi::Openai), expected);
        assert_eq!(plain(ModelApi::Anthropic), ["anthropic-workspace-id: w"]);
        assert!(plain(ModelApi::Bedrock).is_empty());
    }

    #[test]
    fn a_header_that_looks_like_a_credential_is_sealed() {
        let custom = "X-Team: a\r\nOcp-Apim-Subscription-Key: k\nnonsense\nx-team: b:c";
        let pairs = [("ANTHROPIC_CUSTOM_HEADERS", custom)];
        let headers = headers_of(ModelApi::Anthropic, &pairs).unwrap();
        assert_eq!(lines(&headers.plain), ["x-team: b:c"]);
        assert_eq!(lines(&headers.sealed), ["ocp-apim-subscription-key: k"]);
    }

    #[test]
    fn a_comma_can_be_part_of_a_value() {
        let pairs = [("GEMINI_CLI_CUSTOM_HEADERS", "A: 1,2, B : 3")];
        let headers = headers_of(ModelApi::Gemini, &pairs).unwrap();
        assert_eq!(lines(&headers.plain), ["a: 1,2", "b: 3"]);
    }

    #[test]
    fn a_reserved_header_is_reported_with_its_variable_and_not_its_value() {
        let pairs = [("OPENAI_CUSTOM_HEADERS", "Host: hush")];
        let error = headers_of(ModelApi::Azure, &pairs).err().unwrap();
        assert!(error.to_string().contains("OPENAI_CUSTOM_HEADERS"));
        assert!(!error.to_string().contains("hush"));
    }
}
