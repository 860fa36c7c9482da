//! Looks into the services' databases, on either engine.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use paddock_api::ServiceName;
use paddock_trust::{AnyId, Id};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

pub enum Database {
    Sqlite(PathBuf),
    Postgres(String),
}

impl Database {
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

    /// Runs a statement on one service's tables, and gives the first column of its rows, which is text.
    pub async fn query(&self, room: ServiceName, statement: &str) -> Vec<String> {
        match self {
            Self::Sqlite(dir) => {
                let path = dir.join(format!("{room}.db"));
                let statement = statement.to_owned();
                // On another thread, since a service on this one may have to finish its transaction first.
                let query = tokio::task::spawn_blocking(move || {
                    let conn = rusqlite::Connection::open(path).unwrap();
                    let mut statement = conn.prepare(&statement).unwrap();
                    statement
                        .query_map([], |row| row.get(0))
                        .unwrap()
                        .map(Result::unwrap)
                        .collect()
                });
                query.await.unwrap()
            }
            Self::Postgres(url) => {
                let mut conn =
                    PgConnection::connect(&format!("{url}?options=-csearch_path%3D{room}"))
                        .await
                        .unwrap();
                sqlx::query_scalar(AssertSqlSafe(statement.to_owned()))
                    .fetch_all(&mut conn)
                    .await
                    .unwrap()
            }
        }
    }

    /// Makes `calls` while nothing can be written to `table`, so that they pile up and then share a transaction.
    pub async fn piling_up<T>(
        &self,
        room: ServiceName,
        table: &str,
        calls: impl Future<Output = T>,
    ) -> T {
        let lock: Box<dyn Send> = match self {
            Self::Sqlite(dir) => {
                let conn = rusqlite::Connection::open(dir.join(format!("{room}.db"))).unwrap();
                conn.execute_batch("BEGIN IMMEDIATE").unwrap();
                Box::new(conn)
            }
            Self::Postgres(url) => {
                let mut conn = PgConnection::connect(url).await.unwrap();
                let lock = format!("BEGIN; LOCK TABLE {room}.{table} IN EXCLUSIVE MODE");
                sqlx::raw_sql(AssertSqlSafe(lock))
                    .execute(&mut conn)
                    .await
                    .unwrap();
                Box::new(conn)
            }
        };
        let release = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            drop(lock);
        };
        tokio::join!(calls, release).0
    }

    /// The bytes of the database's own files.
    pub async fn files(&self) -> Vec<u8> {
        let dir = match self {
            Self::Sqlite(dir) => dir.clone(),
            Self::Postgres(_) => {
                self.query(ServiceName::Policy, "CHECKPOINT").await;
                let path = "SELECT current_setting('data_directory') || '/base/' || oid FROM pg_database WHERE datname = current_database()";
                self.query(ServiceName::Policy, path).await.remove(0).into()
            }
        };
        std::fs::read_dir(dir)
            .unwrap()
            .flat_map(|entry| std::fs::read(entry.unwrap().path()).unwrap_or_default())
            .collect()
    }
}
