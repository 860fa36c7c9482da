//! A user's own `config.yaml`, which holds what only an operator may give a run.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use paddock_api::{bounds::TIMEOUTS, field, secrets::Route};
use serde::Deserialize;

use crate::{
    FileError, FileErrors,
    file::or_empty,
    located::{Located, LocatedMap},
    read::read_one,
    repository_file::coding_agent,
};

/// A user's configuration.
#[derive(Debug, Default)]
pub struct UserFile {
    /// The size limit of the set-up cache.
    pub cache_bytes: Option<u64>,
    defaults: RunDefaults,
    repositories: Vec<RepositoryDefaults>,
}

#[derive(Debug)]
struct RepositoryDefaults {
    /// A URL or a directory, as the user wrote it.
    repository: String,
    defaults: RunDefaults,
}

/// What `paddock run` and `paddock review` use besides their options.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunDefaults {
    /// Each is absolute, or begins with `~`.
    pub mounts: Vec<PathBuf>,
    pub egress: Vec<String>,
    pub allow_private: Vec<String>,
    pub bindings: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The name of each variable's secret.
    pub secrets: BTreeMap<String, String>,
    pub agent: Option<String>,
    /// The model for `agent`, and for no other.
    pub model: Option<String>,
    pub timeout: Option<Duration>,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
    pub max_steps: Option<u64>,
    pub max_tokens: Option<u64>,
    pub max_money_micros: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Keys {
    cache_size: Option<Located>,
    #[serde(deserialize_with = "or_empty")]
    defaults: DefaultsKeys,
    #[serde(deserialize_with = "or_empty")]
    repositories: LocatedMap<Option<DefaultsKeys>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct DefaultsKeys {
    #[serde(deserialize_with = "or_empty")]
    mounts: Vec<Located>,
    #[serde(deserialize_with = "or_empty")]
    egress: Vec<Located>,
    #[serde(deserialize_with = "or_empty")]
    allow_private: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    bindings: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    env: LocatedMap<Option<String>>,
    #[serde(deserialize_with = "or_empty")]
    secrets: LocatedMap<String>,
    agent: Option<Located>,
    model: Option<Located>,
    timeout: Option<Located>,
    memory: Option<Located>,
    disk: Option<Located>,
    max_steps: Option<u64>,
    max_tokens: Option<u64>,
    max_money: Option<Located>,
}

impl UserFile {
    pub fn parse(text: &str) -> Result<Self, FileErrors> {
        let keys: Keys = read_one(text)?;
        let mut errors = FileErrors::default();
        let mut file = Self {
            cache_bytes: optional(&keys.cache_size, Located::parse_bytes, &mut errors),
            defaults: keys.defaults.translate(&mut errors),
            repositories: Vec::new(),
        };
        for (repository, keys) in keys.repositories.entries {
            file.repositories.push(RepositoryDefaults {
                repository: repository.text().into(),
                defaults: keys.unwrap_or_default().translate(&mut errors),
            });
        }
        errors.into_result(file)
    }

    /// The defaults for all repositories, with those of each entry that `is_match` accepts on top.
    pub fn defaults_for(&self, is_match: impl Fn(&str) -> bool) -> RunDefaults {
        let mut defaults = self.defaults.clone();
        for entry in &self.repositories {
            if is_match(&entry.repository) {
                defaults.add(entry.defaults.clone());
            }
        }
        defaults
    }
}

impl RunDefaults {
    /// Adds the lists of `more` to these, and lets its single values replace these.
    fn add(&mut self, more: Self) {
        self.mounts.extend(more.mounts);
        self.egress.extend(more.egress);
        self.allow_private.extend(more.allow_private);
        self.bindings.extend(more.bindings);
        self.env.extend(more.env);
        self.secrets.extend(more.secrets);
        if more.agent.is_some() {
            self.agent = more.agent;
            self.model = more.model;
        }
        self.timeout = more.timeout.or(self.timeout);
        self.memory_bytes = more.memory_bytes.or(self.memory_bytes);
        self.disk_bytes = more.disk_bytes.or(self.disk_bytes);
        self.max_steps = more.max_steps.or(self.max_steps);
        self.max_tokens = more.max_tokens.or(self.max_tokens);
        self.max_money_micros = more.max_money_micros.or(self.max_money_micros);
    }
}

impl DefaultsKeys {
    fn translate(self, errors: &mut FileErrors) -> RunDefaults {
        let mut defaults = RunDefaults {
            allow_private: self.allow_private,
            bindings: self.bindings,
            agent: errors.or_default(coding_agent(&self.agent, &self.model)),
            model: self.model.map(|model| model.text().to_owned()),
            timeout: optional(&self.timeout, timeout, errors),
            memory_bytes: optional(&self.memory, Located::parse_bytes, errors),
            disk_bytes: optional(&self.disk, Located::parse_bytes, errors),
            max_steps: self.max_steps,
            max_tokens: self.max_tokens,
            max_money_micros: optional(&self.max_money, Located::parse_money, errors),
            ..RunDefaults::default()
        };
        for path in &self.mounts {
            defaults.mounts.push(errors.or_default(mount(path)));
        }
        for entry in &self.egress {
            let entry = errors.or_default(entry.checked(Route::for_egress));
            defaults.egress.push(entry);
        }
        for (name, value) in self.env.entries {
            let name = errors.or_default(variable_name(&name));
            defaults.env.insert(name, value.unwrap_or_default());
        }
        for (name, secret) in self.secrets.entries {
            let name = errors.or_default(variable_name(&name));
            defaults.secrets.insert(name, secret);
        }
        defaults
    }
}

fn optional<T>(
    value: &Option<Located>,
    parse: fn(&Located) -> Result<T, FileError>,
    errors: &mut FileErrors,
) -> Option<T> {
    errors.or_default(value.as_ref().map(parse).transpose())
}

fn timeout(time: &Located) -> Result<Duration, FileError> {
    let timeout = Duration::from_millis(time.parse_millis()?);
    if !TIMEOUTS.contains(&timeout) {
        let shortest = humantime::format_duration(*TIMEOUTS.start());
        let longest = humantime::format_duration(*TIMEOUTS.end());
        return Err(time.error(format!("expected a time from {shortest} to {longest}")));
    }
    Ok(timeout)
}

/// A relative path would be taken from wherever the command is run, which may be the checkout.
fn mount(path: &Located) -> Result<PathBuf, FileError> {
    let mount = PathBuf::from(path.text());
    if !mount.is_absolute() && !mount.starts_with("~") {
        return Err(path.error("a mount must begin with `/` or `~/`"));
    }
    Ok(mount)
}

fn variable_name(name: &Located) -> Result<String, FileError> {
    name.checked(|name| field::variable_name("env", name).map(drop))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repositorys_lists_add_to_the_defaults_and_its_values_replace_them() {
        let text = "\
cacheSize: 1GiB
defaults: {egress: [npm], timeout: 5m, maxMoney: 2.5}
repositories:
  forge.example/a: {egress: [pypi], timeout: 1h}
  forge.example/b: {mounts: [/opt/b]}
";
        let file = UserFile::parse(text).unwrap();
        assert_eq!(file.cache_bytes, Some(1 << 30));
        let expected = RunDefaults {
            egress: vec!["npm".into(), "pypi".into()],
            timeout: Some(Duration::from_secs(3_600)),
            max_money_micros: Some(2_500_000),
            ..RunDefaults::default()
        };
        assert_eq!(
            file.defaults_for(|name| name == "forge.example/a"),
            expected
        );
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let text = "defaults:\n  mounts: [tools]\n  memory: 512\n  egress: [nowhere]\n";
        let errors = UserFile::parse(text).unwrap_err();
        let mut lines: Vec<_> = errors.0.iter().map(|error| error.line).collect();
        lines.sort();
        assert_eq!(lines, [2, 3, 4], "{errors}");
    }
}
