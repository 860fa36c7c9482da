//! Runs each case in a process of its own: once as root, and once as an ordinary user.
//!
//! Root can do both. Anyone else can do only the second, and sees the first listed as ignored. The
//! workspace crate's tests use this file too.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::{Command, Stdio};
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};
use paddock_sandbox::{Sandbox, SandboxOutcome, SandboxSpec, StartedSandbox};
use tokio::io::{AsyncRead, AsyncReadExt};

/// One test, which runs in a process of its own.
#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub run: fn() -> Pin<Box<dyn Future<Output = ()>>>,
}

/// Declares `CASES`, the list of a module's tests, from the names of async functions.
macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        pub const CASES: &[$crate::harness::Case] = &[$(
            $crate::harness::Case {
                name: stringify!($name),
                run: || Box::pin($name()),
            }
        ),*];
    };
}
pub(crate) use cases;

/// A value that is in the environment of every case, and must never be seen inside a sandbox.
pub const CANARY: &str = "host-canary";

const ORDINARY_USER: u32 = 54321;

/// Turns a hang into a failure. Nothing that a case starts sleeps for more than twice as long.
const CASE_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs all cases or, in the process of one case, that case.
pub fn main(groups: &[&[Case]]) {
    let cases = groups.concat();
    if let Ok(wanted) = std::env::var("CASE") {
        let case = cases.iter().find(|case| case.name == wanted).unwrap();
        run_in_this_process(case);
        return;
    }
    let is_root = rustix::process::geteuid().is_root();
    let ordinary_user = is_root.then_some(ORDINARY_USER);
    let mut trials = Vec::new();
    for Case { name, .. } in cases {
        let as_root = Trial::test(format!("root::{name}"), move || spawn_case(name, None));
        trials.push(as_root.with_ignored_flag(!is_root));
        let as_user = Trial::test(format!("user::{name}"), move || {
            spawn_case(name, ordinary_user)
        });
        trials.push(as_user);
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn run_in_this_process(case: &Case) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let result = tokio::time::timeout(CASE_TIMEOUT, (case.run)()).await;
        result.expect("the case hung");
    });
}

/// Runs a case in a new process with a new home directory, as `user` or else as the current user.
fn spawn_case(name: &str, user: Option<u32>) -> Result<(), Failed> {
    let home = tempfile::tempdir()?;
    let mut command = Command::new("/proc/self/exe");
    command
        .arg(CANARY)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("CASE", name)
        .env("HOME", home.path())
        .env("SECRET", CANARY)
        .current_dir(home.path())
        .stdin(Stdio::null());
    if let Some(id) = user {
        std::os::unix::fs::chown(home.path(), Some(id), Some(id))?;
        command.uid(id).gid(id);
    }
    let output = command.output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

/// A path in the case's own home directory, which is also its working directory.
pub fn home(path: &str) -> PathBuf {
    std::env::current_dir().unwrap().join(path)
}

/// Writes a file with the given mode, and makes the directories above it.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>, mode: u32) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn shell(script: &str) -> SandboxSpec {
    SandboxSpec::new(["sh", "-c", script])
}

/// The output and the outcome of a sandbox that has ended.
pub struct Finished {
    pub stdout: String,
    pub stderr: String,
    pub outcome: SandboxOutcome,
}

/// Starts a sandbox, and waits for its end.
pub async fn run(spec: SandboxSpec) -> Finished {
    finish(Sandbox::start(spec).await.unwrap()).await
}

/// Reads a sandbox's output until it has ended.
pub async fn finish(mut started: StartedSandbox) -> Finished {
    let (stdout, stderr, outcome) = tokio::join!(
        read_all(started.stdout),
        read_all(started.stderr),
        started.sandbox.wait(),
    );
    let finished = Finished {
        stdout,
        stderr,
        outcome: outcome.unwrap(),
    };
    // This is shown if the case fails.
    eprint!("{}", finished.stderr);
    finished
}

/// Returns only when every process that holds the pipe is dead.
pub async fn read_all(mut pipe: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes).await.unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub async fn expect_line(pipe: &mut (impl AsyncRead + Unpin), line: &str) {
    let mut bytes = vec![0; line.len() + 1];
    pipe.read_exact(&mut bytes).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), format!("{line}\n"));
}
