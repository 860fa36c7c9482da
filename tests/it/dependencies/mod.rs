//! The diffs of a change's dependencies, with a real sandbox and gateway, and mock registries.

mod archives;
mod contents;
mod lockfiles;
mod network;
mod registry;
mod runners;

use serde_json::{Value, json};

use self::registry::Registries;
use crate::{
    rig::{Output, Paddock, Repo},
    run::agent,
};

const LOCKFILE: &str = "package-lock.json";
/// A script that prints the index and then each diff, on standard error.
const SHOW: &str = r#"cd "$PADDOCK_DEPENDENCIES_DIR"; cat INDEX.txt 0*.diff >&2 || true"#;

fn host() -> (Paddock, Registries) {
    let mut paddock = Paddock::new();
    let registries = Registries::start(&mut paddock);
    (paddock, registries)
}

/// A repository whose `main` has the `before` files, with the branch `change` checked out.
fn change(before: &[(&str, &str)], after: &[(&str, &str)]) -> Repo {
    let repo = Repo::empty();
    repo.commit(before.iter().copied().chain([("README", "")]));
    repo.git(&["branch", "--move", "main"]);
    repo.git(&["checkout", "--quiet", "-b", "change"]);
    repo.commit(after.iter().copied());
    repo
}

/// The text of a `package-lock.json`, from an object that has an entry for each name.
fn npm_lock(entries: Value) -> String {
    let mut packages = json!({"": {"name": "app"}});
    for (name, entry) in entries.as_object().unwrap() {
        packages[format!("node_modules/{name}")] = entry.clone();
    }
    json!({"lockfileVersion": 3, "packages": packages}).to_string()
}

fn npm_change(before: Value, after: Value) -> Repo {
    let before = npm_lock(before);
    change(&[(LOCKFILE, &before)], &[(LOCKFILE, &npm_lock(after))])
}

/// A change that adds the package `a`, whose one file says `published`.
fn adding_a_package(registries: &Registries) -> Repo {
    let entry = registries.publish_npm("a", "1.0.0", &[("index.js", "published\n")]);
    npm_change(json!({}), json!({"a": entry}))
}

/// Runs an agent that prints its dependency diffs.
#[track_caller]
fn show(paddock: &Paddock, repo: &Repo, options: &[&str]) -> Output {
    let options = [&["--base", "main"], options].concat();
    agent(paddock, repo, &options, SHOW).exits(0)
}

/// The lines of one section of the index.
#[track_caller]
fn section<'a>(output: &'a Output, heading: &str) -> Vec<&'a str> {
    let Some((_, rest)) = output.stderr.split_once(&format!("## {heading} (")) else {
        panic!("no {heading} in {}", output.stderr);
    };
    let lines = rest.lines().skip(1);
    lines.map_while(|line| line.strip_prefix("* ")).collect()
}
