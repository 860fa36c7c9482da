//! Resolves symbolic links, so that a path is judged by where it really leads.

use std::collections::BTreeMap;

use serde::Deserialize;

/// As in Linux, which fails with `ELOOP` after this many links.
const MAX_LINKS: usize = 40;

/// A view of the file system's symbolic links.
pub trait Links {
    /// The target of the link at this absolute path, as stored, or `None` if no link is there.
    fn target(&self, path: &str) -> Option<String>;

    /// Where an absolute path leads, whether or not a file is there yet.
    ///
    /// Components are taken one by one, as the kernel does, so `link/..` is the parent of the
    /// link's target.
    fn resolve(&self, path: &str) -> String {
        let mut pending = components_last_first(path);
        let mut real = String::new();
        let mut followed = 0;
        while let Some(name) = pending.pop() {
            match name.as_str() {
                "" | "." => {}
                ".." => real.truncate(real.rfind('/').unwrap_or(0)),
                _ => {
                    let parent_length = real.len();
                    real.push('/');
                    real.push_str(&name);
                    if let Some(target) = self.target(&real)
                        && followed < MAX_LINKS
                    {
                        followed += 1;
                        if target.starts_with('/') {
                            real.clear();
                        } else {
                            real.truncate(parent_length);
                        }
                        pending.extend(components_last_first(&target));
                    }
                }
            }
        }
        if real.is_empty() {
            real.push('/');
        }
        real
    }
}

fn components_last_first(path: &str) -> Vec<String> {
    path.rsplit('/').map(str::to_owned).collect()
}

/// Removes `.`, `..` and repeated slashes from a path, without following any link.
pub fn normalize(path: &str) -> String {
    LinkMap::default().resolve(path)
}

/// Links given as a map from a link's absolute path to its target.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct LinkMap(pub BTreeMap<String, String>);

impl<L: Into<String>, T: Into<String>> FromIterator<(L, T)> for LinkMap {
    fn from_iter<I: IntoIterator<Item = (L, T)>>(links: I) -> Self {
        let mut map = BTreeMap::new();
        for (link, target) in links {
            map.insert(link.into(), target.into());
        }
        Self(map)
    }
}

impl Links for LinkMap {
    fn target(&self, path: &str) -> Option<String> {
        self.0.get(path).cloned()
    }
}

/// The links of this machine's file system. This is the crate's only I/O.
#[derive(Debug, Clone, Copy, Default)]
pub struct RealLinks;

impl Links for RealLinks {
    fn target(&self, path: &str) -> Option<String> {
        // These lead to the asking process's own files, which say nothing about the agent's.
        if path.starts_with("/proc/") || path.starts_with("/dev/std") || path == "/dev/fd" {
            return None;
        }
        let target = std::fs::read_link(path).ok()?;
        Some(target.to_string_lossy().into_owned())
    }
}
