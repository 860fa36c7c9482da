//! Finds the lockfiles that a change alters, and reads their packages.

mod cargo;
mod npm;
mod pnpm;
mod poetry;
mod requirements;
#[cfg(test)]
mod tests;
mod uv;
mod yarn;

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, anyhow};
use paddock_workspace::{ChangedFile, FileVersion};
use serde::de::DeserializeOwned;

use crate::package::{Package, Registry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Cargo,
    Npm,
    Pnpm,
    Poetry,
    Requirements,
    Uv,
    Yarn,
}

/// What a lockfile has installed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Lockfile {
    pub packages: BTreeSet<Package>,
    /// The lines of a requirements file that name no package, such as `--extra-index-url`.
    pub directives: BTreeSet<String>,
    /// The scripts that entries of npm's lockfile bring themselves. npm runs them.
    pub scripts: BTreeSet<PackageSetting>,
    /// The environment markers that limit where a requirement is installed.
    pub markers: BTreeSet<PackageSetting>,
}

/// Something that a lockfile says about a package, besides what it is. Its text is untrusted.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackageSetting {
    pub package: String,
    pub text: String,
}

/// A lockfile that the change adds, alters or deletes.
pub struct ChangedLockfile<'a> {
    pub format: Format,
    pub path: &'a str,
    pub old: Option<&'a FileVersion>,
    pub new: Option<&'a FileVersion>,
}

/// The registries of the lockfiles among `files`. It is empty if there are none.
pub fn changed_registries(files: &[ChangedFile]) -> BTreeSet<Registry> {
    let lockfiles = changed_lockfiles(files).into_iter();
    lockfiles.map(|file| file.format.registry()).collect()
}

pub fn changed_lockfiles(files: &[ChangedFile]) -> Vec<ChangedLockfile<'_>> {
    let mut lockfiles = Vec::new();
    for file in files {
        let mut old = file.old.as_ref();
        if let Some(new) = &file.new
            && let Some(format) = Format::of(&new.path)
        {
            lockfiles.push(ChangedLockfile {
                format,
                path: &new.path,
                // A file that is renamed to a lockfile, or moved here, had nothing installed here.
                old: old.take_if(|old| {
                    let is_in_place =
                        Path::new(&old.path).parent() == Path::new(&new.path).parent();
                    is_in_place && Format::of(&old.path) == Some(format)
                }),
                new: Some(new),
            });
        }
        if let Some(deleted) = old
            && let Some(format) = Format::of(&deleted.path)
        {
            lockfiles.push(ChangedLockfile {
                format,
                path: &deleted.path,
                old,
                new: None,
            });
        }
    }
    lockfiles
}

impl Format {
    /// Letter case is ignored, as it is by some file systems.
    fn of(path: &str) -> Option<Self> {
        let path = path.to_ascii_lowercase();
        let mut components = path.rsplit('/');
        let name = components.next()?;
        let is_requirements =
            name.contains("requirements") || components.next() == Some("requirements");
        match name {
            "cargo.lock" => Some(Self::Cargo),
            "package-lock.json" | "npm-shrinkwrap.json" => Some(Self::Npm),
            "pnpm-lock.yaml" => Some(Self::Pnpm),
            "poetry.lock" => Some(Self::Poetry),
            "uv.lock" => Some(Self::Uv),
            "yarn.lock" => Some(Self::Yarn),
            _ if is_requirements && name.ends_with(".txt") => Some(Self::Requirements),
            _ => None,
        }
    }

    pub fn registry(self) -> Registry {
        match self {
            Self::Cargo => Registry::Crates,
            Self::Npm | Self::Pnpm | Self::Yarn => Registry::Npm,
            Self::Poetry | Self::Requirements | Self::Uv => Registry::Pypi,
        }
    }

    pub fn parse(self, content: &[u8]) -> Result<Lockfile> {
        let text = decode(content).context("it is not UTF-8 or UTF-16 text")?;
        let packages = match self {
            Self::Cargo => cargo::parse(&text)?,
            Self::Npm => return npm::parse(&text),
            Self::Pnpm => pnpm::parse(&text)?,
            Self::Poetry => poetry::parse(&text)?,
            Self::Requirements => return requirements::parse(&text),
            Self::Uv => uv::parse(&text)?,
            Self::Yarn => yarn::parse(&text)?,
        };
        Ok(Lockfile {
            packages: packages.into_iter().collect(),
            ..Lockfile::default()
        })
    }
}

/// Returns the text without its byte order mark, and with Unix line endings. PowerShell writes
/// `pip freeze` as UTF-16.
fn decode(content: &[u8]) -> Option<String> {
    let text = match content {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok()?.to_owned(),
    };
    (!text.contains('\0')).then(|| text.replace("\r\n", "\n"))
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    let units: Vec<_> = pairs.iter().copied().map(unit).collect();
    String::from_utf16(&units).ok()
}

pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| anyhow!("{}", error.message()))
}

/// Reads each of the documents in `text`.
fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| anyhow!("{error}"))
}
