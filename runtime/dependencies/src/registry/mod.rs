//! Downloads a release from a public registry, through the gateway.
//!
//! A request is made of a fixed host and a [`ReleaseId`], whose name and version have been checked.
//! No URL of a lockfile's gets here.

pub mod npm;
pub mod pypi;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{StatusCode, header::ACCEPT, redirect};

use crate::{
    archive::{Archive, ArchiveKind},
    limits::MAX_DOWNLOAD_BYTES,
    package::{Package, Registry, Source},
};

/// npm's limit, which is the highest of the three.
const MAX_NAME_BYTES: usize = 214;
const MAX_VERSION_BYTES: usize = 64;

/// A package that may be asked for: it is from the registry, and its name and its version are safe
/// in a path.
#[derive(Clone, Copy)]
pub struct ReleaseId<'a> {
    registry: Registry,
    package: &'a Package,
}

/// What a registry has published for one version of a package.
#[derive(Default)]
pub struct Release {
    pub archives: Vec<Archive>,
    /// Whether the lockfile has a hash that is not of anything published.
    pub contradicts_lockfile: bool,
    /// The names of the release's other files that the lockfile allows.
    pub other_files: Vec<String>,
}

pub struct RegistryClient {
    http: reqwest::Client,
    /// As `HOST:PORT`.
    gateway: String,
}

impl<'a> ReleaseId<'a> {
    pub fn new(registry: Registry, package: &'a Package) -> Result<Self> {
        // The registry's package of that name could be anything, and the name may be private.
        ensure!(
            package.source == Source::Registry,
            "it is not from the public registry"
        );
        let Package { name, version, .. } = package;
        let is_valid_name = match registry {
            Registry::Crates => is_word(name, "-_"),
            Registry::Npm => npm::is_valid_name(name),
            Registry::Pypi => is_word(name, "-"),
        };
        ensure!(
            is_valid_name && name.len() <= MAX_NAME_BYTES,
            "its name is not a valid one"
        );
        let is_one_version = match registry {
            Registry::Crates | Registry::Npm => semver::Version::parse(version).is_ok(),
            Registry::Pypi => pypi::parse_version(version).is_some(),
        };
        ensure!(
            is_one_version && version.len() <= MAX_VERSION_BYTES,
            "it is not pinned to one valid version"
        );
        Ok(Self { registry, package })
    }
}

/// Whether `text` has only letters, digits and `punctuation`, and does not start with a dot.
fn is_word(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && !text.starts_with('.') && text.chars().all(is_allowed)
}

impl RegistryClient {
    pub fn new(gateway: &str) -> Result<Self> {
        // The gateway takes plain HTTP, and makes the TLS connection itself.
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(redirect::Policy::none())
            .user_agent("paddock")
            .build()?;
        let gateway = gateway.into();
        Ok(Self { http, gateway })
    }

    pub async fn download(&self, id: ReleaseId<'_>) -> Result<Release> {
        let Package { name, version, .. } = id.package;
        let location = match id.registry {
            Registry::Crates => format!("static.crates.io/crates/{name}/{version}/download"),
            Registry::Npm => npm::tarball_location(name, version),
            Registry::Pypi => return pypi::download(self, id).await,
        };
        let content = self.get(&location, "*/*").await?;
        let mut hashes = id.package.hashes.iter();
        Ok(Release {
            contradicts_lockfile: hashes.any(|hash| hash.contradicts(&content)),
            archives: vec![Archive {
                kind: ArchiveKind::Tarball,
                content,
            }],
            other_files: Vec::new(),
        })
    }

    /// `location` is a URL without its scheme.
    async fn get(&self, location: &str, media_type: &str) -> Result<Vec<u8>> {
        const BROKE_OFF: &str = "its download broke off";
        let request = self.http.get(format!("http://{}/{location}", self.gateway));
        let sent = request.header(ACCEPT, media_type).send().await;
        let mut response = sent.ok().context(BROKE_OFF)?;
        if let Some(reason) = response.headers().get("paddock-reason") {
            let reason = reason.to_str().unwrap_or_default();
            bail!("the gateway could not download it (`{reason}`)");
        }
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => bail!("the registry does not have it"),
            status => bail!("the registry answered {status}"),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok().context(BROKE_OFF)? {
            ensure!(
                body.len() + chunk.len() <= MAX_DOWNLOAD_BYTES,
                "its download is larger than {} MiB",
                MAX_DOWNLOAD_BYTES >> 20
            );
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_valid(registry: Registry, name: &str, version: &str) -> bool {
        ReleaseId::new(registry, &Package::new(name, version, Source::Registry)).is_ok()
    }

    #[test]
    fn real_names_and_versions_are_valid() {
        assert!(is_valid(Registry::Npm, "@types/ms", "0.7.34"));
        assert!(is_valid(Registry::Npm, "JSONStream", "1.0.0-rc.1"));
        assert!(is_valid(Registry::Npm, "lodash._root", "3.0.1"));
        assert!(is_valid(Registry::Crates, "toml_edit", "0.23.1+spec-1.0.0"));
        assert!(is_valid(Registry::Pypi, "zope-interface", "1!2.0.post1"));
    }

    #[test]
    fn nothing_that_could_lead_to_another_path_is_valid() {
        let long = "a".repeat(MAX_NAME_BYTES + 1);
        let names = [
            "", "..", "a/b", "@a/..", "@../a", "@a/b/c", "@a", "a?b", "a#b", "a%2fb", "a\\b", "é",
            "a b", "-/user", &long,
        ];
        let long = format!("1.0.0-{}", "a".repeat(MAX_VERSION_BYTES));
        let versions = ["", "latest", "1.0.0/../a", "1.0.0?a", ">=1", &long];
        for registry in [Registry::Crates, Registry::Npm, Registry::Pypi] {
            for name in names {
                assert!(!is_valid(registry, name, "1.0.0"), "{registry} {name}");
            }
            for version in versions {
                assert!(!is_valid(registry, "a", version), "{registry} {version}");
            }
        }
    }
}
