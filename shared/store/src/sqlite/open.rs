//! Opens connections to a database file, and brings its tables up to date.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, TransactionBehavior, config::DbConfig};
use sqlx::migrate::{MigrateError, Migration};

use super::{LOCK_RETRY_PAUSE, stopped, suspend::SuspendGuard};
use crate::{OpenError, db::DATABASE_TIMEOUT};

const CACHED_STATEMENTS: usize = 256;

const WRITER_SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -6000;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 20000000";

/// A reader's page cache is small, because every commit empties it.
const READER_SETTINGS: &str = "
    PRAGMA query_only = ON;
    PRAGMA cache_size = -512";

/// The same table as sqlx's migrator keeps on PostgreSQL.
const CREATE_MIGRATIONS_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS _sqlx_migrations (
        version BIGINT PRIMARY KEY,
        description TEXT NOT NULL,
        installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
        success BOOLEAN NOT NULL,
        checksum BLOB NOT NULL,
        execution_time BIGINT NOT NULL
    )";

const RECORD_MIGRATION: &str = "
    INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
    VALUES (?, '', TRUE, ?, 0)";

/// Opens the one connection that writes, and applies the migrations that the file lacks.
pub fn writer(path: &Path, migrations: &[Migration]) -> Result<Connection, OpenError> {
    let _lock = OpeningLock::acquire(path).map_err(OpenError::Lock)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
    let mut connection = connect(path, flags)?;
    let made_shrinkable = make_shrinkable(&connection);
    connection.execute_batch(WRITER_SETTINGS)?;
    migrate(&mut connection, migrations)?;
    if let Err(error) = made_shrinkable {
        tracing::warn!(%error, "the database file cannot shrink until a later start rewrites it");
    }
    // From here on, a wait for the lock must not hold up a thread.
    connection.busy_timeout(Duration::ZERO)?;
    Ok(connection)
}

pub fn reader(path: &Path) -> rusqlite::Result<Connection> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch(READER_SETTINGS)?;
    Ok(connection)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(|tries: i32| {
        let tries = tries.unsigned_abs();
        pause_for_lock(tries);
        LOCK_RETRY_PAUSE * tries < DATABASE_TIMEOUT
    }))?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Without this, a statement whose plan could depend on a value is compiled for each value.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // Without this, SQLite reads a quoted name that matches no column as a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    Ok(connection)
}

/// Blocks between two tries for a lock.
fn pause_for_lock(tries: u32) {
    if stopped::is_due(tries) {
        stopped::release_locks();
    }
    std::thread::sleep(LOCK_RETRY_PAUSE);
}

/// Lets one process at a time open and migrate a file. SQLite's own locks cover neither the switch
/// to WAL nor the gap between two migrations.
struct OpeningLock {
    // Fields drop in order, so the lock is free before the process can be suspended.
    _file: File,
    _suspend_guard: Option<SuspendGuard>,
}

impl OpeningLock {
    /// Waits for as long as another process takes to migrate.
    fn acquire(database: &Path) -> std::io::Result<Self> {
        let file = File::create(database.with_extension("lock"))?;
        let mut tries = 0;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => pause_for_lock(tries),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            tries += 1;
        }
        Ok(Self {
            _file: file,
            _suspend_guard: SuspendGuard::acquire(),
        })
    }
}

/// Has SQLite keep the map of pages that it needs to shrink the file. A file that lacks the map is
/// rewritten, once.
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
    connection.execute_batch(CREATE_MIGRATIONS_TABLE)?;
    let applied = applied_versions(connection, migrations)?;
    let missing: Vec<&Migration> = migrations
        .iter()
        .filter(|migration| !applied.contains(&migration.version))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in missing {
        transaction.execute_batch(migration.sql.as_str())?;
        transaction.execute(RECORD_MIGRATION, (migration.version, &*migration.checksum))?;
    }
    Ok(transaction.commit()?)
}

/// The versions that the file has. It is an error if one is unknown, or was edited since.
fn applied_versions(connection: &Connection, known: &[Migration]) -> Result<Vec<i64>, OpenError> {
    let mut statement = connection.prepare("SELECT version, checksum FROM _sqlx_migrations")?;
    let mut rows = statement.query([])?;
    let mut versions = Vec::new();
    while let Some(row) = rows.next()? {
        let version: i64 = row.get("version")?;
        let checksum: Vec<u8> = row.get("checksum")?;
        let migration = known.iter().find(|migration| migration.version == version);
        if *migration.ok_or(OpenError::Newer)?.checksum != *checksum {
            return Err(MigrateError::VersionMismatch(version).into());
        }
        versions.push(version);
    }
    Ok(versions)
}
