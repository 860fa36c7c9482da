//! Unpacks a set-up's tar stream on the host. An outsider's code may have written every byte of it.
//!
//! The stream may hold links, which a build needs, so none is ever followed: each entry is created
//! anew, in a directory that has been checked to be a real one.

use std::{
    cell::Cell,
    fs::{self, File, Permissions},
    io::{self, BufReader, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, lchown, symlink},
    },
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use paddock_sandbox::FileOwner;
use paddock_workspace::LoadGuard;
use tar::{Archive, Entry, EntryType};

use super::{HOME, WORKSPACE};

/// What each file, directory and link counts besides its content.
const BYTES_PER_ENTRY: u64 = 4096;
const MAX_DEPTH: usize = 128;
/// The most that an entry's headers may take, with its long name and the target of its link.
const MAX_HEADER_BYTES: u64 = 32 << 10;
const BUFFER_BYTES: usize = 256 << 10;

/// The paths in a home directory that an agent, or the shell, git or Node.js that it starts, loads
/// by itself. The load guard's own names count there too.
const LOADED_FROM_HOME: [&str; 17] = [
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".bunfig.toml",
    ".config/fish",
    ".config/git",
    ".config/opencode",
    ".gitconfig",
    ".node_libraries",
    ".node_modules",
    ".profile",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];

/// Unpacks `stream` into the new directory `root`, and returns the space that it takes.
pub fn unpack(stream: impl Read, root: &Path, guard: &LoadGuard, max_bytes: u64) -> Result<u64> {
    fs::create_dir(root)?;
    let mut unpacker = Unpacker {
        root,
        owner: paddock_sandbox::file_owner()?,
        max_bytes,
        bytes: 0,
        checked_directory: PathBuf::new(),
    };
    unpacker.enter_directory(Path::new(WORKSPACE))?;
    unpacker.enter_directory(Path::new(HOME))?;

    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Metered {
        stream: BufReader::with_capacity(BUFFER_BYTES, stream),
        allowance: &allowance,
    });
    for entry in archive.entries()? {
        let mut entry = entry?;
        unpacker.count(entry.size())?;
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let path = entry.path()?.into_owned();
        let is_link = entry.header().entry_type() == EntryType::Symlink;
        if is_kept(&path, is_link, guard)? {
            unpacker.create(&path, &mut entry)?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(MAX_HEADER_BYTES);
    }
    Ok(unpacker.bytes)
}

/// Whether a path belongs in a snapshot. It is an error if no honest stream could hold it.
fn is_kept(path: &Path, is_link: bool, guard: &LoadGuard) -> Result<bool> {
    let is_plain = |component| matches!(component, Component::Normal(_));
    ensure!(path.components().all(is_plain), "a path is not a plain one");
    ensure!(
        path.components().count() <= MAX_DEPTH,
        "a path is more than {MAX_DEPTH} levels deep"
    );
    let normalized: PathBuf = path.components().collect();
    let bytes = normalized.as_os_str().as_bytes();
    // Git could not be told to ignore such a name.
    if bytes.iter().any(u8::is_ascii_control) || guard.loaded_as(bytes, is_link).is_some() {
        return Ok(false);
    }
    if let Ok(in_workspace) = path.strip_prefix(WORKSPACE) {
        return Ok(!in_workspace
            .iter()
            .any(|name| name.eq_ignore_ascii_case(".git")));
    }
    let Ok(in_home) = path.strip_prefix(HOME) else {
        bail!("a path is outside the workspace and the home directory");
    };
    // A link called `.config` would give any directory's `git` the name that is loaded.
    let is_loaded = |loaded: &&str| {
        in_home.starts_with(loaded) || (is_link && Path::new(loaded).starts_with(in_home))
    };
    Ok(!LOADED_FROM_HOME.iter().any(is_loaded))
}

struct Unpacker<'a> {
    root: &'a Path,
    /// Whom the files must belong to, if that is not this process's user.
    owner: Option<FileOwner>,
    max_bytes: u64,
    bytes: u64,
    /// A path below `root` in which every component is a real directory.
    checked_directory: PathBuf,
}

impl Unpacker<'_> {
    fn count(&mut self, content_bytes: u64) -> Result<()> {
        let bytes = content_bytes.saturating_add(BYTES_PER_ENTRY);
        self.bytes = self.bytes.saturating_add(bytes);
        ensure!(
            self.bytes <= self.max_bytes,
            "they take more than {} MiB; raise the limit with --disk",
            self.max_bytes >> 20
        );
        Ok(())
    }

    fn create(&mut self, path: &Path, entry: &mut Entry<impl Read>) -> Result<()> {
        let target = self.root.join(path);
        let mode = entry.header().mode()? & 0o777;
        let kind = entry.header().entry_type();
        if kind == EntryType::Directory {
            self.enter_directory(path)?;
            // Otherwise the snapshot could not be removed again.
            let mode = mode | 0o700;
            return Ok(fs::set_permissions(target, Permissions::from_mode(mode))?);
        }
        self.enter_directory(path.parent().unwrap_or(path))?;
        match kind {
            EntryType::Regular => write_file(&target, entry, mode | 0o400)?,
            EntryType::Symlink => {
                let content = entry.link_name()?.context("a link leads nowhere")?;
                symlink(content, &target)?;
            }
            _ => bail!("an entry is no file, directory or symbolic link"),
        }
        Ok(self.give_to_owner(&target)?)
    }

    /// Makes sure that every component of `path` is a real directory, and creates those that are
    /// missing.
    fn enter_directory(&mut self, path: &Path) -> Result<()> {
        while !path.starts_with(&self.checked_directory) {
            self.checked_directory.pop();
        }
        for name in path.strip_prefix(&self.checked_directory)? {
            let directory = self.root.join(&self.checked_directory).join(name);
            if let Ok(metadata) = directory.symlink_metadata() {
                ensure!(metadata.is_dir(), "a path leads through a link or a file");
            } else {
                self.count(0)?;
                fs::create_dir(&directory)?;
                fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
                self.give_to_owner(&directory)?;
            }
            self.checked_directory.push(name);
        }
        Ok(())
    }

    fn give_to_owner(&self, path: &Path) -> io::Result<()> {
        match self.owner {
            Some(owner) => lchown(path, Some(owner.uid), Some(owner.gid)),
            None => Ok(()),
        }
    }
}

/// Writes a file with its time, by which build tools tell what is up to date.
fn write_file(target: &Path, entry: &mut Entry<impl Read>, mode: u32) -> Result<()> {
    // This fails if anything has the name, even a link that leads nowhere.
    let mut file = File::create_new(target)?;
    let written = io::copy(entry, &mut file)?;
    ensure!(written == entry.size(), "the stream ends inside a file");
    file.set_permissions(Permissions::from_mode(mode))?;
    let since_epoch = Duration::from_secs(entry.header().mtime()?);
    if let Some(time) = SystemTime::UNIX_EPOCH.checked_add(since_epoch) {
        file.set_modified(time)?;
    }
    Ok(())
}

/// Fails once more than the allowance has been read. The tar reader keeps a long name in memory,
/// whatever length its header claims.
struct Metered<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        let Some(left) = self.allowance.get().checked_sub(length as u64) else {
            return Err(io::Error::other("a header is too long"));
        };
        self.allowance.set(left);
        Ok(length)
    }
}
