//! Real parts for tests and benchmarks: the binary, services in their own processes, and git repositories.
//!
//! Services keep SQLite files unless `PADDOCK_TEST_POSTGRES` names a server, as `tests/run postgres` does. So
//! every test of a [`Cluster`] runs on both engines.
#![allow(
    dead_code,
    unused_imports,
    reason = "the tests and the benchmarks each use a part"
)]

mod browser;
mod cli;
mod client;
mod cluster;
mod collector;
mod database;
mod generated;
#[path = "../../cli/src/host.rs"]
mod host;
mod provider;
mod repo;
mod screen;
mod script;
mod world;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use cli::{Output, PADDOCK, Paddock};
pub use client::{Client, Text};
pub use cluster::{Cluster, Shape};
pub use collector::Collector;
pub use database::Database;
pub use generated::{ROOT, assert_current, assert_rest_current};
pub use provider::{Answer, Provider, Received};
pub use repo::Repo;
pub use screen::Screen;
pub use script::{Api, Turn};
pub use world::{Company, Run, World, contained_in};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `probe` gives something.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// A setting that only `tests/run` provides.
pub fn provided(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this test with `tests/run`"))
}

/// `full` under `tests/run`, unless that was asked for a quick slice.
pub fn scale(quick: usize, full: usize) -> usize {
    if std::env::var_os("PADDOCK_TEST_FULL").is_some() {
        full
    } else {
        quick
    }
}
