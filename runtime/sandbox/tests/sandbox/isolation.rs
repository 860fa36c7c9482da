//! What the command cannot see or do.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use paddock_sandbox::{Sandbox, SandboxSpec, inside};

use crate::harness::*;

cases![
    host_files_are_absent,
    host_environment_and_descriptors_are_absent,
    only_scratch_directories_are_writable,
    no_privilege_is_left,
    every_namespace_is_new,
    dangerous_calls_are_filtered,
    landlock_guards_what_the_mounts_leave_open,
    the_network_is_a_private_loopback,
    the_api_socket_leads_to_the_host,
    a_socket_in_a_mount_does_not_reach_the_host,
    hidden_paths_stay_hidden_below_a_mount,
    the_doctor_passes_this_host,
];

async fn host_files_are_absent() {
    let private = home("private");
    write(&private, CANARY, 0o644);
    let script = r#"for path in "$0" /etc/shadow /etc/machine-id /root /sys /host; do
                        test -e $path && echo $path
                    done
                    ls -A /home /home/agent"#;
    let spec = SandboxSpec::new(["sh", "-c", script, private.to_str().unwrap()]);
    assert_eq!(run(spec).await.stdout, "/home:\nagent\n\n/home/agent:\n");
}

async fn host_environment_and_descriptors_are_absent() {
    let inherited = File::create(home(CANARY)).unwrap();
    rustix::io::fcntl_setfd(&inherited, rustix::io::FdFlags::empty()).unwrap();
    let mut spec = shell("env; ls -l /proc/self/fd/; cat /proc/1/environ /proc/1/cmdline");
    spec.set_env("GIVEN", "yes");
    let seen = run(spec).await.stdout;
    assert!(seen.contains("GIVEN=yes"), "{seen}");
    assert!(seen.contains("pipe:"), "{seen}");
    let descriptor = inherited.as_raw_fd();
    assert!(!seen.contains(CANARY), "descriptor {descriptor}: {seen}");
}

async fn only_scratch_directories_are_writable() {
    write(home("tools/open/file"), "", 0o666);
    let mut spec = shell(
        r#"for directory in / /etc /dev /run/paddock /run/paddock/state $PWD $HOME /tmp /dev/shm; do
               touch $directory/new 2>/dev/null && echo $directory
           done
           echo changed >> $FILE || chmod 600 $FILE || echo sealed > /dev/stdout"#,
    );
    spec.set_env("FILE", home("tools/open/file"));
    spec.mounts_ro.push("tools".into());
    assert_eq!(
        run(spec).await.stdout,
        "/workspace\n/home/agent\n/tmp\n/dev/shm\nsealed\n"
    );
}

async fn no_privilege_is_left() {
    let script = "cat /proc/self/status; id -un; (: </dev/tty) 2>/dev/null || echo no terminal";
    let seen = run(shell(script)).await.stdout;
    for set in ["Inh", "Prm", "Eff", "Bnd", "Amb"] {
        let empty_set = format!("Cap{set}:\t0000000000000000");
        assert!(seen.contains(&empty_set), "{seen}");
    }
    assert!(seen.contains("NoNewPrivs:\t1"), "{seen}");
    assert!(!seen.contains("Uid:\t0"), "{seen}");
    assert!(seen.ends_with("agent\nno terminal\n"), "{seen}");
}

async fn every_namespace_is_new() {
    let seen = run(shell("readlink /proc/self/ns/*")).await.stdout;
    for kind in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"] {
        let on_host = fs::read_link(format!("/proc/self/ns/{kind}")).unwrap();
        assert!(seen.contains(kind), "{kind}");
        assert!(!seen.contains(on_host.to_str().unwrap()), "{kind}");
    }
}

async fn dangerous_calls_are_filtered() {
    assert_eq!(
        run(SandboxSpec::new(["paddock", "probe", "calls"]))
            .await
            .stdout,
        "allowed\n"
    );
}

async fn landlock_guards_what_the_mounts_leave_open() {
    let spec = shell("echo renamed > /proc/self/comm || echo refused");
    assert_eq!(run(spec).await.stdout, "refused\n");
}

async fn the_network_is_a_private_loopback() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "paddock probe tcp {}; paddock probe loopback",
        listener.local_addr().unwrap()
    );
    assert_eq!(run(shell(&script)).await.stdout, "refused\nallowed\n");
}

async fn the_api_socket_leads_to_the_host() {
    let started = Sandbox::start(SandboxSpec::new([
        "paddock",
        "probe",
        "unix",
        inside::API_SOCKET,
    ]))
    .await
    .unwrap();
    let (mut connection, _) = started.api.accept().await.unwrap();
    expect_line(&mut connection, "hello").await;
}

async fn a_socket_in_a_mount_does_not_reach_the_host() {
    write(home("tools/readme"), "read\n", 0o644);
    let _listener = UnixListener::bind("tools/socket").unwrap();
    fs::set_permissions("tools/socket", Permissions::from_mode(0o777)).unwrap();
    let fifo_mode = rustix::fs::Mode::from_raw_mode(0o644);
    rustix::fs::mkfifoat(rustix::fs::CWD, "tools/fifo", fifo_mode).unwrap();
    let mut fifo = File::options()
        .read(true)
        .write(true)
        .open("tools/fifo")
        .unwrap();
    fifo.write_all(CANARY.as_bytes()).unwrap();

    let mut spec = shell(
        "cd $TOOLS; cat readme; paddock probe unix socket; dd if=fifo iflag=nonblock count=1",
    );
    spec.set_env("TOOLS", home("tools"));
    spec.mounts_ro.push("tools".into());
    assert_eq!(run(spec).await.stdout, "read\nrefused\n");
}

async fn hidden_paths_stay_hidden_below_a_mount() {
    for file in [
        "tools, é:1/shown",
        "tools, é:1/deep/data/key",
        "tools, é:1/credentials.toml",
    ] {
        write(home(file), "text", 0o644);
    }
    let mut spec = shell(r#"cd "$TOOLS"; grep -rl text ."#);
    spec.set_env("TOOLS", home("tools, é:1"));
    spec.mounts_ro.push("tools, é:1".into());
    spec.hidden.push(home("tools, é:1/deep/data"));
    assert_eq!(run(spec).await.stdout, "./shown\n");
}

async fn the_doctor_passes_this_host() {
    let checks = paddock_sandbox::diagnose();
    assert!(checks.iter().all(|check| check.ok), "{checks:?}");
    assert!(checks.iter().any(|check| check.name == "trial start"));
}
