//! Where queries run: a reader, or a transaction.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use paddock_api::{Error, Result};
use paddock_trust::Reason;

use crate::{
    Row, bound::BoundStatement, error::from_postgres, parameter::Dialect, postgres, row::EngineRow,
    sqlite, statement::Access,
};

/// Runs reads, either from a pool or inside a [`Transaction`], which dereferences to this.
///
/// A reader takes a connection from its pool for one query at a time. Code that holds a transaction
/// must neither use a reader nor call another service, or a full pool could wait on itself.
pub struct Conn {
    backend: Backend,
    deferred: Vec<BoundStatement>,
    stored_bytes: u64,
    work_left: Option<WorkLimit>,
}

/// Runs reads, locks and writes. It rolls back when it is dropped without a commit.
pub struct Transaction(Conn);

/// The most that one transaction may ask of the database.
#[derive(Clone, Copy)]
pub struct WorkLimit {
    pub statements: usize,
    /// The rows that its queries return.
    pub rows: usize,
}

pub(crate) enum Backend {
    SqliteReader(Arc<sqlite::Sqlite>),
    SqliteTransaction(sqlite::Transaction),
    PostgresReader(Arc<postgres::Pools>),
    PostgresTransaction(Box<postgres::Transaction>),
}

fn not_a_transaction() -> Error {
    Error::internal("a write outside a transaction")
}

/// A deferred write fails during some other query. That query's caller must not mistake the failure
/// for a conflict of its own and carry on.
fn deferred_failure(error: Error) -> Error {
    if error.reason == Reason::AlreadyExists {
        Error::internal("a deferred write met a row that exists")
    } else {
        error
    }
}

fn too_much_work() -> Error {
    Error::new(
        Reason::LimitExceeded,
        "this call needs more work than one transaction may do",
    )
    .next("make fewer changes in one call, or link fewer issues by blockers")
}

// The PostgreSQL futures below are boxed. They are large, and every handler's future would
// otherwise contain them and be copied with them.
impl Conn {
    pub(crate) fn new(backend: Backend) -> Self {
        Self {
            backend,
            deferred: Vec::new(),
            stored_bytes: 0,
            work_left: None,
        }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.backend {
            Backend::SqliteReader(_) | Backend::SqliteTransaction(_) => Dialect::Sqlite,
            Backend::PostgresReader(_) | Backend::PostgresTransaction(_) => Dialect::Postgres,
        }
    }

    pub(crate) async fn fetch(&mut self, statement: BoundStatement) -> Result<Vec<Row>> {
        if statement.is_empty() {
            return Ok(Vec::new());
        }
        self.before_running(&statement).await?;
        let rows = match &mut self.backend {
            Backend::SqliteReader(sqlite) => {
                // These reads never wait, so a long series of them must let other tasks run.
                tokio::task::coop::consume_budget().await;
                wrap(sqlite.read(statement)?, EngineRow::Sqlite)
            }
            Backend::SqliteTransaction(tx) => wrap(tx.run(statement)?.rows, EngineRow::Sqlite),
            Backend::PostgresReader(pools) => {
                let max_bytes = statement.max_bytes;
                let rows = Box::pin(pools.read(postgres::query(statement)?, max_bytes)).await;
                wrap(rows.map_err(from_postgres)?, EngineRow::Postgres)
            }
            Backend::PostgresTransaction(tx) => {
                let access = statement.access;
                let rows = Box::pin(tx.fetch(postgres::query(statement)?, access)).await;
                wrap(rows.map_err(from_postgres)?, EngineRow::Postgres)
            }
        };
        if let Some(left) = &mut self.work_left {
            left.rows = left
                .rows
                .checked_sub(rows.len())
                .ok_or_else(too_much_work)?;
        }
        Ok(rows)
    }

    pub(crate) async fn execute(&mut self, statement: BoundStatement) -> Result<u64> {
        if statement.is_empty() {
            return Ok(0);
        }
        self.before_running(&statement).await?;
        match &mut self.backend {
            Backend::SqliteTransaction(tx) => Ok(tx.run(statement)?.changed),
            Backend::PostgresTransaction(tx) => {
                let changed = Box::pin(tx.execute(postgres::query(statement)?)).await;
                changed.map_err(from_postgres)
            }
            Backend::SqliteReader(_) | Backend::PostgresReader(_) => Err(not_a_transaction()),
        }
    }

    pub(crate) fn defer(&mut self, statement: BoundStatement) -> Result<()> {
        if !statement.takes_rows() || statement.access != Access::Write {
            return Err(Error::internal("only a write of rows can be deferred"));
        }
        if statement.is_empty() {
            return Ok(());
        }
        self.stored_bytes += statement.stored_bytes();
        let mut waiting = self.deferred.iter_mut();
        match waiting.find(|earlier| earlier.is_same_statement(&statement)) {
            Some(earlier) => earlier.append_rows(statement),
            None => self.deferred.push(statement),
        }
        Ok(())
    }

    /// Counts `statement` against the limits, and sends the deferred writes that it must see.
    async fn before_running(&mut self, statement: &BoundStatement) -> Result<()> {
        if let Some(left) = &mut self.work_left {
            left.statements = left.statements.checked_sub(1).ok_or_else(too_much_work)?;
        }
        self.stored_bytes += statement.stored_bytes();
        self.send_deferred().await.map_err(deferred_failure)
    }

    async fn send_deferred(&mut self) -> Result<()> {
        if self.deferred.is_empty() {
            return Ok(());
        }
        let deferred = std::mem::take(&mut self.deferred);
        match &mut self.backend {
            Backend::SqliteTransaction(tx) => {
                for statement in deferred {
                    tx.run(statement)?;
                }
            }
            Backend::PostgresTransaction(tx) => {
                let sent = Box::pin(tx.execute(postgres::combined_query(deferred)?)).await;
                sent.map_err(from_postgres)?;
            }
            Backend::SqliteReader(_) | Backend::PostgresReader(_) => {
                return Err(not_a_transaction());
            }
        }
        Ok(())
    }

    /// Makes every query fail once `limit` is used up. Use it in a transaction that others wait
    /// for.
    pub fn limit_work(&mut self, limit: WorkLimit) {
        self.work_left = Some(limit);
    }
}

fn wrap<T>(rows: Vec<T>, engine: fn(T) -> EngineRow) -> Vec<Row> {
    rows.into_iter().map(|row| Row(engine(row))).collect()
}

impl Transaction {
    pub(crate) fn new(backend: Backend) -> Self {
        Self(Conn::new(backend))
    }

    /// Estimates the space that its writes so far take up.
    pub fn stored_bytes(&self) -> u64 {
        self.0.stored_bytes
    }

    /// Sends the deferred writes and commits. It returns once the commit is on disk.
    pub async fn commit(self) -> Result<()> {
        let Conn {
            backend, deferred, ..
        } = self.0;
        match backend {
            Backend::SqliteTransaction(tx) => {
                for statement in deferred {
                    tx.run(statement).map_err(deferred_failure)?;
                }
                tx.commit().await
            }
            Backend::PostgresTransaction(tx) => {
                let last_writes = if deferred.is_empty() {
                    None
                } else {
                    Some(postgres::combined_query(deferred)?)
                };
                let committed = Box::pin(tx.commit(last_writes)).await;
                committed.map_err(from_postgres).map_err(deferred_failure)
            }
            Backend::SqliteReader(_) | Backend::PostgresReader(_) => Err(not_a_transaction()),
        }
    }
}

impl Deref for Transaction {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.0
    }
}
