//! The gRPC handlers, with one file to each service in `proto/paddock/runs`.
//!
//! A handler splits the call, has the guard check it, parses its fields, and calls a use case. It
//! authorizes before it validates, so that an outsider learns nothing from an error.

mod budgets;
mod documents;
mod issues;
mod quarantine;
mod runs;
mod steps;
mod watchdogs;

use paddock_store::PageRequest;

fn page_request(size: i32, token: &str) -> PageRequest<'_> {
    PageRequest { size, token }
}
