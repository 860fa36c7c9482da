//! Compares the packages of a lockfile before and after a change.

use std::collections::{BTreeMap, BTreeSet};

use crate::package::{Hash, Package, Registry, Source};

/// An entry that a lockfile did not have before. Changes sort with new packages first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackageChange {
    pub kind: ChangeKind,
    pub registry: Registry,
    pub new: Package,
    /// The entry of the same name that it is compared with.
    pub old: Option<Package>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    NewPackage,
    SameVersion,
    OtherVersion,
}

/// Why the source of an entry needs attention, as far as the lockfile alone shows.
#[derive(Debug, PartialEq, Eq)]
pub enum SourceConcern<'a> {
    Moved { from: &'a Source },
    NotTheRegistry,
    NewAlias(&'a str),
    HashChanged,
    HashDropped,
}

pub fn changed_packages(
    registry: Registry,
    before: &BTreeSet<Package>,
    after: &BTreeSet<Package>,
) -> Vec<PackageChange> {
    let mut by_name: BTreeMap<&str, Vec<&Package>> = BTreeMap::new();
    for package in before {
        by_name.entry(&package.name).or_default().push(package);
    }
    let mut changes = Vec::new();
    for new in after.difference(before) {
        let namesakes = by_name.get(new.name.as_str()).into_iter().flatten();
        let old = namesakes.max_by_key(|old| Likeness::of(old, new, after));
        // The files of a directory are in the diff under review. It is news only if it takes the
        // place of something else.
        if is_ordinary_directory(new) && old.is_none_or(|old| is_directory(old)) {
            continue;
        }
        let kind = match old {
            None => ChangeKind::NewPackage,
            Some(old) if old.version == new.version => ChangeKind::SameVersion,
            Some(_) => ChangeKind::OtherVersion,
        };
        changes.push(PackageChange {
            kind,
            registry,
            new: new.clone(),
            old: old.copied().cloned(),
        });
    }
    changes
}

/// The packages of which no version is left.
pub fn removed_packages<'a>(
    before: &'a BTreeSet<Package>,
    after: &BTreeSet<Package>,
) -> Vec<&'a Package> {
    let kept: BTreeSet<_> = after.iter().map(|package| &package.name).collect();
    let is_removed = |package: &&Package| !kept.contains(&package.name) && !is_directory(package);
    before.iter().filter(is_removed).collect()
}

fn is_directory(package: &Package) -> bool {
    matches!(package.source, Source::Directory(_))
}

/// Whether it is a directory of the project's own, under its own name.
fn is_ordinary_directory(package: &Package) -> bool {
    let Source::Directory(path) = &package.source else {
        return false;
    };
    let leaves_project = |name| name == "node_modules" || name == "..";
    package.alias.is_none() && !path.starts_with('/') && !path.split('/').any(leaves_project)
}

/// How well an old entry serves as the one that a new entry replaces. Earlier fields count more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    has_same_version: bool,
    has_same_kind_of_source: bool,
    has_same_alias: bool,
    has_same_major_version: bool,
    is_gone: bool,
    is_older: bool,
    numbers: Vec<u64>,
}

impl Likeness {
    fn of(old: &Package, new: &Package, after: &BTreeSet<Package>) -> Self {
        let numbers = version_numbers(&old.version);
        let new_numbers = version_numbers(&new.version);
        let kind = |package: &Package| std::mem::discriminant(&package.source);
        Self {
            has_same_version: old.version == new.version,
            has_same_kind_of_source: kind(old) == kind(new),
            has_same_alias: old.alias == new.alias,
            has_same_major_version: numbers.first() == new_numbers.first(),
            is_gone: !after.contains(old),
            is_older: numbers < new_numbers,
            numbers,
        }
    }
}

/// This orders the versions of all three registries well enough to choose among them.
fn version_numbers(version: &str) -> Vec<u64> {
    let parts = version.split(|c: char| !c.is_ascii_digit());
    parts.filter_map(|part| part.parse().ok()).collect()
}

impl PackageChange {
    pub fn source_concerns(&self) -> Vec<SourceConcern<'_>> {
        let new = &self.new;
        let old = self.old.as_ref();
        let mut concerns = Vec::new();
        match old {
            Some(old) if old.source != new.source => {
                concerns.push(SourceConcern::Moved { from: &old.source });
            }
            _ if new.source != Source::Registry => concerns.push(SourceConcern::NotTheRegistry),
            _ => {}
        }
        if let Some(alias) = &new.alias
            && old.is_none_or(|old| old.alias != new.alias)
        {
            concerns.push(SourceConcern::NewAlias(alias));
        }
        if let Some(old) = old
            && !old.hashes.is_empty()
        {
            if new.hashes.is_empty() && !is_directory(new) {
                concerns.push(SourceConcern::HashDropped);
            } else if old.version == new.version && hashes_differ(&old.hashes, &new.hashes) {
                concerns.push(SourceConcern::HashChanged);
            }
        }
        concerns
    }
}

/// Only hashes of one algorithm can be compared.
fn hashes_differ(old: &BTreeSet<Hash>, new: &BTreeSet<Hash>) -> bool {
    let uses = |hashes: &BTreeSet<Hash>, algorithm: &str| {
        hashes.iter().any(|hash| hash.algorithm == algorithm)
    };
    let mut differing = old.symmetric_difference(new);
    differing.any(|hash| uses(old, &hash.algorithm) && uses(new, &hash.algorithm))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(version: &str) -> Package {
        Package::new("a", version, Source::Registry)
    }

    fn hashed(algorithm: &str, value: &str) -> Package {
        published("1.0.0").with_hashes([Hash::new(algorithm, value)])
    }

    fn changes(before: &[Package], after: &[Package]) -> Vec<PackageChange> {
        let before = before.iter().cloned().collect();
        let after = after.iter().cloned().collect();
        changed_packages(Registry::Npm, &before, &after)
    }

    #[track_caller]
    fn assert_concerns(old: Package, new: Package, expected: &[SourceConcern]) {
        assert_eq!(changes(&[old], &[new])[0].source_concerns(), expected);
    }

    #[test]
    fn each_version_is_compared_with_the_one_that_it_replaces() {
        let before = ["1.9.0", "2.0.0", "3.0.0"].map(published);
        let after = ["1.10.0", "2.0.1", "3.0.0", "4.0.0"].map(published);
        let changes = changes(&before, &after);
        let olds = changes.iter().flat_map(|change| &change.old);
        let versions: Vec<_> = olds.map(|old| &old.version).collect();
        assert_eq!(versions, ["1.9.0", "2.0.0", "2.0.0"]);
    }

    #[test]
    fn a_directory_is_news_only_in_place_of_a_published_package() {
        let directory = |version| Package::new("a", version, Source::Directory("a".into()));
        assert_eq!(changes(&[], &[directory("1")]), []);
        assert_eq!(changes(&[directory("1")], &[directory("2")]), []);
        let from = &Source::Registry;
        let moved = [SourceConcern::Moved { from }];
        assert_concerns(published("1"), directory("1"), &moved);
    }

    #[test]
    fn a_directory_outside_the_project_or_under_another_name_is_news() {
        let directory = |path: &str| Package::new("a", "", Source::Directory(path.into()));
        for package in [
            directory("node_modules/b/test"),
            directory("../a"),
            directory("a").installed_as("b"),
        ] {
            assert_eq!(changes(&[], &[package]).len(), 1);
        }
    }

    #[test]
    fn another_hash_for_the_same_version_is_a_concern_and_a_stronger_one_is_not() {
        let old = || hashed("sha1", "aa");
        assert_concerns(old(), hashed("sha1", "bb"), &[SourceConcern::HashChanged]);
        assert_concerns(old(), published("1.0.0"), &[SourceConcern::HashDropped]);
        assert_concerns(old(), hashed("sha512", "bb"), &[]);
    }

    #[test]
    fn an_alias_is_a_concern_only_when_it_is_new() {
        let aliased = |version| published(version).installed_as("b");
        let concern = [SourceConcern::NewAlias("b")];
        assert_concerns(published("1"), aliased("1"), &concern);
        assert_concerns(aliased("1"), aliased("2"), &[]);
    }
}
