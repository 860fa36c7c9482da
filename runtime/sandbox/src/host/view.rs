//! The part of the host that a sandbox sees: files, directories, links, `PATH` and a few variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::links::{self, LinkChain};
use crate::inside;
use crate::plan::{EntryKind, TreeEntry};

/// The directories of the host that every sandbox sees.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
];
/// The end of every `PATH` inside.
const SYSTEM_PATH: &[&str] = &[
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

/// What programs need from `/etc`, none of which names the host or holds a credential. A last `*`
/// stands for any ending.
const ETC: &[&str] = &[
    "alternatives",
    "crypto-policies",
    "fonts",
    "java*",
    "ld-musl-*",
    "ld.so.cache",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "pki/ca-trust/extracted",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "terminfo",
];

/// Directories that the sandbox makes itself, and in which nothing of the host's may appear.
const RESERVED: &[&str] = &[inside::WORKSPACE, inside::RUN_DIR, "/proc", "/sys", "/dev"];
/// Directories that it makes itself, and that may have something of the host's below them.
const OWN: &[&str] = &["/tmp", "/var/tmp", "/etc", inside::HOME];

/// What a sandbox is going to see of the host. It grows as programs and mounts are added.
#[derive(Default)]
pub(super) struct HostView {
    /// The entries of the file tree, by their path inside.
    entries: BTreeMap<PathBuf, EntryKind>,
    /// The directories that come before the system's on `PATH`.
    path: Vec<PathBuf>,
    /// The variables that toolchains need.
    pub env: BTreeMap<OsString, OsString>,
}

impl HostView {
    /// A view of the system's directories and nothing else.
    pub(super) fn of_system() -> Self {
        let mut view = Self::default();
        for directory in SYSTEM {
            view.add(Path::new(directory), EntryKind::System);
        }
        let etc = Path::new("/etc");
        for name in ETC {
            let paths = match name.strip_suffix('*') {
                Some(prefix) => entries_with_prefix(etc, prefix),
                None => vec![etc.join(name)],
            };
            for path in paths {
                view.add(&path, EntryKind::System);
            }
        }
        view
    }

    /// Shows an absolute path, with the links that lead to it. One that does not exist is left out.
    pub(super) fn show(&mut self, path: &Path) {
        self.add(path, EntryKind::Directory);
    }

    /// Shows a path. If it is a directory, `directory_kind` makes its entry.
    fn add(&mut self, path: &Path, directory_kind: fn(OsString) -> EntryKind) {
        let Ok(LinkChain { links, end }) = links::follow(path) else {
            return;
        };
        let kind = if end.is_dir() {
            directory_kind(end.clone().into())
        } else if end.is_file() {
            EntryKind::File(end.clone().into())
        } else {
            return;
        };
        if reason_to_refuse(&end).is_some() || self.is_hidden(&end) {
            return;
        }
        for link in links {
            if !is_reserved(&link.path) {
                let kind = EntryKind::Link(link.target.into());
                self.entries.entry(link.path).or_insert(kind);
            }
        }
        self.entries.entry(end).or_insert(kind);
    }

    /// Puts an entry at one of the sandbox's own paths.
    pub(super) fn insert(&mut self, inside: impl Into<PathBuf>, kind: EntryKind) {
        self.entries.insert(inside.into(), kind);
    }

    /// Keeps a path hidden even if a directory above it is shown.
    pub(super) fn hide(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.entries.entry(real).or_insert(EntryKind::Hidden);
        }
    }

    pub(super) fn is_hidden(&self, real: &Path) -> bool {
        self.entries.get(real) == Some(&EntryKind::Hidden)
    }

    /// Adds a directory to `PATH`.
    pub(super) fn add_to_path(&mut self, directory: &Path) {
        // The system's directories keep their place at the end, and a colon cannot be written in
        // PATH.
        let is_system = SYSTEM_PATH
            .iter()
            .any(|system| directory == Path::new(system));
        let has_colon = directory.as_os_str().as_bytes().contains(&b':');
        let is_listed = self.path.iter().any(|listed| listed == directory);
        if !is_system && !has_colon && !is_listed && !is_reserved(directory) {
            self.path.push(directory.to_owned());
        }
    }

    /// The value of `PATH` inside.
    pub(super) fn search_path(&self) -> OsString {
        let added = self.path.iter().map(PathBuf::as_path);
        let system = SYSTEM_PATH.iter().map(Path::new);
        let mut joined = OsString::from(inside::BIN_DIR);
        for directory in added.chain(system) {
            joined.push(":");
            joined.push(directory);
        }
        joined
    }

    /// The entries that change what is seen, parents first.
    pub(super) fn entries(&self) -> Vec<TreeEntry> {
        let mut needed = Vec::new();
        for (path, kind) in &self.entries {
            let is_needed = match kind {
                EntryKind::Hidden => self.is_shown_by_ancestor(path),
                _ => !self.is_shown_by_ancestor(path),
            };
            if is_needed {
                needed.push(TreeEntry {
                    path: path.into(),
                    kind: kind.clone(),
                });
            }
        }
        needed
    }

    fn is_shown_by_ancestor(&self, path: &Path) -> bool {
        let mut ancestors = path.ancestors().skip(1);
        let nearest = ancestors.find_map(|ancestor| self.entries.get(ancestor));
        matches!(
            nearest,
            Some(EntryKind::System(_) | EntryKind::Directory(_))
        )
    }
}

/// Whether a path is in a directory where nothing of the host's may appear.
pub(super) fn is_reserved(path: &Path) -> bool {
    RESERVED.iter().any(|reserved| path.starts_with(reserved))
}

/// Why a real host path can never be shown at the same path inside, if that is so.
pub(super) fn reason_to_refuse(real: &Path) -> Option<&'static str> {
    if is_reserved(real) {
        return Some("the sandbox uses that path itself; move it elsewhere");
    }
    let mut own_directories = RESERVED.iter().chain(OWN);
    if own_directories.any(|own| Path::new(own).starts_with(real)) {
        return Some("the sandbox has its own; name a directory inside it");
    }
    let holds_home = home().is_some_and(|home| home.starts_with(real));
    let is_system = SYSTEM.iter().any(|system| real == Path::new(system));
    if holds_home && !is_system {
        return Some("it holds your home directory; name only the toolchain's own directory");
    }
    None
}

/// The real path of the caller's home directory.
pub(super) fn home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

/// The entries of a directory whose names start with `prefix`. An unreadable directory has none.
pub(super) fn entries_with_prefix(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else {
        return Vec::new();
    };
    entries
        .filter_map(Result::ok)
        .filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()))
        .map(|entry| entry.path())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_that_change_what_is_seen_are_mounted() {
        let mut view = HostView::default();
        view.insert("/a", EntryKind::Directory("/a".into()));
        view.insert("/a/shown", EntryKind::File("/a/shown".into()));
        view.insert("/a/secret", EntryKind::Hidden);
        view.insert("/a/secret/tool", EntryKind::File("/a/secret/tool".into()));
        view.insert("/never-shown", EntryKind::Hidden);
        let paths: Vec<_> = view.entries().into_iter().map(|entry| entry.path).collect();
        assert_eq!(paths, ["/a", "/a/secret", "/a/secret/tool"]);
    }
}
