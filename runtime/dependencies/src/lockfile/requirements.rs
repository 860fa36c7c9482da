//! Reads pip's requirements files: a name with its versions, or an option, on each line.
//!
//! A line that is not understood is kept as a directive, so that it is shown if it is new.

use anyhow::{Result, ensure};
use pep440_rs::{Operator, VersionSpecifiers};

use super::{Lockfile, PackageSetting};
use crate::{
    package::{Hash, Package, Source},
    registry::pypi,
};

/// Where Python's `splitlines` ends a line, and so a comment.
const LINE_ENDS: [char; 10] = [
    '\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}',
];

pub fn parse(text: &str) -> Result<Lockfile> {
    ensure!(
        !text.lines().take(2).any(declares_other_encoding),
        "it declares an encoding other than UTF-8"
    );
    let lines = logical_lines(text);
    let default_source = match lines.iter().rev().find_map(|line| index_url(line)) {
        Some(url) if !pypi::is_index(url) => Source::Other(url.into()),
        _ => Source::Registry,
    };
    let mut lockfile = Lockfile::default();
    for line in lines {
        if add_requirement(&line, &default_source, &mut lockfile).is_none() {
            lockfile.directives.insert(line);
        }
    }
    Ok(lockfile)
}

/// pip obeys `# coding: utf-7`, in which what looks like a comment can be a requirement.
fn declares_other_encoding(line: &str) -> bool {
    let line = line.to_ascii_lowercase().replace('=', ":");
    let is_utf8 = |name: &str| name.starts_with("utf-8") || name.starts_with("utf8");
    let mut declared = line.split("coding:").skip(1);
    line.starts_with('#') && declared.any(|name| !is_utf8(name.trim_start()))
}

/// Joins continued lines, and drops comments and empty lines.
fn logical_lines(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut joined = String::new();
    for line in text.split(LINE_ENDS).chain([""]) {
        if line.trim_start().starts_with('#') {
            joined.push(' ');
        } else if line.ends_with('\\') {
            joined += line.trim_matches('\\');
            continue;
        }
        joined += line;
        let words = joined.split_whitespace();
        let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).collect();
        if !words.is_empty() {
            lines.push(words.join(" "));
        }
        joined.clear();
    }
    lines
}

fn index_url(line: &str) -> Option<&str> {
    let value = line.strip_prefix("--index-url").or(line.strip_prefix("-i"));
    Some(value?.trim_start_matches([' ', '=']))
}

/// Returns `None`, and adds nothing, if the line is not a plain requirement.
fn add_requirement(line: &str, default_source: &Source, lockfile: &mut Lockfile) -> Option<()> {
    let (requirement, options) = line.split_at(line.find(" -").unwrap_or(line.len()));
    let hashes = hashes(options)?;
    let (name, rest) = split_name(requirement)?;
    let name = pypi::normalize(name);
    if let Some(url) = rest.strip_prefix('@') {
        let package = Package::new(&name, "", Source::Other(url.trim().into()));
        lockfile.packages.insert(package.with_hashes(hashes));
        return Some(());
    }

    let (specifiers, marker) = rest.split_once(';').unwrap_or((rest, ""));
    let package = Package::new(&name, &version(specifiers)?, default_source.clone());
    lockfile.packages.insert(package.with_hashes(hashes));
    if !marker.is_empty() {
        lockfile.markers.insert(PackageSetting {
            package: name,
            text: marker.trim().into(),
        });
    }
    Some(())
}

/// Returns the package's name, and what follows it and its extras.
fn split_name(requirement: &str) -> Option<(&str, &str)> {
    let end = requirement.find([' ', '[', '@', ';', '=', '<', '>', '~', '!']);
    let (name, rest) = requirement.split_at(end.unwrap_or(requirement.len()));
    let mut rest = rest.trim_start();
    if rest.starts_with('[') {
        rest = rest.split_once(']')?.1.trim_start();
    }
    pypi::is_valid_name(name).then_some((name, rest))
}

/// The version that `specifiers` pin, or else the specifiers themselves.
fn version(specifiers: &str) -> Option<String> {
    let specifiers: VersionSpecifiers = specifiers.trim().parse().ok()?;
    Some(match &specifiers[..] {
        [pin] if matches!(pin.operator(), Operator::Equal | Operator::ExactEqual) => {
            pin.version().to_string()
        }
        _ => specifiers.to_string(),
    })
}

/// Returns `None` if there is any option but `--hash`.
fn hashes(options: &str) -> Option<Vec<Hash>> {
    let mut words = options.split([' ', '=']).filter(|word| !word.is_empty());
    let mut hashes = Vec::new();
    while let Some(option) = words.next() {
        if option != "--hash" {
            return None;
        }
        hashes.push(Hash::from_prefixed(words.next()?));
    }
    Some(hashes)
}
