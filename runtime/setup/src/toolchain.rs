//! The toolchains that a sandbox can be shown, and the files that say which a repository uses.
//!
//! The list is fixed. If a repository could name any program, it could have any of the host's
//! shown, and mounts are the operator's to give.

use std::collections::{BTreeSet, HashSet};

use glob::Pattern;
use paddock_api::common::BuildConfig;
use paddock_workspace::TrackedFile;

struct Toolchain {
    /// Those that the host lacks are left out.
    programs: &'static [&'static str],
    /// The names of its manifests, lockfiles and settings. One `*` stands for any text.
    files: &'static [&'static str],
}

const TOOLCHAINS: [Toolchain; 7] = [
    Toolchain {
        programs: &["node", "npm", "npx", "corepack", "pnpm", "yarn"],
        files: &[
            "package.json",
            "package-lock.json",
            "npm-shrinkwrap.json",
            ".npmrc",
            "pnpm-lock.yaml",
            "pnpm-workspace.yaml",
            "yarn.lock",
            ".yarnrc",
            ".yarnrc.yml",
        ],
    },
    Toolchain {
        programs: &[
            "python3",
            "python",
            "pip3",
            "pip",
            "uv",
            "uvx",
            "poetry",
            "python3.10",
            "python3.11",
            "python3.12",
            "python3.13",
            "python3.14",
            "python3.15",
        ],
        files: &[
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "*requirements*.txt",
            "constraints*.txt",
            "uv.lock",
            "uv.toml",
            "poetry.lock",
            "pylock.toml",
            ".python-version",
        ],
    },
    Toolchain {
        programs: &["cargo", "rustc", "rustdoc"],
        files: &[
            "Cargo.toml",
            "Cargo.lock",
            "rust-toolchain",
            "rust-toolchain.toml",
        ],
    },
    Toolchain {
        programs: &["go", "gofmt"],
        files: &["go.mod", "go.sum", "go.work", "go.work.sum"],
    },
    Toolchain {
        programs: &["java", "javac", "mvn", "gradle"],
        files: &[
            "pom.xml",
            "*.gradle",
            "*.gradle.kts",
            "gradle.lockfile",
            "libs.versions.toml",
        ],
    },
    Toolchain {
        programs: &[
            "postgres",
            "initdb",
            "pg_ctl",
            "pg_isready",
            "psql",
            "createdb",
        ],
        files: &[],
    },
    Toolchain {
        programs: &["redis-server", "redis-cli"],
        files: &[],
    },
];

/// Tells the files of toolchains by their names.
pub(crate) struct ToolchainFiles {
    /// The patterns of each of [`TOOLCHAINS`], in the same order.
    patterns: Vec<Vec<Pattern>>,
}

impl ToolchainFiles {
    pub(crate) fn new() -> Self {
        let compile = |toolchain: &Toolchain| {
            let names = toolchain.files.iter();
            names.filter_map(|name| Pattern::new(name).ok()).collect()
        };
        Self {
            patterns: TOOLCHAINS.iter().map(compile).collect(),
        }
    }

    /// The position of the toolchain that the file at `path` belongs to.
    fn toolchain_of(&self, path: &str) -> Option<usize> {
        let mut components = path.rsplit('/');
        let mut name = components.next().unwrap_or_default();
        // Python projects also keep several lists in one directory.
        if name.ends_with(".txt") && components.next() == Some("requirements") {
            name = "requirements.txt";
        }
        let has_name = |patterns: &Vec<Pattern>| patterns.iter().any(|it| it.matches(name));
        self.patterns.iter().position(has_name)
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        self.toolchain_of(path).is_some()
    }
}

/// The programs of each toolchain that has a file among `files`, or that a script of `build` calls.
pub fn toolchain_programs(build: &BuildConfig, files: &[TrackedFile]) -> Vec<&'static str> {
    let known_files = ToolchainFiles::new();
    let mut used = BTreeSet::new();
    for file in files {
        used.extend(known_files.toolchain_of(&file.path));
    }
    let words = words_of(build);
    let mut programs = Vec::new();
    for (position, toolchain) in TOOLCHAINS.iter().enumerate() {
        let is_called = toolchain.programs.iter().any(|name| words.contains(name));
        if is_called || used.contains(&position) {
            programs.extend(toolchain.programs);
        }
    }
    programs
}

fn words_of(build: &BuildConfig) -> HashSet<&str> {
    let mut scripts = vec![build.setup.as_str(), &build.test];
    for service in &build.services {
        scripts.push(crate::services::command_of(service));
        scripts.push(&service.ready);
    }
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
    let words = scripts
        .into_iter()
        .flat_map(|script| script.split(is_separator));
    words.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn programs(setup: &str, paths: &[&str]) -> Vec<&'static str> {
        let build = BuildConfig {
            setup: setup.into(),
            ..BuildConfig::default()
        };
        let file = |path: &&str| TrackedFile {
            path: (*path).into(),
            ..TrackedFile::default()
        };
        toolchain_programs(&build, &paths.iter().map(file).collect::<Vec<_>>())
    }

    #[test]
    fn a_manifest_or_a_call_brings_its_toolchain() {
        assert_eq!(programs("make", &["tool/go.mod"]), ["go", "gofmt"]);
        assert!(programs("make", &["requirements/dev.txt"]).contains(&"python3"));
        assert!(programs("(cd web;npm ci)", &[]).contains(&"node"));
    }

    #[test]
    fn no_other_program_can_be_asked_for() {
        assert!(programs("gh auth token; ~/bin/deploy", &["notes.txt"]).is_empty());
    }
}
