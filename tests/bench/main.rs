//! The benchmarks. `tests/run bench [FILTER]` prints their timings, and writes one line for each to
//! `target/bench.jsonl`.
//!
//! They time the release binary, or the one that `PADDOCK_BENCH_BINARY` names. To compare two
//! builds, run them in turns.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a benchmark fails by panicking"
)]

#[path = "../rig/mod.rs"]
mod rig;

mod agents;
mod commands;
mod console;
mod echo;
mod growth;
mod jobs;
mod load;
mod measure;
mod peer;
mod sizes;
mod tour;
mod trees;
mod usage;
mod versus;
mod workload;

/// The product's allocator, so that the load generator and the echo server are as fast as it is.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    if std::env::args().any(|argument| argument == echo::ARGUMENT) {
        return echo::serve();
    }
    if let Some(binary) = std::env::var_os("PADDOCK_BENCH_BINARY").filter(|path| !path.is_empty()) {
        rig::use_binary(binary.into());
    }
    let filter = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
        .unwrap_or_default();
    let mut report = measure::Report::new(filter);
    // One thread makes all the load, for Paddock and for its peers.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(versus::run(&mut report));
    runtime.block_on(load::run(&mut report));
    runtime.block_on(growth::run(&mut report));
    rustix::fs::sync();
    runtime.block_on(trees::run(&mut report));
    runtime.block_on(console::run(&mut report));
    runtime.block_on(tour::run(&mut report));
    sizes::run(&mut report);
    agents::run(&mut report);
    commands::run(&mut report);
}
