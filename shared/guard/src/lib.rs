//! The check that every service makes on every call.
//!
//! ```text
//! Call --identify--> Caller --check(action)--> Permit --> reads, stamped text
//!      (asks policy)        (the decision table)   |
//!                                                  +--> a Write, or a place in a batch,
//!                                                       if the action is `Changing`
//! ```
//!
//! Only a check makes a [`Permit`], and each check leaves one audit record and one span. A write
//! needs a permit for a changing action, or the [`Housekeeping`] permit that a service gets when it
//! starts.

mod audit_service;
mod authority;
pub mod batch;
mod call;
mod check;
mod housekeeping;
mod permit;
mod rate_limit;
mod record;
mod replay;
mod setup;
mod stamp;
mod storage_quota;
#[cfg(test)]
mod testing;
mod trust_cache;
mod write;

pub use authority::{Authority, Changes, Identified, RemotePolicy};
pub use call::{Call, Credentials};
pub use check::{Caller, Guard, SignInResult};
pub use housekeeping::Housekeeping;
pub use permit::Permit;
pub use replay::RequestKey;
pub use setup::{Setup, key_file, service_keys};
pub use stamp::{Content, Shown, Stamped, UNREADABLE, WITHHELD};
pub use trust_cache::{Fact, FactCache};
pub use write::{Begun, Tx, Write};

/// What a gRPC handler returns.
pub type Reply<T> = Result<tonic::Response<T>, tonic::Status>;

/// Opens the permit's write. If the request is a retry, it returns the first response from the
/// enclosing function, whose result must be a [`Reply`].
#[macro_export]
macro_rules! begin {
    ($permit:expr, $request:expr) => {
        match $permit.begin(&$request.request_id, &$request).await? {
            $crate::Begun::Replay(response) => return Ok(::tonic::Response::new(response)),
            $crate::Begun::Fresh(write) => write,
        }
    };
}
