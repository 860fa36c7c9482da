//! One entry of a lockfile, in the same form for every format.

use std::collections::BTreeSet;

use aws_lc_rs::digest;
use base64::{Engine, engine::general_purpose::STANDARD};

/// A public registry. Its name is that of its egress profile.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Registry {
    Crates,
    Npm,
    Pypi,
}

/// All of its text is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Package {
    /// The name that it is published under.
    pub name: String,
    pub version: String,
    /// The name that it is installed under, if that is another.
    pub alias: Option<String>,
    pub source: Source,
    pub hashes: BTreeSet<Hash>,
}

/// Where a lockfile has a package installed from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The public registry, or whichever registry is configured if the lockfile names none.
    Registry,
    /// A directory, whose changes are in the diff under review.
    Directory(String),
    /// Any other URL, registry or git repository. Nothing is ever fetched from it.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hash {
    pub algorithm: String,
    /// In lower-case hexadecimal, if it was well formed.
    pub value: String,
}

impl Package {
    pub fn new(name: &str, version: &str, source: Source) -> Self {
        // The project's own packages get new versions all the time, and that is no news.
        let version = match source {
            Source::Directory(_) => "",
            Source::Registry | Source::Other(_) => version,
        };
        Self {
            name: name.into(),
            version: version.into(),
            alias: None,
            source,
            hashes: BTreeSet::new(),
        }
    }

    pub fn installed_as(mut self, name: &str) -> Self {
        self.alias = (name != self.name).then(|| name.into());
        self
    }

    pub fn with_hashes(mut self, hashes: impl IntoIterator<Item = Hash>) -> Self {
        self.hashes.extend(hashes);
        self
    }
}

impl Hash {
    pub fn new(algorithm: &str, value: &str) -> Self {
        Self {
            algorithm: algorithm.to_ascii_lowercase(),
            value: value.to_ascii_lowercase(),
        }
    }

    /// Reads Python's `sha256:HEX`.
    pub fn from_prefixed(text: &str) -> Self {
        let (algorithm, value) = text.split_once(':').unwrap_or(("", text));
        Self::new(algorithm, value)
    }

    /// Reads npm's `sha512-BASE64`, of which there may be several.
    pub fn from_integrity(text: &str) -> Vec<Self> {
        let mut hashes = Vec::new();
        for word in text.split_whitespace() {
            let (algorithm, encoded) = word.split_once('-').unwrap_or(("", word));
            let value = STANDARD.decode(encoded).map_or(encoded.into(), hex::encode);
            hashes.push(Self::new(algorithm, &value));
        }
        hashes
    }

    /// Whether this is known not to be the hash of `content`. Yarn's own checksums are of an
    /// archive that it makes itself, so they contradict nothing.
    pub fn contradicts(&self, content: &[u8]) -> bool {
        let algorithm = match self.algorithm.as_str() {
            "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            "sha256" => &digest::SHA256,
            "sha384" => &digest::SHA384,
            "sha512" => &digest::SHA512,
            _ => return false,
        };
        hex::encode(digest::digest(algorithm, content)) != self.value
    }
}
