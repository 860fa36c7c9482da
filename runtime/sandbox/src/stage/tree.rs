//! Builds the sandbox's file tree from nothing, and moves into it.
//!
//! The work is done from a scaffold: a tmpfs root with the host's tree at `/host` and the new one at
//! `/new`. At the end `/new` becomes the root, and the scaffold and the host's tree are detached.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::process::{chdir, pivot_root, umask};

use super::{Doing, mounts};
use crate::inside;
use crate::plan::{Identity, Node, Plan};
use crate::wire::Failure;

pub(super) const HOSTNAME: &str = "paddock";

/// The places that the command can write to. They share one size-bounded tmpfs.
pub(super) const WRITABLE: [&str; 5] = [
    inside::WORKSPACE,
    inside::HOME,
    "/tmp",
    "/var/tmp",
    "/dev/shm",
];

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

/// Each file costs kernel memory that the size of a tmpfs does not count.
const BYTES_PER_INODE: u64 = 4096;

/// Returns the listener behind [`inside::DOOR`].
pub(super) fn build(plan: &Plan) -> Result<UnixListener, Failure> {
    umask(Mode::from_raw_mode(0o022));
    enter_scaffold().doing("making a private root")?;
    add_writable(plan).doing("mounting the writable directories")?;
    add_devices().doing("mounting /dev")?;
    add_proc().doing("mounting /proc")?;
    add_etc(plan.identity).doing("writing /etc")?;

    for (path, node) in &plan.nodes {
        add_node(&new(path), node, plan.identity).map_err(|error| Failure::Mount {
            path: path.clone(),
            reason: error.to_string().to_lowercase(),
        })?;
    }
    // Covers stay writable until now, because later nodes may lie below them.
    for (path, _) in plan.nodes.iter().filter(|(_, node)| *node == Node::Hidden) {
        mounts::set_read_only(&new(path), true).doing("sealing a hidden path")?;
    }

    let door = open_door().doing("creating the api socket")?;
    leave_scaffold().doing("entering the new root")?;
    Ok(door)
}

fn new(path: impl AsRef<OsStr>) -> PathBuf {
    below("/new", path.as_ref())
}

fn host(path: impl AsRef<OsStr>) -> PathBuf {
    below("/host", path.as_ref())
}

fn below(root: &str, absolute: &OsStr) -> PathBuf {
    [root.as_ref(), absolute].join(OsStr::new("")).into()
}

fn enter_scaffold() -> io::Result<()> {
    mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    // Any directory will do: the pivot moves the mount away, and uncovers the host's own again.
    mounts::fresh("tmpfs", Path::new("/dev"), "mode=755")?;
    fs::create_dir("/dev/host")?;
    pivot_root("/dev", "/dev/host")?;
    chdir("/")?;
    mounts::make_blanks()?;
    mounts::fresh("tmpfs", Path::new("/new"), "mode=755")
}

fn leave_scaffold() -> io::Result<()> {
    mounts::set_read_only(Path::new("/new"), true)?;
    chdir("/new")?;
    // This stacks the old root on the new one, from where it can be detached with no directory of its own.
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}

fn add_writable(plan: &Plan) -> io::Result<()> {
    let Identity { uid, gid, .. } = plan.identity;
    // To tmpfs, zero means no limit.
    let size = plan.limits.disk_bytes.max(1);
    let inodes = (size / BYTES_PER_INODE).max(1024);
    let options = format!("size={size},nr_inodes={inodes},mode=755,uid={uid},gid={gid}");

    mounts::fresh("tmpfs", Path::new("/disk"), &options)?;
    for path in WRITABLE {
        let directory = below("/disk", path.as_ref());
        fs::create_dir_all(&directory)?;
        chown(&directory, Some(uid), Some(gid))?;
        mounts::bind(&directory, &new(path))?;
    }
    // Apart from the others, so that a command that fills its disk leaves the closing step room.
    mounts::fresh("tmpfs", &new(inside::STATE_DIR), &options)
}

fn add_devices() -> io::Result<()> {
    for device in DEVICES {
        mounts::bind(&host(device), &new(device))?;
    }
    for (link, content) in DEVICE_LINKS {
        symlink(content, new(link))?;
    }
    mounts::fresh(
        "devpts",
        &new("/dev/pts"),
        "newinstance,ptmxmode=666,mode=600,max=128",
    )
}

fn add_proc() -> io::Result<()> {
    mounts::fresh("proc", &new("/proc"), "")?;
    COVERED
        .iter()
        .map(new)
        .filter(|file| file.exists())
        .try_for_each(|file| mounts::cover_file(&file))
}

fn add_etc(Identity { uid, gid, .. }: Identity) -> io::Result<()> {
    let home = inside::HOME;
    fs::create_dir(new("/etc"))?;
    for (file, content) in [
        (
            "/etc/passwd",
            format!("agent:x:{uid}:{gid}:agent:{home}:/bin/sh\nroot:x:0:0:root:/:/bin/false\n"),
        ),
        ("/etc/group", format!("agent:x:{gid}:\nroot:x:0:\n")),
        ("/etc/hostname", format!("{HOSTNAME}\n")),
        (
            "/etc/hosts",
            format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n"),
        ),
        (
            "/etc/nsswitch.conf",
            "passwd: files\ngroup: files\nhosts: files\n".into(),
        ),
    ] {
        fs::write(new(file), content)?;
    }
    Ok(())
}

fn add_node(target: &Path, node: &Node, identity: Identity) -> io::Result<()> {
    if let Some(parent) = target.parent() {
        fs::create_dir_all(parent)?;
    }
    match node {
        Node::System(source) => mounts::bind_read_only(&host(source), target),
        Node::Directory(source) => mounts::without_doors(&host(source), target),
        Node::File(source) => {
            let mode = fs::metadata(host(source))?.permissions().mode();
            // Root's own script, of mode 0700, has to run as it would for any other user.
            let is_private = (mode >> 6) & 0o5 != mode & 0o5;
            if (identity.demoted && is_private) || Path::new(source).starts_with("/proc") {
                mounts::copy(&host(source), target)
            } else {
                mounts::bind_read_only(&host(source), target)
            }
        }
        Node::Link(content) => symlink(content, target),
        Node::Hidden if target.is_dir() => mounts::fresh("tmpfs", target, "mode=755"),
        Node::Hidden => mounts::cover_file(target),
    }
}

fn open_door() -> io::Result<UnixListener> {
    let door = UnixListener::bind(new(inside::DOOR))?;
    fs::set_permissions(new(inside::DOOR), Permissions::from_mode(0o666))?;
    Ok(door)
}
