//! Paddock's wire API: the generated code, the method table, errors, and conversion to the trust
//! types.

mod audit;
pub mod bounds;
pub mod build_config;
mod channel;
mod codec;
pub mod convert;
mod error;
pub mod field;
pub mod footprint;
pub mod gate;
mod header;
pub mod json;
mod method;
mod model_api;
pub mod money;
pub mod reflect;
pub mod review;
pub mod route;
mod run;
mod time;

pub use channel::{CALLER_HEADER, Channel, HttpRequest, HttpResponse, SERVICE_HEADER};
pub use error::{Error, Result};
pub use generated::{
    common::v1 as common, interactions::v1 as interactions, policy::v1 as policy, runs::v1 as runs,
    secrets::v1 as secrets,
};
pub use method::{CallInfo, METHODS, Method, ServiceName};
pub use model_api::ApiVariables;
pub use route::is_loopback;
pub use time::Time;

/// Every proto file with its comments, as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest request, in bytes.
pub const MAX_REQUEST: usize = 3 << 20;

/// How often whatever is held open is checked again: twice within the second in which a revocation
/// must end it.
pub const RECHECK_EVERY: std::time::Duration = std::time::Duration::from_millis(500);

#[allow(clippy::all, reason = "generated code")]
mod generated {
    macro_rules! package {
        ($($name:ident),*) => {$(
            pub mod $name {
                pub mod v1 {
                    include!(concat!(env!("OUT_DIR"), "/paddock.", stringify!($name), ".v1.rs"));
                }
            }
        )*};
    }
    package!(common, interactions, policy, runs, secrets);
}
