//! Runs queries on either engine.

use std::sync::Arc;

use paddock_api::{Error, Result};
use paddock_trust::Reason;

use crate::{Query, Row, error::public, postgres, sqlite};

/// Where queries run: a pool for reads, or a transaction, which rolls back unless it is committed.
///
/// A pool takes a connection for one query only. Whoever holds a connection or a transaction must neither use a pool nor call
/// another service, or a full pool would wait on itself.
pub struct Conn {
    handle: Handle,
    deferred: Vec<Query>,
    stored_bytes: u64,
    work_left: Option<Work>,
}

/// An amount of work for the database.
#[derive(Clone, Copy)]
pub struct Work {
    pub statements: usize,
    /// That are read.
    pub rows: usize,
}

pub(crate) enum Handle {
    Sqlite(Arc<sqlite::Sqlite>),
    SqliteTx(sqlite::Transaction),
    Postgres(Arc<postgres::Pools>),
    PostgresTx(Box<postgres::Transaction>),
}

fn outside() -> Error {
    Error::internal("a write outside a transaction")
}

/// A deferred write fails in another's query, who must not take that for a refusal of their own and go on.
fn nobodys_fault(error: Error) -> Error {
    if error.reason == Reason::AlreadyExists {
        Error::internal("a deferred write met a row that exists")
    } else {
        error
    }
}

impl Conn {
    pub(crate) fn new(handle: Handle) -> Self {
        Self {
            handle,
            deferred: Vec::new(),
            stored_bytes: 0,
            work_left: None,
        }
    }

    /// An estimate of the space that its writes so far take up.
    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    /// Has every query fail once `limit` is used up. It is for a transaction that others wait for.
    pub fn limit_work(&mut self, limit: Work) {
        self.work_left = Some(limit);
    }

    fn spend(&mut self, work: Work) -> Result<()> {
        let Some(left) = &mut self.work_left else {
            return Ok(());
        };
        if work.statements > left.statements || work.rows > left.rows {
            let error = Error::new(
                Reason::LimitExceeded,
                "this call needs more work than one transaction may do",
            );
            return Err(
                error.next("make fewer changes in one call, or link fewer issues by blockers")
            );
        }
        left.statements -= work.statements;
        left.rows -= work.rows;
        Ok(())
    }

    /// Counts `query`, and sends the writes that wait for it.
    async fn prepare_for(&mut self, query: &Query) -> Result<()> {
        self.spend(Work {
            statements: 1,
            rows: 0,
        })?;
        self.stored_bytes += query.stored_bytes();
        self.send_deferred().await
    }

    async fn send_deferred(&mut self) -> Result<()> {
        let deferred = std::mem::take(&mut self.deferred);
        let sent = match &mut self.handle {
            _ if deferred.is_empty() => Ok(()),
            Handle::SqliteTx(tx) => deferred
                .into_iter()
                .try_for_each(|query| tx.run(query).map(drop)),
            Handle::PostgresTx(tx) => Box::pin(tx.execute(Query::for_postgres(deferred)?))
                .await
                .map(drop)
                .map_err(public),
            _ => Err(outside()),
        };
        sent.map_err(nobodys_fault)
    }

    pub async fn commit(mut self) -> Result<()> {
        if let Handle::PostgresTx(tx) = self.handle {
            let last = Some(self.deferred).filter(|deferred| !deferred.is_empty());
            return Box::pin(tx.commit(last.map(Query::for_postgres).transpose()?))
                .await
                .map_err(public)
                .map_err(nobodys_fault);
        }
        self.send_deferred().await?;
        let Handle::SqliteTx(tx) = self.handle else {
            return Err(outside());
        };
        tx.commit().await
    }
}

impl Query {
    /// For a write made [`Query::with_rows`], whose outcome is not needed. It waits for the transaction's next query or its
    /// commit, and all that wait go to PostgreSQL as one statement. So no two of them may write the same row.
    pub fn defer(self, tx: &mut Conn) -> Result<()> {
        if !self.has_rows() || !matches!(tx.handle, Handle::SqliteTx(_) | Handle::PostgresTx(_)) {
            return Err(outside());
        }
        tx.stored_bytes += self.stored_bytes();
        match tx.deferred.iter_mut().find(|other| other.text == self.text) {
            Some(alike) => alike.params.extend(self.params),
            None if self.is_void() => {}
            None => tx.deferred.push(self),
        }
        Ok(())
    }

    /// The number of rows that it changed, unless it was made [`Query::with_rows`].
    pub async fn execute(self, conn: &mut Conn) -> Result<u64> {
        if self.is_void() {
            return Ok(0);
        }
        conn.prepare_for(&self).await?;
        match &mut conn.handle {
            Handle::SqliteTx(tx) => tx.run(self).map(|_| tx.changes()),
            Handle::PostgresTx(tx) => Box::pin(tx.execute(Self::for_postgres(vec![self])?))
                .await
                .map_err(public),
            _ => Err(outside()),
        }
    }

    pub async fn all(self, conn: &mut Conn) -> Result<Vec<Row>> {
        if self.is_void() {
            return Ok(Vec::new());
        }
        conn.prepare_for(&self).await?;
        let rows = self.fetch(conn).await?;
        conn.spend(Work {
            statements: 0,
            rows: rows.len(),
        })?;
        Ok(rows)
    }

    async fn fetch(self, conn: &mut Conn) -> Result<Vec<Row>> {
        let of_sqlite = |rows: Vec<_>| rows.into_iter().map(Row::Sqlite).collect();
        let only_reads = self.only_reads();
        // Boxed, or each handler's future would have room for these, and be copied with it.
        let rows = match &mut conn.handle {
            Handle::Sqlite(sqlite) => {
                // These never wait, so a long series of them must give other tasks a turn.
                tokio::task::coop::consume_budget().await;
                return sqlite.read(self).map(of_sqlite);
            }
            Handle::SqliteTx(tx) => return tx.run(self).map(of_sqlite),
            Handle::Postgres(pools) => match self.max_bytes {
                Some(max_bytes) => {
                    Box::pin(pools.read_up_to(Self::for_postgres(vec![self])?, max_bytes)).await
                }
                None => Box::pin(pools.read(Self::for_postgres(vec![self])?)).await,
            },
            Handle::PostgresTx(tx) => {
                Box::pin(tx.all(Self::for_postgres(vec![self])?, only_reads)).await
            }
        };
        Ok(rows
            .map_err(public)?
            .into_iter()
            .map(Row::Postgres)
            .collect())
    }

    /// The statement runs to its end, so that one with `RETURNING` has made all its changes.
    pub async fn optional(self, conn: &mut Conn) -> Result<Option<Row>> {
        Ok(self.all(conn).await?.into_iter().next())
    }

    pub async fn one(self, conn: &mut Conn) -> Result<Row> {
        self.optional(conn)
            .await?
            .ok_or_else(|| Error::internal("a row that must exist is missing"))
    }
}
