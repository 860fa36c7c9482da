//! Transactions with group commit: those that are ready together share one write to the disk.
//!
//! A group is one of SQLite's own transactions, and each member is a savepoint in it. A member that
//! has finished queues for the writer again, behind the transactions that are waiting to begin. So
//! those join the group first, and then the first member to get its turn commits for all.

use std::sync::{Arc, OnceLock};

use paddock_api::{Error, Result};
use paddock_trust::Reason;
use rusqlite::{Connection, ErrorCode};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep, timeout_at},
};

use super::{
    LOCK_RETRY_PAUSE,
    run::{self, StatementResult},
    stopped,
    suspend::SuspendGuard,
    writer_thread::WriterThread,
};
use crate::{bound::BoundStatement, db::DATABASE_TIMEOUT, error::from_sqlite};

/// The one connection that writes.
pub struct Writer {
    connection: Connection,
    /// Set while SQLite's own transaction is open.
    group: Option<CommitGroup>,
}

struct CommitGroup {
    /// How its commit went, for every member to read.
    result: Arc<OnceLock<Result<()>>>,
    /// The transactions that have finished, and wait for the commit.
    members: usize,
    _suspend_guard: SuspendGuard,
}

pub struct Transaction {
    writer: OwnedMutexGuard<Writer>,
    has_joined_group: bool,
}

fn busy() -> Error {
    Error::new(Reason::Unavailable, "the database is busy")
}

/// After some failures, such as a full disk, SQLite rolls everything back by itself.
fn rolled_back() -> Error {
    Error::new(Reason::Unavailable, "the database gave up the transaction")
}

impl Writer {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            group: None,
        }
    }

    fn command(&self, sql: &str) -> rusqlite::Result<()> {
        run::command(&self.connection, sql)
    }

    /// Opens a group unless one is open. It opens none while another process is writing, or while
    /// this one is about to be suspended. Returns whether a group is open.
    fn try_open_group(&mut self) -> rusqlite::Result<bool> {
        if self.group.is_some() {
            return Ok(true);
        }
        let Some(suspend_guard) = SuspendGuard::acquire() else {
            return Ok(false);
        };
        match self.command("BEGIN IMMEDIATE") {
            Ok(()) => {}
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
        self.group = Some(CommitGroup {
            result: Arc::default(),
            members: 0,
            _suspend_guard: suspend_guard,
        });
        Ok(true)
    }

    /// Whether the running transaction needs a savepoint. The first of a group has nobody's work to
    /// protect, and a savepoint would copy each page that it changes.
    fn has_members(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.members > 0)
    }

    fn roll_back_savepoint(&self) -> rusqlite::Result<()> {
        self.command("ROLLBACK TO member")?;
        self.command("RELEASE member")
    }

    fn commit_group(&mut self) {
        let result = self.command("COMMIT").map_err(from_sqlite);
        self.close_group(result);
    }

    /// Rolls back whatever has not been committed, and gives the members `result`.
    fn close_group(&mut self, result: Result<()>) {
        if !self.connection.is_autocommit() {
            let _ = self.command("ROLLBACK");
        }
        if let Some(group) = self.group.take() {
            let _ = group.result.set(result);
        }
    }
}

impl Transaction {
    pub async fn begin(writer: Arc<Mutex<Writer>>) -> Result<Self> {
        let deadline = Instant::now() + DATABASE_TIMEOUT;
        let locked = timeout_at(deadline, writer.lock_owned()).await;
        let mut writer = locked.map_err(|_| busy())?;
        let mut tries = 0;
        while !writer.try_open_group().map_err(from_sqlite)? {
            if Instant::now() >= deadline {
                return Err(busy());
            }
            sleep(LOCK_RETRY_PAUSE).await;
            tries += 1;
            if stopped::is_due(tries) {
                let _ = tokio::task::spawn_blocking(stopped::release_locks).await;
            }
        }

        let transaction = Self {
            writer,
            has_joined_group: false,
        };
        if transaction.writer.has_members() {
            transaction.command("SAVEPOINT member")?;
        }
        Ok(transaction)
    }

    pub fn run(&self, statement: BoundStatement) -> Result<StatementResult> {
        run::run(self.connection()?, statement).map_err(from_sqlite)
    }

    /// Runs a command that has no parameters.
    pub fn command(&self, sql: &'static str) -> Result<()> {
        run::command(self.connection()?, sql).map_err(from_sqlite)
    }

    /// The connection, unless SQLite has rolled the transaction back.
    fn connection(&self) -> Result<&Connection> {
        let connection = &self.writer.connection;
        if connection.is_autocommit() {
            return Err(rolled_back());
        }
        Ok(connection)
    }

    /// Joins the group, and returns once the group's commit is on disk.
    pub async fn commit(mut self) -> Result<()> {
        self.connection()?;
        if self.writer.has_members() {
            self.command("RELEASE member")?;
        }
        let group = self.writer.group.as_mut().ok_or_else(rolled_back)?;
        group.members += 1;
        let result = group.result.clone();
        let writer = OwnedMutexGuard::mutex(&self.writer).clone();
        self.has_joined_group = true;
        drop(self);

        // In a task of its own, so that a caller who stops waiting leaves no transaction open.
        let committed = tokio::spawn(async move {
            tokio::task::yield_now().await;
            let mut writer = writer.lock_owned().await;
            if result.get().is_none() {
                WriterThread::run_blocking(move || writer.commit_group()).await;
            }
            result.get().cloned().unwrap_or_else(|| Err(rolled_back()))
        });
        committed.await.map_err(Error::internal)?
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.has_joined_group {
            return;
        }
        let others_are_safe =
            self.writer.has_members() && self.writer.roll_back_savepoint().is_ok();
        if !others_are_safe {
            self.writer.close_group(Err(rolled_back()));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tempfile::TempDir;

    use super::{super::Sqlite, *};

    /// One file, opened twice, as two processes would.
    struct Fixture {
        db: Sqlite,
        other_process: Sqlite,
        _directory: TempDir,
    }

    impl Fixture {
        async fn new() -> Self {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("a.db");
            let fixture = Self {
                db: Sqlite::open(path.clone(), &[]).unwrap(),
                other_process: Sqlite::open(path, &[]).unwrap(),
                _directory: directory,
            };
            let create = fixture.begin_with("CREATE TABLE t (n BIGINT)").await;
            create.commit().await.unwrap();
            fixture
        }

        async fn begin_with(&self, sql: &'static str) -> Transaction {
            let transaction = self.db.begin().await.unwrap();
            transaction.command(sql).unwrap();
            transaction
        }

        fn committed(&self) -> Vec<i64> {
            let numbers = self.other_process.with_reader(|reader| {
                let mut statement = reader.prepare("SELECT n FROM t ORDER BY n")?;
                statement.query_map([], |row| row.get(0))?.collect()
            });
            numbers.unwrap()
        }
    }

    #[tokio::test]
    async fn transactions_that_share_a_commit_stand_or_fall_alone() {
        let fixture = Fixture::new().await;
        let first = fixture.begin_with("INSERT INTO t VALUES (1)").await;
        let mut first_commit = Box::pin(first.commit());
        assert!((&mut first_commit).now_or_never().is_none());

        drop(fixture.begin_with("INSERT INTO t VALUES (2)").await);
        let third = fixture.begin_with("INSERT INTO t VALUES (3)").await;
        assert_eq!(third.writer.group.as_ref().unwrap().members, 1);
        assert!(fixture.committed().is_empty());

        third.commit().await.unwrap();
        first_commit.await.unwrap();
        assert_eq!(fixture.committed(), [1, 3]);
    }

    /// SQLite rolls back like this after a full disk, which the caller may have overlooked.
    #[tokio::test]
    async fn a_transaction_that_sqlite_rolled_back_does_not_commit() {
        let fixture = Fixture::new().await;
        let transaction = fixture.begin_with("ROLLBACK").await;
        assert!(transaction.commit().now_or_never().unwrap().is_err());
    }

    #[tokio::test]
    async fn a_caller_who_leaves_during_the_commit_frees_the_files_lock() {
        let fixture = Fixture::new().await;
        let transaction = fixture.begin_with("INSERT INTO t VALUES (4)").await;
        assert!(transaction.commit().now_or_never().is_none());

        let _other = fixture.other_process.begin().await.unwrap();
        assert_eq!(fixture.committed(), [4]);
    }
}
