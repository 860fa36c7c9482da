//! What any release has stored opens whole. `tests/fixtures/make` adds a release's data.

use std::{fs, os::unix::fs::DirBuilderExt, path::Path};

use paddock_api::ServiceName;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use strum::VariantArray;

use crate::rig::{Cluster, Database, Paddock, ROOT, Repo, Shape};

/// An assigned issue that nothing works on is seen to as soon as the data is opened.
const MOVES_ON: [&str; 3] = ["status", "etag", "update_time"];

/// Gives the directory that it came from.
async fn load(version: &Path, paddock: &Paddock, db: &Database) -> std::path::PathBuf {
    let stored = version.join(if matches!(db, Database::Sqlite(_)) {
        "sqlite"
    } else {
        "postgres"
    });
    let read = |name: &str| fs::read_to_string(stored.join(name)).unwrap();
    for part in ["keys", "db"] {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(paddock.data().join(part))
            .unwrap();
    }
    for (name, key) in read("keys.txt")
        .lines()
        .filter_map(|line| line.split_once(':'))
    {
        fs::write(paddock.data().join("keys").join(name), key).unwrap();
    }
    match db {
        Database::Sqlite(dir) => ServiceName::VARIANTS.iter().for_each(|room| {
            let file = rusqlite::Connection::open(dir.join(format!("{room}.db"))).unwrap();
            file.execute_batch(&format!(
                "PRAGMA foreign_keys = OFF; {}",
                read(&format!("{room}.sql"))
            ))
            .unwrap();
        }),
        Database::Postgres(url) => {
            let mut conn = PgConnection::connect(url).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(read("all.sql")))
                .execute(&mut conn)
                .await
                .unwrap();
        }
    }
    stored
}

/// Fields and items may have been added.
fn holds(now: &Value, then: &Value, may_move: bool) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(name, held)| {
            (may_move && MOVES_ON.contains(&name.as_str())) || holds(&now[name], held, false)
        }),
        (Value::Array(now), Value::Array(then)) => then
            .iter()
            .all(|item| now.iter().any(|own| holds(own, item, false))),
        _ => now == then,
    }
}

#[tokio::test]
async fn what_each_release_stored_reads_back_verifies_and_goes_on() {
    let versions = fs::read_dir(format!("{ROOT}/tests/fixtures"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let (versions, repo): (Vec<_>, _) = (
        versions.filter(|path| path.is_dir()).collect(),
        Repo::with_pull_request(),
    );
    assert!(versions.len() >= 2);
    for version in versions {
        let paddock = Paddock::new();
        let db = Database::create(&paddock.data()).await;
        let stored = load(&version, &paddock, &db).await;
        let cluster = Cluster::on(paddock, db, Shape::default());
        let paddock = &cluster.cli;

        for line in fs::read_to_string(stored.join("read.tsv")).unwrap().lines() {
            let (command, then) = line.split_once('\t').unwrap();
            let (now, then): (_, Value) = (
                paddock.json(&command.split(' ').collect::<Vec<_>>()),
                then.parse().unwrap(),
            );
            assert!(
                holds(&now, &then, then["title"] == "Décider"),
                "{stored:?}: {command}\n was {then}\n is  {now}"
            );
        }
        paddock.run(&["audit", "verify"]).exits(0);
        let posted = paddock
            .json(&["step", "list"])
            .as_array()
            .unwrap()
            .iter()
            .find(|step| step["tool"] == "post")
            .cloned();
        let issue =
            paddock.json(&["runs", "get", posted.unwrap()["run_id"].as_str().unwrap()])["issue_id"]
                .take();
        let issue = issue.as_str().unwrap();
        paddock.run(&["issue", "reopen", issue]);
        // The secret opens, and the effect is not granted a second time.
        let script = "test $S = second && paddock step exec post --key once -- echo posted";
        let again = [
            "run",
            "--repo",
            repo.arg(),
            "--agent",
            "helper",
            "--issue",
            issue,
            "--secret",
            "S=registry",
            "--",
            "sh",
            "-c",
            script,
        ];
        assert_eq!(paddock.run(&again).exits(0).stdout, "posted\n");
        assert_eq!(
            paddock
                .json(&["step", "list", "--state", "replayed"])
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
}

#[tokio::test]
async fn a_database_from_a_newer_version_is_refused_and_left_alone() {
    let mut cluster = Cluster::start(Shape::default()).await;
    cluster.shut_down().await;
    let newer =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 9999, '', TRUE, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    cluster.db.query(ServiceName::Runs, newer).await;
    let before = cluster.audit(ServiceName::Runs).await;
    cluster
        .cli
        .run(&["serve", "runs", "--listen", "127.0.0.1:0"])
        .exits(1)
        .says("a newer version of Paddock");
    assert_eq!(cluster.audit(ServiceName::Runs).await, before);
}
