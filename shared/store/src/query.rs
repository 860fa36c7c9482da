//! Runs one query text on either engine.

use std::{borrow::Cow, fmt::Write, sync::Arc};

use paddock_api::{Error, Result};
use sqlx::{AssertSqlSafe, Postgres, Transaction, postgres::PgArguments};

use crate::{Json, Row, Value, error::public, readers::Readers, sqlite, value::Typed};

/// Where queries run: a pool for reads, or a transaction, which rolls back unless it is committed.
///
/// A pool takes a connection for one query only. Whoever holds a connection or a transaction must neither use a pool nor call
/// another service, or a full pool would wait on itself.
pub struct Conn(pub(crate) Handle);

pub(crate) enum Handle {
    Sqlite(Arc<sqlite::Sqlite>),
    SqliteTx(sqlite::Transaction),
    Postgres(Arc<Readers>),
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
    shape: Shape,
    locks: bool,
}

/// Whatever the number of values, the text that an engine gets is the same, so it is prepared once.
#[derive(Clone, Copy)]
enum Shape {
    Plain,
    /// The parameters are rows of this width.
    Rows(usize),
    /// The parameters from this place on are one list.
    List(usize),
}

fn numbers(count: usize) -> String {
    (1..=count).fold(String::new(), |mut all, number| {
        let _ = write!(all, "{}${number}", if number > 1 { "," } else { "" });
        all
    })
}

impl Query {
    pub fn new(text: &'static str, params: Vec<Value>) -> Self {
        Self { text: text.into(), params, shape: Shape::Plain, locks: false }
    }

    /// The `VALUES ?` in `text` stands for the rows. With none, it does nothing.
    pub fn with_rows<const N: usize>(text: &'static str, rows: Vec<[Value; N]>) -> Self {
        Self { shape: Shape::Rows(N), ..Self::new(text, rows.into_iter().flatten().collect()) }
    }

    /// The `IN (?)` in the text stands for `texts`. With none, it does nothing.
    pub fn among(mut self, texts: impl IntoIterator<Item = impl ToString>) -> Self {
        self.shape = Shape::List(self.params.len());
        self.params.extend(texts.into_iter().map(|text| text.to_string().into()));
        self
    }

    /// Keeps every other writer off the rows that it reads, until the transaction ends.
    pub fn locking(self) -> Self {
        Self { locks: true, ..self }
    }

    fn is_void(&self) -> bool {
        matches!(self.shape, Shape::Rows(_) if self.params.is_empty())
            || matches!(self.shape, Shape::List(from) if from == self.params.len())
    }

    /// The text, and how many of the parameters each run of it takes. Only one transaction writes, so it needs no lock.
    pub(crate) fn for_sqlite(mut self) -> (Cow<'static, str>, Vec<Value>, usize) {
        match self.shape {
            Shape::Plain => {}
            Shape::Rows(width) => {
                return (self.text.replace('?', &format!("({})", numbers(width))).into(), self.params, width);
            }
            Shape::List(from) => {
                let list: Vec<_> = self.params.drain(from..).map(|value| value.0.text()).collect();
                self.params.push(Json(list).into());
                self.text =
                    self.text.replace('?', &format!("SELECT value FROM json_each(${})", from + 1)).into();
            }
        }
        let count = self.params.len();
        (self.text, self.params, count)
    }

    fn for_postgres(mut self) -> sqlx::query::Query<'static, Postgres, PgArguments> {
        let mut arrays = Vec::new();
        match self.shape {
            Shape::Plain => {}
            Shape::Rows(width) => {
                arrays.resize(width, Vec::new());
                self.params
                    .drain(..)
                    .enumerate()
                    .for_each(|(place, value)| arrays[place % width].push(value.0));
                let columns = numbers(width);
                let rows =
                    format!("SELECT * FROM unnest({columns}) AS t({})", columns.replace('$', "column"));
                self.text = self.text.replace("VALUES ?", &rows).into();
            }
            Shape::List(from) => {
                arrays.push(self.params.drain(from..).map(|value| value.0).collect());
                self.text = self.text.replace("IN (?)", &format!("= ANY(${})", from + 1)).into();
            }
        }
        if self.locks {
            self.text.to_mut().push_str(" FOR NO KEY UPDATE");
        }
        // The text is made of literals only: see `Query::new` and `Select`.
        let query = self.params.into_iter().fold(sqlx::query(AssertSqlSafe(self.text)), |query, value| {
            match value.0 {
                Typed::Text(value) => query.bind(value),
                Typed::Integer(value) => query.bind(value),
                Typed::Boolean(value) => query.bind(value),
                Typed::Bytes(value) => query.bind(value),
            }
        });
        arrays.into_iter().fold(query, |query, values| {
            macro_rules! bind {
                ($($kind:ident),*) => { match values[0] {$(
                    Typed::$kind(_) => {
                        let each = values.into_iter().map(|value| if let Typed::$kind(value) = value { value } else { None });
                        query.bind(each.collect::<Vec<_>>())
                    }
                )*}};
            }
            bind!(Text, Integer, Boolean, Bytes)
        })
    }

    /// The number of rows that it changed, unless it was made [`Query::with_rows`].
    pub async fn execute(self, conn: &mut Conn) -> Result<u64> {
        match &mut conn.0 {
            _ if self.is_void() => Ok(0),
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
            _ if self.is_void() => Ok(Vec::new()),
            Handle::Sqlite(sqlite) => {
                // These never wait, so a long series of them must give other tasks a turn.
                tokio::task::coop::consume_budget().await;
                return sqlite.read(self).map(of_sqlite);
            }
            Handle::SqliteTx(tx) => return tx.run(self).map(of_sqlite),
            Handle::Postgres(readers) => readers.read(self.for_postgres()).await,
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
