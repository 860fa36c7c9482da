//! The part of the host that a sandbox sees: files, directories, links, `PATH` and a few variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::inside;
use crate::plan::Node;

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

/// As in the kernel.
const MOST_LINKS: usize = 40;

#[derive(Default)]
pub(super) struct View {
    nodes: BTreeMap<PathBuf, Node>,
    path: Vec<PathBuf>,
    pub env: BTreeMap<OsString, OsString>,
}

/// Where a path leads, and the links on the way: each one's own location and content.
pub(super) struct Route {
    pub links: Vec<(PathBuf, PathBuf)>,
    pub end: PathBuf,
}

impl View {
    pub(super) fn of_system() -> Self {
        let mut view = Self::default();
        let etc = ETC.iter().flat_map(|name| match name.strip_suffix('*') {
            Some(start) => entries_starting(Path::new("/etc"), start),
            None => vec![Path::new("/etc").join(name)],
        });
        for path in SYSTEM.iter().map(PathBuf::from).chain(etc) {
            view.add(&path, Node::System);
        }
        view
    }

    /// Shows an absolute path, with the links that lead to it. One that does not exist is left out.
    pub(super) fn show(&mut self, path: &Path) {
        self.add(path, Node::Directory);
    }

    fn add(&mut self, path: &Path, directory: fn(OsString) -> Node) {
        let Ok(Route { links, end }) = route(path) else {
            return;
        };
        let node = if end.is_dir() { directory } else { Node::File };
        if (end.is_dir() || end.is_file()) && refusal(&end).is_none() && !self.is_hidden(&end) {
            for (link, content) in links.into_iter().filter(|(link, _)| !is_reserved(link)) {
                self.nodes.entry(link).or_insert(Node::Link(content.into()));
            }
            self.nodes.entry(end.clone()).or_insert(node(end.into()));
        }
    }

    /// Puts something at a path of the sandbox's own.
    pub(super) fn place(&mut self, inside: impl Into<PathBuf>, node: Node) {
        self.nodes.insert(inside.into(), node);
    }

    pub(super) fn hide(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.nodes.entry(real).or_insert(Node::Hidden);
        }
    }

    pub(super) fn is_hidden(&self, real: &Path) -> bool {
        self.nodes.get(real) == Some(&Node::Hidden)
    }

    pub(super) fn add_to_path(&mut self, directory: &Path) {
        // The system's directories keep their place at the end, and a colon cannot be written in PATH.
        let is_system = SYSTEM_PATH
            .iter()
            .any(|system| directory == Path::new(system));
        let has_colon = directory.as_os_str().as_bytes().contains(&b':');
        if !is_system
            && !has_colon
            && !is_reserved(directory)
            && !self.path.iter().any(|d| d == directory)
        {
            self.path.push(directory.to_owned());
        }
    }

    pub(super) fn search_path(&self) -> OsString {
        let mut joined = OsString::from(inside::BIN_DIR);
        for directory in self
            .path
            .iter()
            .map(PathBuf::as_path)
            .chain(SYSTEM_PATH.iter().map(Path::new))
        {
            joined.push(":");
            joined.push(directory);
        }
        joined
    }

    /// The nodes that change what is seen, parents first: nothing that a directory above it shows
    /// already, and no cover for what nothing shows.
    pub(super) fn nodes(&self) -> Vec<(OsString, Node)> {
        let needed = |path: &Path, node: &Node| {
            let above = path
                .ancestors()
                .skip(1)
                .find_map(|ancestor| self.nodes.get(ancestor));
            let shown = matches!(above, Some(Node::System(_) | Node::Directory(_)));
            shown == (*node == Node::Hidden)
        };
        let nodes = self.nodes.iter().filter(|(path, node)| needed(path, node));
        nodes
            .map(|(path, node)| (path.into(), node.clone()))
            .collect()
    }
}

pub(super) fn is_reserved(path: &Path) -> bool {
    RESERVED.iter().any(|reserved| path.starts_with(reserved))
}

/// Why a real host path can never be shown at the same path inside.
pub(super) fn refusal(real: &Path) -> Option<&'static str> {
    if is_reserved(real) {
        Some("the sandbox uses that path itself; move it elsewhere")
    } else if RESERVED
        .iter()
        .chain(OWN)
        .any(|own| Path::new(own).starts_with(real))
    {
        Some("the sandbox has its own; name a directory inside it")
    } else if home().is_some_and(|home| home.starts_with(real))
        && !SYSTEM.iter().any(|s| real == Path::new(s))
    {
        Some("it holds your home directory; name only the toolchain's own directory")
    } else {
        None
    }
}

pub(super) fn home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

pub(super) fn entries_starting(directory: &Path, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter(|e| e.file_name().as_bytes().starts_with(start.as_bytes()))
        .map(|e| e.path())
        .collect()
}

/// Follows an absolute path as the kernel would.
pub(super) fn route(path: &Path) -> io::Result<Route> {
    let mut route = Route {
        links: Vec::new(),
        end: PathBuf::new(),
    };
    follow(path, &mut route)?;
    Ok(route)
}

fn follow(path: &Path, route: &mut Route) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(route.end.pop()),
            _ => {
                route.end.push(component);
                if fs::symlink_metadata(&route.end)?.is_symlink() {
                    if route.links.len() == MOST_LINKS {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    let content = fs::read_link(&route.end)?;
                    route.links.push((route.end.clone(), content.clone()));
                    route.end.pop();
                    follow(&content, route)?;
                }
            }
        }
    }
    Ok(())
}
