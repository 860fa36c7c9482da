//! How a long-lived process starts and stops.

use std::time::Duration;

use anyhow::Result;
use paddock_server::{Ops, failure, shutdown_signal};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{LocalServices, jobs};

const START_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Calls `start` until it succeeds or `timeout` has passed, and returns its last result.
///
/// In a deployment, a process may well start before its database or the other services do.
pub async fn retry_start<T>(
    timeout: Duration,
    mut start: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + timeout;
    let mut last_logged = String::new();
    loop {
        let error = match start().await {
            Err(error) if Instant::now() < deadline => error,
            result => return result,
        };
        let message = failure::sentence(&error);
        if message != last_logged {
            tracing::warn!("cannot start yet: {message}");
            last_logged = message;
        }
        sleep(START_RETRY_DELAY).await;
    }
}

/// Stops a server in two stages, so that no call is lost.
///
/// On a signal, the server reports that it is not ready but goes on serving, while load balancers
/// stop sending it calls. After the drain delay, its listeners and background jobs stop.
pub struct Shutdown {
    /// Cancelled when a signal asks the process to stop.
    pub requested: CancellationToken,
    /// Cancelled when the drain delay is over.
    pub stop: CancellationToken,
    drain_delay: Duration,
}

impl Shutdown {
    /// Installs the signal handlers.
    pub fn on_signal(drain_delay: Duration) -> Result<Self> {
        Ok(Self {
            requested: shutdown_signal()?,
            stop: CancellationToken::new(),
            drain_delay,
        })
    }

    /// Reports the process as ready until a signal arrives, and then takes it through both stages.
    pub async fn drive(&self, ops: Option<&Ops>) {
        if let Some(ops) = ops {
            ops.set_ready(true).await;
        }
        self.requested.cancelled().await;
        if let Some(ops) = ops {
            ops.set_ready(false).await;
        }
        sleep(self.drain_delay).await;
        self.stop.cancel();
    }

    /// Runs the background jobs until it is time to stop, and then ends the calls that are waiting.
    ///
    /// The gauges are updated only if there is an `ops` port to show them on.
    pub async fn run_jobs(&self, services: &LocalServices, ops: Option<&Ops>) {
        let gauges = async {
            if ops.is_some() {
                jobs::keep_updating_gauges(services).await;
            }
        };
        let all_jobs = async { tokio::join!(jobs::run_forever(services), gauges) };
        self.stop.run_until_cancelled(all_jobs).await;
        services.release_waiters();
    }
}

#[cfg(test)]
mod tests {
    use anyhow::{bail, ensure};

    use super::*;

    #[tokio::test]
    async fn without_a_timeout_the_first_failure_is_final() {
        let mut attempts = 0;
        let result: Result<()> = retry_start(Duration::ZERO, async || {
            attempts += 1;
            bail!("the database is down")
        })
        .await;
        assert_eq!(result.unwrap_err().to_string(), "the database is down");
        assert_eq!(attempts, 1);
    }

    #[tokio::test]
    async fn a_failed_start_is_tried_again_within_the_timeout() {
        let mut attempts = 0;
        let result = retry_start(Duration::from_secs(600), async || {
            attempts += 1;
            ensure!(attempts > 1, "the database is down");
            Ok(attempts)
        })
        .await;
        assert_eq!(result.unwrap(), 2);
    }
}
