//! The check that every service makes on every call.
//!
//! ```text
//! Call --identify--> Caller --check(action)--> Permit --> reads, one write, stamped text
//!       (asks policy)         (the decision table)
//! ```
//!
//! Only a check makes a [`Permit`], and only a permit opens a write. Each check leaves one audit record and
//! one span.

mod audit_service;
mod authority;
mod batch;
mod call;
mod check;
mod memory;
mod permit;
mod quota;
mod rate;
mod setup;
mod stamp;
mod write;

pub use authority::{Authority, Changes, Identified, RemotePolicy};
pub use batch::{Batch, BatchedWrite, Batcher};
pub use call::{Call, Credentials};
pub use check::{Caller, Guard};
pub use memory::{Fact, FactCache};
pub use permit::Permit;
pub use setup::{Setup, key_file, service_keys};
pub use stamp::{Content, Shown, Stamped, UNREADABLE, WITHHELD};
pub use write::{Begun, RequestKey, Tx, Write};

/// What a gRPC handler returns.
pub type Reply<T> = Result<tonic::Response<T>, tonic::Status>;

/// Opens the permit's write, or returns from the handler with the first response to a repeated request.
#[macro_export]
macro_rules! begin {
    ($permit:expr, $request:expr) => {
        match $permit.begin(&$request.request_id, &$request).await? {
            $crate::Begun::Replay(response) => return Ok(::tonic::Response::new(response)),
            $crate::Begun::Fresh(write) => write,
        }
    };
}
