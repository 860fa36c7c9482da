//! Reads `poetry.lock`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::from_toml;
use crate::{
    package::{Hash, Package, Source},
    registry::pypi,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    package: Vec<Entry>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    /// Version 1 of the format lists each package's files here.
    files: BTreeMap<String, Vec<File>>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    version: String,
    #[serde(default)]
    files: Vec<File>,
    source: Option<EntrySource>,
}

#[derive(Deserialize)]
struct File {
    hash: String,
}

#[derive(Deserialize)]
struct EntrySource {
    #[serde(rename = "type")]
    kind: String,
    url: String,
    resolved_reference: Option<String>,
    reference: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<Package>> {
    let document: Document = from_toml(text)?;
    let mut packages = Vec::new();
    for entry in &document.package {
        let listed_apart = document.metadata.files.get(&entry.name);
        let files = entry.files.iter().chain(listed_apart.into_iter().flatten());
        let hashes = files.map(|file| Hash::from_prefixed(&file.hash));
        let source = entry.source.as_ref().map_or(Source::Registry, source);
        let name = pypi::normalize(&entry.name);
        packages.push(Package::new(&name, &entry.version, source).with_hashes(hashes));
    }
    Ok(packages)
}

fn source(source: &EntrySource) -> Source {
    let url = source.url.clone();
    let commit = source.resolved_reference.as_ref();
    match (source.kind.as_str(), commit.or(source.reference.as_ref())) {
        ("legacy", _) if pypi::is_index(&url) => Source::Registry,
        ("directory", _) => Source::Directory(url),
        ("git", Some(commit)) => Source::Other(format!("{url}#{commit}")),
        _ => Source::Other(url),
    }
}
