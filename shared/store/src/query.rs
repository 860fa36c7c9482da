//! Runs one query text on either engine.

use std::borrow::Cow;

use paddock_api::{Error, Result};
use sqlx::{AssertSqlSafe, PgPool, Postgres, Sqlite, SqlitePool, Transaction, pool::PoolConnection};

use crate::{Row, Value, error::public, value::Typed};

/// Where queries run: a pool for reads, or a transaction, which rolls back unless it is committed.
///
/// A pool takes a connection for one query only. Whoever holds a connection or a transaction must neither use a pool nor call
/// another service, or a full pool would wait on itself.
pub struct Conn(pub(crate) Handle);

pub(crate) enum Handle {
    SqlitePool(SqlitePool),
    PostgresPool(PgPool),
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
    SqliteTx(Transaction<'static, Sqlite>),
    PostgresTx(Transaction<'static, Postgres>),
}

impl Conn {
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Handle::SqliteTx(tx) => tx.commit().await.map_err(public),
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

/// Expands to `query.$fetch(executor)` for each kind of handle.
macro_rules! run {
    ($query:expr, $conn:expr, $fetch:ident, $sqlite:expr, $postgres:expr) => {
        match &mut $conn.0 {
            Handle::SqlitePool(pool) => run!(@bind $query).$fetch(&*pool).await.map($sqlite),
            Handle::Sqlite(held) => run!(@bind $query).$fetch(&mut **held).await.map($sqlite),
            Handle::Postgres(held) => run!(@bind $query).$fetch(&mut **held).await.map($postgres),
            Handle::SqliteTx(tx) => run!(@bind $query).$fetch(&mut **tx).await.map($sqlite),
            Handle::PostgresPool(pool) => run!(@bind $query).$fetch(&*pool).await.map($postgres),
            Handle::PostgresTx(tx) => run!(@bind $query).$fetch(&mut **tx).await.map($postgres),
        }
        .map_err(public)
    };
    (@bind $query:expr) => {
        // The text is made of literals only: see `Query::new` and `Select`.
        $query.params.into_iter().fold(sqlx::query(AssertSqlSafe($query.text)), |query, value| match value.0 {
            Typed::Text(value) => query.bind(value),
            Typed::Integer(value) => query.bind(value),
            Typed::Boolean(value) => query.bind(value),
            Typed::Bytes(value) => query.bind(value),
        })
    };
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

    /// The number of rows that it changed.
    pub async fn execute(self, conn: &mut Conn) -> Result<u64> {
        run!(self, conn, execute, |done| done.rows_affected(), |done| done.rows_affected())
    }

    pub async fn all(self, conn: &mut Conn) -> Result<Vec<Row>> {
        run!(self, conn, fetch_all, |rows| rows.into_iter().map(Row::Sqlite).collect(), |rows| rows
            .into_iter()
            .map(Row::Postgres)
            .collect())
    }

    /// The statement runs to its end, so that one with `RETURNING` has made all its changes.
    pub async fn optional(self, conn: &mut Conn) -> Result<Option<Row>> {
        Ok(self.all(conn).await?.into_iter().next())
    }

    pub async fn one(self, conn: &mut Conn) -> Result<Row> {
        self.optional(conn).await?.ok_or_else(|| Error::internal("a row that must exist is missing"))
    }
}
