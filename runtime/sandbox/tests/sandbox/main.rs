//! Real sandboxes, tried from the inside. Every file and listener that a case probes is its own.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is a test"
)]

mod harness;
mod isolation;
mod lifecycle;
mod limits;
mod probe;
mod programs;

fn main() {
    paddock_sandbox::enter();
    probe::enter();
    harness::main(&[
        isolation::CASES,
        lifecycle::CASES,
        limits::CASES,
        programs::CASES,
    ]);
}
