//! Follows the symbolic links in a host path, and keeps each of them, so that the sandbox can have
//! the same ones.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// The kernel follows no more than this many links in one path.
const MAX_LINKS: usize = 40;

/// Where a path leads, and the links on the way.
#[derive(Default)]
pub(super) struct LinkChain {
    pub links: Vec<Symlink>,
    /// The real path, which has no link in it.
    pub end: PathBuf,
}

pub(super) struct Symlink {
    /// Where the link itself is.
    pub path: PathBuf,
    /// The link's content, as it is stored.
    pub target: PathBuf,
}

/// Follows an absolute path as the kernel would.
pub(super) fn follow(path: &Path) -> io::Result<LinkChain> {
    let mut chain = LinkChain::default();
    chain.extend(path)?;
    Ok(chain)
}

impl LinkChain {
    fn extend(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    self.end.pop();
                }
                _ => {
                    self.end.push(component);
                    if fs::symlink_metadata(&self.end)?.is_symlink() {
                        self.follow_link_at_end()?;
                    }
                }
            }
        }
        Ok(())
    }

    fn follow_link_at_end(&mut self) -> io::Result<()> {
        if self.links.len() == MAX_LINKS {
            return Err(rustix::io::Errno::LOOP.into());
        }
        let target = fs::read_link(&self.end)?;
        self.links.push(Symlink {
            path: self.end.clone(),
            target: target.clone(),
        });
        self.end.pop();
        self.extend(&target)
    }
}
