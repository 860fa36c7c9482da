//! Each case asks for a fixed amount, a few times its limit, so that a broken limit harms nothing.

use std::time::Duration;

use paddock_sandbox::{CommandExit, Error, Sandbox, SandboxScript, ScriptError};

use crate::harness::*;

cases![
    processes_are_bounded,
    memory_is_bounded_in_total,
    files_count_as_memory_and_leave_the_closing_script_room,
    files_and_processes_share_the_memory,
    empty_files_count_as_memory,
    the_state_directory_counts_as_memory,
    a_mapped_file_counts_once,
    shared_memory_counts_beside_files,
    the_disk_is_bounded,
    open_files_are_bounded,
    the_priority_is_lower_and_cannot_be_raised,
    a_new_session_gets_the_lower_priority_too,
];

fn script(text: &str) -> Option<SandboxScript> {
    Some(SandboxScript {
        script: text.into(),
        timeout: Duration::from_secs(60),
        max_output_bytes: 100,
    })
}

/// How a script ends that has 100 MiB of memory.
async fn ending_within_memory(script: &str) -> CommandExit {
    let mut spec = shell(script);
    spec.limits.memory_bytes = 100 << 20;
    run(spec).await.outcome.ending
}

async fn processes_are_bounded() {
    let mut spec = shell("paddock probe threads 8; paddock probe threads 100");
    spec.limits.processes = 32;
    assert_eq!(run(spec).await.stdout, "allowed\nrefused\n");
}

async fn memory_is_bounded_in_total() {
    let mut spec = shell("for each in 1 2 3 4; do paddock probe hold 40 & done; wait");
    spec.limits.memory_bytes = 100 << 20;
    assert_eq!(run(spec).await.outcome.ending, CommandExit::OutOfMemory);
}

async fn files_count_as_memory_and_leave_the_closing_script_room() {
    let mut spec = shell("head -c 300M /dev/zero > big");
    spec.limits.memory_bytes = 64 << 20;
    spec.closing = script("cp /workspace/big copy; sleep 0.2; wc -c < copy");
    let outcome = run(spec).await.outcome;
    assert_eq!(outcome.ending, CommandExit::OutOfMemory);
    let written = String::from_utf8(outcome.closing.unwrap().unwrap()).unwrap();
    assert!(written.trim().parse::<u64>().unwrap() <= 64 << 20);
}

async fn files_and_processes_share_the_memory() {
    let script = "head -c 60M /dev/zero > ~/a; exec 3< ~/a; rm ~/a; paddock probe hold 60";
    assert_eq!(ending_within_memory(script).await, CommandExit::OutOfMemory);
}

async fn empty_files_count_as_memory() {
    let mut spec = shell("seq 40000 | xargs touch");
    spec.limits.memory_bytes = 32 << 20;
    assert_eq!(run(spec).await.outcome.ending, CommandExit::OutOfMemory);
}

async fn the_state_directory_counts_as_memory() {
    let mut spec = shell("true");
    spec.limits.memory_bytes = 32 << 20;
    spec.setup = script("head -c 64M /dev/zero > big");
    let error = Sandbox::start(spec).await.err().unwrap();
    assert!(matches!(error, Error::Setup(ScriptError::OutOfMemory)));
}

async fn a_mapped_file_counts_once() {
    let script = "head -c 70M /dev/zero > /dev/shm/a; paddock probe map /dev/shm/a 70";
    assert_eq!(ending_within_memory(script).await, CommandExit::Exited(0));
}

async fn shared_memory_counts_beside_files() {
    let script = "head -c 70M /dev/zero > a; paddock probe map /dev/zero 70";
    assert_eq!(ending_within_memory(script).await, CommandExit::OutOfMemory);
}

async fn the_disk_is_bounded() {
    let mut spec =
        shell("for file in /tmp/a ~/b c; do head -c 3000000 /dev/zero > $file && echo fits; done");
    spec.limits.disk_bytes = 8 << 20;
    spec.closing = script("echo room");
    let finished = run(spec).await;
    assert_eq!(finished.stdout, "fits\nfits\n");
    assert_eq!(finished.outcome.closing, Some(Ok(b"room\n".to_vec())));
}

async fn open_files_are_bounded() {
    let mut spec = shell("ulimit -n; ulimit -n 101 || echo refused");
    spec.limits.open_files = 100;
    assert_eq!(run(spec).await.stdout, "100\nrefused\n");
}

/// The nice value that a sandbox of this process must have.
fn lowered_nice() -> i32 {
    let own = rustix::process::getpriority_process(None).unwrap();
    (own + 10).min(19)
}

async fn the_priority_is_lower_and_cannot_be_raised() {
    let script = "nice; nice -n -5 nice; chrt --fifo 1 true || echo refused
        ionice -c 2 -n 0 true || echo refused; ionice -c 3 echo lowered";
    let nice = lowered_nice();
    let expected = format!("{nice}\n{nice}\nrefused\nrefused\nlowered\n");
    assert_eq!(run(shell(script)).await.stdout, expected);
}

async fn a_new_session_gets_the_lower_priority_too() {
    let script = r#"
        session_nice() { cut -d ' ' -f 3 /proc/$1/autogroup; }
        if [ "$(cat /proc/sys/kernel/sched_autogroup_enabled)" != 1 ]; then
            # The kernel does not schedule by session, so only the process's own value counts.
            exec setsid --wait nice
        fi
        setsid sleep 100 &
        until [ "$(cat /proc/$!/comm)" = sleep ]; do sleep 0.1; done
        until [ $(session_nice $!) != 0 ] && [ $(session_nice $$) != 0 ]; do sleep 0.1; done
        echo 0 > /proc/$!/autogroup
        [ $(session_nice 1) = 0 ] && session_nice $!"#;
    let expected = format!("{}\n", lowered_nice());
    assert_eq!(run(shell(script)).await.stdout, expected);
}
