//! What the functions in [`statements!`](crate::statements) return: a query that is ready to run.
//!
//! A [`Lock`] or a [`Write`] needs a [`Transaction`], so it cannot be run on a reader by mistake.

use std::marker::PhantomData;

use paddock_api::{Error, Result};

use crate::{
    Conn, FromRow, Row, Transaction,
    bound::BoundStatement,
    parameter::Argument,
    row::Column,
    statement::{Access, Declaration, Statement},
};

/// Declares one kind of query, with the methods that fetch its rows through `$conn`.
macro_rules! query_kind {
    ($(#[$doc:meta])* $name:ident runs on $conn:ty) => {
        $(#[$doc])*
        #[must_use = "a query does nothing until it is run"]
        pub struct $name<R = ()> {
            bound: BoundStatement,
            row: PhantomData<fn() -> R>,
        }

        impl<R: FromRow> Declaration for $name<R> {
            const ACCESS: Access = Access::$name;

            fn columns() -> Vec<Column> {
                R::columns(None)
            }

            fn bind(statement: &'static Statement, arguments: Vec<Argument>) -> Self {
                Self {
                    bound: BoundStatement::new(statement, arguments),
                    row: PhantomData,
                }
            }
        }

        impl<R: FromRow> $name<R> {
            /// Runs the statement, and returns all its rows.
            pub async fn all(self, conn: &mut $conn) -> Result<Vec<R>> {
                let rows = conn.fetch(self.bound).await?;
                rows.iter().map(Row::decode).collect()
            }

            /// Runs the statement to its end, and returns its first row if it has one.
            pub async fn optional(self, conn: &mut $conn) -> Result<Option<R>> {
                let rows = conn.fetch(self.bound).await?;
                rows.first().map(Row::decode).transpose()
            }

            /// Runs the statement, and returns its first row. It is an internal error if it has
            /// none.
            pub async fn one(self, conn: &mut $conn) -> Result<R> {
                let row = self.optional(conn).await?;
                row.ok_or_else(|| Error::internal("a row that must exist is missing"))
            }
        }
    };
}

query_kind! {
    /// A `SELECT` that takes no lock.
    Read runs on Conn
}

query_kind! {
    /// A `SELECT` that keeps every other writer off its rows until the transaction ends.
    Lock runs on Transaction
}

query_kind! {
    /// An `INSERT`, `UPDATE` or `DELETE`. `R` is the row of its `RETURNING` clause.
    Write runs on Transaction
}

impl<R> Read<R> {
    /// Stops after the row that takes the rows' total size past `max_bytes`. It is for a read
    /// outside a transaction.
    pub fn up_to_bytes(mut self, max_bytes: usize) -> Self {
        self.bound.max_bytes = Some(max_bytes);
        self
    }
}

impl Write {
    /// Runs the statement, and returns the number of rows that it changed.
    pub async fn execute(self, tx: &mut Transaction) -> Result<u64> {
        tx.execute(self.bound).await
    }

    /// Puts off a write of [`Values`](crate::Values) or a [`Table`](crate::Table) until the
    /// transaction's next query, or its commit.
    ///
    /// All the writes that wait go to PostgreSQL as one statement, which saves round trips. So no
    /// two of them may write the same row.
    pub fn defer(self, tx: &mut Transaction) -> Result<()> {
        tx.defer(self.bound)
    }
}
