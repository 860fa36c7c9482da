//! A submodule's URL: what a relative one means, and the form in which a stranger would fetch it.

use crate::provenance::without_credentials;

/// Resolves `url` against its superproject's as git does, if it starts with `./` or `../`.
pub(super) fn resolve(url: &str, superproject: &str) -> Option<String> {
    if !url.starts_with("./") && !url.starts_with("../") {
        return Some(url.into());
    }
    let (origin, path) = superproject.split_at(path_start(superproject));
    let mut parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    for part in url.split('/') {
        match part {
            "" | "." => {}
            // It can never replace the host.
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    let has_root = path.starts_with('/') || origin.contains("://");
    let root = if has_root { "/" } else { "" };
    Some(format!("{origin}{root}{}", parts.join("/")))
}

/// Where the path begins in `scheme://host/path`, in `host:path` or in a plain path.
fn path_start(url: &str) -> usize {
    if let Some((_, address)) = url.split_once("://") {
        let path_length = address.find('/').map_or(0, |at| address.len() - at);
        return url.len() - path_length;
    }
    match url.split_once(':') {
        Some((host, _)) if !host.contains('/') => host.len() + 1,
        _ => 0,
    }
}

/// The URL without credentials, and with HTTPS in place of SSH. A local path has no such form.
pub(super) fn anonymous(url: &str) -> Option<String> {
    let url = without_credentials(url)?;
    let (origin, path) = url.split_at(path_start(&url));
    let host = match origin.split_once("://") {
        Some(("http" | "https" | "git", _)) => return Some(url),
        Some(("ssh" | "git+ssh" | "ssh+git", address)) => without_port(address),
        Some(_) => return None,
        None => origin.strip_suffix(':')?,
    };
    Some(format!("https://{host}/{}", path.trim_start_matches('/')))
}

fn without_port(address: &str) -> &str {
    match address.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => host,
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_stays_on_its_superprojects_host() {
        for (url, superproject, expected) in [
            ("../b.git", "https://h/o/a.git/", Some("https://h/o/b.git")),
            ("./b", "https://h/a", Some("https://h/a/b")),
            ("../../p/b", "git@h:o/a", Some("git@h:p/b")),
            ("../b", "/srv/a", Some("/srv/b")),
            ("../../other/b", "https://h/a", None),
            ("https://other/b", "https://h/a", Some("https://other/b")),
        ] {
            assert_eq!(resolve(url, superproject).as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn an_anonymous_url_has_no_credential_and_is_never_local() {
        for (url, expected) in [
            ("https://me:secret@h/a?token=secret", Some("https://h/a")),
            ("git@h:o/a.git", Some("https://h/o/a.git")),
            ("ssh://git@h:2222/o/a", Some("https://h/o/a")),
            ("git://h/a", Some("git://h/a")),
            ("file:///srv/a", None),
            ("/srv/a:b", None),
            ("a/b:c", None),
            ("ext::sh -c id", None),
        ] {
            assert_eq!(anonymous(url).as_deref(), expected, "{url}");
        }
    }
}
