//! Finds a coding agent on this host, with its settings and its login.

use std::{
    cmp::Reverse,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{CodingAgent, profile::SettingsVariable};

/// Where installers usually put programs, below the home directory.
const USUAL_DIRECTORIES: [&str; 3] = [".local/bin", ".npm-global/bin", ".npm-packages/bin"];
/// These are searched after the agent's own directories.
const OTHER_DIRECTORIES: [&str; 4] = [".bun/bin", ".yarn/bin", ".local/share/pnpm", "bin"];

/// Where a version manager keeps its installations of Node.js.
struct VersionManager {
    /// Holds one directory for each version. It is below the home directory.
    versions: &'static str,
    /// The way from a version's directory to its programs.
    programs: &'static str,
}

const VERSION_MANAGERS: [VersionManager; 5] = [
    VersionManager {
        versions: ".nvm/versions/node",
        programs: "bin",
    },
    VersionManager {
        versions: ".config/nvm/versions/node",
        programs: "bin",
    },
    VersionManager {
        versions: ".local/share/fnm/node-versions",
        programs: "installation/bin",
    },
    VersionManager {
        versions: ".local/share/mise/installs/node",
        programs: "bin",
    },
    VersionManager {
        versions: ".asdf/installs/nodejs",
        programs: "bin",
    },
];

/// A program on this host.
pub struct Installed {
    pub program: PathBuf,
    /// The `PATH` to run it with, which has no directory of the checkout. For a coding agent, it
    /// finds the Node.js that the agent was installed with before any other.
    pub search_path: OsString,
}

impl Installed {
    /// Finds the program `name` on `PATH`. Nothing inside `checkout` counts.
    pub fn on_path(name: &str, checkout: Option<&Path>) -> Option<Self> {
        let home = env::home_dir().unwrap_or_default();
        let checkout = checkout.filter(|checkout| !home.starts_with(checkout));
        let path = env::var_os("PATH")?;
        Self::among(env::split_paths(&path).collect(), name, checkout)
    }

    fn among(mut directories: Vec<PathBuf>, name: &str, checkout: Option<&Path>) -> Option<Self> {
        directories.retain(|directory| is_safe(directory, checkout));
        let program = directories
            .iter()
            .map(|directory| directory.join(name))
            .find(|file| file.is_file() && is_safe(file, checkout))?;
        let search_path = env::join_paths(directories).ok()?;
        Some(Self {
            program,
            search_path,
        })
    }
}

impl CodingAgent {
    /// Finds its program. Nothing inside `checkout` counts, because a pull request could then
    /// supply its own reviewer.
    pub fn find(self, checkout: Option<&Path>) -> Result<Installed> {
        let home = env::home_dir().unwrap_or_default();
        let checkout = checkout.filter(|checkout| !home.starts_with(checkout));
        let mut directories = self.candidate_directories(&home);
        directories.retain(|directory| is_safe(directory, checkout));

        let installation = &self.profile.installation;
        let directory = directories
            .iter()
            .find(|directory| directory.join(self.name()).is_file())
            .with_context(|| {
                let command = installation.install_command;
                format!("cannot find `{self}`; install it with `{command}`")
            })?
            .clone();
        let program = (installation.resolve_program)(directory.join(self.name()));
        if directory.join("node").is_file() {
            directories.insert(0, directory);
        }
        Ok(Installed {
            program,
            search_path: env::join_paths(directories)?,
        })
    }

    /// Every directory that may hold its program, in the order in which to search them.
    fn candidate_directories(self, home: &Path) -> Vec<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut directories: Vec<_> = env::split_paths(&path).collect();

        let own = self.profile.installation.program_directories;
        let below_home = USUAL_DIRECTORIES
            .iter()
            .chain(own)
            .chain(&OTHER_DIRECTORIES);
        directories.extend(below_home.map(|directory| home.join(directory)));

        if let Some(nvm) = env::var_os("NVM_DIR") {
            let versions = Path::new(&nvm).join("versions/node");
            directories.extend(newest_first(&versions, "bin"));
        }
        for manager in VERSION_MANAGERS {
            directories.extend(newest_first(&home.join(manager.versions), manager.programs));
        }
        directories
    }

    /// The directory of its user's settings on this host.
    pub fn settings(self) -> Result<PathBuf> {
        let installation = &self.profile.installation;
        let moved = match installation.settings_variable {
            SettingsVariable::Directory(name) => path_in_variable(name),
            SettingsVariable::Home(name) => {
                path_in_variable(name).map(|home| home.join(installation.settings_directory))
            }
        };
        let directory = match moved {
            Some(directory) => directory,
            None => env::home_dir()
                .context("there is no home directory")?
                .join(installation.settings_directory),
        };
        match directory.canonicalize() {
            Ok(real) => Ok(real),
            Err(_) => Ok(std::path::absolute(directory)?),
        }
    }

    /// Whether it has stored a subscription login. The file is never opened.
    pub fn has_login(self) -> bool {
        let file = self.profile.installation.login_file;
        self.settings()
            .is_ok_and(|settings| settings.join(file).exists())
    }

    /// Whether this host has its program or its settings.
    pub fn is_present(self) -> bool {
        self.find(None).is_ok() || self.settings().is_ok_and(|settings| settings.is_dir())
    }
}

fn path_in_variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.into())
}

/// Whether `path` exists, and is outside the checkout once its links are followed.
fn is_safe(path: &Path, checkout: Option<&Path>) -> bool {
    if !path.is_absolute() {
        return false;
    }
    let Ok(real) = path.canonicalize() else {
        return false;
    };
    checkout.is_none_or(|checkout| !real.starts_with(checkout))
}

/// The `programs` directory of each version in `versions`.
fn newest_first(versions: &Path, programs: &str) -> Vec<PathBuf> {
    let Ok(entries) = versions.read_dir() else {
        return Vec::new();
    };
    let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
    names.sort_by_cached_key(|name| Reverse(version_numbers(&name.to_string_lossy())));
    names
        .iter()
        .map(|name| versions.join(name).join(programs))
        .collect()
}

fn version_numbers(name: &str) -> Vec<u64> {
    let parts = name.trim_start_matches('v').split('.');
    parts.filter_map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert_eq!(version_numbers("v22.10.1"), [22, 10, 1]);
        assert!(version_numbers("v22.10.0") > version_numbers("22.9.0"));
    }

    #[test]
    fn no_directory_of_the_checkout_is_searched() {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"))
            .canonicalize()
            .unwrap();
        assert!(is_safe(&checkout.join("src"), None));
        assert!(!is_safe(&checkout.join("src"), Some(&checkout)));
        assert!(!is_safe(Path::new("src"), None));
    }

    #[test]
    fn a_tool_in_the_checkout_is_neither_found_nor_left_on_the_path() {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"))
            .canonicalize()
            .unwrap();
        let directories = vec![checkout.clone(), "/bin".into()];
        let find = |name, checkout| Installed::among(directories.clone(), name, checkout);
        assert!(find("Cargo.toml", None).is_some());
        assert!(find("Cargo.toml", Some(&checkout)).is_none());
        assert_eq!(find("sh", Some(&checkout)).unwrap().search_path, "/bin");
    }
}
