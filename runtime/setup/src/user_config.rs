//! The user's own configuration directory.
//!
//! ```text
//! config.yaml                     what only an operator may give, with defaults for each repository
//! repositories/NAME-DIGEST.yaml   the copy of a `.paddock.yaml` that `paddock init` saved
//! ```

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use paddock_config::{RunDefaults, UserFile};
use paddock_workspace::SourceRepository;

const MAX_NAME_IN_FILE_NAME: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct UserConfig {
    /// There is none if the user has no home directory.
    directory: Option<PathBuf>,
}

impl UserConfig {
    /// The directory `given`, or else `paddock` in the user's configuration directory.
    pub fn locate(given: Option<&Path>) -> Result<Self> {
        let directory = match given {
            Some(directory) => Some(std::path::absolute(directory)?),
            None => config_home().map(|home| home.join("paddock")),
        };
        Ok(Self { directory })
    }

    /// Reads `config.yaml`. A missing one is empty.
    pub fn file(&self) -> Result<UserFile> {
        let Some(directory) = &self.directory else {
            return Ok(UserFile::default());
        };
        let path = directory.join("config.yaml");
        let text = match fs::read_to_string(&path) {
            Err(error) if is_missing(&error) => return Ok(UserFile::default()),
            text => text.with_context(|| format!("cannot read `{}`", path.display()))?,
        };
        UserFile::parse(&text).map_err(|errors| anyhow!("`{}`: {errors}", path.display()))
    }

    /// The user's defaults for runs on `source`, with `~` expanded in their mounts.
    pub fn defaults_for(&self, source: &SourceRepository) -> Result<RunDefaults> {
        let repository = normalized(&source.provenance().repository);
        let mut defaults = self.file()?.defaults_for(|name| {
            let directory = with_home(Path::new(name));
            if directory.is_absolute() {
                directory
                    .canonicalize()
                    .is_ok_and(|path| path == source.root)
            } else {
                normalized(name).eq_ignore_ascii_case(&repository)
            }
        });
        for mount in &mut defaults.mounts {
            *mount = with_home(mount);
        }
        Ok(defaults)
    }

    /// Where the saved copy of a repository's file is, or would be. All clones of one remote share
    /// it.
    pub fn saved_file(&self, source: &SourceRepository) -> Option<PathBuf> {
        let repository = normalized(&source.provenance().repository);
        let digest = hex::encode(paddock_keys::digest(&[repository.as_bytes()]));
        let last_name = repository.rsplit('/').next().unwrap_or_default();
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || *c == '-' || *c == '_';
        let name = last_name
            .chars()
            .filter(is_plain)
            .take(MAX_NAME_IN_FILE_NAME);
        let file_name = format!("{}-{digest:.16}.yaml", String::from_iter(name));
        Some(
            self.directory
                .as_ref()?
                .join("repositories")
                .join(file_name),
        )
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

fn config_home() -> Option<PathBuf> {
    let from_variable = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    // A relative path would be taken from the working directory, which may be the checkout.
    let home = from_variable.filter(|path| path.is_absolute());
    home.or_else(|| Some(env::home_dir()?.join(".config")))
        .filter(|path| path.is_absolute())
}

fn with_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Reduces the spellings of a remote's URL to `host/path`. A directory stays as it is.
fn normalized(repository: &str) -> String {
    if repository.starts_with('/') {
        return repository.to_owned();
    }
    let address = match repository.split_once("://") {
        Some((_scheme, address)) => address.to_owned(),
        // As in `git@forge.example:team/app`, where the colon starts no port.
        None => match repository.split_once(':') {
            Some((host, path)) if !starts_with_port(path) => format!("{host}/{path}"),
            _ => repository.to_owned(),
        },
    };
    let address = address.rsplit('@').next().unwrap_or_default();
    let address = address.trim_end_matches('/');
    address.strip_suffix(".git").unwrap_or(address).to_owned()
}

fn starts_with_port(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default();
    first.parse::<u16>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_one_remote_are_one_repository() {
        for url in [
            "forge.example/team/app",
            "https://forge.example/team/app.git",
            "https://forge.example/team/app/",
            "ssh://git@forge.example/team/app.git",
            "git@forge.example:team/app.git",
        ] {
            assert_eq!(normalized(url), "forge.example/team/app", "{url}");
        }
        assert_eq!(
            normalized("forge.example:3000/app"),
            "forge.example:3000/app"
        );
        assert_eq!(normalized("/srv/app.git"), "/srv/app.git");
    }
}
