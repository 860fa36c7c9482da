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
use paddock_sandbox::{Outcome, Sandbox, Spec, Started};
use tokio::io::{AsyncRead, AsyncReadExt};

pub type Case = (&'static str, fn() -> Pin<Box<dyn Future<Output = ()>>>);

macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        pub const CASES: &[$crate::harness::Case] = &[$((stringify!($name), || Box::pin($name()))),*];
    };
}
pub(crate) use cases;

/// In the environment of every case, and never to be seen inside a sandbox.
pub const CANARY: &str = "host-canary";

const ORDINARY_USER: u32 = 54321;

/// Turns a hang into a failure. Nothing that a case starts sleeps for more than twice as long.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn main(groups: &[&[Case]]) {
    let cases = groups.concat();
    if let Ok(wanted) = std::env::var("CASE") {
        let (_, case) = cases.iter().find(|(name, _)| *name == wanted).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        return runtime.block_on(async {
            tokio::time::timeout(PATIENCE, case())
                .await
                .expect("the case hung")
        });
    }
    let is_root = rustix::process::geteuid().is_root();
    let trials = cases.iter().flat_map(|&(name, _)| {
        [
            Trial::test(format!("root::{name}"), move || run_case(name, None))
                .with_ignored_flag(!is_root),
            Trial::test(format!("user::{name}"), move || {
                run_case(name, is_root.then_some(ORDINARY_USER))
            }),
        ]
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn run_case(name: &str, user: Option<u32>) -> Result<(), Failed> {
    let home = tempfile::tempdir()?;
    let mut command = Command::new("/proc/self/exe");
    command
        .arg(CANARY)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
        .env("CASE", name)
        .env("HOME", home.path())
        .env("SECRET", CANARY);
    command.current_dir(home.path()).stdin(Stdio::null());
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

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>, mode: u32) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn shell(script: &str) -> Spec {
    Spec::new(["sh", "-c", script])
}

pub struct Ran {
    pub stdout: String,
    pub stderr: String,
    pub outcome: Outcome,
}

pub async fn run(spec: Spec) -> Ran {
    finish(Sandbox::start(spec).await.unwrap()).await
}

pub async fn finish(
    Started {
        mut sandbox,
        stdout,
        stderr,
        ..
    }: Started,
) -> Ran {
    let (stdout, stderr, outcome) =
        tokio::join!(read_all(stdout), read_all(stderr), sandbox.wait());
    let ran = Ran {
        stdout,
        stderr,
        outcome: outcome.unwrap(),
    };
    // Shown if the case fails.
    eprint!("{}", ran.stderr);
    ran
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
