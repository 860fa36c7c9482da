//! Where a path really leads.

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
    /// Components are taken one by one, as the kernel does, so `link/..` is the parent of the link's
    /// target.
    fn resolve(&self, path: &str) -> String {
        let reversed = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let mut pending = reversed(path);
        let mut real = String::new();
        let mut followed = 0;
        while let Some(name) = pending.pop() {
            match name.as_str() {
                "" | "." => {}
                ".." => real.truncate(real.rfind('/').unwrap_or(0)),
                _ => {
                    let parent = real.len();
                    real.push('/');
                    real.push_str(&name);
                    if let Some(target) = self.target(&real).filter(|_| followed < MAX_LINKS) {
                        followed += 1;
                        real.truncate(if target.starts_with('/') { 0 } else { parent });
                        pending.extend(reversed(&target));
                    }
                }
            }
        }
        if real.is_empty() {
            "/".to_owned()
        } else {
            real
        }
    }
}

/// Links given as a map from a link's absolute path to its target.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct LinkMap(pub BTreeMap<String, String>);

impl<L: Into<String>, T: Into<String>> FromIterator<(L, T)> for LinkMap {
    fn from_iter<I: IntoIterator<Item = (L, T)>>(links: I) -> Self {
        Self(
            links
                .into_iter()
                .map(|(link, target)| (link.into(), target.into()))
                .collect(),
        )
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
        Some(
            std::fs::read_link(path)
                .ok()?
                .to_string_lossy()
                .into_owned(),
        )
    }
}
