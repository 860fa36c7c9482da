//! Chooses and downloads the files of a release on PyPI, from its index in JSON (PEP 691).
//!
//! An installer takes a wheel if one fits its platform, and builds the sdist otherwise. Nothing
//! makes the two agree. So this takes the wheel that Linux would get, and also the sdist unless
//! there is a wheel for every platform.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use pep440_rs::Version;
use serde::Deserialize;

use super::{RegistryClient, Release, ReleaseId, is_word};
use crate::{
    archive::{Archive, ArchiveKind},
    package::{Hash, Package},
};

const INDEX: &str = "pypi.org/simple";
const FILES: &str = "files.pythonhosted.org/packages/";
const MEDIA_TYPE: &str = "application/vnd.pypi.simple.v1+json";

#[derive(Deserialize)]
struct Project {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    url: String,
    hashes: BTreeMap<String, String>,
}

/// How likely Linux on this processor is to install a wheel, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum WheelFit {
    Poor,
    Universal,
    Exact,
}

/// The name as the index spells it (PEP 503). An invalid one stays as it is.
pub fn normalize(name: &str) -> String {
    if !is_valid_name(name) {
        return name.into();
    }
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase()
}

pub fn is_valid_name(name: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    is_word(name, "-_.") && name.starts_with(is_alphanumeric) && name.ends_with(is_alphanumeric)
}

pub fn parse_version(version: &str) -> Option<Version> {
    version.parse().ok()
}

pub fn is_index(url: &str) -> bool {
    url.trim_end_matches('/').strip_prefix("https://") == Some(INDEX)
}

/// Whether `url` is on PyPI, and names a file of this release.
pub fn is_file_of(url: &str, name: &str, version: &str) -> bool {
    let filename = file_location(url).and_then(|location| location.rsplit('/').next());
    filename.is_some_and(|filename| is_named_for(filename, name, version))
}

/// Returns the URL without its scheme, if it is a plain one below PyPI's files.
fn file_location(url: &str) -> Option<&str> {
    let location = url.strip_prefix("https://")?;
    let mut segments = location.strip_prefix(FILES)?.split('/');
    let is_plain = segments.all(|segment| is_word(segment, "-_.+!"));
    is_plain.then_some(location)
}

fn is_named_for(filename: &str, name: &str, version: &str) -> bool {
    let Some((own_name, own_version)) = split_filename(filename) else {
        return false;
    };
    let version = parse_version(version);
    normalize(own_name) == normalize(name)
        && version.is_some()
        && parse_version(own_version) == version
}

/// Returns the name and the version of a wheel or an sdist.
fn split_filename(filename: &str) -> Option<(&str, &str)> {
    if let Some(stem) = filename.strip_suffix(".whl") {
        let mut parts = stem.split('-');
        return Some((parts.next()?, parts.next()?));
    }
    let extensions = [".tar.gz", ".zip", ".tar.bz2", ".tgz"];
    let stem = extensions.iter().find_map(|end| filename.strip_suffix(end));
    stem?.rsplit_once('-')
}

pub async fn download(client: &RegistryClient, id: ReleaseId<'_>) -> Result<Release> {
    let Package {
        name,
        version,
        hashes,
        ..
    } = id.package;
    let page = client.get(&format!("{INDEX}/{name}/"), MEDIA_TYPE).await?;
    let project: Project =
        serde_json::from_slice(&page).context("the registry's index is not valid")?;
    let mut files = project.files;
    files.retain(|file| is_named_for(&file.filename, name, version));
    ensure!(!files.is_empty(), "the registry does not have it");

    let published: BTreeSet<_> = files.iter().filter_map(File::sha256).collect();
    let mut comparable = hashes.iter().filter(|hash| hash.algorithm == "sha256");
    let mut release = Release {
        contradicts_lockfile: comparable.any(|hash| !published.contains(hash)),
        ..Release::default()
    };
    // An installer takes only a file whose hash the lockfile lists. One of another algorithm could
    // be any file's.
    let are_all_comparable = hashes.iter().all(|hash| hash.algorithm == "sha256");
    if are_all_comparable && !published.is_disjoint(hashes) {
        files.retain(|file| file.sha256().is_some_and(|hash| hashes.contains(&hash)));
    }

    let chosen = choose(&files);
    for file in &files {
        if chosen.contains(&file.filename.as_str()) {
            release.archives.push(file.download(client).await?);
        } else {
            release.other_files.push(file.filename.clone());
        }
    }
    Ok(release)
}

/// Returns the names of the files to compare: at most one wheel and one sdist.
fn choose(files: &[File]) -> Vec<&str> {
    let names = files.iter().map(|file| file.filename.as_str());
    let (wheels, sdists): (Vec<_>, Vec<_>) = names.partition(|name| name.ends_with(".whl"));
    let best_wheel = wheels.iter().max_by_key(|name| WheelFit::of(name));
    let mut chosen = Vec::from_iter(best_wheel.copied());
    let mut fits = wheels.iter().map(|name| WheelFit::of(name));
    if !fits.any(|fit| fit == WheelFit::Universal) {
        chosen.extend(sdists.iter().max_by_key(|name| name.ends_with(".tar.gz")));
    }
    chosen
}

impl WheelFit {
    fn of(filename: &str) -> Self {
        let is_for_cpython = filename.contains("-cp3") || filename.contains("py3-");
        let is_for_glibc = filename.contains("manylinux");
        if filename.ends_with("py3-none-any.whl") {
            Self::Universal
        } else if is_for_cpython && is_for_glibc && filename.contains(std::env::consts::ARCH) {
            Self::Exact
        } else {
            Self::Poor
        }
    }
}

impl File {
    fn sha256(&self) -> Option<Hash> {
        Some(Hash::new("sha256", self.hashes.get("sha256")?))
    }

    async fn download(&self, client: &RegistryClient) -> Result<Archive> {
        let location = file_location(&self.url).context("the registry has it on another host")?;
        let content = client.get(location, "*/*").await?;
        ensure!(
            self.sha256()
                .is_some_and(|hash| !hash.contradicts(&content)),
            "its download does not have the hash in the registry's index"
        );
        let kind = match self.filename.rsplit('.').next() {
            Some("whl") => ArchiveKind::Wheel,
            Some("zip") => ArchiveKind::ZipSdist,
            _ => ArchiveKind::Sdist,
        };
        Ok(Archive { kind, content })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SDIST: &str = "a-1.tar.gz";
    const PURE: &str = "a-1-py2.py3-none-any.whl";
    const WINDOWS: &str = "a-1-cp312-cp312-win_amd64.whl";

    #[track_caller]
    fn assert_chosen(published: &[&str], expected: &[&str]) {
        let file = |name: &&str| File {
            filename: name.to_string(),
            url: String::new(),
            hashes: BTreeMap::new(),
        };
        let files: Vec<_> = published.iter().map(file).collect();
        assert_eq!(choose(&files), expected);
    }

    #[test]
    fn the_sdist_is_compared_wherever_some_platform_would_build_it() {
        let linux = format!("a-1-cp312-abi3-manylinux1_{}.whl", std::env::consts::ARCH);
        assert_chosen(&[SDIST, PURE], &[PURE]);
        assert_chosen(&[SDIST], &[SDIST]);
        assert_chosen(&[SDIST, &linux, WINDOWS], &[&linux, SDIST]);
        assert_chosen(&[SDIST, &linux, PURE], &[&linux]);
    }

    #[test]
    fn a_file_is_of_a_release_in_any_spelling_of_its_name_and_version() {
        let is_ours = |path: &str| is_file_of(&format!("https://{FILES}{path}"), "a-b", "1.0");
        assert!(is_ours("00/A_b-1.0.0-py3-none-any.whl"));
        assert!(is_ours("00/a.b-1.0.tar.gz"));
        assert!(!is_ours("00/a-b-1.0.1.tar.gz"));
        assert!(!is_ours("00/other-1.0.tar.gz"));
        assert!(!is_ours("00/other-1.0.tar.gz?/a-b-1.0.tar.gz"));
    }
}
