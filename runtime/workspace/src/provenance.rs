//! Which repository and which commits a run is about, in a form that is safe to publish.

use serde::{Deserialize, Serialize};

/// The repository and the commits that a run is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// The URL of the repository's remote, without credentials. With no remote, its directory.
    pub repository: String,
    pub directory: String,
    pub commit: String,
    pub base: Option<String>,
    pub merge_base: Option<String>,
}

/// A remote's URL without its user, password, query and fragment. `None` if they cannot be told
/// from the rest.
pub(crate) fn without_credentials(url: &str) -> Option<String> {
    if url.starts_with('/') {
        return Some(url.into());
    }
    let (scheme, rest) = match url.split_once("://") {
        Some(("file", _)) => return Some(url.into()),
        Some((scheme, rest)) => (format!("{scheme}://"), rest),
        None => (String::new(), url),
    };
    let (address, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));
    // A remote helper's address, as in `ext::COMMAND`, can hold anything.
    let start = url.split(['/', '[']).next().unwrap_or_default();
    let is_for_helper = start.contains("::");
    // Without a host, it is a relative path or the name of a remote that does not exist.
    let has_host = !scheme.is_empty() || address.contains(':');
    if is_for_helper || !has_host || query.contains('@') {
        return None;
    }
    // Everything up to the last `@` goes, since a password may hold an unescaped `/` or `@`.
    let host_and_path = address.rsplit('@').next()?;
    Some(format!("{scheme}{host_and_path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_url_keeps_a_credential() {
        for (url, expected) in [
            (
                "https://me:secret@forge.example/a/b.git",
                Some("https://forge.example/a/b.git"),
            ),
            (
                "https://secret@forge.example/a?token=secret#secret",
                Some("https://forge.example/a"),
            ),
            (
                "https://me:sec/r@et@forge.example/a",
                Some("https://forge.example/a"),
            ),
            ("https://me:sec?ret@forge.example/a", None),
            ("ssh://git@[::1]:22/a", Some("ssh://[::1]:22/a")),
            ("git@forge.example:a/b.git", Some("forge.example:a/b.git")),
            ("ext::fetch --token secret", None),
            ("helper::https://me:secret@forge.example/a", None),
            ("/srv/a@b", Some("/srv/a@b")),
            ("../a", None),
        ] {
            assert_eq!(without_credentials(url).as_deref(), expected, "{url}");
        }
    }
}
