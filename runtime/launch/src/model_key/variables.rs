//! Reads the environment variables of whoever launches a run.

use std::{collections::BTreeMap, env};

use anyhow::{Context, Result, ensure};
use paddock_agents::{CloudSdk, CodingAgent};
use paddock_api::{route::is_plain_word, secrets::Route};

/// A copy of the launching process's variables. Values are trimmed, and blank ones are left out.
pub struct HostEnvironment {
    values: BTreeMap<String, String>,
}

impl HostEnvironment {
    pub fn of_process() -> Self {
        let as_text = env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok()?;
            Some((name, value.into_string().ok()?))
        });
        as_text.collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }
}

impl<Text: AsRef<str>> FromIterator<(Text, Text)> for HostEnvironment {
    fn from_iter<Pairs: IntoIterator<Item = (Text, Text)>>(pairs: Pairs) -> Self {
        let mut values = BTreeMap::new();
        for (name, value) in pairs {
            let value = value.as_ref().trim();
            if !value.is_empty() {
                values.insert(name.as_ref().to_owned(), value.to_owned());
            }
        }
        Self { values }
    }
}

/// The variables that can hold one setting of a cloud, in order of precedence, for each SDK.
pub struct Names {
    pub anthropic: &'static [&'static str],
    pub native: &'static [&'static str],
}

/// A variable that is set.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub name: &'static str,
    pub value: &'a str,
}

impl<'a> Setting<'a> {
    /// The route for the URL that it holds.
    pub fn route(self) -> Result<Route> {
        Ok(super::route_below(self.value).map_err(|error| error.about(self.name))?)
    }

    /// Its value, if that can be put in a host name or a path without changing their meaning.
    pub fn word(self) -> Result<&'a str> {
        ensure!(
            is_plain_word(self.value),
            "{} must hold only letters, digits and `-`",
            self.name
        );
        Ok(self.value)
    }
}

/// The environment, as one client would read it.
#[derive(Clone, Copy)]
pub struct Variables<'a> {
    environment: &'a HostEnvironment,
    /// `None` is for a program that may use any SDK.
    sdk: Option<CloudSdk>,
}

impl<'a> Variables<'a> {
    pub fn of_agent(agent: CodingAgent, environment: &'a HostEnvironment) -> Self {
        let sdk = Some(agent.clouds().sdk);
        Self { environment, sdk }
    }

    pub fn of_any_client(environment: &'a HostEnvironment) -> Self {
        Self {
            environment,
            sdk: None,
        }
    }

    /// Whether the client may reach a cloud through Anthropic's SDK.
    pub fn reads_anthropics(self) -> bool {
        self.sdk != Some(CloudSdk::Native)
    }

    /// Whether the client may reach a cloud through that cloud's own SDK.
    pub fn reads_native(self) -> bool {
        self.sdk != Some(CloudSdk::Anthropic)
    }

    pub fn get(self, name: &'static str) -> Option<Setting<'a>> {
        let value = self.environment.get(name)?;
        Some(Setting { name, value })
    }

    pub fn first(self, names: &[&'static str]) -> Option<Setting<'a>> {
        names.iter().find_map(|name| self.get(name))
    }

    /// The first that is set of those `names` that the client reads.
    pub fn find(self, names: &Names) -> Option<Setting<'a>> {
        self.first(&self.names_read(names))
    }

    /// Like [`Self::find`], but the error says which variable to set, and that `need` is why.
    pub fn require(self, names: &Names, need: &str) -> Result<Setting<'a>> {
        let names = self.names_read(names);
        self.first(&names).with_context(|| {
            let usual = names.first().copied().unwrap_or_default();
            format!("{need}; set {usual}")
        })
    }

    /// Whether a switch is on. A value such as `0` or `false` leaves it off.
    pub fn is_on(self, name: &str) -> bool {
        let value = self.environment.get(name).unwrap_or_default();
        ["1", "true", "yes", "on"].contains(&value.to_ascii_lowercase().as_str())
    }

    fn names_read(self, names: &Names) -> Vec<&'static str> {
        let mut read = Vec::new();
        if self.reads_native() {
            read.extend(names.native);
        }
        if self.reads_anthropics() {
            read.extend(names.anthropic);
        }
        read
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_variable_is_not_set() {
        let environment = HostEnvironment::from_iter([("BLANK", " \n"), ("PADDED", " a\n")]);
        assert_eq!(environment.get("BLANK"), None);
        assert_eq!(environment.get("PADDED"), Some("a"));
    }
}
