//! PostgreSQL connections for reads.
//!
//! A pool tests each connection that it takes back, which doubles the cost of a small read. So one whose query has
//! ended well is kept here for the next, and only the rest go back.

use std::sync::{Mutex, MutexGuard, PoisonError};

use sqlx::{
    PgPool, Postgres,
    pool::PoolConnection,
    postgres::{PgArguments, PgRow},
    query::Query,
};
use tokio::{sync::Semaphore, time::timeout};

use crate::db::PATIENCE;

pub struct Readers {
    pool: PgPool,
    /// As many as the pool has, so that nobody waits there for a connection that is kept here.
    turns: Semaphore,
    idle: Mutex<Vec<PoolConnection<Postgres>>>,
}

impl Readers {
    pub fn new(pool: PgPool) -> Self {
        Self {
            turns: Semaphore::new(pool.options().get_max_connections() as usize),
            pool,
            idle: Mutex::default(),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<PoolConnection<Postgres>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn read(&self, query: Query<'_, Postgres, PgArguments>) -> sqlx::Result<Vec<PgRow>> {
        let _turn = timeout(PATIENCE, self.turns.acquire()).await.map_err(|_| sqlx::Error::PoolTimedOut)?;
        let kept = self.idle().pop();
        let mut connection = match kept {
            Some(connection) => connection,
            None => self.pool.acquire().await?,
        };
        let rows = query.fetch_all(&mut *connection).await;
        match rows {
            Ok(_) => self.idle().push(connection),
            // The server may have restarted, so the others are tested too.
            Err(_) => self.idle().clear(),
        }
        rows
    }
}
