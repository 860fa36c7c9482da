//! The kinds of mount that the tree is made of.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive};

use super::sys;

/// An empty directory and an empty file in the scaffold, which is the root while the tree is built.
const EMPTY_DIRECTORY: &str = "/empty";
const EMPTY_FILE: &str = "/empty-file";

const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

pub(super) fn make_blanks() -> io::Result<()> {
    fs::create_dir(EMPTY_DIRECTORY)?;
    File::create(EMPTY_FILE).map(drop)
}

/// Mounts a new file system of the given kind.
pub(super) fn fresh(kind: &str, target: &Path, options: &str) -> io::Result<()> {
    let flags = if kind == "devpts" {
        MountFlags::NOSUID
    } else {
        PLAIN
    };
    fs::create_dir_all(target)?;
    Ok(mount(
        kind,
        target,
        kind,
        flags,
        CString::new(options)?.as_c_str(),
    )?)
}

pub(super) fn bind(source: &Path, target: &Path) -> io::Result<()> {
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else if !target.exists() {
        File::create(target)?;
    }
    Ok(mount_bind_recursive(source, target)?)
}

pub(super) fn bind_read_only(source: &Path, target: &Path) -> io::Result<()> {
    bind(source, target)?;
    sys::mount_setattr(
        target,
        MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        0,
        true,
    )
}

/// Changes one mount, and none below it.
pub(super) fn set_read_only(target: &Path, read_only: bool) -> io::Result<()> {
    let (set, clear) = if read_only {
        (MOUNT_ATTR_RDONLY, 0)
    } else {
        (0, MOUNT_ATTR_RDONLY)
    };
    sys::mount_setattr(target, set, clear, false)
}

/// Shows a directory in which a host process might be listening.
///
/// A read-only mount does not stop a connection to a socket or a write to a FIFO. An overlay does, at
/// no cost, because it gives both an inode of its own. The kernel refuses one when there are mounts
/// below the source; then the sockets and FIFOs that exist are covered one by one.
pub(super) fn without_doors(source: &Path, target: &Path) -> io::Result<()> {
    // The link spares the source from the escaping rules of mount options.
    const LAYER: &str = "/layer";
    symlink(source, LAYER)?;
    let overlay = fresh(
        "overlay",
        target,
        &format!("lowerdir={EMPTY_DIRECTORY}:{LAYER}"),
    );
    fs::remove_file(LAYER)?;
    if overlay.is_ok() {
        return Ok(());
    }

    bind_read_only(source, target)?;
    let mut directories = vec![target.to_owned()];
    while let Some(directory) = directories.pop() {
        let Ok(entries) = fs::read_dir(&directory) else {
            // It cannot be searched for sockets, but its entries might still be reached by name.
            bind_read_only(Path::new(EMPTY_DIRECTORY), &directory)?;
            continue;
        };
        for entry in entries {
            let entry = entry?;
            let kind = entry.file_type()?;
            if kind.is_dir() {
                directories.push(entry.path());
            } else if kind.is_socket() || kind.is_fifo() {
                cover_file(&entry.path())?;
            }
        }
    }
    Ok(())
}

pub(super) fn cover_file(target: &Path) -> io::Result<()> {
    mount_bind(EMPTY_FILE, target)?;
    set_read_only(target, true)
}

/// Puts a copy that anyone can read at `target`.
pub(super) fn copy(source: &Path, target: &Path) -> io::Result<()> {
    // By way of the scaffold, because the target's directory may be one that the command can write to.
    const COPY: &str = "/copy";
    fs::copy(source, COPY)?;
    fs::set_permissions(COPY, Permissions::from_mode(0o555))?;
    bind_read_only(Path::new(COPY), target)?;
    fs::rename(COPY, format!("{COPY}-{}", rustix::fs::stat(COPY)?.st_ino))
}
