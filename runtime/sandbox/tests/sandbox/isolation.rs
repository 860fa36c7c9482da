//! What the command cannot see or do.

use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;

use paddock_sandbox::{Sandbox, Spec, inside};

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
    the_door_leads_to_the_host,
    a_socket_in_a_mount_is_no_door,
    hidden_paths_stay_hidden_below_a_mount,
    the_doctor_passes_this_host,
];

async fn host_files_are_absent() {
    write(home("private"), CANARY, 0o644);
    let script = r#"for path in "$0" /etc/shadow /etc/machine-id /root /sys /host; do test -e $path && echo $path; done
                    ls -A /home /home/agent"#;
    let ran = run(Spec::new([
        "sh",
        "-c",
        script,
        home("private").to_str().unwrap(),
    ]))
    .await;
    assert_eq!(ran.stdout, "/home:\nagent\n\n/home/agent:\n");
}

async fn host_environment_and_descriptors_are_absent() {
    let inherited = std::fs::File::create(home(CANARY)).unwrap();
    rustix::io::fcntl_setfd(&inherited, rustix::io::FdFlags::empty()).unwrap();
    let mut spec = shell("env; ls -l /proc/self/fd/; cat /proc/1/environ /proc/1/cmdline");
    spec.set_env("GIVEN", "yes");
    let ran = run(spec).await;
    assert!(
        ran.stdout.contains("GIVEN=yes") && ran.stdout.contains("pipe:"),
        "{}",
        ran.stdout
    );
    assert!(
        !ran.stdout.contains(CANARY),
        "descriptor {}: {}",
        inherited.as_raw_fd(),
        ran.stdout
    );
}

async fn only_scratch_directories_are_writable() {
    write(home("tools/open/file"), "", 0o666);
    let mut spec = shell(
        r#"for directory in / /etc /dev /run/paddock /run/paddock/state $PWD $HOME /tmp /dev/shm; do
               touch $directory/new 2>/dev/null && echo $directory
           done
           echo changed >> $FILE || chmod 600 $FILE || echo sealed > /dev/stdout"#,
    );
    spec.set_env("FILE", home("tools/open/file"))
        .mounts_ro
        .push("tools".into());
    assert_eq!(
        run(spec).await.stdout,
        "/workspace\n/home/agent\n/tmp\n/dev/shm\nsealed\n"
    );
}

async fn no_privilege_is_left() {
    let ran = run(shell(
        "cat /proc/self/status; id -un; (: </dev/tty) 2>/dev/null || echo no terminal",
    ))
    .await;
    for set in ["Inh", "Prm", "Eff", "Bnd", "Amb"] {
        assert!(
            ran.stdout.contains(&format!("Cap{set}:\t0000000000000000")),
            "{}",
            ran.stdout
        );
    }
    assert!(
        ran.stdout.contains("NoNewPrivs:\t1") && !ran.stdout.contains("Uid:\t0"),
        "{}",
        ran.stdout
    );
    assert!(
        ran.stdout.ends_with("agent\nno terminal\n"),
        "{}",
        ran.stdout
    );
}

async fn every_namespace_is_new() {
    let ran = run(shell("readlink /proc/self/ns/*")).await;
    for kind in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"] {
        let ours = std::fs::read_link(format!("/proc/self/ns/{kind}")).unwrap();
        assert!(
            ran.stdout.contains(kind) && !ran.stdout.contains(ours.to_str().unwrap()),
            "{kind}"
        );
    }
}

async fn dangerous_calls_are_filtered() {
    assert_eq!(
        run(Spec::new(["paddock", "probe", "calls"])).await.stdout,
        "allowed\n"
    );
}

async fn landlock_guards_what_the_mounts_leave_open() {
    assert_eq!(
        run(shell("echo renamed > /proc/self/comm || echo refused"))
            .await
            .stdout,
        "refused\n"
    );
}

async fn the_network_is_a_private_loopback() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "paddock probe tcp {}; paddock probe loopback",
        listener.local_addr().unwrap()
    );
    assert_eq!(run(shell(&script)).await.stdout, "refused\nallowed\n");
}

async fn the_door_leads_to_the_host() {
    let started = Sandbox::start(Spec::new(["paddock", "probe", "unix", inside::DOOR]))
        .await
        .unwrap();
    let (mut connection, _) = started.door.accept().await.unwrap();
    expect_line(&mut connection, "knock").await;
}

async fn a_socket_in_a_mount_is_no_door() {
    write(home("tools/readme"), "read\n", 0o644);
    let _listener = UnixListener::bind("tools/socket").unwrap();
    std::fs::set_permissions(
        "tools/socket",
        std::os::unix::fs::PermissionsExt::from_mode(0o777),
    )
    .unwrap();
    let fifo_mode = rustix::fs::Mode::from_raw_mode(0o644);
    rustix::fs::mkfifoat(rustix::fs::CWD, "tools/fifo", fifo_mode).unwrap();
    let mut fifo = std::fs::File::options()
        .read(true)
        .write(true)
        .open("tools/fifo")
        .unwrap();
    std::io::Write::write_all(&mut fifo, CANARY.as_bytes()).unwrap();

    let mut spec = shell(
        "cd $TOOLS; cat readme; paddock probe unix socket; dd if=fifo iflag=nonblock count=1",
    );
    spec.set_env("TOOLS", home("tools"))
        .mounts_ro
        .push("tools".into());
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
    spec.set_env("TOOLS", home("tools, é:1"))
        .mounts_ro
        .push("tools, é:1".into());
    spec.hidden.push(home("tools, é:1/deep/data"));
    assert_eq!(run(spec).await.stdout, "./shown\n");
}

async fn the_doctor_passes_this_host() {
    let checks = paddock_sandbox::diagnose();
    assert!(
        checks.iter().all(|check| check.ok) && checks.iter().any(|c| c.name == "trial start"),
        "{checks:?}"
    );
}
