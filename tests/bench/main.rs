//! Timings. `tests/run bench [FILTER]` prints them, and writes one line each to `target/bench.jsonl`.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]

#[path = "../rig/mod.rs"]
mod rig;

mod agents;
mod calls;
mod commands;
mod console;
mod measure;
mod trees;

fn main() {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let mut report = measure::Report::new(filter);
    agents::run(&mut report);
    commands::run(&mut report);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(trees::run(&mut report));
    runtime.block_on(console::run(&mut report));
    runtime.block_on(calls::run(&mut report));
}
