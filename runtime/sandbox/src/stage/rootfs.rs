//! Builds the sandbox's root file system from nothing, and moves into it.
//!
//! The work is done from a staging root: a tmpfs with the host's tree at `/host` and the new one at
//! `/new`. At the end `/new` becomes the root, and the staging root and the host's tree are
//! detached.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::process::{chdir, pivot_root, umask};

use super::disks::Disks;
use super::{InitContext, mounts};
use crate::inside;
use crate::plan::{EntryKind, InitPlan, SandboxUser};
use crate::wire::InitError;

pub(super) const HOSTNAME: &str = "paddock";

/// The places that the command can write to. They share one size-bounded tmpfs.
pub(super) const WRITABLE: [&str; 5] = [
    inside::WORKSPACE,
    inside::HOME,
    "/tmp",
    "/var/tmp",
    "/dev/shm",
];

/// Those of them that can start out as a lower layer.
const LAYERED: [&str; 2] = [inside::WORKSPACE, inside::HOME];

const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Files of `/proc` that describe the host, and that no toolchain reads.
const COVERED: [&str; 5] = [
    "/proc/cmdline",
    "/proc/kallsyms",
    "/proc/keys",
    "/proc/key-users",
    "/proc/timer_list",
];

/// The disk allows one file for this many bytes, because each file costs kernel memory that the
/// size of a tmpfs does not count.
const BYTES_PER_INODE: u64 = 4096;

/// Builds and enters the root file system. Returns the listener behind [`inside::API_SOCKET`], and
/// the file systems that can be written to.
pub(super) fn build(plan: &InitPlan) -> Result<(UnixListener, Disks), InitError> {
    umask(Mode::from_raw_mode(0o022));
    enter_staging_root().context("making a private root")?;
    add_writable(plan).context("mounting the writable directories")?;
    add_devices().context("mounting /dev")?;
    add_proc().context("mounting /proc")?;
    add_etc(plan.user).context("writing /etc")?;

    for entry in &plan.entries {
        add_entry(&in_new_root(&entry.path), &entry.kind, plan.user).map_err(|error| {
            InitError::Mount {
                path: entry.path.clone(),
                reason: error.to_string().to_lowercase(),
            }
        })?;
    }
    // The covers of hidden paths stay writable until here, because later entries may lie below
    // them.
    for entry in &plan.entries {
        if entry.kind == EntryKind::Hidden {
            mounts::make_read_only(&in_new_root(&entry.path)).context(
                "making a hidden path \
                read-only",
            )?;
        }
    }

    let api = bind_api_socket().context("creating the api socket")?;
    let disks = Disks::open(&[Path::new("/disk"), &in_new_root(inside::STATE_DIR)])
        .context("opening the writable directories")?;
    enter_new_root().context("entering the new root")?;
    Ok((api, disks))
}

fn in_new_root(path: impl AsRef<OsStr>) -> PathBuf {
    below("/new", path.as_ref())
}

fn on_host(path: impl AsRef<OsStr>) -> PathBuf {
    below("/host", path.as_ref())
}

fn below_host_directory(directory: &OsStr, absolute: &str) -> PathBuf {
    on_host(directory).join(absolute.trim_start_matches('/'))
}

/// Puts an absolute path below `root`. `Path::join` would discard the root.
fn below(root: &str, absolute: &OsStr) -> PathBuf {
    let mut path = OsStr::new(root).to_owned();
    path.push(absolute);
    path.into()
}

fn enter_staging_root() -> io::Result<()> {
    mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    // Any directory will do: the pivot moves the mount away, and uncovers the host's own again.
    mounts::mount_new("tmpfs", Path::new("/dev"), "mode=755")?;
    fs::create_dir("/dev/host")?;
    pivot_root("/dev", "/dev/host")?;
    chdir("/")?;
    mounts::create_empty_covers()?;
    mounts::mount_new("tmpfs", Path::new("/new"), "mode=755")
}

fn enter_new_root() -> io::Result<()> {
    mounts::make_read_only(Path::new("/new"))?;
    chdir("/new")?;
    // This stacks the old root on the new one, from where it can be detached with no directory of
    // its own.
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}

fn add_writable(plan: &InitPlan) -> io::Result<()> {
    let SandboxUser { uid, gid, .. } = plan.user;
    let inodes = (plan.limits.disk_bytes / BYTES_PER_INODE).max(1024);
    let options_for = |size: u64| {
        // To tmpfs, zero means no limit.
        let size = size.max(1);
        format!("size={size},nr_inodes={inodes},mode=755,uid={uid},gid={gid}")
    };

    // Memory is only sampled. With this size, no burst of writes gets past its limit.
    let size = plan.limits.disk_bytes.min(plan.limits.memory_bytes);
    mounts::mount_new("tmpfs", Path::new("/disk"), &options_for(size))?;
    for path in WRITABLE {
        let directory = below("/disk", path.as_ref());
        fs::create_dir_all(&directory)?;
        chown(&directory, Some(uid), Some(gid))?;
        match &plan.lower_layer {
            Some(layer) if LAYERED.contains(&path) => {
                let lower = below_host_directory(layer, path);
                let work = below("/disk/overlay-work", path.as_ref());
                mounts::overlay(&lower, &directory, &work, &in_new_root(path))?;
            }
            _ => mounts::bind(&directory, &in_new_root(path))?,
        }
    }
    // The state directory has a tmpfs of its own, so that a command that fills its disk leaves the
    // closing script room.
    let options = options_for(plan.limits.disk_bytes);
    mounts::mount_new("tmpfs", &in_new_root(inside::STATE_DIR), &options)
}

fn add_devices() -> io::Result<()> {
    for device in DEVICES {
        mounts::bind(&on_host(device), &in_new_root(device))?;
    }
    for (link, content) in DEVICE_LINKS {
        symlink(content, in_new_root(link))?;
    }
    mounts::mount_new(
        "devpts",
        &in_new_root("/dev/pts"),
        "newinstance,ptmxmode=666,mode=600,max=128",
    )
}

fn add_proc() -> io::Result<()> {
    mounts::mount_new("proc", &in_new_root("/proc"), "")?;
    for path in COVERED {
        let file = in_new_root(path);
        if file.exists() {
            mounts::cover_file(&file)?;
        }
    }
    Ok(())
}

/// Writes the files of `/etc` that name the sandbox's user and host.
fn add_etc(user: SandboxUser) -> io::Result<()> {
    let SandboxUser { uid, gid, .. } = user;
    let home = inside::HOME;
    let passwd =
        format!("agent:x:{uid}:{gid}:agent:{home}:/bin/sh\nroot:x:0:0:root:/:/bin/false\n");
    let group = format!("agent:x:{gid}:\nroot:x:0:\n");
    let hosts = format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n");
    let nsswitch = "passwd: files\ngroup: files\nhosts: files\n";

    let etc = in_new_root("/etc");
    fs::create_dir(&etc)?;
    fs::write(etc.join("passwd"), passwd)?;
    fs::write(etc.join("group"), group)?;
    fs::write(etc.join("hostname"), format!("{HOSTNAME}\n"))?;
    fs::write(etc.join("hosts"), hosts)?;
    fs::write(etc.join("nsswitch.conf"), nsswitch)
}

fn add_entry(target: &Path, kind: &EntryKind, user: SandboxUser) -> io::Result<()> {
    if let Some(parent) = target.parent() {
        fs::create_dir_all(parent)?;
    }
    match kind {
        EntryKind::System(source) => mounts::bind_read_only(&on_host(source), target),
        EntryKind::Directory(source) => mounts::bind_without_sockets(&on_host(source), target),
        EntryKind::File(source) => add_file(source, target, user),
        EntryKind::Link(content) => symlink(content, target),
        EntryKind::Hidden if target.is_dir() => mounts::mount_new("tmpfs", target, "mode=755"),
        EntryKind::Hidden => mounts::cover_file(target),
    }
}

fn add_file(source: &OsStr, target: &Path, user: SandboxUser) -> io::Result<()> {
    const READ_AND_EXECUTE: u32 = 0o5;
    let mode = fs::metadata(on_host(source))?.permissions().mode();
    let owner_may = (mode >> 6) & READ_AND_EXECUTE;
    let others_may = mode & READ_AND_EXECUTE;
    // Root's own script, of mode 0700, has to run as it would for any other user.
    let is_private_to_root = user.demoted && owner_may != others_may;
    if is_private_to_root || Path::new(source).starts_with("/proc") {
        mounts::copy(&on_host(source), target)
    } else {
        mounts::bind_read_only(&on_host(source), target)
    }
}

fn bind_api_socket() -> io::Result<UnixListener> {
    let path = in_new_root(inside::API_SOCKET);
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o666))?;
    Ok(listener)
}
