//! The files of a commit whose change makes set-up run again.

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use paddock_api::build_config::input_pattern;
use paddock_workspace::TrackedFile;

use crate::toolchain::ToolchainFiles;

/// Stands for the names and the content of a commit's inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputsDigest(pub(crate) String);

impl InputsDigest {
    /// With no `patterns`, the inputs are the submodules, and the known manifests and lockfiles at
    /// any depth.
    pub fn of(files: &[TrackedFile], patterns: &[String]) -> Result<Self> {
        let patterns = patterns.iter().map(|pattern| input_pattern(pattern));
        let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
        let known_files = ToolchainFiles::new();
        let mut listing = String::new();
        for file in files {
            let is_input = if patterns.is_empty() {
                file.is_submodule || known_files.contains(&file.path)
            } else {
                patterns.iter().any(|pattern| covers(pattern, &file.path))
            };
            if is_input {
                listing += &format!("{} {}\0", file.id, file.path);
            }
        }
        Ok(Self(hex::encode(paddock_keys::digest(&[
            listing.as_bytes()
        ]))))
    }
}

/// Whether the pattern matches the file, or a directory that it is in.
fn covers(pattern: &Pattern, path: &str) -> bool {
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let directories = path.match_indices('/').map(|(end, _)| &path[..end]);
    let mut candidates = directories.chain([path]);
    candidates.any(|candidate| pattern.matches_with(candidate, options))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_input(path: &str, patterns: &[&str]) -> bool {
        let patterns = paddock_api::field::strings(patterns);
        let digest = |id: &str| {
            let file = TrackedFile {
                path: path.into(),
                id: id.into(),
                is_submodule: false,
            };
            InputsDigest::of(&[file], &patterns).unwrap()
        };
        digest("old") != digest("new")
    }

    #[test]
    fn by_default_the_inputs_are_manifests_and_lockfiles() {
        assert!(is_input("package-lock.json", &[]));
        assert!(is_input("crates/a/Cargo.toml", &[]));
        assert!(is_input("test-requirements.txt", &[]));
        assert!(!is_input("src/main.rs", &[]));
    }

    #[test]
    fn patterns_replace_the_default() {
        assert!(!is_input("package.json", &["deps.txt"]));
        assert!(is_input("deps.txt", &["./deps.txt"]));
        assert!(is_input("patches/a/b.diff", &["patches/"]));
        assert!(!is_input("a/deps.lock", &["*.lock"]));
        assert!(is_input("a/deps.lock", &["**/*.lock"]));
        assert!(is_input("deps.lock", &["**/*.lock"]));
    }
}
