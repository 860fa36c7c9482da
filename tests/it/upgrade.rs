//! What any release has stored opens whole. `tests/fixtures/make` adds a release's data.

use std::{fs, os::unix::fs::DirBuilderExt, path::Path};

use paddock_api::ServiceName;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use strum::VariantArray;

use crate::rig::{Cluster, Database, Paddock, ROOT, Repo, Text, Topology};

/// The title of an issue in the fixtures that is assigned, and that nothing works on. The services
/// attend to it as soon as the data is opened.
const STRANDED_ISSUE: &str = "Décider";
/// The fields of that issue that change as a result.
const CHANGING_FIELDS: [&str; 3] = ["status", "etag", "update_time"];

/// Loads the keys and the tables in the folder `stored` into an empty data directory and database.
async fn load(stored: &Path, paddock: &Paddock, db: &Database) {
    for folder in ["keys", "db"] {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(paddock.data().join(folder))
            .unwrap();
    }
    for line in read(stored, "keys.txt").lines() {
        if let Some((name, key)) = line.split_once(':') {
            fs::write(paddock.data().join("keys").join(name), key).unwrap();
        }
    }
    match db {
        Database::Sqlite(dir) => {
            for service in ServiceName::VARIANTS {
                let conn = rusqlite::Connection::open(dir.join(format!("{service}.db"))).unwrap();
                let dump = read(stored, &format!("{service}.sql"));
                conn.execute_batch(&format!("PRAGMA foreign_keys = OFF; {dump}"))
                    .unwrap();
            }
        }
        Database::Postgres(url) => {
            let mut conn = PgConnection::connect(url).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(read(stored, "all.sql")))
                .execute(&mut conn)
                .await
                .unwrap();
        }
    }
}

fn read(stored: &Path, name: &str) -> String {
    fs::read_to_string(stored.join(name)).unwrap()
}

/// Whether `current` has all that `recorded` has. Fields and items may have been added.
fn includes(current: &Value, recorded: &Value) -> bool {
    match (current, recorded) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(name, field)| includes(&current[name], field)),
        (Value::Array(items), Value::Array(recorded_items)) => recorded_items
            .iter()
            .all(|recorded| items.iter().any(|item| includes(item, recorded))),
        _ => current == recorded,
    }
}

/// Runs each command that was recorded with the data, and compares its output with the record.
fn assert_reads_back(stored: &Path, paddock: &Paddock) {
    for line in read(stored, "read.tsv").lines() {
        let (command, recorded) = line.split_once('\t').unwrap();
        let mut recorded: Value = recorded.parse().unwrap();
        if recorded["title"] == STRANDED_ISSUE {
            for field in CHANGING_FIELDS {
                recorded.as_object_mut().unwrap().remove(field);
            }
        }
        let args: Vec<_> = command.split(' ').collect();
        let current = paddock.json(&args);
        assert!(
            includes(&current, &recorded),
            "{stored:?}: {command}\n was {recorded}\n is  {current}"
        );
    }
}

/// Runs an old issue again. Its secret must open, and its effect must not be granted a second time.
fn assert_work_goes_on(paddock: &Paddock, repo: &Repo) {
    let steps = paddock.json(&["step", "list"]);
    let steps = steps.as_array().unwrap();
    let posted = steps.iter().find(|step| step["tool"] == "post").unwrap();
    let issue = paddock.json(&["runs", "get", &posted["run_id"].text()])["issue_id"].text();
    paddock.run(&["issue", "reopen", &issue]);

    let script = "test $S = second && paddock step exec post --key once -- echo posted";
    let mut args = vec!["run", "--repo", repo.arg(), "--agent", "helper"];
    args.extend(["--issue", &issue, "--secret", "S=registry"]);
    args.extend(["--", "sh", "-c", script]);
    assert_eq!(paddock.run(&args).exits(0).stdout, "posted\n");
    let replayed = paddock.json(&["step", "list", "--state", "replayed"]);
    assert_eq!(replayed.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn what_each_release_stored_reads_back_verifies_and_goes_on() {
    let releases: Vec<_> = fs::read_dir(format!("{ROOT}/tests/fixtures"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(releases.len() >= 2);
    let repo = Repo::with_pull_request();
    for release in releases {
        let paddock = Paddock::new();
        let db = Database::create(&paddock.data()).await;
        let stored = match db {
            Database::Sqlite(_) => release.join("sqlite"),
            Database::Postgres(_) => release.join("postgres"),
        };
        load(&stored, &paddock, &db).await;
        let cluster = Cluster::on(paddock, db, Topology::default());

        assert_reads_back(&stored, &cluster.cli);
        cluster.cli.run(&["audit", "verify"]).exits(0);
        assert_work_goes_on(&cluster.cli, &repo);
    }
}

#[tokio::test]
async fn a_database_from_a_newer_version_is_refused_and_left_alone() {
    let mut cluster = Cluster::start(Topology::default()).await;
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
