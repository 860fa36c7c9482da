//! Tests who may call what: every identity at every method, where untrusted text and secret values
//! end up, revocation, and random sequences of calls against models of the rules.

mod canary;
mod identities;
mod matrix;
mod mixed;
mod model;
mod narrowing;
mod proto_fields;
mod revocation;
mod rows;
mod targets;
mod ways_out;
