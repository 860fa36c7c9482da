//! A thread for SQLite's long transactions, which batches make.
//!
//! A SQLite query never yields. On one of the server's own threads, a long series of them would
//! keep the sockets from being read. The next callers would then be checked after the transaction,
//! when they could have been checked during it.

use std::{cell::Cell, io, sync::mpsc, thread};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

thread_local! {
    static IS_WRITER_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// The thread stops when this is dropped.
pub struct WriterThread {
    runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl WriterThread {
    pub fn start() -> io::Result<Self> {
        let (send_handle, handle) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("paddock-writer".into());
        thread.spawn(move || {
            IS_WRITER_THREAD.set(true);
            if let Ok(runtime) = Builder::new_current_thread().enable_time().build() {
                let _ = send_handle.send(runtime.handle().clone());
                let _ = runtime.block_on(stopped);
            }
        })?;
        Ok(Self {
            runtime: handle.recv().map_err(io::Error::other)?,
            _stop: stop,
        })
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(task);
    }

    /// Runs work that waits for the disk. On the writer thread it runs in place, because every
    /// other task there is waiting for the same connection anyway.
    pub async fn run_blocking(work: impl FnOnce() + Send + 'static) {
        if IS_WRITER_THREAD.get() {
            work();
        } else {
            let _ = tokio::task::spawn_blocking(work).await;
        }
    }
}
