//! SQLite through rusqlite, on the calling thread.
//!
//! sqlx runs each SQLite connection on a thread of its own. A query here takes microseconds, which
//! is less than the two switches of thread would. sqlx's pool, transactions and migrator work only
//! with its own connections, so this module has its own. `tests/run storage` times the two
//! side by side.

mod open;
mod run;
mod stopped;
mod suspend;
mod transaction;
mod writer_thread;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use paddock_api::Result;
use rusqlite::Connection;
use sqlx::migrate::Migration;

pub use self::{run::Row, suspend::suspend_between_transactions, transaction::Transaction};
use self::{transaction::Writer, writer_thread::WriterThread};
use crate::{OpenError, bound::BoundStatement, error::from_sqlite};

/// The wait between two tries for the file's lock, while another process has it.
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(1);
/// New rows soon fill this many free pages, so they are not worth giving back. A page is 4 KiB.
const FREE_PAGES_KEPT: i64 = 256;

/// One service's database file.
pub struct Sqlite {
    path: PathBuf,
    /// No reader is held across an `await`, so there are at most as many as there are threads.
    idle_readers: Mutex<Vec<Connection>>,
    writer: Arc<tokio::sync::Mutex<Writer>>,
    writer_thread: OnceLock<Option<WriterThread>>,
}

impl Sqlite {
    /// Opens and migrates the file, which blocks. Any number of processes may do this at once.
    pub fn open(path: PathBuf, migrations: &[Migration]) -> Result<Self, OpenError> {
        stopped::watch(&path);
        let connection = open::writer(&path, migrations)?;
        Ok(Self {
            path,
            idle_readers: Mutex::default(),
            writer: Arc::new(tokio::sync::Mutex::new(Writer::new(connection))),
            writer_thread: OnceLock::new(),
        })
    }

    /// Runs `task` on this database's [`WriterThread`], or as an ordinary task if the system has no
    /// thread to spare.
    pub fn spawn_writer(&self, task: impl Future<Output = ()> + Send + 'static) {
        let thread = self
            .writer_thread
            .get_or_init(|| WriterThread::start().ok());
        match thread {
            Some(thread) => thread.spawn(task),
            None => drop(tokio::spawn(task)),
        }
    }

    pub fn read(&self, statement: BoundStatement) -> Result<Vec<Row>> {
        let output = self.with_reader(|reader| run::run(reader, statement))?;
        Ok(output.rows)
    }

    /// Lends a connection that cannot write.
    pub fn with_reader<T>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let idle = self.idle_readers().pop();
        let reader = match idle {
            Some(reader) => reader,
            None => open::reader(&self.path).map_err(from_sqlite)?,
        };
        let result = read(&reader);
        self.idle_readers().push(reader);
        result.map_err(from_sqlite)
    }

    fn idle_readers(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle_readers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self.writer.clone()).await
    }

    /// Cuts some free pages off the file. Returns whether there are more to cut.
    pub async fn shrink(&self) -> Result<bool> {
        let before = self.free_pages()?;
        if before <= FREE_PAGES_KEPT {
            return Ok(false);
        }
        let transaction = self.begin().await?;
        transaction.command("PRAGMA incremental_vacuum(8192)")?;
        transaction.commit().await?;
        // The file itself gets shorter only at a checkpoint.
        self.with_reader(|reader| run::command(reader, "PRAGMA wal_checkpoint(PASSIVE)"))?;
        let after = self.free_pages()?;
        Ok(FREE_PAGES_KEPT < after && after < before)
    }

    fn free_pages(&self) -> Result<i64> {
        self.with_reader(|reader| {
            reader.pragma_query_value(None, "freelist_count", |row| row.get(0))
        })
    }
}
