//! Retries a call through a short outage, such as a restart of the database.

use std::time::Duration;

use paddock_api::{Error, Result};
use tokio::time::{Instant, sleep};

const RETRY_FOR: Duration = Duration::from_secs(60);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Makes a call until it succeeds, fails for good, or a minute has passed. The call must be safe to
/// repeat.
pub async fn with_retries<T, F>(mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = tonic::Result<tonic::Response<T>>>,
{
    let deadline = Instant::now() + RETRY_FOR;
    loop {
        let error = match call().await {
            Ok(reply) => return Ok(reply.into_inner()),
            Err(status) => Error::from(status),
        };
        if !error.reason.retryable() || Instant::now() >= deadline {
            return Err(error);
        }
        sleep(RETRY_INTERVAL).await;
    }
}
