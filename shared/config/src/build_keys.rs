//! The keys that say how to set a repository up and test it. A repository's own file has them, and
//! so do projects and agents.

use std::{borrow::Cow, fmt};

use paddock_api::{
    build_config::{BUILT_IN_SERVICES, check_registry, check_script, input_pattern},
    common::{BuildConfig, BuildService},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_saphyr::Spanned;

use crate::{FileError, FileErrors, located::Located};

/// The values of those keys in one place of a file.
pub struct BuildKeys<'a> {
    pub setup: &'a Option<Located>,
    pub inputs: &'a [Located],
    pub registries: &'a [Located],
    pub test: &'a Option<Located>,
    pub services: &'a [DeclaredService],
}

impl BuildKeys<'_> {
    /// The result is usable only if this adds nothing to `errors`.
    pub fn translate(&self, errors: &mut FileErrors) -> BuildConfig {
        let earlier_errors = errors.0.len();
        let mut build = BuildConfig {
            setup: errors.or_default(script("setup", self.setup)),
            test: errors.or_default(script("test", self.test)),
            ..BuildConfig::default()
        };
        for pattern in self.inputs {
            let pattern = errors.or_default(pattern.checked(input_pattern));
            build.inputs.push(pattern);
        }
        for name in self.registries {
            let checked = name.checked(|name| check_registry(&name.to_lowercase()));
            build
                .registries
                .push(errors.or_default(checked).to_lowercase());
        }
        for service in self.services {
            build.services.push(errors.or_default(service.translate()));
        }
        // What is left concerns several values at once.
        if errors.0.len() == earlier_errors
            && let Err(error) = build.check()
        {
            errors.push(FileError::new(self.first_list_line(), &error.message));
        }
        build
    }

    fn first_list_line(&self) -> u64 {
        let items = self.inputs.iter().chain(self.registries);
        let service_lines = self.services.iter().map(DeclaredService::line);
        items
            .map(Located::line)
            .chain(service_lines)
            .next()
            .unwrap_or(1)
    }
}

fn script(name: &str, script: &Option<Located>) -> Result<String, FileError> {
    let Some(script) = script else {
        return Ok(String::new());
    };
    let text = script.checked(|text| check_script(name, text))?;
    Ok(text.trim().to_owned())
}

/// An item of `services`: the name of a built-in service, or a whole one.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct DeclaredService(Spanned<NameOrKeys>);

struct NameOrKeys(ServiceKeys);

/// A server of your own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ServiceKeys {
    name: String,
    /// A shell script that runs the server in the foreground.
    command: Option<String>,
    /// A shell command that succeeds once the server answers.
    ready: Option<String>,
}

impl DeclaredService {
    fn line(&self) -> u64 {
        self.0.referenced.line()
    }

    fn translate(&self) -> Result<BuildService, FileError> {
        let NameOrKeys(keys) = &self.0.value;
        let service = BuildService {
            name: keys.name.to_lowercase(),
            command: keys.command.clone().unwrap_or_default(),
            ready: keys.ready.clone().unwrap_or_default(),
        };
        match service.check() {
            Ok(()) => Ok(service),
            Err(error) => Err(FileError::new(self.line(), &error.message)),
        }
    }
}

impl<'de> Deserialize<'de> for NameOrKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameOrKeysVisitor)
    }
}

struct NameOrKeysVisitor;

impl<'de> Visitor<'de> for NameOrKeysVisitor {
    type Value = NameOrKeys;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a built-in service, or `name` and `command`")
    }

    fn visit_str<E>(self, name: &str) -> Result<NameOrKeys, E> {
        Ok(NameOrKeys(ServiceKeys {
            name: name.into(),
            command: None,
            ready: None,
        }))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<NameOrKeys, A::Error> {
        ServiceKeys::deserialize(MapAccessDeserializer::new(entries)).map(NameOrKeys)
    }
}

impl JsonSchema for DeclaredService {
    fn schema_name() -> Cow<'static, str> {
        "BuildService".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [{"enum": BUILT_IN_SERVICES}, ServiceKeys::json_schema(generator)],
        })
    }
}
