//! Each case asks for a fixed amount, a few times its limit, so that a broken limit harms nothing.

use paddock_sandbox::{CommandExit, SandboxScript};

use crate::harness::*;

cases![
    processes_are_bounded,
    memory_is_bounded_in_total,
    the_disk_is_bounded,
    open_files_are_bounded
];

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

async fn the_disk_is_bounded() {
    let mut spec =
        shell("for file in /tmp/a ~/b c; do head -c 3000000 /dev/zero > $file && echo fits; done");
    spec.limits.disk_bytes = 8 << 20;
    let timeout = std::time::Duration::from_secs(60);
    spec.closing = Some(SandboxScript {
        script: "echo room".into(),
        timeout,
        max_output_bytes: 100,
    });
    let finished = run(spec).await;
    assert_eq!(finished.stdout, "fits\nfits\n");
    assert_eq!(finished.outcome.closing, Some(Ok(b"room\n".to_vec())));
}

async fn open_files_are_bounded() {
    let mut spec = shell("ulimit -n; ulimit -n 101 || echo refused");
    spec.limits.open_files = 100;
    assert_eq!(run(spec).await.stdout, "100\nrefused\n");
}
