//! A service's database, on SQLite or PostgreSQL, and the tables that every service has.
//!
//! Each statement is declared once, with typed parameters and a typed row:
//!
//! ```
//! use paddock_store::{Conn, row, statements};
//! use paddock_trust::IssueId;
//!
//! row! {
//!     struct DocumentRow {
//!         key: String,
//!         revision: i64,
//!     }
//! }
//!
//! statements! {
//!     fn documents_of(issue: IssueId) -> Read<DocumentRow> {
//!         "SELECT key, revision FROM documents WHERE issue_id = {issue}"
//!     }
//! }
//!
//! async fn count(conn: &mut Conn, issue: IssueId) -> paddock_api::Result<usize> {
//!     Ok(documents_of(issue).all(conn).await?.len())
//! }
//! ```
//!
//! A list whose filters vary is built with [`ListQuery`]. A test prepares every statement and list
//! on both engines, with [`check`].
//!
//! The engines differ in one way that matters. SQLite runs one write transaction at a time, while
//! PostgreSQL runs many. So a transaction that reads a row and then changes it must read it with a
//! [`Lock`] statement.

pub mod audit;
mod bound;
pub mod check;
mod cleanup;
mod column;
mod conn;
mod db;
mod error;
pub mod list;
mod notifier;
mod page;
mod parameter;
mod postgres;
mod query;
pub mod quotas;
pub mod requests;
mod roles;
mod row;
mod sqlite;
mod statement;

pub use column::{Cell, FromColumn, Json, Proto, ProtoRef, SqlType, Text, ToColumn, Value};
pub use conn::{Conn, Transaction, WorkLimit};
pub use db::{Db, Location, OpenError, ReadPool};
pub use list::ListQuery;
pub use notifier::ChangeNotifier;
pub use page::{Page, PageRequest};
pub use parameter::{In, Table, Values};
pub use query::{Lock, Read, Write};
pub use roles::set_up_roles;
pub use row::{FromRow, Lenient, Row, ToRow, stored_size};
pub use sea_query;
pub use sqlite::suspend_between_transactions;

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use inventory;
    pub use paddock_api::Result;

    pub use crate::{
        check::{DeclaredLists, DeclaredStatement},
        parameter::Parameter,
        row::Column,
        statement::{Declaration, Statement},
    };
}
