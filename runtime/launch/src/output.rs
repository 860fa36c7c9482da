//! Shows a run's output on this process's own streams.

use std::{io, sync::Arc};

use tokio::{
    io::{AsyncWrite, AsyncWriteExt, sink, stderr, stdout},
    sync::RwLock,
};
use tokio_util::sync::CancellationToken;

/// Where a run's output is shown. It always goes to the run's log as well.
#[derive(Clone, Copy)]
pub enum OutputTarget {
    Nowhere,
    /// Each of the agent's two streams goes to the same stream of this process.
    StdoutAndStderr,
    /// Both go to standard error, which leaves standard output to the client.
    Stderr,
}

/// Lets a frontend hold a run's output back, for example while it asks a person something.
#[derive(Clone, Default)]
pub struct OutputLock {
    /// The run's streams share it, and a frontend holds it alone.
    lock: Arc<RwLock<()>>,
    released: CancellationToken,
}

impl OutputLock {
    /// Holds the output back until the returned guard is dropped.
    pub async fn hold(&self) -> impl Sized {
        self.lock.write().await
    }

    /// Lets output through from here on, whoever holds the lock. Once the agent is gone, there is
    /// nothing left to ask.
    pub(crate) fn release(&self) {
        self.released.cancel();
    }

    /// Cancelled once the agent is gone.
    pub(crate) fn released(&self) -> &CancellationToken {
        &self.released
    }

    /// Waits until output may be written. It may until the returned guard is dropped.
    async fn share(&self) -> impl Sized {
        self.released.run_until_cancelled(self.lock.read()).await
    }
}

/// Where one run's output is shown, and the lock that can hold it back.
pub struct Output {
    target: OutputTarget,
    pub(crate) lock: OutputLock,
}

impl Output {
    pub fn to(target: OutputTarget) -> Self {
        let lock = OutputLock::default();
        Self { target, lock }
    }

    /// The writer for the agent's standard output.
    pub(crate) fn stdout(&self) -> OutputWriter<'_> {
        match self.target {
            OutputTarget::Nowhere => self.writer(sink()),
            OutputTarget::StdoutAndStderr => self.writer(stdout()),
            OutputTarget::Stderr => self.writer(stderr()),
        }
    }

    /// The writer for the agent's standard error.
    pub(crate) fn stderr(&self) -> OutputWriter<'_> {
        match self.target {
            OutputTarget::Nowhere => self.writer(sink()),
            OutputTarget::StdoutAndStderr | OutputTarget::Stderr => self.writer(stderr()),
        }
    }

    fn writer(&self, stream: impl AsyncWrite + Unpin + Send + 'static) -> OutputWriter<'_> {
        OutputWriter {
            stream: Box::new(stream),
            lock: &self.lock,
        }
    }
}

/// Writes to one stream whenever the lock allows it.
pub(crate) struct OutputWriter<'a> {
    stream: Box<dyn AsyncWrite + Unpin + Send>,
    lock: &'a OutputLock,
}

impl OutputWriter<'_> {
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let _guard = self.lock.share().await;
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }
}
