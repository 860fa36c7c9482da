//! PostgreSQL's connections and transactions, in as few round trips as they can take.
//!
//! sqlx's pool tests each connection that it takes back, which doubles the cost of a small query. So it only makes them,
//! and one whose queries have ended well is kept here for the next.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use sqlx::{
    Connection, Executor, PgConnection, PgPool, Postgres, Row,
    postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow},
};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::db::PATIENCE;

const WRITERS: u32 = 8;
const READERS: u32 = 6;
/// A firewall may have forgotten a connection that has been quiet for longer.
const KEPT_FOR: Duration = Duration::from_secs(180);
/// How long a query whose caller has left is waited for.
const LEFT_FOR: Duration = Duration::from_secs(60);

pub type Statement = sqlx::query::Query<'static, Postgres, PgArguments>;

pub struct Pools {
    writers: Arc<Pool>,
    readers: Arc<Pool>,
}

struct Pool {
    maker: PgPool,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<(PgConnection, Instant)>>,
}

struct Lease {
    pool: Arc<Pool>,
    /// `None` once it has been given back, or closed.
    held: Option<(PgConnection, OwnedSemaphorePermit)>,
    has_begun: bool,
}

/// It begins with its first lock or change. Until then it has nothing to keep, since each read sees what is committed.
pub struct Transaction {
    pools: Arc<Pools>,
    lease: Option<Lease>,
    has_failed: bool,
}

impl Pools {
    pub fn new(options: &PgConnectOptions) -> Arc<Self> {
        let pool = |size| {
            let maker = PgPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(PATIENCE);
            let maker = maker.connect_lazy_with(options.clone());
            let turns = Semaphore::new(size as usize).into();
            Arc::new(Pool {
                maker,
                turns,
                idle: Mutex::default(),
            })
        };
        Arc::new(Self {
            writers: pool(WRITERS),
            readers: pool(READERS),
        })
    }

    pub async fn read(&self, query: Statement) -> sqlx::Result<Vec<PgRow>> {
        self.readers.run_alone(query).await
    }

    /// Keeps the rows up to the one that takes their size past `max_bytes`.
    pub async fn read_up_to(&self, query: Statement, max_bytes: usize) -> sqlx::Result<Vec<PgRow>> {
        let mut lease = self.readers.lease().await?;
        let mut bytes = 0;
        // The rest are read too, and dropped, so that the connection is ready for its next query.
        let has_room = |row: &PgRow| {
            let is_kept = bytes <= max_bytes;
            bytes += row_size(row);
            std::future::ready(is_kept)
        };
        let outcome = query
            .fetch(lease.connection()?)
            .try_filter(has_room)
            .try_collect()
            .await;
        lease.note(outcome).inspect(|_| lease.end())
    }
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<(PgConnection, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn lease(self: &Arc<Self>) -> sqlx::Result<Lease> {
        let turn = timeout(PATIENCE, self.turns.clone().acquire_owned()).await;
        let turn = turn
            .ok()
            .and_then(Result::ok)
            .ok_or(sqlx::Error::PoolTimedOut)?;
        let kept = {
            let mut idle = self.idle();
            idle.retain(|(_, since)| since.elapsed() < KEPT_FOR);
            idle.pop()
        };
        let connection = match kept {
            Some((connection, _)) => connection,
            None => Box::pin(self.maker.acquire()).await?.detach(),
        };
        Ok(Lease {
            pool: self.clone(),
            held: Some((connection, turn)),
            has_begun: false,
        })
    }

    /// One statement is a transaction by itself.
    async fn run_alone(self: &Arc<Self>, query: Statement) -> sqlx::Result<Vec<PgRow>> {
        let mut lease = self.lease().await?;
        let outcome = query.fetch_all(lease.connection()?).await;
        lease.note(outcome).inspect(|_| lease.end())
    }

    fn keep(&self, (connection, _turn): (PgConnection, OwnedSemaphorePermit)) {
        self.idle().push((connection, Instant::now()));
    }
}

pub fn row_size(row: &PgRow) -> usize {
    (0..row.len())
        .filter_map(|place| Some(row.try_get_raw(place).ok()?.as_bytes().ok()?.len()))
        .sum()
}

fn failed() -> sqlx::Error {
    sqlx::Error::Protocol("the transaction has failed".into())
}

/// The server has gone or become a standby, or a newer replica has changed a table that they have statements for.
fn spoils_connections(error: &sqlx::Error) -> bool {
    let state = error.as_database_error().and_then(|error| error.code());
    state.is_none_or(|state| {
        ["08", "57P", "25", "0A000"]
            .iter()
            .any(|kind| state.starts_with(kind))
    })
}

impl Lease {
    fn connection(&mut self) -> sqlx::Result<&mut PgConnection> {
        self.held
            .as_mut()
            .map(|(connection, _)| connection)
            .ok_or_else(failed)
    }

    fn note<T>(&mut self, outcome: sqlx::Result<T>) -> sqlx::Result<T> {
        if outcome.as_ref().is_err_and(spoils_connections) {
            self.held = None;
            self.pool.idle().clear();
        }
        outcome
    }

    async fn command(&mut self, text: &'static str) -> sqlx::Result<()> {
        let outcome = self.connection()?.execute(text).await;
        self.note(outcome).map(drop)
    }

    fn end(mut self) {
        self.held
            .take()
            .into_iter()
            .for_each(|held| self.pool.keep(held));
    }
}

/// The server goes on with a query whose caller has left. So its turn stays taken, or such queries could use up the server's
/// connections.
impl Drop for Lease {
    fn drop(&mut self) {
        let Some((mut held, runtime)) = self.held.take().zip(Handle::try_current().ok()) else {
            return;
        };
        let pool = self.pool.clone();
        let has_begun = self.has_begun;
        runtime.spawn(async move {
            let ended = async {
                if has_begun {
                    held.0.execute("ROLLBACK").await.map(drop)
                } else {
                    held.0.ping().await
                }
            };
            if matches!(timeout(LEFT_FOR, ended).await, Ok(Ok(()))) {
                pool.keep(held);
            }
        });
    }
}

impl Transaction {
    pub fn new(pools: Arc<Pools>) -> Self {
        Self {
            pools,
            lease: None,
            has_failed: false,
        }
    }

    /// It counts as failed until its query has ended well, so that one which was dropped half way is never committed.
    async fn begun(&mut self) -> sqlx::Result<&mut Lease> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(failed());
        }
        let lease = match self.lease.take() {
            Some(lease) => lease,
            None => {
                let mut lease = self.pools.writers.lease().await?;
                lease.has_begun = true;
                lease.command("BEGIN").await.map(|()| lease)?
            }
        };
        Ok(self.lease.insert(lease))
    }

    pub async fn execute(&mut self, query: Statement) -> sqlx::Result<u64> {
        let lease = self.begun().await?;
        let outcome = query.execute(lease.connection()?).await;
        lease
            .note(outcome)
            .inspect(|_| self.has_failed = false)
            .map(|done| done.rows_affected())
    }

    pub async fn all(&mut self, query: Statement, only_reads: bool) -> sqlx::Result<Vec<PgRow>> {
        if only_reads && self.lease.is_none() {
            return self.pools.read(query).await;
        }
        let lease = self.begun().await?;
        let outcome = query.fetch_all(lease.connection()?).await;
        lease.note(outcome).inspect(|_| self.has_failed = false)
    }

    pub async fn commit(mut self, last: Option<Statement>) -> sqlx::Result<()> {
        match last {
            _ if self.has_failed => return Err(failed()),
            Some(only) if self.lease.is_none() => {
                return self.pools.writers.run_alone(only).await.map(drop);
            }
            Some(last) => drop(self.execute(last).await?),
            None => {}
        }
        let Some(mut lease) = self.lease else {
            return Ok(());
        };
        lease.command("COMMIT").await.map(|()| lease.end())
    }
}
