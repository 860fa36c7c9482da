//! A thread for SQLite's long transactions.
//!
//! A query there never waits, so on one of the server's own threads a long series of them would keep the sockets from being
//! read. The next callers would then be checked after the transaction, and not during it.

use std::{cell::Cell, io};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

thread_local! {
    static IS_HERE: Cell<bool> = const { Cell::new(false) };
}

pub struct WriterThread {
    pub runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl WriterThread {
    pub fn start() -> io::Result<Self> {
        let (started, handle) = std::sync::mpsc::channel();
        let (_stop, stopped) = oneshot::channel();
        std::thread::Builder::new()
            .name("paddock-scribe".into())
            .spawn(move || {
                IS_HERE.set(true);
                if let Ok(runtime) = Builder::new_current_thread().enable_time().build() {
                    let _ = started.send(runtime.handle().clone());
                    let _ = runtime.block_on(stopped);
                }
            })?;
        Ok(Self {
            runtime: handle.recv().map_err(io::Error::other)?,
            _stop,
        })
    }

    /// Runs work that waits for the disk. Here it holds up nobody, since all the others wait for the same writer.
    pub async fn block_on_disk(work: impl FnOnce() + Send + 'static) {
        if IS_HERE.get() {
            work()
        } else {
            drop(tokio::task::spawn_blocking(work).await)
        }
    }
}
