//! The repositories that a runner has, by the names that issues know them by.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Result, bail, ensure};
use paddock_api::{field, runs};
use paddock_workspace::{Mirror, SourceRepository};

/// A repository as the operator gives it: `[NAME=]DIR` or `[NAME=]URL`.
#[derive(Clone)]
pub struct RepositoryLocation {
    /// It is empty if none was given.
    name: String,
    directory_or_url: String,
}

impl FromStr for RepositoryLocation {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, directory_or_url) = match text.split_once('=') {
            Some((name, rest)) if !name.contains('/') => (name, rest),
            _ => ("", text),
        };
        field::optional_name("its name", name)?;
        Ok(Self {
            name: name.into(),
            directory_or_url: directory_or_url.into(),
        })
    }
}

enum Repository {
    /// The top of a working tree on this host.
    Local(PathBuf),
    Remote(Mirror),
}

impl Repository {
    async fn open(directory_or_url: &str, staging: &Path) -> Result<Self> {
        if !directory_or_url.contains("://") {
            let source = SourceRepository::open(directory_or_url.as_ref(), "HEAD", None).await?;
            return Ok(Self::Local(source.root));
        }
        // Git's errors quote the URL, and they go into runs' logs.
        ensure!(
            !has_credentials(directory_or_url),
            "put a repository's credentials in ~/.netrc, not in its URL"
        );
        Ok(Self::Remote(Mirror::new(directory_or_url, staging)?))
    }
}

/// Whether a URL has anything before its host but the user name of an SSH login.
fn has_credentials(url: &str) -> bool {
    let Some((scheme, rest)) = url.split_once("://") else {
        return false;
    };
    let authority = rest.split('/').next().unwrap_or_default();
    let Some((user, _host)) = authority.rsplit_once('@') else {
        return false;
    };
    let is_ssh_user = scheme.starts_with("ssh") && !user.contains(':');
    !user.is_empty() && !is_ssh_user
}

pub struct Repositories {
    by_name: BTreeMap<String, Repository>,
}

impl Repositories {
    pub async fn open(locations: &[RepositoryLocation], staging: &Path) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for location in locations {
            let repository = Repository::open(&location.directory_or_url, staging).await?;
            ensure!(
                !by_name.contains_key(&location.name),
                "give each --repo a name of its own, as NAME=DIR"
            );
            by_name.insert(location.name.clone(), repository);
        }
        Ok(Self { by_name })
    }

    pub fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    /// The directories of the repositories that are on this host.
    pub fn local_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for repository in self.by_name.values() {
            if let Repository::Local(root) = repository {
                paths.push(root.clone());
            }
        }
        paths
    }

    /// Finds the commits that an issue names, and fetches them if they are remote.
    pub async fn source(
        &self,
        wanted: &runs::Workspace,
        staging: &Path,
    ) -> Result<SourceRepository> {
        let root = match self.find(wanted)? {
            Some(Repository::Local(root)) => root.clone(),
            Some(Repository::Remote(mirror)) => mirror.refresh().await?,
            None => return Ok(SourceRepository::empty(staging).await?),
        };
        let base = field::given(&wanted.base);
        if wanted.pull > 0 {
            return Ok(SourceRepository::of_pull(&root, None, wanted.pull, base).await?);
        }
        let reference = field::given(&wanted.r#ref).unwrap_or("HEAD");
        Ok(SourceRepository::open(&root, reference, base).await?)
    }

    /// The repository that an issue means. `None` gives it an empty workspace.
    fn find(&self, wanted: &runs::Workspace) -> Result<Option<&Repository>> {
        if let Some(named) = self.by_name.get(&wanted.repository) {
            return Ok(Some(named));
        }
        if wanted.repository.is_empty() && self.by_name.len() == 1 {
            return Ok(self.by_name.values().next());
        }
        if wanted.repository == field::NO_REPOSITORY {
            return Ok(None);
        }
        if !self.by_name.is_empty() {
            bail!(
                "the issue names no repository; \
                 use `paddock issue edit --repository` with one of {}, or `none`",
                self.names().join(", ")
            );
        }
        ensure!(
            *wanted == runs::Workspace::default(),
            "the issue names a commit, and the runner has no repository; give it --repo"
        );
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_equals_sign_in_a_path_starts_no_name() {
        let named: RepositoryLocation = "app=/src/app".parse().unwrap();
        assert_eq!(named.name, "app");
        assert_eq!(named.directory_or_url, "/src/app");

        let unnamed: RepositoryLocation = "/src/a=b".parse().unwrap();
        assert_eq!(unnamed.name, "");
        assert_eq!(unnamed.directory_or_url, "/src/a=b");
    }

    #[test]
    fn only_an_ssh_user_may_come_before_the_host() {
        assert!(!has_credentials("https://forge.example/a@b"));
        assert!(!has_credentials("ssh://git@forge.example/a"));
        assert!(has_credentials("https://token@forge.example/a"));
        assert!(has_credentials("ssh://git:password@forge.example/a"));
    }
}
