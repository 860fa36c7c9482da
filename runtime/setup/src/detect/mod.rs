//! Writes a first `.paddock.yaml` from the files at the top of a repository.
//!
//! The working tree may be an outsider's. So its files only choose among fixed commands, and none
//! of their text goes into the result, apart from plain paths of submodules.

mod node;
mod python;

use std::{fs::File, io::Read, path::Path};

const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// How to set up and test one of the projects in a repository.
#[derive(Debug, PartialEq, Eq)]
pub struct Recipe {
    /// The package manager, for people.
    pub tool: &'static str,
    /// The program that the host must have.
    pub program: &'static str,
    pub registry: &'static str,
    pub setup: Vec<String>,
    pub test: Option<String>,
}

/// The top of a working tree, and the programs of the host that it is on.
pub struct Project<'a> {
    pub root: &'a Path,
    /// The paths of its submodules.
    pub submodules: &'a [String],
    pub is_installed: &'a dyn Fn(&str) -> bool,
}

impl Project<'_> {
    /// One recipe for each kind of project that is there.
    pub fn recipes(&self) -> Vec<Recipe> {
        let recipes = [
            node::recipe(self),
            python::recipe(self),
            self.cargo(),
            self.go(),
        ];
        recipes.into_iter().flatten().collect()
    }

    fn cargo(&self) -> Option<Recipe> {
        self.has("Cargo.toml").then(|| Recipe {
            tool: "Cargo",
            program: "cargo",
            registry: "crates",
            setup: vec![
                "cargo fetch".into(),
                "cargo test --workspace --no-run".into(),
            ],
            test: Some("cargo test --workspace --offline".into()),
        })
    }

    fn go(&self) -> Option<Recipe> {
        self.has("go.mod").then(|| Recipe {
            tool: "Go",
            program: "go",
            registry: "go",
            // This compiles the tests and what they import, and runs none.
            setup: vec!["go mod download".into(), "go test -run '^$' ./...".into()],
            test: Some("go test ./...".into()),
        })
    }

    /// Whether there is a plain file of this name. A link could lead to one of the host's.
    fn has(&self, name: &str) -> bool {
        let metadata = self.root.join(name).symlink_metadata();
        metadata.is_ok_and(|metadata| metadata.is_file())
    }

    /// The text of a file. It is empty if that cannot be read.
    fn read(&self, name: &str) -> String {
        let mut text = String::new();
        if self.has(name)
            && let Ok(file) = File::open(self.root.join(name))
        {
            let _ = file.take(MAX_MANIFEST_BYTES).read_to_string(&mut text);
        }
        text.trim_start_matches('\u{feff}').to_owned()
    }
}

/// The text of a `.paddock.yaml` for these recipes, with `reviewer` as the default coding agent.
pub fn file_text(recipes: &[Recipe], reviewer: Option<&str>) -> String {
    let setup: Vec<_> = recipes.iter().flat_map(|recipe| &recipe.setup).collect();
    let tests: Vec<_> = recipes.iter().flat_map(|recipe| &recipe.test).collect();
    let registries: Vec<_> = recipes.iter().map(|recipe| recipe.registry).collect();

    let mut text = String::from(
        "# How Paddock sets this repository up and tests it. Paddock reads this file from the branch\n\
         # that a change is for, and never from the change.\n",
    );
    if setup.is_empty() {
        text += "# setup: make deps\n";
    } else {
        text += &script_key("setup", &setup);
        text += &format!("registries: [{}]\n", registries.join(", "));
    }
    if tests.is_empty() {
        text += "# test: make test\n";
    } else {
        text += &script_key("test", &tests);
    }
    if let Some(reviewer) = reviewer {
        text += &format!("review:\n  agent: {reviewer}\n");
    }
    text
}

fn script_key(key: &str, lines: &[&String]) -> String {
    if let [line] = lines {
        return format!("{key}: {line}\n");
    }
    let mut text = format!("{key}: |\n");
    for line in lines {
        text += &format!("  {line}\n");
    }
    text
}

#[cfg(test)]
mod tests;
