//! The gRPC handlers. Each checks its caller, parses its request, and calls one use case or one
//! read of the store.

mod secrets;

pub use secrets::SecretHandlers;
