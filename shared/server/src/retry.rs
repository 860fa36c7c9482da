//! Decides whether a call may be sent again after its connection has failed.

use std::{error::Error, time::Duration};

use paddock_api::Method;

/// The pause before each retry. There are no more retries than pauses.
pub const PAUSES: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(20),
    Duration::from_millis(100),
    Duration::from_millis(300),
];

/// A retry is safe if the server never read the call, or if the method may be repeated anyway.
pub fn is_safe(method: Option<&Method>, error: &anyhow::Error) -> bool {
    error.chain().any(proves_call_was_not_read) || method.is_some_and(|method| method.is_repeatable)
}

/// Whether there was no connection, or the server has said that it did not look at the call.
fn proves_call_was_not_read(cause: &(dyn Error + 'static)) -> bool {
    if let Some(error) = cause.downcast_ref::<hyper::Error>() {
        return error.is_canceled() || error.is_closed();
    }
    if let Some(error) = cause.downcast_ref::<h2::Error>() {
        let was_refused = error.reason() == Some(h2::Reason::REFUSED_STREAM);
        let is_graceful_close = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        return error.is_remote() && (was_refused || is_graceful_close);
    }
    cause.is::<tonic::ConnectError>()
}
