//! Real git and real sandboxes, on repositories that each case makes.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is a test"
)]

mod bases;
mod checkout;
mod dirty;
mod fixture;
mod forge;
#[path = "../../../sandbox/tests/sandbox/harness.rs"]
mod harness;
mod load_guard;
mod patch;
mod sources;
mod submodule_fetches;
mod submodules;
mod tags;
mod targets;

fn main() {
    paddock_sandbox::enter();
    harness::main(&[
        bases::CASES,
        checkout::CASES,
        dirty::CASES,
        load_guard::CASES,
        patch::CASES,
        sources::CASES,
        submodule_fetches::CASES,
        submodules::CASES,
        tags::CASES,
        targets::CASES,
    ]);
}
