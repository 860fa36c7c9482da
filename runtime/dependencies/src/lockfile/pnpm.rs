//! Reads `pnpm-lock.yaml`, in versions 5 to 9.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::from_yaml;
use crate::{
    package::{Hash, Package, Source},
    registry::npm::{source_of_url, split_name},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    packages: BTreeMap<String, Entry>,
    /// pnpm merges these with `packages`, so one could bring a resolution of its own.
    snapshots: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: Option<String>,
    version: Option<String>,
    resolution: Option<Resolution>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resolution {
    integrity: String,
    tarball: Option<String>,
    directory: Option<String>,
    repo: Option<String>,
    commit: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<Package>> {
    let mut packages = Vec::new();
    for document in from_yaml::<Document>(text)? {
        for (key, entry) in document.packages.iter().chain(&document.snapshots) {
            packages.extend(package(key, entry));
        }
    }
    Ok(packages)
}

fn package(key: &str, entry: &Entry) -> Option<Package> {
    let resolution = entry.resolution.as_ref()?;
    let (name, version) = split_key(key);
    let name = entry.name.as_deref().unwrap_or(name);
    let version = entry.version.as_deref().unwrap_or(version);
    let package = Package::new(name, version, resolution.source(name, version));
    Some(package.with_hashes(Hash::from_integrity(&resolution.integrity)))
}

impl Resolution {
    fn source(&self, name: &str, version: &str) -> Source {
        match (self.kind.as_deref(), &self.tarball) {
            (None, None) => Source::Registry,
            (None, Some(url)) => match source_of_url(url, name, version) {
                Source::Registry => Source::Registry,
                // pnpm unpacks it, whatever it is called.
                Source::Directory(_) | Source::Other(_) => Source::Other(url.clone()),
            },
            (Some("directory"), _) => Source::Directory(self.directory.clone().unwrap_or_default()),
            (Some(kind), _) => {
                let place = self.repo.as_deref().unwrap_or(kind);
                Source::Other(format!("{place}#{}", self.commit))
            }
        }
    }
}

/// Returns the name and the version in `name@1.0.0(peer)`, or in version 5's `/name/1.0.0_peer`.
fn split_key(key: &str) -> (&str, &str) {
    let key = key.trim_start_matches('/');
    let key = key.split_once('(').map_or(key, |(key, _peers)| key);
    let (before_at, version) = split_name(key);
    let slashes_in_name = usize::from(key.starts_with('@'));
    let Some((slash, _)) = before_at.match_indices('/').nth(slashes_in_name) else {
        return (before_at, version);
    };
    let version = &key[slash + 1..];
    let version = version.split_once('_').map_or(version, |(own, _peers)| own);
    (&key[..slash], version)
}
