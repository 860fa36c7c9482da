//! The repositories that a runner has, by the names that issues know them by.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use paddock_api::{field, runs::Workspace};
use paddock_workspace::{Mirror, Source};

enum Repository {
    Here(PathBuf),
    Elsewhere(Mirror),
}

pub struct Repositories(BTreeMap<String, Repository>);

/// Parses `[NAME=]PLACE`.
pub fn named(text: &str) -> Result<(String, String)> {
    let (name, place) = text
        .split_once('=')
        .filter(|(name, _)| !name.contains('/'))
        .unwrap_or(("", text));
    field::optional_name("its name", name)?;
    Ok((name.into(), place.into()))
}

impl Repositories {
    pub async fn open(given: &[(String, String)], staging: &Path) -> Result<Self> {
        let mut all = BTreeMap::new();
        for (name, place) in given {
            let repository = match place.split_once("://") {
                Some((_, rest)) => {
                    // Git's errors quote it, and they go into runs' logs.
                    let user = rest
                        .split('/')
                        .next()
                        .and_then(|host| host.rsplit_once('@'))
                        .map_or("", |(user, _)| user);
                    ensure!(
                        user.is_empty() || (place.starts_with("ssh") && !user.contains(':')),
                        "put a repository's credentials in ~/.netrc, not in its URL"
                    );
                    Repository::Elsewhere(Mirror::new(place, staging)?)
                }
                None => Repository::Here(Source::open(place.as_ref(), "HEAD", None).await?.root),
            };
            ensure!(
                all.insert(name.clone(), repository).is_none(),
                "give each --repo a name of its own, as NAME=DIR"
            );
        }
        Ok(Self(all))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn on_this_host(&self) -> impl Iterator<Item = PathBuf> {
        self.0.values().filter_map(|repository| {
            if let Repository::Here(root) = repository {
                Some(root.clone())
            } else {
                None
            }
        })
    }

    pub async fn source(&self, wanted: &Workspace, staging: &Path) -> Result<Source> {
        let only = self
            .0
            .values()
            .next()
            .filter(|_| wanted.repository.is_empty() && self.0.len() == 1);
        let root = match self.0.get(&wanted.repository).or(only) {
            Some(Repository::Here(root)) => root.clone(),
            Some(Repository::Elsewhere(mirror)) => mirror.refresh().await?,
            None if self.0.is_empty() && *wanted == Workspace::default() => {
                return Ok(Source::empty(staging).await?);
            }
            None if wanted.repository == field::NO_REPOSITORY => {
                return Ok(Source::empty(staging).await?);
            }
            None if self.0.is_empty() => {
                bail!("the issue names a commit, and the runner has no repository; give it --repo")
            }
            None => bail!(
                "the issue names no repository; use `paddock issue edit --repository` with one of {}, or `none`",
                self.names().join(", ")
            ),
        };
        Ok(match wanted.pull {
            0 => {
                Source::open(
                    &root,
                    field::given(&wanted.r#ref).unwrap_or("HEAD"),
                    field::given(&wanted.base),
                )
                .await?
            }
            number => Source::of_pull(&root, None, number, field::given(&wanted.base)).await?,
        })
    }
}

/// Finds the base of a ref or a pull request that names none. A review cannot do without one, and other work can:
/// it gets a note for its log instead.
pub async fn choose_base(
    source: &mut Source,
    wanted: &Workspace,
    is_contained: bool,
) -> Result<Option<String>> {
    let names_change = wanted.pull > 0 || !wanted.r#ref.is_empty();
    if source.base.is_some() || !names_change || wanted.repository == field::NO_REPOSITORY {
        return Ok(None);
    }
    let needs_base = is_contained || wanted.pull > 0;
    match source.choose_base().await {
        Ok(()) => Ok(None),
        Err(error) if error.is_uncertain_base() && !needs_base => {
            Ok(Some(format!("this run has no base and no diff: {error}")))
        }
        Err(error) => Err(error.into()),
    }
}
