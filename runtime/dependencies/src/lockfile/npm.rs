//! Reads `package-lock.json` and `npm-shrinkwrap.json`, in versions 1 to 3.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{Lockfile, PackageSetting};
use crate::{
    package::{Hash, Package, Source},
    registry::npm::{source_of_url, split_name},
};

/// Version 2 has both lists. Each is used by some releases of npm, so both are read.
#[derive(Deserialize)]
struct Document {
    /// By path.
    #[serde(default)]
    packages: BTreeMap<String, Entry>,
    /// By name.
    #[serde(default)]
    dependencies: BTreeMap<String, LegacyEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: Option<String>,
    version: String,
    resolved: Option<String>,
    integrity: String,
    link: bool,
    scripts: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LegacyEntry {
    /// It may also be an alias, a path or a URL.
    version: String,
    /// Old releases of npm wrote `false` for a bundled package.
    resolved: Value,
    integrity: String,
    dependencies: BTreeMap<String, LegacyEntry>,
}

pub fn parse(text: &str) -> Result<Lockfile> {
    let document: Document = serde_json::from_str(text)?;
    let mut packages = Vec::new();
    let mut lockfile = Lockfile::default();
    for (path, entry) in &document.packages {
        if !entry.scripts.is_null() {
            lockfile.scripts.insert(PackageSetting {
                package: path.clone(),
                text: entry.scripts.to_string(),
            });
        }
        match path.rsplit_once("node_modules/") {
            Some((_, installed_name)) => packages.push(package(installed_name, entry)),
            None if entry.resolved.is_some() => packages.push(package(path, entry)),
            // The project itself, or one of its workspaces.
            None => {}
        }
    }
    add_legacy(&document.dependencies, &mut packages);
    lockfile.packages.extend(packages);
    Ok(lockfile)
}

fn package(installed_name: &str, entry: &Entry) -> Package {
    let name = entry.name.as_deref().unwrap_or(installed_name);
    let source = match &entry.resolved {
        Some(path) if entry.link => Source::Directory(path.clone()),
        Some(url) => source_of_url(url, name, &entry.version),
        None if entry.version.contains([':', '/']) => source_of_url(&entry.version, name, ""),
        None => Source::Registry,
    };
    Package::new(name, &entry.version, source)
        .installed_as(installed_name)
        .with_hashes(Hash::from_integrity(&entry.integrity))
}

fn add_legacy(entries: &BTreeMap<String, LegacyEntry>, packages: &mut Vec<Package>) {
    for (installed_name, legacy) in entries {
        let alias = legacy.version.strip_prefix("npm:").map(split_name);
        let (name, version) = alias.unwrap_or((installed_name, &legacy.version));
        let entry = Entry {
            name: Some(name.into()),
            version: version.into(),
            resolved: legacy.resolved.as_str().map(Into::into),
            integrity: legacy.integrity.clone(),
            ..Entry::default()
        };
        packages.push(package(installed_name, &entry));
        add_legacy(&legacy.dependencies, packages);
    }
}
