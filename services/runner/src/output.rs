//! Streams an agent's output, masked and inert, up to a limit.

use std::sync::atomic::{AtomicU64, Ordering};

use paddock_text::{OutputFilter, Secrets};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

const CHUNK: usize = 64 << 10;

/// What is left of the output that a run's streams may have between them.
pub struct Allowance {
    left: AtomicU64,
    pub spent: CancellationToken,
}

impl Allowance {
    pub fn new(bytes: u64) -> Self {
        Self { left: AtomicU64::new(bytes), spent: CancellationToken::new() }
    }

    /// As much of `wanted` as fits.
    fn take(&self, wanted: usize) -> usize {
        let left = self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
            Some(left.saturating_sub(wanted as u64))
        });
        let granted = usize::try_from(left.unwrap_or_default()).map_or(wanted, |left| left.min(wanted));
        if granted < wanted {
            self.spent.cancel();
        }
        granted
    }
}

/// Reads `from` to its end even when `to` is closed, so that `| head` does not stall the agent.
pub async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    secrets: Secrets,
    allowance: &Allowance,
) {
    let (mut filter, mut buffer) = (OutputFilter::new(secrets), vec![0; CHUNK]);
    let mut write = async |bytes: Vec<u8>| {
        if !bytes.is_empty() && to.write_all(&bytes).await.is_ok() {
            let _ = to.flush().await;
        }
    };
    while let Ok(read @ 1..) = from.read(&mut buffer).await {
        write(filter.push(&buffer[..allowance.take(read)])).await;
    }
    // Cut short, what the filter holds back could be the first part of a secret.
    if !allowance.spent.is_cancelled() {
        write(filter.finish()).await;
    }
}
