//! Reads `uv.lock`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::from_toml;
use crate::{
    package::{Hash, Package, Source},
    registry::pypi,
};

#[derive(Deserialize)]
struct Document {
    #[serde(default, alias = "distribution")]
    package: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    #[serde(default)]
    version: String,
    /// Its key is the kind of source, such as `registry` or `git`.
    source: BTreeMap<String, String>,
    sdist: Option<File>,
    #[serde(default)]
    wheels: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    url: Option<String>,
    path: Option<String>,
    hash: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<Package>> {
    let document: Document = from_toml(text)?;
    Ok(document.package.iter().map(Entry::package).collect())
}

impl File {
    /// A file with no hash can be installed too, so its place stands in for one.
    fn hash(&self) -> Hash {
        let place = self.url.as_deref().unwrap_or_default();
        match &self.hash {
            Some(hash) => Hash::from_prefixed(hash),
            None => Hash::new("none", place),
        }
    }
}

impl Entry {
    fn package(&self) -> Package {
        Package::new(&pypi::normalize(&self.name), &self.version, self.source())
            .with_hashes(self.files().map(File::hash))
    }

    fn files(&self) -> impl Iterator<Item = &File> {
        self.sdist.iter().chain(&self.wheels)
    }

    fn source(&self) -> Source {
        let kinds: Vec<_> = self.source.keys().map(String::as_str).collect();
        let places: Vec<_> = self.source.values().map(String::as_str).collect();
        let place = places.join(" ");
        match kinds[..] {
            ["registry"] if pypi::is_index(&place) => self.source_of_files(),
            ["directory" | "editable" | "virtual"] => Source::Directory(place),
            _ => Source::Other(place),
        }
    }

    /// uv downloads each file from its own URL, whatever the entry's registry is.
    fn source_of_files(&self) -> Source {
        for file in self.files() {
            let place = file.url.clone().or(file.path.clone()).unwrap_or_default();
            if !pypi::is_file_of(&place, &self.name, &self.version) {
                return Source::Other(place);
            }
        }
        Source::Registry
    }
}
