//! Copies an agent's output to its log and to this process: masked, inert, and up to a limit.

use std::sync::atomic::{AtomicU64, Ordering};

use paddock_text::{OutputFilter, SecretValues};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;

use super::RunLog;
use crate::output::OutputWriter;

const BUFFER_BYTES: usize = 64 << 10;

/// The output that a run's two streams may have between them.
pub struct OutputLimit {
    bytes_left: AtomicU64,
    /// Cancelled once a stream has written more.
    pub exceeded: CancellationToken,
}

impl OutputLimit {
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes_left: AtomicU64::new(bytes),
            exceeded: CancellationToken::new(),
        }
    }

    /// Uses up to `wanted` bytes of the limit, and returns how many fit.
    pub(super) fn take(&self, wanted: usize) -> usize {
        let subtract = |left: u64| Some(left.saturating_sub(wanted as u64));
        let left_before = self
            .bytes_left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, subtract)
            .unwrap_or_default();
        let granted = wanted.min(usize::try_from(left_before).unwrap_or(usize::MAX));
        if granted < wanted {
            self.exceeded.cancel();
        }
        granted
    }
}

/// Copies one stream until it ends. When `to` is closed, so is `from`, and the agent meets a broken
/// pipe as it would with no Paddock between.
pub async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: OutputWriter<'_>,
    log: &RunLog,
    masked: SecretValues,
    limit: &OutputLimit,
) {
    let mut filter = OutputFilter::new(masked);
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        let filtered = filter.push(&buffer[..limit.take(length)]);
        log.push(&filtered);
        if to.write(&filtered).await.is_err() {
            return;
        }
    }
    // If the output was cut short, what the filter holds back could be the start of a secret.
    let rest = filter.finish();
    if !limit.exceeded.is_cancelled() && !rest.is_empty() {
        log.push(&rest);
        let _ = to.write(&rest).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_exceeded_only_by_a_byte_too_many() {
        let limit = OutputLimit::new(10);
        assert_eq!([limit.take(4), limit.take(6)], [4, 6]);
        assert!(!limit.exceeded.is_cancelled());
        assert_eq!(limit.take(1), 0);
        assert!(limit.exceeded.is_cancelled());
    }
}
