//! A repository's `.paddock.yaml`.
//!
//! It is the repository's word, not the operator's, so it has no key for anything outside the
//! sandbox, for the preset, for hooks or for the load guard.

use std::collections::BTreeMap;

use paddock_api::{common::BuildConfig, field, runs::Verdict};
use serde::Deserialize;

use crate::{
    FileError, FileErrors,
    build_keys::{BuildKeys, DeclaredService},
    file::or_empty,
    located::{Located, LocatedMap},
    read::read_one,
};

/// The variables that say where an agent finds its settings and hooks, or that make a program load
/// code as it starts. With one, a file of the change could configure its reviewer.
const STARTUP_VARIABLES: [&str; 20] = [
    "BASH_ENV",
    "BUN_OPTIONS",
    "ENV",
    "HOME",
    "JAVA_TOOL_OPTIONS",
    "NODE_COMPILE_CACHE",
    "NODE_OPTIONS",
    "NODE_PATH",
    "OPENSSL_CONF",
    "PATH",
    "PERL5LIB",
    "PERL5OPT",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "RIPGREP_CONFIG_PATH",
    "RUBYOPT",
    "SHELL",
    "XDG_CONFIG_HOME",
    "ZDOTDIR",
];
/// The same, by how their names begin. Each coding agent's own name is such a prefix too.
const STARTUP_PREFIXES: [&str; 2] = ["GIT_CONFIG", "LD_"];

/// What a repository says about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RepositoryFile {
    pub build: BuildConfig,
    /// The variables for its set-up, its services and the agent.
    pub env: BTreeMap<String, String>,
    pub review: ReviewDefaults,
}

/// What `paddock review` uses where its options say nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReviewDefaults {
    pub agent: Option<String>,
    /// The model for `agent`, and for no other.
    pub model: Option<String>,
    pub task: Option<String>,
    pub fail_on: Vec<Verdict>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    setup: Option<Located>,
    #[serde(deserialize_with = "or_empty")]
    inputs: Vec<Located>,
    #[serde(deserialize_with = "or_empty")]
    registries: Vec<Located>,
    test: Option<Located>,
    #[serde(deserialize_with = "or_empty")]
    services: Vec<DeclaredService>,
    #[serde(deserialize_with = "or_empty")]
    env: LocatedMap<Option<String>>,
    #[serde(deserialize_with = "or_empty")]
    review: ReviewKeys,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ReviewKeys {
    agent: Option<Located>,
    model: Option<Located>,
    task: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    fail_on: Vec<Located>,
}

impl RepositoryFile {
    /// The size limit of the file.
    pub const MAX_BYTES: usize = 64 << 10;

    pub fn parse(text: &str) -> Result<Self, FileErrors> {
        let keys: Keys = read_one(text)?;
        let mut errors = FileErrors::default();
        let build = BuildKeys {
            setup: &keys.setup,
            inputs: &keys.inputs,
            registries: &keys.registries,
            test: &keys.test,
            services: &keys.services,
        };
        let mut file = Self {
            build: build.translate(&mut errors),
            env: BTreeMap::new(),
            review: keys.review.translate(&mut errors),
        };
        for (name, value) in keys.env.entries {
            let value = value.unwrap_or_default();
            errors.or_default(check_variable(&name, &value));
            file.env.insert(name.text().into(), value);
        }
        errors.into_result(file)
    }
}

impl ReviewKeys {
    fn translate(self, errors: &mut FileErrors) -> ReviewDefaults {
        let mut defaults = ReviewDefaults {
            agent: errors.or_default(coding_agent(&self.agent, &self.model)),
            model: self.model.map(|model| model.text().to_owned()),
            task: self.task,
            fail_on: Vec::new(),
        };
        for verdict in &self.fail_on {
            defaults
                .fail_on
                .push(errors.or_default(verdict.parse_enum()));
        }
        defaults
    }
}

/// Checks the name of a coding agent, and that a model does not come without one.
pub(crate) fn coding_agent(
    agent: &Option<Located>,
    model: &Option<Located>,
) -> Result<Option<String>, FileError> {
    let Some(agent) = agent else {
        return match model {
            Some(model) => Err(model.error("`model` needs the `agent` that it is for")),
            None => Ok(None),
        };
    };
    let name = agent.text().to_lowercase();
    if !field::CODING_AGENTS.contains(&name.as_str()) {
        let known = field::CODING_AGENTS.join(", ");
        return Err(agent.error(format!("expected one of {known}")));
    }
    Ok(Some(name))
}

fn check_variable(name: &Located, value: &str) -> Result<(), FileError> {
    name.checked(|name| {
        field::variable_name("env", name)?;
        field::text("env", value, RepositoryFile::MAX_BYTES)?;
        Ok(())
    })?;
    if configures_agent(name.text()) {
        return Err(name.error(format!(
            "`{}` could change how the agent itself starts; set it inside `setup` or `test` instead",
            name.text()
        )));
    }
    Ok(())
}

fn configures_agent(variable: &str) -> bool {
    let variable = variable.to_uppercase();
    let first_word = variable.split('_').next().unwrap_or_default();
    let mut agents = field::CODING_AGENTS.iter();
    let mut prefixes = STARTUP_PREFIXES.iter();
    STARTUP_VARIABLES.contains(&variable.as_str())
        || agents.any(|agent| agent.eq_ignore_ascii_case(first_word))
        || prefixes.any(|prefix| variable.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = "\
setup: |
  npm ci
  npm run build
inputs: [package-lock.json]
registries: [npm]
test: npm test
env:
  CI: true
  PORT: 8080
services:
  - postgres
  - {name: mail, command: mailpit, ready: 'true'}
review: {agent: claude, failOn: [reject]}
";

    fn error_of(text: &str) -> String {
        RepositoryFile::parse(text).unwrap_err().to_string()
    }

    #[test]
    fn every_key_is_read() {
        let file = RepositoryFile::parse(EXAMPLE).unwrap();
        assert_eq!(file.build.setup, "npm ci\nnpm run build");
        assert_eq!(file.build.inputs, ["package-lock.json"]);
        assert_eq!(file.build.registries, ["npm"]);
        assert_eq!(file.build.test, "npm test");
        assert_eq!(file.env["CI"], "true");
        assert_eq!(file.env["PORT"], "8080");
        assert_eq!(file.build.services[0].name, "postgres");
        assert_eq!(file.build.services[1].command, "mailpit");
        assert_eq!(file.review.agent.as_deref(), Some("claude"));
        assert_eq!(file.review.fail_on, [Verdict::Reject]);
    }

    #[test]
    fn a_file_as_editors_save_it_gives_the_same() {
        let clean = RepositoryFile::parse(EXAMPLE).unwrap();
        for text in [
            format!("\u{feff}{EXAMPLE}"),
            EXAMPLE.replace('\n', "\r\n"),
            format!("\n# A comment\n---\n{EXAMPLE}\n\n"),
            EXAMPLE
                .replace("[npm]", "[NPM]")
                .replace("postgres", "Postgres"),
        ] {
            assert_eq!(RepositoryFile::parse(&text).unwrap(), clean, "{text:?}");
        }
        let empty = RepositoryFile::parse("# Nothing yet\n").unwrap();
        assert_eq!(empty, RepositoryFile::default());
    }

    #[test]
    fn what_is_the_operators_has_no_key() {
        for key in [
            "egress",
            "mounts",
            "secrets",
            "preset",
            "hooks",
            "loadGuard",
            "post",
        ] {
            let error = error_of(&format!("test: make\n{key}: x\n"));
            assert!(
                error.starts_with(&format!("line 2: unknown key `{key}`")),
                "{error}"
            );
        }
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let text = "\
setup: make
registries: [npm, evil.example]
inputs: [../secret]
services: [oracle]
env:
  NODE_OPTIONS: --require ./hook.js
  CLAUDE_CONFIG_DIR: /workspace/settings
  PADDOCK_ADDR: elsewhere
review: {model: large}
";
        let errors = RepositoryFile::parse(text).unwrap_err();
        let mut lines: Vec<_> = errors.0.iter().map(|error| error.line).collect();
        lines.sort();
        assert_eq!(lines, [2, 3, 4, 6, 7, 8, 9], "{errors}");
    }

    #[test]
    fn registries_need_a_script() {
        assert!(error_of("test: make\nregistries: [npm]\n").starts_with("line 2: "));
    }
}
