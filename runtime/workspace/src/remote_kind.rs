//! Tells from a remote's URL, without the network, whether its `HEAD` can be taken for its default
//! branch.

use std::path::{Path, PathBuf};

/// Whether `url` could name somebody's working copy, whose `HEAD` is just the branch that is
/// checked out. A relative path starts from `root`.
pub(crate) fn may_be_working_copy(url: &str, root: &Path) -> bool {
    let url = url.trim_end_matches('/');
    match url.split_once("://") {
        Some(("file", path)) => !is_bare(&root.join(path)),
        Some((scheme, address)) => scheme.contains("ssh") && !is_hosted(address),
        None if is_scp_style(url) => !is_hosted(url),
        None => !is_bare(&root.join(url)),
    }
}

/// Whether a URL has the form `host:path`.
fn is_scp_style(url: &str) -> bool {
    url.split_once(':')
        .is_some_and(|(host, _)| !host.contains('/'))
}

/// Whether an SSH address looks like a forge's, with the user `git`, or a bare repository's, with a
/// name such as `app.git`.
fn is_hosted(address: &str) -> bool {
    address.starts_with("git@") || (address.ends_with(".git") && !address.ends_with("/.git"))
}

fn is_bare(path: &Path) -> bool {
    // Git finds `app.git` under the name `app` too.
    let path = if path.exists() {
        path.into()
    } else {
        PathBuf::from(format!("{}.git", path.display()))
    };
    path.join("objects").is_dir() && path.join("HEAD").is_file() && !path.join("index").exists()
}
