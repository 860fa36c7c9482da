//! What a transaction promises, on whichever engine the tests run.

use std::time::Duration;

use paddock_api::ServiceName;
use paddock_store::{Conn, Db, Location, Query, sql};
use paddock_trust::Reason;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::rig::Database;

const TABLES: &str = "
    CREATE TABLE a (n BIGINT PRIMARY KEY); CREATE TABLE b (n BIGINT PRIMARY KEY, word TEXT);
    CREATE TABLE gate (n BIGINT); INSERT INTO gate VALUES (0);";

async fn open() -> (TempDir, Database, Db) {
    let temp = tempfile::tempdir().unwrap();
    let database = Database::create(temp.path()).await;
    let location = match &database {
        Database::Sqlite(dir) => std::fs::create_dir(dir)
            .map(|()| Location::Sqlite(dir.clone()))
            .unwrap(),
        Database::Postgres(url) => Location::Postgres(url.as_str().into()),
    };
    (
        temp,
        database,
        Db::open(&location, ServiceName::Runs, &[TABLES])
            .await
            .unwrap(),
    )
}

fn defer(tx: &mut Conn, n: i64) {
    Query::with_rows("INSERT INTO a (n) VALUES ?", vec![[n.into()]])
        .defer(tx)
        .unwrap();
    Query::with_rows(
        "INSERT INTO b (n, word) VALUES ?",
        vec![[(-n).into(), "word".into()]],
    )
    .defer(tx)
    .unwrap();
}

async fn stored(conn: &mut Conn) -> Vec<i64> {
    let rows = sql!("SELECT n FROM a UNION ALL SELECT n FROM b ORDER BY n")
        .all(conn)
        .await
        .unwrap();
    rows.iter().map(|row| row.get("n").unwrap()).collect()
}

#[tokio::test]
async fn deferred_writes_are_seen_by_their_own_transaction_and_stand_or_fall_with_it() {
    let (_temp, _, db) = open().await;
    let mut tx = db.begin().await.unwrap();
    defer(&mut tx, 1);
    defer(&mut tx, 2);
    assert_eq!(
        (stored(&mut tx).await, stored(&mut db.reader()).await),
        (vec![-2, -1, 1, 2], vec![])
    );
    drop(tx);

    let mut tx = db.begin().await.unwrap();
    defer(&mut tx, 1);
    tx.commit().await.unwrap();
    assert_eq!(stored(&mut db.reader()).await, [-1, 1]);

    for is_found_by_a_query in [true, false] {
        let mut tx = db.begin().await.unwrap();
        defer(&mut tx, 3);
        defer(&mut tx, 1);
        let failure = match is_found_by_a_query {
            true => sql!("SELECT n FROM a").all(&mut tx).await.map(drop),
            false => tx.commit().await,
        };
        assert_eq!(failure.unwrap_err().reason, Reason::Internal);
    }
    assert_eq!(stored(&mut db.reader()).await, [-1, 1]);
    assert!(
        Query::with_rows("INSERT INTO a (n) VALUES ?", vec![[9.into()]])
            .defer(&mut db.reader())
            .is_err()
    );
}

#[tokio::test]
async fn callers_who_leave_while_they_wait_for_a_lock_write_nothing_and_take_no_more_connections() {
    let (_temp, database, db) = open().await;
    let write = async |n| {
        let mut tx = db.begin().await?;
        defer(&mut tx, n);
        sql!("SELECT n FROM gate")
            .locking()
            .all(&mut tx)
            .await
            .map(|_| tx)
    };
    let holder = write(1).await.unwrap();
    for n in 2..40 {
        assert!(timeout(Duration::from_millis(30), write(n)).await.is_err());
    }
    if let Database::Postgres(_) = database {
        let waiting = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        assert!(database.query(ServiceName::Runs, waiting).await.len() < 8);
    }
    holder.commit().await.unwrap();
    write(50).await.unwrap().commit().await.unwrap();
    assert_eq!(stored(&mut db.reader()).await, [-50, -1, 1, 50]);
}
