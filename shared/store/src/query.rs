//! Runs one query text on either engine.

use std::{borrow::Cow, sync::Arc};

use paddock_api::{Error, Result};
use sqlx::{AssertSqlSafe, PgPool, Postgres, Transaction, pool::PoolConnection, postgres::PgArguments};

use crate::{Row, Value, error::public, sqlite, value::Typed};

/// Where queries run: a pool for reads, or a transaction, which rolls back unless it is committed.
///
/// A pool takes a connection for one query only. Whoever holds a connection or a transaction must neither use a pool nor call
/// another service, or a full pool would wait on itself.
pub struct Conn(pub(crate) Handle);

pub(crate) enum Handle {
    Sqlite(Arc<sqlite::Sqlite>),
    SqliteTx(sqlite::Transaction),
    PostgresPool(PgPool),
    Postgres(PoolConnection<Postgres>),
    PostgresTx(Transaction<'static, Postgres>),
}

impl Conn {
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Handle::SqliteTx(tx) => tx.commit().await,
            Handle::PostgresTx(tx) => tx.commit().await.map_err(public),
            _ => Err(Error::internal("commit outside a transaction")),
        }
    }
}

#[derive(Clone)]
pub struct Query {
    pub(crate) text: Cow<'static, str>,
    pub(crate) params: Vec<Value>,
}

impl Query {
    pub fn new(text: &'static str, params: Vec<Value>) -> Self {
        Self { text: text.into(), params }
    }

    /// `text` with its `?` replaced by one tuple for each row, of which there is at least one.
    pub fn with_rows<const N: usize>(text: &'static str, rows: Vec<[Value; N]>) -> Self {
        let tuple =
            |row| (1..=N).map(|column| format!("${}", row * N + column)).collect::<Vec<_>>().join(",");
        let tuples = format!("({})", (0..rows.len()).map(tuple).collect::<Vec<_>>().join("),("));
        Self { text: text.replace('?', &tuples).into(), params: rows.into_iter().flatten().collect() }
    }

    fn for_postgres(self) -> sqlx::query::Query<'static, Postgres, PgArguments> {
        // The text is made of literals only: see `Query::new` and `Select`.
        self.params.into_iter().fold(sqlx::query(AssertSqlSafe(self.text)), |query, value| match value.0 {
            Typed::Text(value) => query.bind(value),
            Typed::Integer(value) => query.bind(value),
            Typed::Boolean(value) => query.bind(value),
            Typed::Bytes(value) => query.bind(value),
        })
    }

    /// The number of rows that it changed.
    pub async fn execute(self, conn: &mut Conn) -> Result<u64> {
        match &mut conn.0 {
            Handle::SqliteTx(tx) => tx.run(self).map(|_| tx.changes()),
            Handle::PostgresTx(tx) => {
                Ok(self.for_postgres().execute(&mut **tx).await.map_err(public)?.rows_affected())
            }
            _ => Err(Error::internal("a write outside a transaction")),
        }
    }

    pub async fn all(self, conn: &mut Conn) -> Result<Vec<Row>> {
        let of_sqlite = |rows: Vec<_>| rows.into_iter().map(Row::Sqlite).collect();
        let rows = match &mut conn.0 {
            Handle::Sqlite(sqlite) => {
                // These never wait, so a long series of them must give other tasks a turn.
                tokio::task::coop::consume_budget().await;
                return sqlite.read(self).map(of_sqlite);
            }
            Handle::SqliteTx(tx) => return tx.run(self).map(of_sqlite),
            Handle::PostgresPool(pool) => self.for_postgres().fetch_all(&*pool).await,
            Handle::Postgres(held) => self.for_postgres().fetch_all(&mut **held).await,
            Handle::PostgresTx(tx) => self.for_postgres().fetch_all(&mut **tx).await,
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
