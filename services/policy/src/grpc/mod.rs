//! The gRPC handlers, in one file for each gRPC service. Each checks its caller, parses its
//! request, and calls one use case or one read of the store.

mod access;
mod config;
mod grants;
mod policy;
mod sessions;

use paddock_guard::Guard;
use paddock_store::PageRequest;

use crate::{tokens::Signer, usecases::sessions::SignIn};

/// Implements all of policy's gRPC services.
pub struct PolicyHandlers {
    pub guard: Guard,
    pub signer: Signer,
    pub sign_in: SignIn,
    /// Where people find the console.
    pub console_url: String,
}

fn page_request(size: i32, token: &str) -> PageRequest<'_> {
    PageRequest { size, token }
}
