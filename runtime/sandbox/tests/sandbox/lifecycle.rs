//! How a sandbox starts and ends. The end of a pipe proves that every process holding it is dead.

use std::process::Stdio;
use std::time::Duration;

use paddock_sandbox::{CommandExit, Error, Sandbox, SandboxScript, ScriptError, StartedSandbox};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::AsyncWriteExt;

use crate::harness::*;

cases![
    the_ending_is_reported,
    an_exit_ends_the_whole_tree,
    a_drop_ends_the_whole_tree,
    killing_the_caller_ends_the_whole_tree,
    stop_lets_the_command_finish,
    stop_kills_after_the_grace,
    input_is_forwarded,
    services_start_and_stop,
    scripts_share_state_that_the_command_cannot_alter,
    script_failures_are_typed,
    a_host_that_cannot_sandbox_is_refused,
];

const DAEMON: &str = "(trap '' TERM HUP; sleep 120 &); echo ready";
const LONG: Duration = Duration::from_secs(120);

fn script(text: &str) -> Option<SandboxScript> {
    Some(SandboxScript {
        script: text.into(),
        timeout: LONG,
        max_output_bytes: 100,
    })
}

async fn start_until_ready(script: &str) -> StartedSandbox {
    let mut started = Sandbox::start(shell(script)).await.unwrap();
    expect_line(&mut started.stdout, "ready").await;
    started
}

/// Starts another process that runs `script` in a sandbox, as Paddock does.
fn spawn_caller(script: &str) -> tokio::process::Child {
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command
        .args(["probe", "caller", script])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    command.kill_on_drop(true).spawn().unwrap()
}

async fn the_ending_is_reported() {
    let finished = run(shell("echo out; echo err >&2; exit 125")).await;
    assert_eq!(finished.stdout, "out\n");
    assert_eq!(finished.stderr, "err\n");
    assert_eq!(finished.outcome.ending, CommandExit::Exited(125));
    assert_eq!(
        run(shell("kill -INT $$")).await.outcome.ending,
        CommandExit::Signaled(libc::SIGINT)
    );
}

async fn an_exit_ends_the_whole_tree() {
    assert_eq!(run(shell(DAEMON)).await.stdout, "ready\n");
}

async fn a_drop_ends_the_whole_tree() {
    let started = start_until_ready(&format!("{DAEMON}; sleep 120")).await;
    drop(started.sandbox);
    assert_eq!(read_all(started.stdout).await, "");
}

async fn killing_the_caller_ends_the_whole_tree() {
    let mut caller = spawn_caller(&format!("{DAEMON}; sleep 120"));
    expect_line(caller.stdout.as_mut().unwrap(), "ready").await;

    let mut tree = vec![Pid::from_raw(caller.id().unwrap().cast_signed()).unwrap()];
    let mut exits = Vec::new();
    while let Some(parent) = tree.pop() {
        for child in children(parent) {
            // A signal from the terminal goes to the caller's process group.
            assert_ne!(
                rustix::process::getpgid(Some(child)),
                Ok(rustix::process::getpgrp())
            );
            exits.push(pidfd_open(child, PidfdFlags::empty()).unwrap());
            tree.push(child);
        }
    }
    assert!(
        exits.len() >= 4,
        "the launcher, init, the command and its daemon"
    );
    caller.kill().await.unwrap();
    for exit in exits {
        let timeout = Timespec {
            tv_sec: 60,
            tv_nsec: 0,
        };
        assert_eq!(
            poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&timeout)),
            Ok(1),
            "a process lives on"
        );
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let parent_line = format!("\nPPid:\t{parent}\n");
    let mut children = Vec::new();
    for entry in std::fs::read_dir("/proc").unwrap().filter_map(Result::ok) {
        if let Ok(pid) = entry.file_name().to_string_lossy().parse()
            && let Ok(status) = std::fs::read_to_string(entry.path().join("status"))
            && status.contains(&parent_line)
        {
            children.extend(Pid::from_raw(pid));
        }
    }
    children
}

async fn stop_lets_the_command_finish() {
    let started = start_until_ready(
        "trap 'echo tidied; exit 7' TERM; echo ready; while :; do sleep 0.1; \
            done",
    )
    .await;
    started.sandbox.stop(LONG);
    let finished = finish(started).await;
    assert_eq!(finished.stdout, "tidied\n");
    assert_eq!(finished.outcome.ending, CommandExit::Exited(7));
}

async fn stop_kills_after_the_grace() {
    let started = start_until_ready("trap '' TERM; echo ready; sleep 120").await;
    started.sandbox.stop(LONG);
    started.sandbox.stop(Duration::from_millis(10));
    assert_eq!(
        finish(started).await.outcome.ending,
        CommandExit::Signaled(libc::SIGKILL)
    );
}

async fn input_is_forwarded() {
    let mut caller = spawn_caller("cat /dev/stdin");
    let mut stdin = caller.stdin.take().unwrap();
    stdin.write_all(b"brief\n").await.unwrap();
    drop(stdin);
    assert_eq!(
        read_all(caller.stdout.take().unwrap()).await,
        "brief\nallowed\n"
    );
}

async fn services_start_and_stop() {
    let mut started = start_until_ready(
        "echo ready; until test -e stopped; do sleep 0.02; \
        done",
    )
    .await;
    let control = started.sandbox.control();
    let service = [
        "sh",
        "-c",
        "trap ': >stopped; exit' TERM; paddock probe calls; while :; do sleep 0.1; done",
    ];
    control.start_service("db", service).await.unwrap();
    expect_line(&mut started.stderr, "allowed").await;

    assert!(matches!(
        control.start_service("db", ["true"]).await,
        Err(Error::Service { .. })
    ));
    assert!(matches!(
        control.start_service("web", ["absent"]).await,
        Err(Error::Spawn { .. })
    ));
    assert!(matches!(
        control.stop_service("web", LONG).await,
        Err(Error::Service { .. })
    ));
    control.stop_service("db", LONG).await.unwrap();
    assert_eq!(finish(started).await.outcome.ending, CommandExit::Exited(0));
    assert!(matches!(
        control.start_service("db", ["true"]).await,
        Err(Error::Ended)
    ));
}

async fn scripts_share_state_that_the_command_cannot_alter() {
    let mut spec = shell(
        "cd /run/paddock/state; cat kept; echo forged > kept; rm -f kept; echo made > ~/made",
    );
    spec.set_env("TOKEN", "secret");
    spec.setup = script("echo pristine > kept");
    spec.closing = script("cat kept /home/agent/made; echo ${TOKEN-no token}");
    let finished = run(spec).await;
    assert_eq!(finished.stdout, "pristine\n");
    assert_eq!(
        finished.outcome.closing,
        Some(Ok(b"pristine\nmade\nno token\n".to_vec()))
    );
}

async fn script_failures_are_typed() {
    let mut spec = shell("true");
    spec.closing = script("printf %0101d 0");
    assert_eq!(
        run(spec.clone()).await.outcome.closing,
        Some(Err(ScriptError::TooLarge { limit: 100 }))
    );

    spec.closing = script("sleep 120").map(|step| SandboxScript {
        timeout: Duration::ZERO,
        ..step
    });
    assert_eq!(
        run(spec.clone()).await.outcome.closing,
        Some(Err(ScriptError::TimedOut { seconds: 0 }))
    );

    spec.setup = script("echo no room >&2; exit 1");
    assert_eq!(
        Sandbox::start(spec).await.err().unwrap().to_string(),
        "cannot set up the workspace: no room"
    );
}

/// The inside of a sandbox is such a host.
async fn a_host_that_cannot_sandbox_is_refused() {
    let spec = paddock_sandbox::SandboxSpec::new(["paddock", "probe", "caller", "echo ran"]);
    let finished = run(spec).await;
    assert_eq!(finished.stdout, "refused\n");
    assert!(finished.stderr.contains("creating namespaces"));
    assert!(finished.stderr.contains("`paddock doctor`"));
}
