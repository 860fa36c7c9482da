//! Opens a service's database and brings its tables up to date.

use std::{path::PathBuf, sync::Arc, time::Duration};

use paddock_api::{Result, ServiceName};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::PgConnectOptions,
};

use crate::{
    Conn,
    conn::Handle,
    postgres::{Pools, Transaction},
    sqlite::Sqlite,
};

/// Numbered from 1. A service's own are numbered from [`FIRST_OWN_VERSION`], so both lists can grow.
const SHARED_MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_records.sql"),
    include_str!("../migrations/0002_packs.sql"),
    include_str!("../migrations/0003_quotas.sql"),
];
const FIRST_OWN_VERSION: i64 = 1001;

pub(crate) const LOCK_SCHEMAS: &str = "SELECT pg_advisory_xact_lock(hashtext('paddock.schemas'))";
/// How long a query waits for a connection, or for another process's write.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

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
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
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
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => {
                Self::Database(cause)
            }
            other => Self::Migration(other),
        }
    }
}

pub(crate) async fn connect(options: &PgConnectOptions) -> Result<sqlx::PgConnection, OpenError> {
    let place = format!("{}:{}", options.get_host(), options.get_port());
    let options = options.clone().disable_statement_logging();
    let connected = tokio::time::timeout(PATIENCE, options.connect()).await;
    let connected =
        connected.unwrap_or_else(|_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into())));
    connected.map_err(|cause| OpenError::Connect {
        place,
        cause: Box::new(cause.into()),
    })
}

#[derive(Clone)]
pub struct Db(Engine);

#[derive(Clone)]
enum Engine {
    Sqlite(Arc<Sqlite>),
    Postgres(Arc<Pools>),
}

impl Db {
    /// Any number of processes may do this at once.
    pub async fn open(
        location: &Location,
        room: ServiceName,
        migrations: &[&'static str],
    ) -> Result<Self, OpenError> {
        let numbered = (1..)
            .zip(SHARED_MIGRATIONS)
            .chain((FIRST_OWN_VERSION..).zip(migrations));
        let migration = |(version, sql): (i64, &&'static str)| {
            Migration::new(
                version,
                "".into(),
                MigrationType::Simple,
                sql.into_sql_str(),
                false,
            )
        };
        let migrations: Vec<_> = numbered.map(migration).collect();
        match location {
            Location::Sqlite(dir) => {
                let path = dir.join(format!("{room}.db"));
                let opened =
                    tokio::task::spawn_blocking(move || Sqlite::open(path, &migrations)).await;
                Ok(Self(Engine::Sqlite(
                    opened
                        .map_err(|error| OpenError::Lock(error.into()))??
                        .into(),
                )))
            }
            Location::Postgres(url) => {
                Self::postgres(url, room, Migrator::with_migrations(migrations)).await
            }
        }
    }

    async fn postgres(
        url: &SecretString,
        room: ServiceName,
        migrator: Migrator,
    ) -> Result<Self, OpenError> {
        let options: PgConnectOptions = url.expose_secret().parse()?;
        let session = [
            ("search_path", &*room.to_string()),
            // Or a replica whose node has lost power would keep its locks until TCP gave up, hours later.
            ("idle_in_transaction_session_timeout", "30s"),
            // Each statement has an index made for it. So it is planned once, and not for the size that its table has then.
            ("plan_cache_mode", "force_generic_plan"),
            ("enable_seqscan", "off"),
            ("enable_hashjoin", "off"),
            ("enable_mergejoin", "off"),
            ("random_page_cost", "1.1"),
            ("jit", "off"),
            ("default_transaction_isolation", "read committed"),
        ];
        let options = options.options(session).disable_statement_logging();

        let mut setup = connect(&options).await?;
        let mut tx = setup.begin().await?;
        sqlx::query(LOCK_SCHEMAS).execute(&mut *tx).await?;
        // A role that was given its schema need not have the right to create one.
        let (current,): (Option<String>,) = sqlx::query_as("SELECT current_schema()::text")
            .fetch_one(&mut *tx)
            .await?;
        if current.is_none() {
            sqlx::query(AssertSqlSafe(format!("CREATE SCHEMA {room}")))
                .execute(&mut *tx)
                .await?;
        }
        tx.commit().await?;
        migrator.run(&mut setup).await?;
        setup.close().await?;
        Ok(Self(Engine::Postgres(Pools::new(&options))))
    }

    /// For reads. Each sees every write that committed before it began.
    pub fn reader(&self) -> Conn {
        Conn::new(match &self.0 {
            Engine::Sqlite(sqlite) => Handle::Sqlite(sqlite.clone()),
            Engine::Postgres(pools) => Handle::Postgres(pools.clone()),
        })
    }

    /// Starts a task that does nothing but make long transactions.
    pub fn spawn_writer(&self, task: impl Future<Output = ()> + Send + 'static) {
        let scribe = if let Engine::Sqlite(sqlite) = &self.0 {
            sqlite.scribe()
        } else {
            None
        };
        match scribe {
            Some(scribe) => scribe.runtime.spawn(task),
            None => tokio::spawn(task),
        };
    }

    /// Gives some of the space that deleted rows have freed back to the file system. Returns whether there is more to give.
    /// PostgreSQL's autovacuum does this by itself.
    pub(crate) async fn shrink(&self) -> Result<bool> {
        match &self.0 {
            Engine::Sqlite(sqlite) => sqlite.shrink().await,
            Engine::Postgres(_) => Ok(false),
        }
    }

    pub async fn begin(&self) -> Result<Conn> {
        Ok(Conn::new(match &self.0 {
            Engine::Sqlite(sqlite) => Handle::SqliteTx(sqlite.begin().await?),
            Engine::Postgres(pools) => {
                Handle::PostgresTx(Box::new(Transaction::new(pools.clone())))
            }
        }))
    }
}
