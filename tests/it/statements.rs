//! Every SQL statement is prepared on the engine that the tests run on, against its own service's
//! tables and no others. `tests/run postgres` runs this on PostgreSQL.

use std::{collections::BTreeSet, process::Command};

use paddock_api::ServiceName;
use paddock_store::{
    Db,
    check::{CheckReport, check_module, declared_names},
};

use crate::{
    rig::{Output, ROOT},
    store::TestDatabase,
};

const SERVICES: [(ServiceName, &[&str]); 4] = [
    (ServiceName::Policy, paddock_policy::MIGRATIONS),
    (ServiceName::Secrets, paddock_secrets::MIGRATIONS),
    (ServiceName::Interactions, paddock_interactions::MIGRATIONS),
    (ServiceName::Runs, paddock_runs::MIGRATIONS),
];

/// Every place in the product that makes a `ListQuery`, as `file:line`.
fn list_constructions() -> BTreeSet<String> {
    let mut grep = Command::new("grep");
    grep.args([
        "-rnoE",
        "--include=*.rs",
        r"ListQuery(::<.*>)?::(new|table)\(",
    ])
    .args(["services", "shared/store/src/audit"])
    .current_dir(ROOT);
    let found = Output::from(grep.output().unwrap()).exits(0).stdout;
    let places = found.lines().map(|line| line.split(":ListQuery").next());
    places.map(|place| place.unwrap().to_owned()).collect()
}

#[tokio::test]
async fn every_statement_and_list_prepares_on_its_own_services_tables() {
    let database = TestDatabase::create().await;
    let mut problems = Vec::new();
    let mut lists_with_examples = BTreeSet::new();
    for (service, migrations) in SERVICES {
        let db = database.open(service, migrations).await;
        for module in ["paddock_store".to_owned(), format!("paddock_{service}")] {
            let report = check_module(&db, &module).await;
            println!("{service}: prepared {} of {module}", report.prepared);
            if report.prepared == 0 {
                problems.push(format!("{module} declares no statements"));
            }
            problems.extend(report.problems);
            for origin in report.list_origins {
                lists_with_examples.insert(format!("{}:{}", origin.file(), origin.line()));
            }
        }
    }
    for place in list_constructions().difference(&lists_with_examples) {
        problems.push(format!("the list at {place} is not in `check_lists!`"));
    }
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn only_the_services_and_the_store_declare_statements() {
    let checked = ["store", "policy", "secrets", "interactions", "runs"];
    for name in declared_names() {
        let crate_name = name.split("::").next().unwrap();
        if let Some(ours) = crate_name.strip_prefix("paddock_") {
            assert!(checked.contains(&ours), "nothing prepares {name}");
        }
    }
}

/// Statements that are each wrong in one way.
#[allow(dead_code, reason = "they are prepared, and never run")]
mod mistakes {
    use paddock_store::{ListQuery, check_lists, list::equals, row, statements};

    pub const TABLES: &str = "CREATE TABLE notes (id TEXT, created_at BIGINT, body TEXT)";

    row! {
        struct NoteRow {
            id: String,
            body: String,
        }
    }

    statements! {
        fn correct(id: &str) -> Read<NoteRow> { "SELECT * FROM notes WHERE id = {id}" }

        fn bad_syntax() -> Read<NoteRow> { "SELECT * FROM notes WHERE" }
        fn foreign_table() -> Read<String> { "SELECT name FROM companies" }
        fn missing_column() -> Read<NoteRow> { "SELECT id FROM notes" }
        fn ambiguous_column() -> Read<NoteRow> { "SELECT * FROM notes a JOIN notes b ON TRUE" }

        fn read_that_writes() -> Read<String> { "DELETE FROM notes RETURNING id" }

        fn wrong_column_type() -> Read<i64> { "SELECT body FROM notes" }
        fn wrong_parameter_type(n: i64) -> Read<NoteRow> { "SELECT * FROM notes WHERE id = {n}" }
    }

    check_lists!(
        ListQuery::<NoteRow>::table("notes")
            .filter(equals("notes_body", ""))
            .order_by("id", paddock_store::sea_query::Order::Asc)
    );
}

async fn check_mistakes(db: &Db) -> CheckReport {
    check_module(db, concat!(module_path!(), "::mistakes")).await
}

#[tokio::test]
async fn the_check_finds_each_kind_of_mistake() {
    let database = TestDatabase::create().await;
    database
        .open(ServiceName::Policy, paddock_policy::MIGRATIONS)
        .await;
    let db = database.open(ServiceName::Runs, &[mistakes::TABLES]).await;
    let problems = check_mistakes(&db).await.problems;

    let mut expected = vec![
        "bad_syntax",
        "foreign_table",
        "missing_column",
        "ambiguous_column",
        "the list at",
    ];
    if database.is_postgres() {
        expected.extend(["wrong_column_type", "wrong_parameter_type"]);
    } else {
        expected.push("read_that_writes");
    }
    for mistake in &expected {
        let is_found = problems.iter().any(|problem| problem.contains(mistake));
        assert!(is_found, "{mistake} is not in {problems:#?}");
    }
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
}
