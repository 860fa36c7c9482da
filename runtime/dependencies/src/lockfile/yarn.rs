//! Reads `yarn.lock`, which has a syntax of its own in Yarn 1 and is YAML in later releases.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::from_yaml;
use crate::{
    package::{Hash, Package, Source},
    registry::npm::{source_of_url, split_name},
};

const UNUSUAL_LAYOUT: &str = "it is not laid out as Yarn writes it";

#[derive(Deserialize)]
struct ModernEntry {
    version: String,
    resolution: Option<String>,
    checksum: Option<String>,
    /// Yarn 1 also reads YAML, and would take the package from here.
    resolved: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<Package>> {
    let mut header = text.lines().take_while(|line| line.starts_with('#'));
    if header.any(|line| line.contains("yarn lockfile v1")) {
        parse_classic(text)
    } else {
        parse_modern(text)
    }
}

fn parse_classic(text: &str) -> Result<Vec<Package>> {
    let is_heading = |line: &&str| !line.is_empty() && !line.starts_with([' ', '#']);
    let headings = text.lines().filter(is_heading).count();
    let is_comment = |line: &str| line.is_empty() || line.starts_with('#');
    if text.lines().map(str::trim).all(is_comment) {
        return Ok(Vec::new());
    }
    let entries = yarn_lock_parser::parse_str(text)?.entries;

    // The library passes over lines that it does not expect. Yarn would obey some of those.
    let url_lines = text.lines().filter(|line| gives_url(line)).count();
    let with_url = entries.iter().filter(|entry| !entry.resolved.is_empty());
    ensure!(
        headings > 0 && entries.len() == headings && with_url.count() == url_lines,
        UNUSUAL_LAYOUT
    );

    let mut packages = Vec::new();
    for entry in &entries {
        for (installed_name, range) in &entry.descriptors {
            packages.push(classic_package(entry, installed_name, range));
        }
    }
    Ok(packages)
}

fn gives_url(line: &str) -> bool {
    let mut words = line.split([' ', '"', ':', ',']);
    line.starts_with(' ') && words.any(|word| word == "resolved")
}

fn classic_package(entry: &yarn_lock_parser::Entry, installed_name: &str, range: &str) -> Package {
    let name = match range.strip_prefix("npm:") {
        Some(alias) => split_name(alias).0,
        None => installed_name,
    };
    let source = match entry.resolved {
        "" if range.contains([':', '/']) => source_of_url(range, name, entry.version),
        "" => Source::Registry,
        url => source_of_url(url, name, entry.version),
    };
    let mut hashes = Hash::from_integrity(entry.integrity);
    if source == Source::Registry
        && let Some((_, sha1)) = entry.resolved.split_once('#')
    {
        hashes.push(Hash::new("sha1", sha1));
    }
    Package::new(name, entry.version, source)
        .installed_as(installed_name)
        .with_hashes(hashes)
}

fn parse_modern(text: &str) -> Result<Vec<Package>> {
    let mut packages = Vec::new();
    for mut entries in from_yaml::<BTreeMap<String, ModernEntry>>(text)? {
        entries.remove("__metadata").context(UNUSUAL_LAYOUT)?;
        for (descriptors, entry) in &entries {
            ensure!(entry.resolved.is_none(), UNUSUAL_LAYOUT);
            let package = modern_package(entry)?;
            for descriptor in descriptors.split(',') {
                let (installed_name, _) = split_name(descriptor.trim());
                packages.push(package.clone().installed_as(installed_name));
            }
        }
    }
    Ok(packages)
}

fn modern_package(entry: &ModernEntry) -> Result<Package> {
    let resolution = entry.resolution.as_deref();
    let (name, reference) = split_name(resolution.context("an entry has no `resolution`")?);
    let source = match reference.split_once(':') {
        Some(("npm", version)) if version == entry.version => Source::Registry,
        Some(("workspace" | "link" | "portal", path)) => Source::Directory(path.into()),
        _ => Source::Other(reference.into()),
    };
    // The part before a slash is the version of Yarn's cache.
    let hash = entry.checksum.as_deref().map(|checksum| {
        let (cache, value) = checksum.split_once('/').unwrap_or(("", checksum));
        Hash::new(&format!("yarn{cache}"), value)
    });
    Ok(Package::new(name, &entry.version, source).with_hashes(hash))
}
