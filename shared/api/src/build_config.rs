//! What makes a [`BuildConfig`] valid, and how several of them combine.

use std::collections::BTreeSet;

use glob::Pattern;

use crate::{
    Error, Result,
    common::{BuildConfig, BuildService},
    field,
    secrets::Route,
};

/// The services that need no `command`.
pub const BUILT_IN_SERVICES: [&str; 2] = ["postgres", "redis"];

pub const MAX_INPUTS: usize = 256;
pub const MAX_SERVICES: usize = 16;
const MAX_REGISTRIES: usize = 16;
const MAX_PATTERN: usize = 1_024;
const MAX_SCRIPT: usize = 32 << 10;

impl BuildConfig {
    /// Validates one that somebody wants to store or use.
    pub fn check(&self) -> Result<()> {
        check_script("setup", &self.setup)?;
        check_script("test", &self.test)?;
        field::count("inputs", self.inputs.len(), MAX_INPUTS)?;
        for pattern in &self.inputs {
            input_pattern(pattern)?;
        }
        field::count("registries", self.registries.len(), MAX_REGISTRIES)?;
        for name in &self.registries {
            check_registry(name)?;
        }
        let needs_setup = !self.inputs.is_empty() || !self.registries.is_empty();
        if needs_setup && self.setup.trim().is_empty() {
            let problem = "is missing, and `inputs` and `registries` are only for it";
            return Err(Error::invalid("setup", problem));
        }
        field::count("services", self.services.len(), MAX_SERVICES)?;
        let mut names = BTreeSet::new();
        for service in &self.services {
            service.check()?;
            if !names.insert(&service.name) {
                return Err(Error::invalid("services", "has a name twice"));
            }
        }
        Ok(())
    }

    /// Takes from `below` each part that this one leaves out. The script, its inputs and its
    /// registries are one part.
    pub fn over(mut self, below: Self) -> Self {
        if self.setup.is_empty() {
            self.setup = below.setup;
            self.inputs = below.inputs;
            self.registries = below.registries;
        }
        if self.test.is_empty() {
            self.test = below.test;
        }
        if self.services.is_empty() {
            self.services = below.services;
        }
        self
    }

    pub fn if_not_empty(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }
}

impl BuildService {
    pub fn check(&self) -> Result<()> {
        field::name("services.name", &self.name)?;
        check_script("services.command", &self.command)?;
        check_script("services.ready", &self.ready)?;
        if self.command.is_empty() && !BUILT_IN_SERVICES.contains(&self.name.as_str()) {
            let problem = format!(
                "has one that needs a `command`; only {} are built in",
                BUILT_IN_SERVICES.join(" and ")
            );
            return Err(Error::invalid("services", problem));
        }
        Ok(())
    }
}

pub fn check_script(name: &str, script: &str) -> Result<()> {
    field::text(name, script, MAX_SCRIPT)?;
    Ok(())
}

/// Refuses anything but the name of a public registry. Other hosts come from the operator.
pub fn check_registry(name: &str) -> Result<()> {
    let is_word = name.chars().all(|c| c.is_ascii_lowercase());
    if is_word && Route::for_egress(name).is_ok() {
        return Ok(());
    }
    let problem = "takes only npm, pypi, crates, go and maven; other hosts come from `egress`, \
                   which is the operator's to give";
    Err(Error::invalid("registries", problem))
}

/// Parses one of the `inputs`: a path from the top of the repository, with `*`, `?` and `**`.
pub fn input_pattern(text: &str) -> Result<Pattern> {
    let path = text.trim_start_matches("./").trim_end_matches('/');
    field::relative_path("inputs", path, MAX_PATTERN)?;
    Pattern::new(path)
        .map_err(|error| Error::invalid("inputs", format!("is no pattern: {}", error.msg)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_no_registry() {
        assert!(check_registry("npm").is_ok());
        for name in [
            "evil.example",
            "localhost:80",
            "https://registry.npmjs.org",
            "npm ",
            "",
        ] {
            assert!(check_registry(name).is_err(), "{name}");
        }
    }

    #[test]
    fn a_script_never_gets_the_registries_of_the_one_that_it_replaces() {
        let below = BuildConfig {
            setup: "npm ci".into(),
            registries: vec!["npm".into()],
            test: "npm test".into(),
            ..BuildConfig::default()
        };
        let above = BuildConfig {
            setup: "make".into(),
            ..BuildConfig::default()
        };
        let merged = above.over(below);
        assert_eq!(merged.setup, "make");
        assert!(merged.registries.is_empty());
        assert_eq!(merged.test, "npm test");
    }
}
