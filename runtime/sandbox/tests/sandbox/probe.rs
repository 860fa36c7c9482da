//! Probes for what a shell cannot try. This binary is `paddock` inside the sandbox, so `paddock
//! probe NAME` runs one.

use std::fs::File;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use paddock_sandbox::{Sandbox, StdinSource};

use crate::harness::shell;

/// If this process was started as a probe, runs it, prints `allowed` or `refused`, and exits.
pub fn enter() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let result = match arguments[..] {
        ["probe", "tcp", address] => connect_tcp(address),
        ["probe", "unix", path] => greet_unix_socket(path),
        ["probe", "loopback"] => loopback(),
        ["probe", "calls"] => calls(),
        ["probe", "threads", count] => spawn_threads(count.parse().unwrap()),
        ["probe", "hold", mebibytes] => hold_memory(mebibytes.parse().unwrap()),
        ["probe", "map", path, mebibytes] => map_shared(path, mebibytes.parse().unwrap()),
        ["probe", "caller", script] => caller(script),
        _ => return,
    };
    println!("{}", if result.is_ok() { "allowed" } else { "refused" });
    std::process::exit(0);
}

fn connect_tcp(address: impl ToSocketAddrs) -> io::Result<()> {
    TcpStream::connect(address)?;
    Ok(())
}

fn greet_unix_socket(path: &str) -> io::Result<()> {
    UnixStream::connect(path)?.write_all(b"hello\n")
}

fn loopback() -> io::Result<()> {
    let listener = TcpListener::bind("localhost:0")?;
    connect_tcp(listener.local_addr()?)
}

/// Prints each call that does not fail as the filter makes it fail. The arguments are harmless, and
/// most are invalid, so that the kernel's own answer would be a different one.
#[allow(unsafe_code, reason = "raw system calls are what is under test")]
fn calls() -> io::Result<()> {
    use libc::*;
    // Each row is a name, the call's number, its first arguments and the expected error.
    let calls: [(&str, c_long, [c_long; 3], c_int); 15] = [
        ("unshare", SYS_unshare, [0, 0, 0], EPERM),
        (
            "clone",
            SYS_clone,
            [(CLONE_NEWUSER | CLONE_FS).into(), 0, 0],
            EPERM,
        ),
        ("clone3", SYS_clone3, [0, 0, 0], ENOSYS),
        ("setns", SYS_setns, [-1, 0, 0], EPERM),
        ("mount", SYS_mount, [0, 0, 0], EPERM),
        ("ptrace", SYS_ptrace, [-1, -1, 0], EPERM),
        ("bpf", SYS_bpf, [-1, 0, 0], EPERM),
        ("keyctl", SYS_keyctl, [-1, 0, 0], EPERM),
        ("perf", SYS_perf_event_open, [0, 0, 0], EPERM),
        ("io_uring", SYS_io_uring_setup, [0, 0, 0], ENOSYS),
        ("memfd", SYS_memfd_create, [0, 0, 0], ENOSYS),
        ("vsock", SYS_socket, [AF_VSOCK.into(), -1, 0], EPERM),
        (
            "netlink",
            SYS_socket,
            [AF_NETLINK.into(), -1, NETLINK_NETFILTER.into()],
            EPERM,
        ),
        (
            "tiocsti",
            SYS_ioctl,
            [-1, TIOCSTI as c_long | 1 << 32, 0],
            EPERM,
        ),
        ("prlimit", SYS_prlimit64, [1, -1, 0], EPERM),
    ];
    for (name, number, [a, b, c], expected) in calls {
        // SAFETY: every pointer argument is null.
        let result = unsafe { syscall(number, a, b, c, 0usize, 0usize) };
        if result != -1 || io::Error::last_os_error().raw_os_error() != Some(expected) {
            println!("{name}");
        }
    }
    Ok(())
}

fn spawn_threads(count: usize) -> io::Result<()> {
    for _ in 0..count {
        std::thread::Builder::new().spawn(|| std::thread::sleep(Duration::from_secs(120)))?;
    }
    Ok(())
}

fn hold_memory(mebibytes: usize) -> io::Result<()> {
    let held = std::hint::black_box(vec![1u8; mebibytes << 20]);
    std::thread::sleep(Duration::from_secs(20));
    drop(held);
    Ok(())
}

/// Maps the start of a file, writes to every page, and stays long enough to be measured.
#[allow(unsafe_code, reason = "a mapping is what is under test")]
fn map_shared(path: &str, mebibytes: usize) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let length = mebibytes << 20;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let anywhere = std::ptr::null_mut();
    // SAFETY: the mapping is new, and only its own bytes are written.
    unsafe {
        let start = libc::mmap(
            anywhere,
            length,
            access,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        );
        assert_ne!(start, libc::MAP_FAILED);
        start.cast::<u8>().write_bytes(1, length);
    }
    std::thread::sleep(Duration::from_secs(2));
    Ok(())
}

/// Runs a script in a sandbox and prints its output, as Paddock itself does on the host.
fn caller(script: &str) -> io::Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut spec = shell(script);
        spec.stdin = StdinSource::Forward;
        let mut started = Sandbox::start(spec)
            .await
            .inspect_err(|error| eprintln!("{error}"))
            .map_err(io::Error::other)?;
        tokio::io::copy(&mut started.stdout, &mut tokio::io::stdout()).await?;
        Ok(())
    })
}
