//! A PostgreSQL transaction that sends `BEGIN` only when it needs one.
//!
//! sqlx's transaction begins at once. This one begins at its first lock or write. Before that it
//! has nothing to keep, because at "read committed" each read sees the latest commits anyway. If
//! all its writes are deferred, they go as one statement with no `BEGIN` or `COMMIT`, which takes
//! one round trip in place of three. `tests/run storage` times the two side by side.

use std::sync::Arc;

use sqlx::postgres::PgRow;

use super::{
    Pools, Query,
    pool::{PooledConnection, transaction_failed},
};
use crate::statement::Access;

pub struct Transaction {
    pools: Arc<Pools>,
    /// `None` until it has begun.
    pooled: Option<PooledConnection>,
    /// Set while a query runs, and cleared when that succeeds. So a transaction whose query failed,
    /// or was dropped half way, is never committed.
    is_broken: bool,
}

impl Transaction {
    pub fn new(pools: Arc<Pools>) -> Self {
        Self {
            pools,
            pooled: None,
            is_broken: false,
        }
    }

    /// Returns the number of rows that the query changed.
    pub async fn execute(&mut self, query: Query) -> sqlx::Result<u64> {
        let pooled = self.start_query().await?;
        let result = query.execute(pooled.connection()?).await;
        let done = pooled.check(result)?;
        self.is_broken = false;
        Ok(done.rows_affected())
    }

    pub async fn fetch(&mut self, query: Query, access: Access) -> sqlx::Result<Vec<PgRow>> {
        if access == Access::Read && self.pooled.is_none() {
            return self.pools.read(query, None).await;
        }
        let pooled = self.start_query().await?;
        let result = query.fetch_all(pooled.connection()?).await;
        let rows = pooled.check(result)?;
        self.is_broken = false;
        Ok(rows)
    }

    /// Runs `last_writes`, if there are any, and commits.
    pub async fn commit(mut self, last_writes: Option<Query>) -> sqlx::Result<()> {
        if self.is_broken {
            return Err(transaction_failed());
        }
        if let Some(query) = last_writes {
            if self.pooled.is_none() {
                self.pools.writers.run_alone(query).await?;
                return Ok(());
            }
            self.execute(query).await?;
        }
        if let Some(mut pooled) = self.pooled {
            pooled.command("COMMIT").await?;
            pooled.release();
        }
        Ok(())
    }

    /// Begins the transaction if it has not begun, and counts it as broken until the query is done.
    async fn start_query(&mut self) -> sqlx::Result<&mut PooledConnection> {
        if self.is_broken {
            return Err(transaction_failed());
        }
        self.is_broken = true;
        let pooled = match self.pooled.take() {
            Some(pooled) => pooled,
            None => {
                let mut pooled = self.pools.writers.acquire().await?;
                pooled.in_transaction = true;
                pooled.command("BEGIN").await?;
                pooled
            }
        };
        Ok(self.pooled.insert(pooled))
    }
}
