//! Tests the product from outside, with the real binary, gRPC, databases and sandboxes.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test helper fails by panicking"
)]

#[path = "../rig/mod.rs"]
mod rig;

mod access;
mod admission;
mod agents;
mod apply;
mod audit;
mod audit_names;
mod bad_input;
mod batch;
mod batching;
mod cards;
mod cards_whole;
mod cluster;
mod companies;
mod console_session;
mod deep_files;
mod dependencies;
mod dirty;
mod disabling;
mod faults;
mod floors;
mod fuzz;
mod gate;
mod gateway;
mod hook;
mod issues;
mod keys;
mod launch;
mod layers;
mod limits;
mod manual;
mod memory;
mod notices;
mod orphans;
mod quarantine;
mod remote;
mod replicas;
mod results;
mod review;
mod run;
mod runs;
mod secret_history;
mod secrets;
mod sessions;
mod setup;
mod shell;
mod stack;
mod statements;
mod stock_client;
mod store;
mod submodules;
mod telemetry;
mod terminal;
mod trees;
mod untrusted;
mod upgrade;
mod vault;
