//! Downloads both releases of each changed package, and compares them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, stream};
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout_at},
};

use crate::{
    archive::{Files, Oddity},
    changes::PackageChange,
    diff::{self, PackageDiff},
    limits::MAX_PACKAGES,
    package::{Package, Registry},
    registry::{RegistryClient, Release, ReleaseId},
    scripts::{self, InstallScript},
};

/// Each holds two unpacked releases in memory.
const CONCURRENT_PACKAGES: usize = 4;
const OUT_OF_TIME: &str = "the time limit was reached";

/// What the registry shows about one change.
pub struct Inspection {
    /// Whether the lockfile has a hash that is not of anything published.
    pub has_wrong_hash: bool,
    /// The new release's files that could be installed, and were not downloaded.
    pub other_files: Vec<String>,
    /// The error says why there is none.
    pub comparison: Result<Comparison>,
}

pub struct Comparison {
    pub scripts: Vec<InstallScript>,
    pub diff: PackageDiff,
    pub oddities: Vec<Oddity>,
    /// Why the old release could not be used, so that the diff has all of the new one.
    pub old_failure: Option<anyhow::Error>,
}

pub struct Inspector {
    client: RegistryClient,
    granted: Vec<Registry>,
    deadline: Instant,
}

impl Inspector {
    pub fn new(gateway: &str, granted: &[Registry], time: Duration) -> Result<Self> {
        Ok(Self {
            client: RegistryClient::new(gateway)?,
            granted: granted.into(),
            deadline: Instant::now() + time,
        })
    }

    /// Returns one inspection for each change, in the same order.
    pub async fn inspect_all(&self, changes: &[&PackageChange]) -> Vec<Inspection> {
        let mut downloads = 0;
        let mut work = Vec::new();
        for (position, change) in changes.iter().enumerate() {
            let id = self.admit(change, &mut downloads);
            work.push(async move {
                let inspected = self.inspect_in_time(change, id).await;
                (position, inspected.unwrap_or_else(Inspection::failed))
            });
        }
        // In any order, so that one slow package does not hold up the rest.
        let running = stream::iter(work).buffer_unordered(CONCURRENT_PACKAGES);
        let mut done: Vec<_> = running.collect().await;
        done.sort_by_key(|(position, _)| *position);
        done.into_iter().map(|(_, inspection)| inspection).collect()
    }

    /// Decides whether a change's package is downloaded, and counts it if so.
    fn admit<'a>(&self, change: &'a PackageChange, downloads: &mut usize) -> Result<ReleaseId<'a>> {
        let registry = change.registry;
        let id = ReleaseId::new(registry, &change.new)?;
        ensure!(
            self.granted.contains(&registry),
            "the run is not granted the registry `{registry}`"
        );
        ensure!(
            *downloads < MAX_PACKAGES,
            "only {MAX_PACKAGES} packages are compared"
        );
        *downloads += 1;
        Ok(id)
    }

    async fn inspect_in_time(
        &self,
        change: &PackageChange,
        id: Result<ReleaseId<'_>>,
    ) -> Result<Inspection> {
        let id = id?;
        ensure!(Instant::now() < self.deadline, OUT_OF_TIME);
        let inspected = timeout_at(self.deadline, self.inspect(change, id)).await;
        inspected.map_err(|_| anyhow!(OUT_OF_TIME))?
    }

    async fn inspect(&self, change: &PackageChange, id: ReleaseId<'_>) -> Result<Inspection> {
        let registry = change.registry;
        let (new, old) = tokio::join!(
            self.client.download(id),
            self.download_old(registry, change.old.as_ref()),
        );
        let new = new?;
        let has_wrong_hash = new.contradicts_lockfile;
        let other_files = new.other_files.clone();
        let comparing = spawn_blocking(move || compare(registry, old, &new));
        Ok(Inspection {
            has_wrong_hash,
            other_files,
            comparison: comparing.await.context("comparing it failed")?,
        })
    }

    async fn download_old(&self, registry: Registry, old: Option<&Package>) -> Result<Release> {
        let Some(old) = old else {
            return Ok(Release::default());
        };
        let release = self.client.download(ReleaseId::new(registry, old)?).await?;
        // Someone may have published a private package's name, to have their code look old.
        ensure!(
            !release.contradicts_lockfile,
            "what the registry has is not what was locked"
        );
        Ok(release)
    }
}

impl Inspection {
    fn failed(cause: anyhow::Error) -> Self {
        Self {
            has_wrong_hash: false,
            other_files: Vec::new(),
            comparison: Err(cause),
        }
    }
}

fn compare(registry: Registry, old: Result<Release>, new: &Release) -> Result<Comparison> {
    let new = Files::unpack(&new.archives)?;
    let (old, old_failure) = match old.and_then(|old| Files::unpack(&old.archives)) {
        Ok(old) => (old, None),
        Err(failure) => (Files::default(), Some(failure)),
    };
    let scripts = scripts::compare(registry, &old, &new);
    let script_paths = scripts.iter().map(|script| script.place.path.as_str());
    let diff = diff::compare(&old, &new, &script_paths.collect());
    Ok(Comparison {
        scripts,
        diff,
        oddities: new.oddities,
        old_failure,
    })
}
