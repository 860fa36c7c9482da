//! SQLite, called directly: a query takes microseconds, which is less than handing it to another thread.
//!
//! Transactions that are ready together commit together, as parts of one of SQLite's own. When one is done it queues for
//! the writer again, behind those that are waiting, and the first to come round commits for all.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use paddock_api::{Error, Result};
use paddock_trust::Reason;
use rusqlite::{
    Connection, ErrorCode, OpenFlags,
    config::DbConfig,
    types::{FromSql, Value as Cell, ValueRef},
};
use sqlx::migrate::{MigrateError, Migration};
use tokio::{
    sync::{Mutex as Turns, OwnedMutexGuard},
    time::{Instant, sleep, timeout_at},
};

use crate::{
    OpenError, Query, db::PATIENCE, error::from_sqlite, scribe::WriterThread, sql, stopped,
    suspend::Writing, value::Typed,
};

const STATEMENTS_KEPT: usize = 256;
/// New rows soon fill this many, so they are not worth giving back. A page is 4 KiB.
const FREE_PAGES_KEPT: i64 = 256;
/// Between tries for the file's lock, while another process has it.
const PAUSE: Duration = Duration::from_millis(1);

/// As PostgreSQL's, which sqlx keeps.
const MIGRATIONS_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS _sqlx_migrations (
        version BIGINT PRIMARY KEY, description TEXT NOT NULL, installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
        success BOOLEAN NOT NULL, checksum BLOB NOT NULL, execution_time BIGINT NOT NULL)";

pub struct Sqlite {
    path: PathBuf,
    /// None is held across a wait, so there are as many as there are threads.
    readers: Mutex<Vec<Connection>>,
    writer: Arc<Turns<Writer>>,
    scribe: OnceLock<Option<WriterThread>>,
}

struct Writer {
    connection: Connection,
    /// Set while SQLite's own transaction is open.
    batch: Option<Batch>,
}

struct Batch {
    outcome: Arc<OnceLock<Result<()>>>,
    members: usize,
    _writing: Writing,
}

pub struct Transaction {
    writer: OwnedMutexGuard<Writer>,
    is_kept: bool,
}

pub struct Row {
    names: Arc<[String]>,
    cells: Vec<Cell>,
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let mut connection =
        Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_handler(Some(|tries: i32| wait_for_lock(tries.unsigned_abs())))?;
    connection.set_prepared_statement_cache_capacity(STATEMENTS_KEPT);
    // Or a statement whose plan could depend on a value is compiled again for each value.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// Blocks between two tries for a lock. Returns whether to try again.
fn wait_for_lock(tries: u32) -> bool {
    if stopped::is_due(tries) {
        stopped::release_locks();
    }
    std::thread::sleep(PAUSE);
    PAUSE * tries < PATIENCE
}

/// The lock under which a database is opened and migrated.
struct Opening {
    // In this order, so that the lock is free before the process can be suspended.
    _lock: File,
    _writing: Option<Writing>,
}

/// Waits for as long as another process takes to migrate.
fn lock_for_opening(path: &Path) -> std::io::Result<Opening> {
    let lock = File::create(path.with_extension("lock"))?;
    let mut tries = 0;
    loop {
        match lock.try_lock() {
            Ok(()) => {
                return Ok(Opening {
                    _lock: lock,
                    _writing: Writing::begin(),
                });
            }
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => _ = wait_for_lock(tries),
        }
        tries += 1;
    }
}

impl Sqlite {
    /// Blocks. Any number of processes may do this at once.
    pub fn open(path: PathBuf, migrations: &[Migration]) -> Result<Self, OpenError> {
        stopped::watch(&path);
        // SQLite's own locks cover neither the switch to WAL nor the gap between two migrations.
        let _lock = lock_for_opening(&path).map_err(OpenError::Lock)?;
        let mut connection = connect(
            &path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        )?;
        let made_shrinkable = make_shrinkable(&connection);
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
             PRAGMA cache_size = -6000; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 20000000",
        )?;
        migrate(&mut connection, migrations)?;
        if let Err(error) = made_shrinkable {
            tracing::warn!(%error, "the database file cannot shrink until a later start has rewritten it");
        }
        // From here on, a wait for the lock must not hold up a thread.
        connection.busy_timeout(Duration::ZERO)?;
        Ok(Self {
            writer: Arc::new(Turns::new(Writer {
                connection,
                batch: None,
            })),
            path,
            readers: Mutex::default(),
            scribe: OnceLock::new(),
        })
    }

    /// `None` if the system has no thread to spare.
    pub fn scribe(&self) -> Option<&WriterThread> {
        self.scribe
            .get_or_init(|| WriterThread::start().ok())
            .as_ref()
    }

    pub fn read(&self, query: Query) -> Result<Vec<Row>> {
        let idle = || self.readers.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = idle().pop();
        let open = || {
            let connection = connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            // Its cache is dropped at each commit.
            connection
                .execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512")
                .map(|()| connection)
        };
        let connection = taken.map_or_else(open, Ok).map_err(from_sqlite)?;
        let rows = run(&connection, query);
        idle().push(connection);
        rows.map_err(from_sqlite)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let until = Instant::now() + PATIENCE;
        let busy = || Error::new(Reason::Unavailable, "the database is busy");
        let mut writer = timeout_at(until, self.writer.clone().lock_owned())
            .await
            .map_err(|_| busy())?;
        let mut tries = 0;
        while writer.batch.is_none() {
            match writer.open_batch() {
                Ok(true) => break,
                Ok(false) if Instant::now() >= until => {
                    return Err(busy());
                }
                Ok(false) => sleep(PAUSE).await,
                Err(error) => return Err(from_sqlite(error)),
            }
            tries += 1;
            if stopped::is_due(tries) {
                let _ = tokio::task::spawn_blocking(stopped::release_locks).await;
            }
        }
        let transaction = Transaction {
            writer,
            is_kept: false,
        };
        transaction
            .writer
            .beside_others("SAVEPOINT one")
            .map_err(from_sqlite)?;
        Ok(transaction)
    }

    /// Cuts some free pages off the file. Returns whether there are more to cut.
    pub async fn shrink(&self) -> Result<bool> {
        let before = self.free_pages()?;
        if before <= FREE_PAGES_KEPT {
            return Ok(false);
        }
        let transaction = self.begin().await?;
        transaction.run(sql!("PRAGMA incremental_vacuum(8192)"))?;
        transaction.commit().await?;
        // The file itself gets shorter only at a checkpoint.
        self.read(sql!("PRAGMA wal_checkpoint(PASSIVE)"))?;
        let after = self.free_pages()?;
        Ok(FREE_PAGES_KEPT < after && after < before)
    }

    fn free_pages(&self) -> Result<i64> {
        let rows = self.read(sql!("PRAGMA freelist_count"))?;
        rows.first().map_or(Ok(0), |row| row.get("freelist_count"))
    }
}

/// Has SQLite keep the map of pages that it needs in order to shrink the file. A file that lacks the map is rewritten, once.
fn make_shrinkable(connection: &Connection) -> rusqlite::Result<()> {
    const INCREMENTAL: i64 = 2;
    let mode = || connection.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, i64>(0));
    if mode()? != INCREMENTAL {
        connection.pragma_update(None, "auto_vacuum", INCREMENTAL)?;
    }
    // On a new file, that was enough.
    if mode()? != INCREMENTAL {
        connection.execute_batch("VACUUM")?;
    }
    Ok(())
}

fn migrate(connection: &mut Connection, migrations: &[Migration]) -> Result<(), OpenError> {
    connection.execute_batch(MIGRATIONS_TABLE)?;
    let applied: Vec<(i64, Vec<u8>)> = connection
        .prepare("SELECT version, checksum FROM _sqlx_migrations")?
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    for (version, checksum) in &applied {
        let known = migrations
            .iter()
            .find(|migration| migration.version == *version)
            .ok_or(OpenError::Newer)?;
        if *known.checksum != **checksum {
            return Err(MigrateError::VersionMismatch(*version).into());
        }
    }
    let mut missing = migrations
        .iter()
        .filter(|new| applied.iter().all(|(version, _)| *version != new.version))
        .peekable();
    if missing.peek().is_some() {
        let transaction =
            connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        for migration in missing {
            transaction.execute_batch(migration.sql.as_str())?;
            let note = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (?, '', TRUE, ?, 0)";
            transaction.execute(note, (migration.version, &*migration.checksum))?;
        }
        transaction.commit()?;
    }
    Ok(())
}

impl Writer {
    fn command(&self, text: &str) -> rusqlite::Result<()> {
        self.connection
            .prepare_cached(text)?
            .raw_execute()
            .map(drop)
    }

    /// Begins SQLite's own transaction. Returns false if another process is writing, or this one is about to be suspended.
    fn open_batch(&mut self) -> rusqlite::Result<bool> {
        let Some(writing) = Writing::begin() else {
            return Ok(false);
        };
        match self.command("BEGIN IMMEDIATE") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                return Ok(false);
            }
            begun => begun?,
        }
        self.batch = Some(Batch {
            outcome: Arc::default(),
            members: 0,
            _writing: writing,
        });
        Ok(true)
    }

    fn has_members(&self) -> bool {
        self.batch.as_ref().is_some_and(|batch| batch.members > 0)
    }

    /// The first transaction needs no savepoint, which would copy each page that it changes.
    fn beside_others(&self, text: &str) -> rusqlite::Result<()> {
        if self.has_members() {
            self.command(text)
        } else {
            Ok(())
        }
    }

    /// Ends SQLite's own transaction, and tells its members how.
    fn close(&mut self, keep: bool) {
        let outcome = if keep {
            self.command("COMMIT").map_err(from_sqlite)
        } else {
            Err(lost())
        };
        if !self.connection.is_autocommit() {
            let _ = self.command("ROLLBACK");
        }
        self.batch.take().map(|batch| batch.outcome.set(outcome));
    }
}

/// After some failures, such as a full disk, SQLite rolls everything back by itself.
fn lost() -> Error {
    Error::new(Reason::Unavailable, "the database gave up the transaction")
}

impl Transaction {
    pub fn run(&self, query: Query) -> Result<Vec<Row>> {
        self.still_open()?;
        run(&self.writer.connection, query).map_err(from_sqlite)
    }

    fn still_open(&self) -> Result<()> {
        if self.writer.connection.is_autocommit() {
            Err(lost())
        } else {
            Ok(())
        }
    }

    /// The rows that the last statement changed.
    pub fn changes(&self) -> u64 {
        self.writer.connection.changes()
    }

    pub async fn commit(mut self) -> Result<()> {
        self.still_open()?;
        self.writer
            .beside_others("RELEASE one")
            .map_err(from_sqlite)?;
        let batch = self.writer.batch.as_mut().ok_or_else(lost)?;
        batch.members += 1;
        let outcome = batch.outcome.clone();
        let turns = OwnedMutexGuard::mutex(&self.writer).clone();
        self.is_kept = true;
        drop(self);

        // In a task of its own, so that a caller who stops waiting leaves no transaction open.
        let settled = tokio::spawn(async move {
            tokio::task::yield_now().await;
            let mut writer = turns.lock_owned().await;
            if outcome.get().is_none() {
                WriterThread::block_on_disk(move || writer.close(true)).await;
            }
            outcome.get().cloned().unwrap_or_else(|| Err(lost()))
        });
        settled.await.map_err(Error::internal)?
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        let writer = &mut self.writer;
        if !writer.has_members()
            || writer
                .command("ROLLBACK TO one")
                .and_then(|()| writer.command("RELEASE one"))
                .is_err()
        {
            writer.close(false);
        }
    }
}

fn run(connection: &Connection, query: Query) -> rusqlite::Result<Vec<Row>> {
    let mut room = query.max_bytes.unwrap_or(usize::MAX);
    let (text, params, width) = query.for_sqlite();
    let mut statement = connection.prepare_cached(&text)?;
    let mut rows = Vec::new();
    let names: Arc<[String]> = statement.column_names().map(Into::into).collect();
    // To SQLite, `$2` is a name, and its place is where it first appears.
    let number = |place| {
        statement
            .parameter_name(place)
            .and_then(|name| name[1..].parse::<usize>().ok()?.checked_sub(1))
    };
    let numbers: Vec<_> = (1..=statement.parameter_count()).map(number).collect();
    for params in params
        .chunks(width.max(1))
        .chain(params.is_empty().then_some(&[][..]))
    {
        for (place, number) in (1_usize..).zip(&numbers) {
            match &number
                .and_then(|number| params.get(number))
                .ok_or(rusqlite::Error::InvalidQuery)?
                .0
            {
                Typed::Text(value) => statement.raw_bind_parameter(place, value),
                Typed::Integer(value) => statement.raw_bind_parameter(place, value),
                Typed::Boolean(value) => statement.raw_bind_parameter(place, value),
                Typed::Bytes(value) => statement.raw_bind_parameter(place, value),
            }?;
        }
        let mut found = statement.raw_query();
        while let Some(row) = found.next()? {
            let cells = (0..names.len())
                .map(|column| row.get(column))
                .collect::<Result<_, _>>()?;
            let row = Row {
                names: names.clone(),
                cells,
            };
            let left = room.checked_sub(row.size());
            rows.push(row);
            let Some(left) = left else { return Ok(rows) };
            room = left;
        }
    }
    Ok(rows)
}

impl Row {
    pub fn size(&self) -> usize {
        let size = |cell: &Cell| match cell {
            Cell::Text(text) => text.len(),
            Cell::Blob(bytes) => bytes.len(),
            _ => 0,
        };
        self.cells.iter().map(size).sum()
    }

    pub fn cell(&self, column: &str) -> Result<ValueRef<'_>> {
        let cell = self
            .names
            .iter()
            .position(|name| name == column)
            .map(|place| (&self.cells[place]).into());
        cell.ok_or_else(|| Error::internal(format_args!("there is no column `{column}`")))
    }

    pub fn get<T: FromSql>(&self, column: &str) -> Result<T> {
        T::column_result(self.cell(column)?).map_err(Error::internal)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn transactions_that_share_a_commit_stand_or_fall_alone() {
        let directory = tempfile::tempdir().unwrap();
        let open = || Sqlite::open(directory.path().join("a.db"), &[]).unwrap();
        let db = open();
        let other_process = open();
        let write = async |query| {
            db.begin()
                .await
                .and_then(|tx| tx.run(query).map(|_| tx))
                .unwrap()
        };
        write(sql!("CREATE TABLE t (n BIGINT)"))
            .await
            .commit()
            .await
            .unwrap();
        let stored = || {
            other_process
                .read(sql!("SELECT n FROM t ORDER BY n"))
                .unwrap()
        };
        let stored = || {
            stored()
                .iter()
                .map(|row| row.get("n").unwrap())
                .collect::<Vec<i64>>()
        };

        let mut first = Box::pin(write(sql!("INSERT INTO t VALUES ($1)", 1)).await.commit());
        assert!((&mut first).now_or_never().is_none());
        drop(write(sql!("INSERT INTO t VALUES ($1)", 2)).await);
        let third = write(sql!("INSERT INTO t VALUES ($1)", 3)).await;
        assert_eq!(
            (third.writer.batch.as_ref().unwrap().members, stored()),
            (1, vec![])
        );
        third.commit().await.unwrap();
        assert_eq!((first.await.is_ok(), stored()), (true, vec![1, 3]));

        // As after a full disk, which the caller has overlooked.
        assert!(
            write(sql!("ROLLBACK"))
                .await
                .commit()
                .now_or_never()
                .unwrap()
                .is_err()
        );

        // A caller who gives up half way leaves the file's lock free.
        assert!(
            write(sql!("INSERT INTO t VALUES ($1)", 4))
                .await
                .commit()
                .now_or_never()
                .is_none()
        );
        other_process.begin().await.unwrap();
    }
}
