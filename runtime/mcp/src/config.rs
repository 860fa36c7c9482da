//! Reads the list of servers, in the `mcpServers` form that MCP clients use.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use paddock_text::SecretValues;
use serde::Deserialize;

/// The servers whose tools a run is offered.
pub struct Config {
    pub(crate) servers: BTreeMap<String, ServerSpec>,
    /// The directory in which the servers start.
    pub(crate) directory: PathBuf,
    /// The values that the servers are given and that may be credentials.
    pub(crate) secrets: SecretValues,
}

/// How to start or reach one server.
pub(crate) enum ServerSpec {
    Program(ProgramSpec),
    Http(HttpSpec),
}

/// A server that speaks MCP on its standard input and output.
pub(crate) struct ProgramSpec {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// A server that speaks streamable HTTP.
pub(crate) struct HttpSpec {
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Entry>,
}

/// One server, as the file has it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    r#type: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

impl Config {
    /// Parses a file's `text`, in which `${NAME}` and `${NAME:-default}` stand for this process's
    /// environment variables.
    pub fn read(text: &str, directory: PathBuf) -> Result<Self> {
        let file: File = serde_json::from_str(text).map_err(without_values)?;
        let secrets = SecretValues::default();
        let mut servers = BTreeMap::new();
        for (name, entry) in file.servers {
            ensure!(
                is_server_name(&name),
                "a server's name must be letters, digits, `-` and single `_` between them"
            );
            let spec = entry.into_spec(&secrets);
            let spec = spec.with_context(|| format!("server `{name}`"))?;
            servers.insert(name, spec);
        }
        Ok(Self {
            servers,
            directory,
            secrets,
        })
    }
}

/// Returns whether `name` can begin a tool's name, `SERVER__TOOL`, without making it ambiguous.
fn is_server_name(name: &str) -> bool {
    let has_plain_characters = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    has_plain_characters && !name.is_empty() && !name.contains("__") && !name.ends_with('_')
}

/// Removes the misplaced value that the parser's error repeats, since the file holds credentials.
fn without_values(error: serde_json::Error) -> anyhow::Error {
    let message = error.to_string();
    if message.starts_with("invalid type")
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        return anyhow!("expected {expected}");
    }
    error.into()
}

impl Entry {
    /// Expands the entry's variables, and adds whatever may be a credential to `secrets`.
    fn into_spec(self, secrets: &SecretValues) -> Result<ServerSpec> {
        match (self.command, self.url, self.r#type.as_deref()) {
            (Some(command), None, None | Some("stdio")) if self.headers.is_empty() => {
                let args = self.args.iter().map(|arg| expand(arg, secrets));
                Ok(ServerSpec::Program(ProgramSpec {
                    command: expand(&command, secrets)?,
                    args: args.collect::<Result<_>>()?,
                    env: expand_values(self.env, secrets)?,
                }))
            }
            (None, Some(url), None | Some("http" | "streamable-http"))
                if self.args.is_empty() && self.env.is_empty() =>
            {
                Ok(ServerSpec::Http(HttpSpec {
                    url: expand(&url, secrets)?,
                    headers: expand_values(self.headers, secrets)?,
                }))
            }
            _ => bail!(
                "give a `command` with `args` and `env`, or the `url` of a streamable HTTP server \
                 with `headers`"
            ),
        }
    }
}

/// Expands the values of an `env` or `headers` map.
fn expand_values(
    mut values: BTreeMap<String, String>,
    secrets: &SecretValues,
) -> Result<BTreeMap<String, String>> {
    for (name, value) in &mut values {
        *value = expand(value, secrets)?;
        add_if_sensitive(secrets, name, value);
    }
    Ok(values)
}

/// Replaces each `${...}` in `text`.
fn expand(text: &str, secrets: &SecretValues) -> Result<String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (reference, rest) = piece.split_once('}').context("a `${` has no `}`")?;
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let value = match (std::env::var(name), default) {
            (Ok(value), _) if !value.is_empty() => value,
            (_, Some(default)) => default.to_owned(),
            (_, None) => bail!("the variable {name} is not set"),
        };
        add_if_sensitive(secrets, name, &value);
        expanded.push_str(&value);
        expanded.push_str(rest);
    }
    Ok(expanded)
}

fn add_if_sensitive(secrets: &SecretValues, name: &str, value: &str) {
    if paddock_trust::is_sensitive(&name.replace('-', "_"), value) {
        secrets.add_credential(value.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_name_cannot_be_confused_with_the_start_of_a_tools() {
        assert!(is_server_name("issue_tracker-2"));
        for name in ["", "a__b", "a_", "a.b"] {
            assert!(!is_server_name(name), "{name}");
        }
    }

    #[test]
    fn a_variable_that_is_not_set_needs_a_default() {
        let secrets = SecretValues::default();
        let expanded = expand("a${PADDOCK_TEST_UNSET:-b}c", &secrets);
        assert_eq!(expanded.unwrap(), "abc");
        assert!(expand("${PADDOCK_TEST_UNSET}", &secrets).is_err());
    }

    #[test]
    fn a_parse_error_does_not_repeat_the_value() {
        let text = r#"{"mcpServers": {"a": {"env": "hunter2"}}}"#;
        let error = Config::read(text, PathBuf::new()).err().unwrap();
        let message = error.to_string();
        assert!(message.starts_with("expected a map"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}
