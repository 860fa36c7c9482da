//! Opens a service's database and brings its tables up to date.

use std::{fs::File, path::PathBuf, time::Duration};

use paddock_api::{Result, Room};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgPool, SqlSafeStr, SqlitePool,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use crate::{Conn, error::public, query::Handle};

/// Numbered from 1. A service's own are numbered from [`FIRST_OWN_VERSION`], so both lists can grow.
const SHARED_MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_records.sql")];
const FIRST_OWN_VERSION: i64 = 1001;

const SQLITE_READERS: u32 = 4;
const POSTGRES_CONNECTIONS: u32 = 10;
/// How long a query waits for a connection, or for another process's write.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub enum Location {
    /// A directory, with one file for each service.
    Sqlite(PathBuf),
    /// A connection URL. Each service has a schema of its own.
    Postgres(SecretString),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("a newer version of Paddock wrote this database: upgrade Paddock")]
    Newer,
    #[error("{0}")]
    Lock(std::io::Error),
    #[error("{}", .0.as_database_error().map_or(.0.to_string(), |cause| cause.message().to_owned()))]
    Database(sqlx::Error),
    #[error("cannot connect to PostgreSQL at {place}: {cause}")]
    Connect { place: String, cause: Box<Self> },
    #[error("{0}")]
    Migration(MigrateError),
}

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl From<MigrateError> for OpenError {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(_) => Self::Newer,
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => Self::Database(cause),
            other => Self::Migration(other),
        }
    }
}

#[derive(Clone)]
pub struct Db(Engine);

#[derive(Clone)]
enum Engine {
    /// Several writer connections would only queue on the file's lock, and less fairly than on a pool.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
    },
    Postgres(PgPool),
}

impl Db {
    /// Any number of processes may do this at once.
    pub async fn open(
        location: &Location,
        room: Room,
        migrations: &[&'static str],
    ) -> Result<Self, OpenError> {
        let numbered = (1..).zip(SHARED_MIGRATIONS).chain((FIRST_OWN_VERSION..).zip(migrations));
        let migration = |(version, sql): (i64, &&'static str)| {
            Migration::new(version, "".into(), MigrationType::Simple, sql.into_sql_str(), false)
        };
        let migrator = Migrator::with_migrations(numbered.map(migration).collect());
        match location {
            Location::Sqlite(dir) => Self::sqlite(dir.join(format!("{room}.db")), migrator).await,
            Location::Postgres(url) => Self::postgres(url, room, migrator).await,
        }
    }

    async fn sqlite(path: PathBuf, migrator: Migrator) -> Result<Self, OpenError> {
        // SQLite's own locks cover neither the switch to WAL nor the gap between two migrations.
        let lock = File::create(path.with_extension("lock")).map_err(OpenError::Lock)?;
        let lock = tokio::task::spawn_blocking(|| lock.lock().map(|()| lock));
        let _lock = lock.await.map_err(std::io::Error::other).flatten().map_err(OpenError::Lock)?;

        let options =
            SqliteConnectOptions::new().filename(path).busy_timeout(PATIENCE).disable_statement_logging();
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .acquire_timeout(PATIENCE)
                .test_before_acquire(false)
        };
        let writing = options
            .clone()
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let writer = pool(1).connect_with(writing).await?;
        migrator.run(&writer).await?;
        let readers = pool(SQLITE_READERS).connect_lazy_with(options.pragma("query_only", "true"));
        Ok(Self(Engine::Sqlite { writer, readers }))
    }

    async fn postgres(url: &SecretString, room: Room, migrator: Migrator) -> Result<Self, OpenError> {
        let options: PgConnectOptions = url.expose_secret().parse()?;
        let options = options.options([("search_path", room.to_string())]).disable_statement_logging();

        let place = format!("{}:{}", options.get_host(), options.get_port());
        let mut setup = options
            .connect()
            .await
            .map_err(|cause| OpenError::Connect { place, cause: Box::new(cause.into()) })?;
        let mut tx = setup.begin().await?;
        sqlx::query("SELECT pg_advisory_xact_lock(hashtext('paddock.schemas'))").execute(&mut *tx).await?;
        // A role that was given its schema need not have the right to create one.
        let (current,): (Option<String>,) =
            sqlx::query_as("SELECT current_schema()::text").fetch_one(&mut *tx).await?;
        if current.is_none() {
            sqlx::query(AssertSqlSafe(format!("CREATE SCHEMA {room}"))).execute(&mut *tx).await?;
        }
        tx.commit().await?;
        setup.close().await?;

        let pool = PgPoolOptions::new().max_connections(POSTGRES_CONNECTIONS).acquire_timeout(PATIENCE);
        let pool = pool.test_before_acquire(false).connect_with(options).await?;
        migrator.run(&pool).await?;
        Ok(Self(Engine::Postgres(pool)))
    }

    /// For reads. Each sees every write that committed before it began.
    pub fn reader(&self) -> Conn {
        Conn(match &self.0 {
            Engine::Sqlite { readers, .. } => Handle::SqlitePool(readers.clone()),
            Engine::Postgres(pool) => Handle::PostgresPool(pool.clone()),
        })
    }

    /// For several reads in a row. A pool tests each connection that it takes back, which this pays for once.
    pub async fn hold_reader(&self) -> Result<Conn> {
        let held = match &self.0 {
            Engine::Sqlite { readers, .. } => readers.acquire().await.map(Handle::Sqlite),
            Engine::Postgres(pool) => pool.acquire().await.map(Handle::Postgres),
        };
        held.map(Conn).map_err(public)
    }

    pub async fn begin(&self) -> Result<Conn> {
        let engine = self.0.clone();
        // A `BEGIN` that is dropped half way can leave its connection in a transaction, so it runs to its end.
        let begun = tokio::spawn(async move {
            match engine {
                Engine::Sqlite { writer, .. } => {
                    writer.begin_with("BEGIN IMMEDIATE").await.map(Handle::SqliteTx)
                }
                Engine::Postgres(pool) => pool.begin().await.map(Handle::PostgresTx),
            }
        });
        begun.await.map_err(paddock_api::Error::internal)?.map(Conn).map_err(public)
    }
}
