//! Reads `Cargo.lock`.

use anyhow::Result;
use serde::Deserialize;

use super::from_toml;
use crate::package::{Hash, Package, Source};

const CRATES_IO: [&str; 2] = [
    "registry+https://github.com/rust-lang/crates.io-index",
    "sparse+https://index.crates.io/",
];

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    package: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    version: String,
    source: Option<String>,
    checksum: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<Package>> {
    let document: Document = from_toml(text)?;
    Ok(document.package.into_iter().map(package).collect())
}

fn package(entry: Entry) -> Package {
    let source = match entry.source {
        Some(source) if CRATES_IO.contains(&source.as_str()) => Source::Registry,
        Some(source) => Source::Other(source),
        None => Source::Directory(String::new()),
    };
    let hash = entry.checksum.map(|value| Hash::new("sha256", &value));
    Package::new(&entry.name, &entry.version, source).with_hashes(hash)
}
