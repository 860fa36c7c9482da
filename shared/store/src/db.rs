//! Opens a service's database, and hands out readers and transactions.

use std::{path::PathBuf, sync::Arc, time::Duration};

use paddock_api::{Result, ServiceName};
use secrecy::SecretString;
use sqlx::{
    SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use crate::{Conn, Transaction, conn::Backend, postgres, sqlite::Sqlite};

/// The tables that every service has. These are numbered from 1, and a service's own from
/// [`FIRST_SERVICE_VERSION`], so that both lists can grow.
const SHARED_MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_records.sql"),
    include_str!("../migrations/0002_packs.sql"),
    include_str!("../migrations/0003_quotas.sql"),
];
const FIRST_SERVICE_VERSION: i64 = 1001;

/// How long a query waits for a connection, or for another process's write.
pub(crate) const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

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
    #[error("{}", server_message(.0))]
    Database(sqlx::Error),
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("cannot connect to PostgreSQL at {address}: {cause}")]
    Connect { address: String, cause: Box<Self> },
    #[error("{0}")]
    Migration(MigrateError),
}

/// PostgreSQL's own words, if the error came from the server.
fn server_message(error: &sqlx::Error) -> String {
    match error.as_database_error() {
        Some(cause) => cause.message().to_owned(),
        None => error.to_string(),
    }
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
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => {
                Self::Database(cause)
            }
            other => Self::Migration(other),
        }
    }
}

/// One service's database. The service's guard keeps it, and lets only a permit begin a write.
#[derive(Clone)]
pub struct Db(pub(crate) Engine);

#[derive(Clone)]
pub(crate) enum Engine {
    Sqlite(Arc<Sqlite>),
    Postgres(Arc<postgres::Pools>),
}

/// A handle on a database that can only read.
#[derive(Clone)]
pub struct ReadPool(Db);

impl ReadPool {
    pub fn reader(&self) -> Conn {
        self.0.reader()
    }
}

impl Db {
    /// Opens the database and applies its migrations. Any number of processes may do this at once.
    pub async fn open(
        location: &Location,
        service: ServiceName,
        migrations: &[&'static str],
    ) -> Result<Self, OpenError> {
        let migrations = number_migrations(migrations);
        let engine = match location {
            Location::Sqlite(directory) => {
                let path = directory.join(format!("{service}.db"));
                let opening = tokio::task::spawn_blocking(move || Sqlite::open(path, &migrations));
                let opened = opening.await.map_err(|error| OpenError::Lock(error.into()));
                Engine::Sqlite(Arc::new(opened??))
            }
            Location::Postgres(url) => {
                let migrator = Migrator::with_migrations(migrations);
                Engine::Postgres(Arc::new(postgres::open(url, service, migrator).await?))
            }
        };
        Ok(Self(engine))
    }

    /// Returns a reader. Each of its queries sees every write that committed before it began.
    pub fn reader(&self) -> Conn {
        Conn::new(match &self.0 {
            Engine::Sqlite(sqlite) => Backend::SqliteReader(sqlite.clone()),
            Engine::Postgres(pools) => Backend::PostgresReader(pools.clone()),
        })
    }

    pub fn read_pool(&self) -> ReadPool {
        ReadPool(self.clone())
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction::new(match &self.0 {
            Engine::Sqlite(sqlite) => Backend::SqliteTransaction(sqlite.begin().await?),
            Engine::Postgres(pools) => {
                let transaction = postgres::Transaction::new(pools.clone());
                Backend::PostgresTransaction(Box::new(transaction))
            }
        }))
    }

    /// Starts a task that does nothing but make long transactions. SQLite has a thread for those.
    pub fn spawn_writer(&self, task: impl Future<Output = ()> + Send + 'static) {
        match &self.0 {
            Engine::Sqlite(sqlite) => sqlite.spawn_writer(task),
            Engine::Postgres(_) => drop(tokio::spawn(task)),
        }
    }

    /// Gives back some of the space that deleted rows have freed. Returns whether there is more.
    pub(crate) async fn shrink(&self) -> Result<bool> {
        match &self.0 {
            Engine::Sqlite(sqlite) => sqlite.shrink().await,
            // Autovacuum does it.
            Engine::Postgres(_) => Ok(false),
        }
    }
}

fn number_migrations(of_service: &[&'static str]) -> Vec<Migration> {
    let shared = (1..).zip(SHARED_MIGRATIONS);
    let own = (FIRST_SERVICE_VERSION..).zip(of_service);
    shared
        .chain(own)
        .map(|(version, sql)| {
            let sql = sql.into_sql_str();
            Migration::new(version, "".into(), MigrationType::Simple, sql, false)
        })
        .collect()
}
