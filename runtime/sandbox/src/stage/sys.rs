//! The system calls that have no safe wrapper. All of the crate's unsafe code is here.

#![allow(
    unsafe_code,
    reason = "each call is wrapped here, with the reason why it is sound"
)]

use std::ffi::CString;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, Signal};
use rustix::thread::UnshareFlags;

/// Turns the result of a C call into an error if it is -1.
fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Closes every descriptor above the standard three. Call it before opening any.
pub(super) fn close_inherited() -> io::Result<()> {
    // SAFETY: this runs first in `main`, so nothing in this process owns any of them.
    match checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }) {
        // A kernel this old has no Landlock either. Going on lets it be refused with a proper
        // message.
        Err(error) if error.raw_os_error() == Some(libc::ENOSYS) && landlock_version().is_err() => {
            Ok(())
        }
        Err(error) => Err(error),
        Ok(_) => Ok(()),
    }
}

/// Moves this process into new namespaces of every kind that the sandbox uses.
pub(super) fn unshare_all() -> io::Result<()> {
    let namespaces = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWUTS
        | UnshareFlags::NEWCGROUP;
    // SAFETY: only unsharing the descriptor table is unsound, and that is not among the flags.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Forks. Returns the child's id in the parent, and `None` in the child.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: a stage has one thread. The kernel has checked that, in granting a user namespace.
    let pid = unsafe { libc::fork() };
    checked(pid)?;
    Ok(Pid::from_raw(pid))
}

/// Runs `prepare` in the child, between fork and exec.
pub(super) fn before_exec(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: init has one thread, so the child inherits no lock that is held, and may allocate.
    unsafe { command.pre_exec(prepare) };
}

/// Undoes signals that were ignored or blocked when Paddock started, as under `nohup`: exec keeps
/// both.
pub(super) fn reset_signals() {
    // SAFETY: the default disposition runs no code of ours, and the set is initialised before use.
    unsafe {
        for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

/// A change to the `MOUNT_ATTR_*` flags of a mount.
pub(super) enum MountChange {
    Set(u64),
    /// Sets the flags on the mount and on all mounts below it.
    SetRecursively(u64),
    Clear(u64),
}

pub(super) fn mount_setattr(path: &Path, change: MountChange) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut attributes = libc::mount_attr {
        attr_set: 0,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let mut flags = 0;
    match change {
        MountChange::Set(set) => attributes.attr_set = set,
        MountChange::SetRecursively(set) => {
            attributes.attr_set = set;
            flags = libc::AT_RECURSIVE;
        }
        MountChange::Clear(clear) => attributes.attr_clr = clear,
    }
    let size = size_of_val(&attributes);
    // SAFETY: both pointers are valid for the call, and `size` is that of the structure.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &raw const attributes,
            size,
        )
    })?;
    Ok(())
}

/// Brings up the loopback interface of the new network namespace.
pub(super) fn enable_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    checked(unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    })?;
    Ok(())
}

/// The kernel's version of Landlock. It fails if the kernel has none.
pub(crate) fn landlock_version() -> io::Result<i64> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory and creates nothing.
    checked(unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    })
}

static OWNS_CONTAINER: AtomicBool = AtomicBool::new(false);

/// Lets [`signal_all`] work although this is not process 1. Call it only in the second process of a
/// container that holds nothing else.
pub(super) fn claim_container() {
    OWNS_CONTAINER.store(true, Ordering::Relaxed);
}

/// Signals every other process in the sandbox. Anywhere but in its init, this does nothing.
pub(super) fn signal_all(signal: Signal) {
    if rustix::process::getpid().is_init() || OWNS_CONTAINER.load(Ordering::Relaxed) {
        // SAFETY: it takes no pointer. It fails only when there is no other process.
        unsafe { libc::kill(-1, signal.as_raw()) };
    }
}
