//! What a transaction promises, on whichever engine the tests run.

use std::time::Duration;

use paddock_api::{Result, ServiceName};
use paddock_store::{Conn, Db, Location, Transaction, Values, row, statements};
use paddock_trust::Reason;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::rig::Database;

const TABLES: &str = "
    CREATE TABLE a (n BIGINT PRIMARY KEY);
    CREATE TABLE b (n BIGINT PRIMARY KEY, word TEXT);
    CREATE TABLE gate (n BIGINT);
    INSERT INTO gate VALUES (0);";

row! {
    struct RowOfA {
        n: i64,
    }

    struct RowOfB {
        n: i64,
        word: Option<String>,
    }
}

statements! {
    fn insert_a(rows: Values<RowOfA>) -> Write { "INSERT INTO a {rows}" }

    fn insert_b(rows: Values<RowOfB>) -> Write { "INSERT INTO b {rows}" }

    fn all_numbers() -> Read<i64> { "SELECT n FROM a UNION ALL SELECT n FROM b ORDER BY n" }

    fn lock_gate() -> Lock<i64> { "SELECT n FROM gate" }

    fn write_declared_as_read() -> Read<i64> { "INSERT INTO a VALUES (9) RETURNING n" }
}

/// An empty database of the engine that the tests run on.
pub struct TestDatabase {
    database: Database,
    _directory: TempDir,
}

impl TestDatabase {
    pub async fn create() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            database: Database::create(directory.path()).await,
            _directory: directory,
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.database, Database::Postgres(_))
    }

    pub async fn open(&self, service: ServiceName, migrations: &[&'static str]) -> Db {
        let location = match &self.database {
            Database::Sqlite(directory) => {
                std::fs::create_dir_all(directory).unwrap();
                Location::Sqlite(directory.clone())
            }
            Database::Postgres(url) => Location::Postgres(url.as_str().into()),
        };
        Db::open(&location, service, migrations).await.unwrap()
    }
}

/// Defers a write of `n` to one table, and of `-n` to another.
fn defer_pair(tx: &mut Transaction, n: i64) {
    insert_a(Values(vec![RowOfA { n }])).defer(tx).unwrap();
    let word = Some("word".to_owned());
    let row = RowOfB { n: -n, word };
    insert_b(Values(vec![row])).defer(tx).unwrap();
}

async fn stored(conn: &mut Conn) -> Vec<i64> {
    all_numbers().all(conn).await.unwrap()
}

#[tokio::test]
async fn deferred_writes_are_seen_by_their_own_transaction_and_stand_or_fall_with_it() {
    let database = TestDatabase::create().await;
    let db = database.open(ServiceName::Runs, &[TABLES]).await;

    let mut tx = db.begin().await.unwrap();
    defer_pair(&mut tx, 1);
    defer_pair(&mut tx, 2);
    assert_eq!(stored(&mut tx).await, [-2, -1, 1, 2]);
    assert!(stored(&mut db.reader()).await.is_empty());
    drop(tx);

    let mut tx = db.begin().await.unwrap();
    defer_pair(&mut tx, 1);
    tx.commit().await.unwrap();
    assert_eq!(stored(&mut db.reader()).await, [-1, 1]);

    // A conflict shows in the next query, or in the commit. Neither may take it for its own.
    let with_conflict = async || {
        let mut tx = db.begin().await.unwrap();
        defer_pair(&mut tx, 3);
        defer_pair(&mut tx, 1);
        tx
    };
    let in_query = all_numbers().all(&mut *with_conflict().await).await;
    assert_eq!(in_query.unwrap_err().reason, Reason::Internal);
    let in_commit = with_conflict().await.commit().await;
    assert_eq!(in_commit.unwrap_err().reason, Reason::Internal);
    assert_eq!(stored(&mut db.reader()).await, [-1, 1]);
}

#[tokio::test]
async fn the_database_itself_refuses_a_write_from_a_reader() {
    let database = TestDatabase::create().await;
    let db = database.open(ServiceName::Runs, &[TABLES]).await;

    let attempt = write_declared_as_read().all(&mut db.reader()).await;
    assert_eq!(attempt.unwrap_err().reason, Reason::StorageUnwritable);
    assert!(stored(&mut db.reader()).await.is_empty());
}

async fn write_behind_gate(db: &Db, n: i64) -> Result<Transaction> {
    let mut tx = db.begin().await?;
    defer_pair(&mut tx, n);
    lock_gate().all(&mut tx).await?;
    Ok(tx)
}

#[tokio::test]
async fn callers_who_leave_while_they_wait_for_a_lock_write_nothing_and_take_no_more_connections() {
    let database = TestDatabase::create().await;
    let db = database.open(ServiceName::Runs, &[TABLES]).await;

    let holder = write_behind_gate(&db, 1).await.unwrap();
    for n in 2..40 {
        let attempt = timeout(Duration::from_millis(30), write_behind_gate(&db, n));
        assert!(attempt.await.is_err());
    }
    if database.is_postgres() {
        let sql = "SELECT query FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Lock'";
        let waiting = database.database.query(ServiceName::Runs, sql).await;
        assert!(waiting.len() < 8);
    }
    holder.commit().await.unwrap();

    let last = write_behind_gate(&db, 50).await.unwrap();
    last.commit().await.unwrap();
    assert_eq!(stored(&mut db.reader()).await, [-50, -1, 1, 50]);
}
