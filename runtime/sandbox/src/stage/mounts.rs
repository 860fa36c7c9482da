//! The kinds of mount that the sandbox's file tree is made of.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive};

use super::sys::{self, MountChange};

/// An empty directory and an empty file in the staging root, which cover what must stay hidden.
const EMPTY_DIRECTORY: &str = "/empty";
const EMPTY_FILE: &str = "/empty-file";

/// A link to an overlay's lower directory, which spares that from the escaping rules of mount options.
const LAYER: &str = "/layer";

/// Creates the empty directory and the empty file. Call it once, in the staging root.
pub(super) fn create_empty_covers() -> io::Result<()> {
    fs::create_dir(EMPTY_DIRECTORY)?;
    File::create(EMPTY_FILE)?;
    Ok(())
}

/// Mounts a new file system of the given kind.
pub(super) fn mount_new(kind: &str, target: &Path, options: &str) -> io::Result<()> {
    let mut flags = MountFlags::NOSUID;
    if kind != "devpts" {
        flags |= MountFlags::NODEV;
    }
    fs::create_dir_all(target)?;
    let options = CString::new(options)?;
    mount(kind, target, kind, flags, options.as_c_str())?;
    Ok(())
}

/// Bind-mounts a file or a directory, with the mounts below it, and creates the mount point.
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
    let flags = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    sys::mount_setattr(target, MountChange::SetRecursively(flags))
}

/// Makes one mount read-only, and none below it.
pub(super) fn make_read_only(target: &Path) -> io::Result<()> {
    sys::mount_setattr(target, MountChange::Set(MOUNT_ATTR_RDONLY))
}

/// Makes one mount writable, and none below it.
pub(super) fn make_writable(target: &Path) -> io::Result<()> {
    sys::mount_setattr(target, MountChange::Clear(MOUNT_ATTR_RDONLY))
}

/// Shows a directory read-only, and cuts its sockets and FIFOs off from the host's processes.
///
/// A read-only mount does not stop a connection to a socket or a write to a FIFO. An overlay does,
/// at no cost, because it gives both an inode of its own. The kernel refuses one when there are
/// mounts below the source; then the sockets and FIFOs that exist are covered one by one.
pub(super) fn bind_without_sockets(source: &Path, target: &Path) -> io::Result<()> {
    let options = format!("lowerdir={EMPTY_DIRECTORY}:{LAYER}");
    if mount_overlay(source, target, &options).is_ok() {
        return Ok(());
    }

    bind_read_only(source, target)?;
    cover_sockets_and_fifos(target)
}

/// Shows `lower` as a writable directory whose changes all go to `upper`. `work` is a new directory
/// on the same file system as that.
pub(super) fn overlay(lower: &Path, upper: &Path, work: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(work)?;
    let upper = upper.display();
    let work = work.display();
    let options = format!("lowerdir={LAYER},upperdir={upper},workdir={work},userxattr");
    mount_overlay(lower, target, &options)
}

/// Mounts an overlay whose `options` name `lower` as [`LAYER`].
fn mount_overlay(lower: &Path, target: &Path, options: &str) -> io::Result<()> {
    symlink(lower, LAYER)?;
    let mounted = mount_new("overlay", target, options);
    fs::remove_file(LAYER)?;
    mounted
}

fn cover_sockets_and_fifos(root: &Path) -> io::Result<()> {
    let mut directories = vec![root.to_owned()];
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

/// Hides a file behind an empty, read-only one.
pub(super) fn cover_file(target: &Path) -> io::Result<()> {
    mount_bind(EMPTY_FILE, target)?;
    make_read_only(target)
}

/// Puts a copy that anyone can read at `target`.
pub(super) fn copy(source: &Path, target: &Path) -> io::Result<()> {
    // The copy stays in the staging root, because the command may be able to write to the target's
    // directory.
    const COPY: &str = "/copy";
    fs::copy(source, COPY)?;
    fs::set_permissions(COPY, Permissions::from_mode(0o555))?;
    bind_read_only(Path::new(COPY), target)?;
    // This frees the name for the next copy.
    let inode = rustix::fs::stat(COPY)?.st_ino;
    fs::rename(COPY, format!("{COPY}-{inode}"))
}
