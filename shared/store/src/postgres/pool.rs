//! Keeps PostgreSQL connections between queries.
//!
//! sqlx's pool opens the connections, with its retries and its timeout, but does not keep them. It
//! pings each connection that it takes back, and has no setting to stop that, so a small query
//! costs two round trips. Here a connection whose last query succeeded is reused with no ping.
//! `tests/run storage` times the two side by side.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use sqlx::{
    Connection, Executor, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions, PgRow},
};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{Query, row_size};
use crate::db::DATABASE_TIMEOUT;

const WRITER_CONNECTIONS: u32 = 8;
const READER_CONNECTIONS: u32 = 6;
/// A firewall may have forgotten a connection that has been idle for longer.
const MAX_IDLE: Duration = Duration::from_secs(180);
/// How long to wait for a query whose caller has left, before its connection is closed.
const ABANDONED_QUERY_TIMEOUT: Duration = Duration::from_secs(60);

/// A service's connections. Reads have their own, so that they never wait behind row locks.
pub struct Pools {
    pub(super) writers: Arc<Pool>,
    readers: Arc<Pool>,
}

pub(super) struct Pool {
    connector: PgPool,
    /// One permit for each connection that may be in use.
    slots: Arc<Semaphore>,
    idle: Mutex<Vec<IdleConnection>>,
}

struct IdleConnection {
    connection: PgConnection,
    since: Instant,
}

struct InUse {
    connection: PgConnection,
    _slot: OwnedSemaphorePermit,
}

/// A connection that has been taken from its pool.
pub(super) struct PooledConnection {
    pool: Arc<Pool>,
    /// `None` once it has been released or closed.
    in_use: Option<InUse>,
    pub in_transaction: bool,
}

impl Pools {
    pub fn new(options: PgConnectOptions) -> Self {
        // The server itself then refuses a write in a statement that was declared as a read.
        let read_only = options
            .clone()
            .options([("default_transaction_read_only", "on")]);
        Self {
            writers: Pool::new(options, WRITER_CONNECTIONS),
            readers: Pool::new(read_only, READER_CONNECTIONS),
        }
    }

    /// Runs a read by itself. It keeps the rows up to the one that takes their size past
    /// `max_bytes`.
    pub async fn read(&self, query: Query, max_bytes: Option<usize>) -> sqlx::Result<Vec<PgRow>> {
        let Some(max_bytes) = max_bytes else {
            return self.readers.run_alone(query).await;
        };
        let mut pooled = self.readers.acquire().await?;
        let mut bytes = 0;
        // The other rows are read and dropped, so that the connection is ready for its next query.
        let rows = query.fetch(pooled.connection()?).try_filter(|row| {
            let is_kept = bytes <= max_bytes;
            bytes += row_size(row);
            std::future::ready(is_kept)
        });
        let result = rows.try_collect().await;
        let rows = pooled.check(result)?;
        pooled.release();
        Ok(rows)
    }

    /// Opens a connection like a writer's, which no pool counts or takes back.
    pub async fn detached_connection(&self) -> sqlx::Result<PgConnection> {
        self.writers.connect().await
    }
}

impl Pool {
    fn new(options: PgConnectOptions, size: u32) -> Arc<Self> {
        let connector = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(DATABASE_TIMEOUT)
            .connect_lazy_with(options);
        Arc::new(Self {
            connector,
            slots: Arc::new(Semaphore::new(size as usize)),
            idle: Mutex::default(),
        })
    }

    pub async fn acquire(self: &Arc<Self>) -> sqlx::Result<PooledConnection> {
        let slot = timeout(DATABASE_TIMEOUT, self.slots.clone().acquire_owned()).await;
        let Ok(Ok(slot)) = slot else {
            return Err(sqlx::Error::PoolTimedOut);
        };
        let connection = match self.take_idle() {
            Some(connection) => connection,
            None => Box::pin(self.connect()).await?,
        };
        Ok(PooledConnection {
            pool: self.clone(),
            in_use: Some(InUse {
                connection,
                _slot: slot,
            }),
            in_transaction: false,
        })
    }

    /// Runs one statement, which is a transaction by itself.
    pub async fn run_alone(self: &Arc<Self>, query: Query) -> sqlx::Result<Vec<PgRow>> {
        let mut pooled = self.acquire().await?;
        let result = query.fetch_all(pooled.connection()?).await;
        let rows = pooled.check(result)?;
        pooled.release();
        Ok(rows)
    }

    async fn connect(&self) -> sqlx::Result<PgConnection> {
        Ok(self.connector.acquire().await?.detach())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<IdleConnection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_idle(&self) -> Option<PgConnection> {
        let mut idle = self.idle();
        idle.retain(|idle| idle.since.elapsed() < MAX_IDLE);
        idle.pop().map(|idle| idle.connection)
    }

    fn put_back(&self, in_use: InUse) {
        self.idle().push(IdleConnection {
            connection: in_use.connection,
            since: Instant::now(),
        });
    }
}

pub(super) fn transaction_failed() -> sqlx::Error {
    sqlx::Error::Protocol("the transaction has failed".into())
}

/// Whether the pool's other connections are likely to fail in the same way.
fn affects_all_connections(error: &sqlx::Error) -> bool {
    const SQL_STATES: [&str; 4] = [
        "08",    // The connection is lost.
        "57P",   // The server is shutting down.
        "25",    // The server has become a standby.
        "0A000", // A newer replica has changed a table for which statements are prepared.
    ];
    match error.as_database_error().and_then(|error| error.code()) {
        Some(state) => SQL_STATES.iter().any(|prefix| state.starts_with(prefix)),
        None => true,
    }
}

impl PooledConnection {
    pub fn connection(&mut self) -> sqlx::Result<&mut PgConnection> {
        match &mut self.in_use {
            Some(in_use) => Ok(&mut in_use.connection),
            None => Err(transaction_failed()),
        }
    }

    /// Passes on a query's result, after closing the connections that its error has made useless.
    pub fn check<T>(&mut self, result: sqlx::Result<T>) -> sqlx::Result<T> {
        if result.as_ref().is_err_and(affects_all_connections) {
            self.in_use = None;
            self.pool.idle().clear();
        }
        result
    }

    /// Sends a command such as `BEGIN`.
    pub async fn command(&mut self, sql: &'static str) -> sqlx::Result<()> {
        let result = self.connection()?.execute(sql).await;
        self.check(result)?;
        Ok(())
    }

    /// Returns the connection to its pool at once. No query or transaction may be open on it.
    pub fn release(mut self) {
        if let Some(in_use) = self.in_use.take() {
            self.pool.put_back(in_use);
        }
    }
}

/// The server goes on with a query whose caller has left. Its slot stays taken until it ends, or
/// such queries could use up the server's connections.
impl Drop for PooledConnection {
    fn drop(&mut self) {
        let Some(mut in_use) = self.in_use.take() else {
            return;
        };
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        let pool = self.pool.clone();
        let in_transaction = self.in_transaction;
        runtime.spawn(async move {
            let reset = reset(&mut in_use.connection, in_transaction);
            if let Ok(Ok(())) = timeout(ABANDONED_QUERY_TIMEOUT, reset).await {
                pool.put_back(in_use);
            }
        });
    }
}

/// Waits for whatever is running on the connection, and ends its transaction.
async fn reset(connection: &mut PgConnection, in_transaction: bool) -> sqlx::Result<()> {
    if in_transaction {
        connection.execute("ROLLBACK").await?;
        Ok(())
    } else {
        connection.ping().await
    }
}
