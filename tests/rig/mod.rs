//! What the tests and benchmarks are built from: the real binary, services in their own processes,
//! git repositories, and mock servers for everything outside Paddock.
//!
//! Services keep SQLite files unless `PADDOCK_TEST_POSTGRES` names a server, as
//! `tests/run postgres` does. So every test of a [`Cluster`] runs on both engines.
#![allow(
    dead_code,
    unused_imports,
    reason = "the tests and the benchmarks each use a part"
)]

mod binary;
mod browser;
mod cli;
mod client;
mod cluster;
mod collector;
mod database;
mod dialect;
#[cfg(feature = "test-controls")]
mod emulator;
mod fixture;
mod generated;
mod internet;
mod provider;
mod repo;
mod script;
#[cfg(feature = "test-controls")]
mod terminal;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use binary::{PADDOCK, binary, use_binary};
pub use browser::Browser;
pub use cli::{Output, Paddock};
pub use client::{Client, Text};
pub use cluster::{Cluster, Topology};
pub use collector::Collector;
pub use database::Database;
pub use dialect::{Dialect, REASONING_SIGNATURE};
#[cfg(feature = "test-controls")]
pub use emulator::Emulator;
pub use fixture::{Company, Fixture, Run, contained_in};
pub use generated::{ROOT, assert_current, assert_rest_current};
pub use internet::Internet;
pub use provider::{Answer, Provider, Received};
pub use repo::Repo;
pub use script::{Api, Turn};
#[cfg(feature = "test-controls")]
pub use terminal::Terminal;

/// Only a test that is failing waits this long.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `probe` until it returns a value. `what` names the condition for the failure message.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(
            began.elapsed() < WAIT_TIMEOUT,
            "gave up waiting until {what}"
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Polls `condition` until it holds.
pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}

/// Every file in `dir`, at any depth.
pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_below(&path));
        } else {
            files.push(path);
        }
    }
    files
}

/// Reads an environment variable that only `tests/run` provides.
pub fn provided(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this test with `tests/run`"))
}

/// The size of a long test: `full` under `tests/run` without `--quick`, and otherwise `quick`.
pub fn scale(quick: usize, full: usize) -> usize {
    if std::env::var_os("PADDOCK_TEST_FULL").is_some() {
        full
    } else {
        quick
    }
}
