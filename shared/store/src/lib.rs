//! Storage for a service: one query text for SQLite and PostgreSQL, and the tables that every service has.
//!
//! The engines differ in one way that matters. SQLite runs one write transaction at a time, while PostgreSQL
//! runs many, so a transaction that reads and then writes must first lock the row with [`Query::locking`].

pub mod audit;
mod bell;
mod conn;
mod db;
mod error;
mod page;
mod postgres;
mod query;
pub mod quotas;
pub mod requests;
mod roles;
mod scribe;
mod sqlite;
mod stopped;
mod suspend;
mod tidy;
mod value;

pub use bell::ChangeNotifier;
pub use conn::{Conn, Work};
pub use db::{Db, Location, OpenError};
pub use page::{Page, Select};
pub use query::Query;
pub use roles::set_up_roles;
pub use suspend::suspend_between_transactions;
pub use value::{FromColumn, Json, Proto, Row, Value, row_bytes};

/// A query with `$1`, `$2`... and its parameters. The text is a literal, so no value can become SQL.
#[macro_export]
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::Query::new($text, vec![$($crate::Value::from($param)),*])
    };
}
