//! Looks into the services' databases, on either engine.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use paddock_api::ServiceName;
use paddock_trust::{AnyId, Id};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// Where a cluster stores its data.
pub enum Database {
    /// The directory that has a file for each service.
    Sqlite(PathBuf),
    /// The URL of a database that has a schema for each service.
    Postgres(String),
}

impl Database {
    /// An empty database: on the server that `PADDOCK_TEST_POSTGRES` names, or else below `data`.
    pub async fn create(data: &Path) -> Self {
        let Ok(server) = std::env::var("PADDOCK_TEST_POSTGRES") else {
            return Self::Sqlite(data.join("db"));
        };
        let name = format!("t{}", AnyId::generate()).replace('-', "");
        let mut conn = PgConnection::connect(&format!("{server}/postgres"))
            .await
            .unwrap();
        sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .execute(&mut conn)
            .await
            .unwrap();
        Self::Postgres(format!("{server}/{name}"))
    }

    /// Runs a statement on one service's tables. Returns the first column, which must be text.
    pub async fn query(&self, service: ServiceName, statement: &str) -> Vec<String> {
        let statement = statement.to_owned();
        match self {
            Self::Sqlite(dir) => {
                let path = dir.join(format!("{service}.db"));
                // A service on this thread may have to finish its transaction first.
                tokio::task::spawn_blocking(move || query_sqlite(&path, &statement))
                    .await
                    .unwrap()
            }
            Self::Postgres(url) => {
                let url = format!("{url}?options=-csearch_path%3D{service}");
                let mut conn = PgConnection::connect(&url).await.unwrap();
                sqlx::query_scalar(AssertSqlSafe(statement))
                    .fetch_all(&mut conn)
                    .await
                    .unwrap()
            }
        }
    }

    /// Counts `rows`, which is a table's name and may have a `WHERE` clause.
    pub async fn count(&self, service: ServiceName, rows: &str) -> usize {
        let statement = format!("SELECT CAST(COUNT(*) AS TEXT) FROM {rows}");
        self.query(service, &statement).await[0].parse().unwrap()
    }

    /// Makes `calls` while `table` is locked against writes for a second, so that they queue and
    /// then share a transaction.
    pub async fn while_write_locked<T>(
        &self,
        service: ServiceName,
        table: &str,
        calls: impl Future<Output = T>,
    ) -> T {
        let lock = self.lock_for_writing(service, table).await;
        let release = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            drop(lock);
        };
        let (outcome, ()) = tokio::join!(calls, release);
        outcome
    }

    /// Returns the connection that holds the lock. On SQLite, it covers all the service's tables.
    async fn lock_for_writing(&self, service: ServiceName, table: &str) -> Box<dyn Send> {
        match self {
            Self::Sqlite(dir) => {
                let conn = rusqlite::Connection::open(dir.join(format!("{service}.db"))).unwrap();
                conn.execute_batch("BEGIN IMMEDIATE").unwrap();
                Box::new(conn)
            }
            Self::Postgres(url) => {
                let mut conn = PgConnection::connect(url).await.unwrap();
                let lock = format!("BEGIN; LOCK TABLE {service}.{table} IN EXCLUSIVE MODE");
                sqlx::raw_sql(AssertSqlSafe(lock))
                    .execute(&mut conn)
                    .await
                    .unwrap();
                Box::new(conn)
            }
        }
    }

    /// The bytes of the database's own files.
    pub async fn files(&self) -> Vec<u8> {
        let dir = match self {
            Self::Sqlite(dir) => dir.clone(),
            Self::Postgres(_) => {
                self.query(ServiceName::Policy, "CHECKPOINT").await;
                let path = "SELECT current_setting('data_directory') || '/base/' || oid \
                            FROM pg_database WHERE datname = current_database()";
                self.query(ServiceName::Policy, path).await.remove(0).into()
            }
        };
        std::fs::read_dir(dir)
            .unwrap()
            .flat_map(|entry| std::fs::read(entry.unwrap().path()).unwrap_or_default())
            .collect()
    }
}

fn query_sqlite(path: &Path, statement: &str) -> Vec<String> {
    let conn = rusqlite::Connection::open(path).unwrap();
    let mut statement = conn.prepare(statement).unwrap();
    let rows = statement.query_map([], |row| row.get(0)).unwrap();
    rows.map(Result::unwrap).collect()
}
