//! The list of servers, in the `mcpServers` form that MCP clients use.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use paddock_text::Secrets;
use serde::Deserialize;

pub struct Config {
    pub(crate) servers: BTreeMap<String, Transport>,
    /// Where the servers start.
    pub(crate) directory: PathBuf,
    /// What they are given that may be a credential.
    pub(crate) secrets: Secrets,
}

pub(crate) enum Transport {
    Program {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Entry>,
}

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
    /// `${NAME}` and `${NAME:-default}` stand for this process's variables.
    pub fn read(text: &str, directory: PathBuf) -> Result<Self> {
        let (file, secrets): (File, _) = (
            serde_json::from_str(text).map_err(without_values)?,
            Secrets::default(),
        );
        let read = |(name, entry): (String, Entry)| {
            let is_name = !name.is_empty()
                && !name.contains("__")
                && !name.ends_with('_')
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            ensure!(
                is_name,
                "a server's name must be letters, digits, `-` and single `_` between them"
            );
            let transport = entry
                .transport(&secrets)
                .with_context(|| format!("server `{name}`"))?;
            Ok((name, transport))
        };
        let servers = file.servers.into_iter().map(read).collect::<Result<_>>()?;
        Ok(Self {
            servers,
            directory,
            secrets,
        })
    }
}

/// The parser would repeat a misplaced value, and this file holds credentials.
fn without_values(error: serde_json::Error) -> anyhow::Error {
    match error
        .to_string()
        .strip_prefix("invalid type")
        .and_then(|said| said.rsplit_once(", expected "))
    {
        Some((_, expected)) => anyhow::anyhow!("expected {expected}"),
        None => error.into(),
    }
}

impl Entry {
    fn transport(self, secrets: &Secrets) -> Result<Transport> {
        let keep_secret = |name: &str, value: &str| {
            if paddock_trust::is_sensitive(&name.replace('-', "_"), value) {
                secrets.add_credential(value.as_bytes());
            }
        };
        let expand = |text: &str| expand(text, keep_secret);
        let named = |values: BTreeMap<String, String>| {
            let each = values
                .into_iter()
                .map(|(name, value)| Ok((name, expand(&value)?)));
            let values: BTreeMap<_, _> = each.collect::<Result<_>>()?;
            values
                .iter()
                .for_each(|(name, value)| keep_secret(name, value));
            anyhow::Ok(values)
        };
        Ok(match (self.command, self.url, self.r#type.as_deref()) {
            (Some(command), None, None | Some("stdio")) if self.headers.is_empty() => {
                Transport::Program {
                    command: expand(&command)?,
                    args: self
                        .args
                        .iter()
                        .map(|word| expand(word))
                        .collect::<Result<_>>()?,
                    env: named(self.env)?,
                }
            }
            (None, Some(url), None | Some("http" | "streamable-http"))
                if self.args.is_empty() && self.env.is_empty() =>
            {
                Transport::Http {
                    url: expand(&url)?,
                    headers: named(self.headers)?,
                }
            }
            _ => bail!(
                "give a `command` with `args` and `env`, or the `url` of a streamable HTTP server with `headers`"
            ),
        })
    }
}

fn expand(text: &str, mut seen: impl FnMut(&str, &str)) -> Result<String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('}').context("a `${` has no `}`")?;
        let (name, default) = inside
            .split_once(":-")
            .map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = std::env::var(name)
            .ok()
            .filter(|value| !value.is_empty())
            .or(default.map(Into::into));
        let value = value.with_context(|| format!("the variable {name} is not set"))?;
        seen(name, &value);
        expanded.extend([&value, rest]);
    }
    Ok(expanded)
}
