//! The recipes for npm, pnpm and Yarn.

use serde_json::Value;

use super::{Project, Recipe};

pub fn recipe(project: &Project<'_>) -> Option<Recipe> {
    if !project.has("package.json") {
        return None;
    }
    let manifest: Value = serde_json::from_str(&project.read("package.json")).unwrap_or_default();
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    let (tool, arguments) = if project.has("pnpm-lock.yaml") {
        ("pnpm", "install --frozen-lockfile")
    } else if project.has("yarn.lock") && project.has(".yarnrc.yml") {
        ("yarn", "install --immutable")
    } else if project.has("yarn.lock") {
        ("yarn", "install --frozen-lockfile")
    } else if project.has("package-lock.json") || project.has("npm-shrinkwrap.json") {
        ("npm", "ci")
    } else if declared.starts_with("pnpm@") {
        ("pnpm", "install")
    } else if declared.starts_with("yarn@") {
        ("yarn", "install")
    } else {
        ("npm", "install")
    };

    let mut setup = Vec::new();
    let mut command = tool.to_owned();
    let mut program = tool;
    if !(project.is_installed)(tool) && tool != "npm" {
        // Scripts call the package manager by its name, so it goes on their PATH.
        setup.push(format!("npm install --global --prefix ~/.local {tool}"));
        command = format!("PATH=$HOME/.local/bin:$PATH {tool}");
        program = "npm";
    }
    let install = format!("{command} {arguments}");
    let without_scripts = if tool == "yarn" && project.has(".yarnrc.yml") {
        "--mode=skip-build"
    } else {
        "--ignore-scripts"
    };
    setup.push("# An install script fails if it needs a host that is not a registry.".into());
    setup.push(format!("{install} || {install} {without_scripts}"));

    // `npm init` writes a script that only says this.
    let script = manifest["scripts"]["test"].as_str();
    let has_tests = script.is_some_and(|script| !script.contains("no test specified"));
    Some(Recipe {
        tool,
        program,
        registry: "npm",
        setup,
        test: has_tests.then(|| format!("{command} test")),
    })
}
