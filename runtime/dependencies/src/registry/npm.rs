//! The names and the URLs of npm's registry.

use super::is_word;
use crate::package::Source;

const HOST: &str = "registry.npmjs.org";
/// It serves the same packages.
const YARN_HOST: &str = "registry.yarnpkg.com";

pub fn is_valid_name(name: &str) -> bool {
    // The registry's own endpoints are below `/-/`.
    let is_part = |part: &str| is_word(part, "-_.") && part != "-";
    match name.strip_prefix('@') {
        Some(scoped) => scoped
            .split_once('/')
            .is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(name),
    }
}

/// Splits `name@rest` or `@scope/name@rest`. The rest is empty if there is none.
pub fn split_name(text: &str) -> (&str, &str) {
    match text.match_indices('@').find(|(index, _)| *index > 0) {
        Some((index, _)) => (&text[..index], &text[index + 1..]),
        None => (text, ""),
    }
}

pub fn tarball_location(name: &str, version: &str) -> String {
    format!("{HOST}/{}", tarball_path(name, version))
}

fn tarball_path(name: &str, version: &str) -> String {
    let unscoped = name.rsplit('/').next().unwrap_or(name);
    format!("{name}/-/{unscoped}-{version}.tgz")
}

/// A URL is the registry's only if it is that of this very name and version. Anyone can publish
/// another package on the same host.
pub fn source_of_url(url: &str, name: &str, version: &str) -> Source {
    if let Some(("file" | "link", path)) = url.split_once(':')
        && !is_tarball(path)
    {
        return Source::Directory(path.trim_start_matches("./").into());
    }
    let without_hash = url.split_once('#').map_or(url, |(url, _)| url);
    let plain = without_hash.replace("%2f", "/").replace("%2F", "/");
    let path = tarball_path(name, version);
    let is_on = |host| plain == format!("https://{host}/{path}");
    if is_on(HOST) || is_on(YARN_HOST) {
        return Source::Registry;
    }
    Source::Other(url.into())
}

fn is_tarball(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    path.contains(".tgz") || path.contains(".tar")
}
