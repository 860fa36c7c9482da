//! Real git and real sandboxes, on repositories that each case makes.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is a test"
)]

mod bases;
mod checkout;
mod fixture;
#[path = "../../../sandbox/tests/sandbox/harness.rs"]
mod harness;
mod load_guard;
mod patch;
mod sources;

fn main() {
    paddock_sandbox::enter();
    harness::main(&[
        bases::CASES,
        checkout::CASES,
        load_guard::CASES,
        patch::CASES,
        sources::CASES,
    ]);
}
