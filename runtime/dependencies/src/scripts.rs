//! Finds the code of a package that runs when it is installed or built, without being called.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    archive::{Files, SDIST},
    lockfile::from_toml,
    package::Registry,
};

/// npm runs its other scripts, such as `prepare`, only for a package that is not from a registry.
const NPM_EVENTS: [&str; 3] = ["preinstall", "install", "postinstall"];

/// An install script of a new release, and how it compares with the old release's.
#[derive(Debug, PartialEq, Eq)]
pub struct InstallScript {
    pub place: Place,
    pub state: ScriptState,
    /// The value of its key, if it has one.
    pub setting: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub path: String,
    /// The key of a manifest, unless the script is the whole file.
    pub key: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ScriptState {
    New,
    Changed,
    Unchanged,
}

/// The install scripts of one release.
struct Scripts<'a> {
    files: &'a Files,
    /// The value of each key. A whole file has none.
    found: BTreeMap<Place, Option<String>>,
}

pub fn compare(registry: Registry, old: &Files, new: &Files) -> Vec<InstallScript> {
    let old_scripts = Scripts::find(registry, old).found;
    let mut scripts = Vec::new();
    for (place, setting) in Scripts::find(registry, new).found {
        let has_same_file = old.get(&place.path) == new.get(&place.path);
        let state = match old_scripts.get(&place) {
            None => ScriptState::New,
            Some(None) if has_same_file => ScriptState::Unchanged,
            Some(old_setting @ Some(_)) if *old_setting == setting => ScriptState::Unchanged,
            Some(_) => ScriptState::Changed,
        };
        scripts.push(InstallScript {
            place,
            state,
            setting,
        });
    }
    scripts
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CargoManifest {
    #[serde(alias = "project")]
    package: CargoPackage,
    lib: CargoLibrary,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CargoPackage {
    /// A path, a list of paths, or whether to look for `build.rs`.
    build: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct CargoLibrary {
    #[serde(alias = "proc_macro")]
    proc_macro: bool,
    #[serde(alias = "crate_type")]
    crate_type: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PyProject {
    build_system: Option<Value>,
}

impl<'a> Scripts<'a> {
    fn find(registry: Registry, files: &'a Files) -> Self {
        let found = BTreeMap::new();
        let mut scripts = Self { files, found };
        for (path, content) in &files.contents {
            match registry {
                Registry::Crates => scripts.add_for_cargo(path, content),
                Registry::Npm => scripts.add_for_npm(path, content),
                Registry::Pypi => scripts.add_for_python(path, content),
            }
        }
        scripts
    }

    fn add_for_npm(&mut self, path: &str, content: &[u8]) {
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        // The scripts of bundled packages run too.
        if !directory.is_empty() && !directory.starts_with("node_modules/") {
            return;
        }
        let name = name.to_ascii_lowercase();
        if name.ends_with(".gyp") {
            self.add_file(path);
        }
        if name != "package.json" {
            return;
        }
        let Ok(manifest) = serde_json::from_str::<Value>(&text(content)) else {
            return self.add_file(path);
        };
        for event in NPM_EVENTS {
            let Some(command) = manifest["scripts"][event].as_str() else {
                continue;
            };
            self.add_setting(path, event, command);
            // `node install.js` stays the same while that file changes.
            for word in command.split(|c: char| c.is_whitespace() || "\"'();&|".contains(c)) {
                let named = format!("{directory}{}", word.trim_start_matches("./"));
                self.add_file(&named);
                self.add_file(&format!("{named}.js"));
            }
        }
    }

    fn add_for_python(&mut self, path: &str, content: &[u8]) {
        let lower = path.to_ascii_lowercase();
        let name = lower.rsplit('/').next().unwrap_or_default();
        // Python runs these whenever it starts.
        let is_start_up_file = name.ends_with(".pth")
            || lower.contains("/sitecustomize")
            || lower.contains("/usercustomize");
        match lower.strip_prefix(SDIST) {
            Some("setup.py") => self.add_file(path),
            Some("pyproject.toml") => match from_toml::<PyProject>(&text(content)) {
                Ok(PyProject { build_system: None }) => {}
                Ok(PyProject {
                    build_system: Some(table),
                }) => self.add_setting(path, "build-system", &table.to_string()),
                Err(_) => self.add_file(path),
            },
            _ if is_start_up_file => self.add_file(path),
            _ => {}
        }
    }

    fn add_for_cargo(&mut self, path: &str, content: &[u8]) {
        if !path.eq_ignore_ascii_case("Cargo.toml") {
            return;
        }
        let Ok(manifest) = from_toml::<CargoManifest>(&text(content)) else {
            return self.add_file(path);
        };
        match &manifest.package.build {
            Value::Bool(false) => {}
            Value::Null | Value::Bool(true) => self.add_file("build.rs"),
            Value::String(script) if self.files.get(script).is_some() => self.add_file(script),
            other => self.add_setting(path, "build", &other.to_string()),
        }
        let library = &manifest.lib;
        if library.proc_macro || library.crate_type.iter().any(|kind| kind == "proc-macro") {
            self.add_setting(path, "proc-macro", "true");
            // All of its code runs in the compiler.
            for source in self.files.contents.keys() {
                if source.ends_with(".rs") && !source.starts_with("tests/") {
                    self.add_file(source);
                }
            }
        }
    }

    /// Does nothing if the package has no such file. A manifest that cannot be parsed is added
    /// whole, since its installer may be more lenient.
    fn add_file(&mut self, path: &str) {
        if self.files.get(path).is_some() {
            let path = path.into();
            self.found.insert(Place { path, key: None }, None);
        }
    }

    fn add_setting(&mut self, path: &str, key: &'static str, value: &str) {
        let place = Place {
            path: path.into(),
            key: Some(key),
        };
        self.found.insert(place, Some(value.into()));
    }
}

fn text(content: &[u8]) -> String {
    let text = String::from_utf8_lossy(content);
    text.trim_start_matches('\u{feff}').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn states(registry: Registry, old: &[(&str, &str)], new: &[(&str, &str)]) -> Vec<String> {
        let describe = |script: InstallScript| {
            let name = script.place.key.unwrap_or(&script.place.path);
            format!("{} {name}", script.state)
        };
        let scripts = compare(registry, &Files::of(old), &Files::of(new));
        scripts.into_iter().map(describe).collect()
    }

    #[test]
    fn the_file_that_an_npm_script_names_is_a_script_too() {
        let manifest = r#"{"scripts": {"postinstall": "node ./lib/get", "test": "t.js"}}"#;
        let old = [("package.json", manifest), ("lib/get.js", "a")];
        let new = [
            ("package.json", manifest),
            ("lib/get.js", "b"),
            ("t.js", ""),
        ];
        let expected = ["changed lib/get.js", "unchanged postinstall"];
        assert_eq!(states(Registry::Npm, &old, &new), expected);
    }

    #[test]
    fn gyp_files_bundled_packages_and_broken_manifests_count() {
        let manifest = "\u{feff}{\"scripts\": {\"install\": \"x\"}}";
        let new = [
            ("binding.gyp", ""),
            ("node_modules/b/package.json", manifest),
            ("package.json", "{"),
            ("test/package.json", manifest),
        ];
        let expected = ["new binding.gyp", "new install", "new package.json"];
        assert_eq!(states(Registry::Npm, &[], &new), expected);
    }

    #[test]
    fn python_runs_a_build_and_start_up_files() {
        let old = [("sdist/pyproject.toml", "[build-system]\nrequires = []")];
        let new = [
            ("sdist/pyproject.toml", "[build-system]\nrequires = ['b']"),
            ("sdist/setup.py", ""),
            ("wheel/a.pth", ""),
            ("wheel/a/setup.py", ""),
        ];
        let expected = [
            "changed build-system",
            "new sdist/setup.py",
            "new wheel/a.pth",
        ];
        assert_eq!(states(Registry::Pypi, &old, &new), expected);
    }

    #[test]
    fn cargo_runs_the_build_script_that_the_manifest_names_and_macros() {
        let states_with = |manifest| {
            let new = [("Cargo.toml", manifest), ("build.rs", ""), ("b.rs", "")];
            states(Registry::Crates, &[], &new)
        };
        assert_eq!(states_with("[package]"), ["new build.rs"]);
        assert_eq!(states_with("[package]\nbuild = 'b.rs'"), ["new b.rs"]);
        assert_eq!(states_with("[package]\nbuild = false"), [""; 0]);
        let expected = ["new proc-macro", "new b.rs", "new build.rs"];
        assert_eq!(states_with("[lib]\nproc_macro = true"), expected);
    }
}
