//! Streams an agent's output, masked and inert, up to a limit.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use paddock_text::{OutputFilter, Secrets};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, sink, stderr, stdout},
    sync::RwLock,
};
use tokio_util::sync::CancellationToken;

use crate::log::Log;

const CHUNK: usize = 64 << 10;

type Stream = Box<dyn AsyncWrite + Unpin + Send>;

/// Where a run's output goes, besides its log.
#[derive(Clone, Copy)]
pub enum Echo {
    Nowhere,
    Both,
    /// This process's standard output is left to its caller.
    AllToStderr,
}

impl Echo {
    pub(crate) fn streams(self) -> (Stream, Stream) {
        match self {
            Self::Nowhere => (Box::new(sink()), Box::new(sink())),
            Self::Both => (Box::new(stdout()), Box::new(stderr())),
            Self::AllToStderr => (Box::new(stderr()), Box::new(stderr())),
        }
    }
}

/// What is left of the output that a run's streams may have between them.
pub struct Allowance {
    left: AtomicU64,
    pub spent: CancellationToken,
}

impl Allowance {
    pub fn new(bytes: u64) -> Self {
        Self {
            left: AtomicU64::new(bytes),
            spent: CancellationToken::new(),
        }
    }

    /// As much of `wanted` as fits.
    fn take(&self, wanted: usize) -> usize {
        let left = self
            .left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                Some(left.saturating_sub(wanted as u64))
            });
        let granted =
            usize::try_from(left.unwrap_or_default()).map_or(wanted, |left| left.min(wanted));
        if granted < wanted {
            self.spent.cancel();
        }
        granted
    }
}

/// Holds a run's output back while a person is being asked something.
#[derive(Clone, Default)]
pub struct Hush {
    turns: Arc<RwLock<()>>,
    /// Once the agent is gone, there is nothing left to ask.
    pub(crate) lifted: CancellationToken,
}

impl Hush {
    pub(crate) async fn turn(&self) -> impl Sized {
        self.lifted.run_until_cancelled(self.turns.read()).await
    }

    /// Output goes on when the result is dropped.
    pub async fn hold(&self) -> impl Sized {
        self.turns.write().await
    }
}

/// When `to` is closed, so is `from`, and the agent meets a broken pipe as it would with no Paddock between.
pub async fn pump(
    mut from: impl AsyncRead + Unpin,
    (mut to, log): (Stream, &Log),
    secrets: Secrets,
    allowance: &Allowance,
    hush: &Hush,
) {
    let mut filter = OutputFilter::new(secrets);
    let mut buffer = vec![0; CHUNK];
    let mut write = async |bytes: Vec<u8>| {
        log.push(&bytes);
        let _turn = hush.turn().await;
        to.write_all(&bytes).await.and(to.flush().await)
    };
    while let Ok(read @ 1..) = from.read(&mut buffer).await {
        if write(filter.push(&buffer[..allowance.take(read)]))
            .await
            .is_err()
        {
            return;
        }
    }
    // Cut short, what the filter holds back could be the first part of a secret.
    let rest = filter.finish();
    if !allowance.spent.is_cancelled() && !rest.is_empty() {
        let _ = write(rest).await;
    }
}
