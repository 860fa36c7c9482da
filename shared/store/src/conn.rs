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
        Self { handle, deferred: Vec::new() }
    }

    async fn send_deferred(&mut self) -> Result<()> {
        let deferred = std::mem::take(&mut self.deferred);
        let sent = match &mut self.handle {
            _ if deferred.is_empty() => Ok(()),
            Handle::SqliteTx(tx) => deferred.into_iter().try_for_each(|query| tx.run(query).map(drop)),
            Handle::PostgresTx(tx) => {
                Box::pin(tx.execute(Query::for_postgres(deferred)?)).await.map(drop).map_err(public)
            }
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
        let Handle::SqliteTx(tx) = self.handle else { return Err(outside()) };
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
        conn.send_deferred().await?;
        match &mut conn.handle {
            Handle::SqliteTx(tx) => tx.run(self).map(|_| tx.changes()),
            Handle::PostgresTx(tx) => {
                Box::pin(tx.execute(Self::for_postgres(vec![self])?)).await.map_err(public)
            }
            _ => Err(outside()),
        }
    }

    pub async fn all(self, conn: &mut Conn) -> Result<Vec<Row>> {
        if self.is_void() {
            return Ok(Vec::new());
        }
        conn.send_deferred().await?;
        let (of_sqlite, only_reads) =
            (|rows: Vec<_>| rows.into_iter().map(Row::Sqlite).collect(), self.only_reads());
        // Boxed, or each handler's future would have room for these, and be copied with it.
        let rows = match &mut conn.handle {
            Handle::Sqlite(sqlite) => {
                // These never wait, so a long series of them must give other tasks a turn.
                tokio::task::coop::consume_budget().await;
                return sqlite.read(self).map(of_sqlite);
            }
            Handle::SqliteTx(tx) => return tx.run(self).map(of_sqlite),
            Handle::Postgres(pools) => Box::pin(pools.read(Self::for_postgres(vec![self])?)).await,
            Handle::PostgresTx(tx) => Box::pin(tx.all(Self::for_postgres(vec![self])?, only_reads)).await,
        };
        Ok(rows.map_err(public)?.into_iter().map(Row::Postgres).collect())
    }

    /// The statement runs to its end, so that one with `RETURNING` has made all its changes.
    pub async fn optional(self, conn: &mut Conn) -> Result<Option<Row>> {
        Ok(self.all(conn).await?.into_iter().next())
    }

    pub async fn one(self, conn: &mut Conn) -> Result<Row> {
        self.optional(conn).await?.ok_or_else(|| Error::internal("a row that must exist is missing"))
    }
}
