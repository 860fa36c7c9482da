//! Which failures of the transport a call may be sent again after.

use std::time::Duration;

use paddock_api::Method;

pub const PAUSES: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(20),
    Duration::from_millis(100),
    Duration::from_millis(300),
];

pub fn is_safe(method: Option<&Method>, error: &anyhow::Error) -> bool {
    was_never_read(error) || method.is_some_and(|method| method.is_repeatable)
}

/// There was no connection, or the server has said that it did not look at the call.
fn was_never_read(error: &anyhow::Error) -> bool {
    let is_refusal = |error: &h2::Error| {
        error.is_remote()
            && (error.reason() == Some(h2::Reason::REFUSED_STREAM)
                || (error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)))
    };
    error.chain().any(|cause| {
        cause.is::<tonic::ConnectError>()
            || cause
                .downcast_ref::<hyper::Error>()
                .is_some_and(|error| error.is_canceled() || error.is_closed())
            || cause.downcast_ref().is_some_and(is_refusal)
    })
}
