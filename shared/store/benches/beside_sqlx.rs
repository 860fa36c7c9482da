//! Times the store's own pools and transactions beside sqlx's, on the same statements.
//!
//! Each hand-written part of the store has to earn its place here. Run it with
//! `tests/run storage`, which starts PostgreSQL.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::{
    env,
    future::Future,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use paddock_api::ServiceName;
use paddock_store::{Db, Location, Values, row, statements};
use sqlx::{
    PgPool, SqlitePool,
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::task::JoinSet;

const ROUNDS: usize = 5;
const ROUND_LENGTH: Duration = Duration::from_millis(400);
const SERVICE: ServiceName = ServiceName::Runs;
const TABLES: &str = "
    CREATE TABLE words (id BIGINT PRIMARY KEY, word TEXT NOT NULL);
    INSERT INTO words VALUES (1, 'one');
    CREATE TABLE events (n BIGINT NOT NULL);";

row! {
    struct EventRow {
        n: i64,
    }
}

statements! {
    fn select_word(id: i64) -> Read<String> { "SELECT word FROM words WHERE id = {id}" }

    fn insert_events(rows: Values<EventRow>) -> Write { "INSERT INTO events {rows}" }
}

/// The two jobs that a service gives its database: one small read, and one small transaction.
trait Storage: Send + Sync + 'static {
    fn read(&self) -> impl Future<Output = ()> + Send;

    fn write(&self) -> impl Future<Output = ()> + Send;
}

impl Storage for Db {
    async fn read(&self) {
        select_word(1).one(&mut self.reader()).await.unwrap();
    }

    async fn write(&self) {
        let mut tx = self.begin().await.unwrap();
        let rows = Values(vec![EventRow { n: 1 }]);
        insert_events(rows).defer(&mut tx).unwrap();
        tx.commit().await.unwrap();
    }
}

/// sqlx's pools, one for reads and one for writes as the store has.
struct Sqlx<P> {
    readers: P,
    writers: P,
}

macro_rules! sqlx_storage {
    ($pool:ty) => {
        impl Storage for Sqlx<$pool> {
            async fn read(&self) {
                let query = sqlx::query_scalar("SELECT word FROM words WHERE id = $1").bind(1_i64);
                let _: String = query.fetch_one(&self.readers).await.unwrap();
            }

            async fn write(&self) {
                let mut tx = self.writers.begin().await.unwrap();
                let query = sqlx::query("INSERT INTO events (n) VALUES ($1)").bind(1_i64);
                query.execute(&mut *tx).await.unwrap();
                tx.commit().await.unwrap();
            }
        }
    };
}

sqlx_storage!(PgPool);
sqlx_storage!(SqlitePool);

/// sqlx at its fastest: it does not test a connection before it lends it.
fn sqlx_postgres(url: &str) -> Sqlx<PgPool> {
    let options: PgConnectOptions = url.parse().unwrap();
    let options = options.options([("search_path", SERVICE)]);
    let pool = |size| {
        PgPoolOptions::new()
            .max_connections(size)
            .test_before_acquire(false)
            .connect_lazy_with(options.clone())
    };
    Sqlx {
        readers: pool(6),
        writers: pool(8),
    }
}

fn sqlx_sqlite(directory: &Path) -> Sqlx<SqlitePool> {
    let options = SqliteConnectOptions::new()
        .filename(directory.join(format!("{SERVICE}.db")))
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full);
    let pool = |size| {
        SqlitePoolOptions::new()
            .max_connections(size)
            .test_before_acquire(false)
            .connect_lazy_with(options.clone())
    };
    Sqlx {
        readers: pool(6),
        writers: pool(1),
    }
}

#[derive(Clone, Copy, Debug)]
enum Job {
    Read,
    Write,
}

/// Returns the calls in a second that `callers` make, each waiting for its last.
async fn measure(storage: &Arc<impl Storage>, job: Job, callers: usize) -> f64 {
    let start = Instant::now();
    let mut tasks = JoinSet::new();
    for _ in 0..callers {
        let storage = storage.clone();
        tasks.spawn(async move {
            let mut calls = 0;
            while start.elapsed() < ROUND_LENGTH {
                match job {
                    Job::Read => storage.read().await,
                    Job::Write => storage.write().await,
                }
                calls += 1;
            }
            calls
        });
    }
    let calls: u32 = tasks.join_all().await.into_iter().sum();
    f64::from(calls) / start.elapsed().as_secs_f64()
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

async fn compare(engine: &str, store: Db, sqlx: impl Storage) {
    let store = Arc::new(store);
    let sqlx = Arc::new(sqlx);
    for job in [Job::Read, Job::Write] {
        for callers in [1, 32] {
            let mut store_rates = Vec::new();
            let mut sqlx_rates = Vec::new();
            for _ in 0..ROUNDS {
                store_rates.push(measure(&store, job, callers).await);
                sqlx_rates.push(measure(&sqlx, job, callers).await);
            }
            let store_rate = median(store_rates);
            let sqlx_rate = median(sqlx_rates);
            let ratio = store_rate / sqlx_rate;
            let job = format!("{job:?}");
            println!(
                "{engine:10} {job:5} {callers:7} {store_rate:9.0} {sqlx_rate:9.0} {ratio:5.1}x"
            );
        }
    }
}

#[tokio::main]
async fn main() {
    println!("engine     job   callers   store/s    sqlx/s  ratio");

    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let location = Location::Sqlite(directory.path().into());
    let store = Db::open(&location, SERVICE, &[TABLES]).await.unwrap();
    compare("SQLite", store, sqlx_sqlite(directory.path())).await;

    let server = env::var("PADDOCK_TEST_POSTGRES").unwrap();
    let url = format!("{server}/postgres");
    let location = Location::Postgres(url.as_str().into());
    let store = Db::open(&location, SERVICE, &[TABLES]).await.unwrap();
    compare("PostgreSQL", store, sqlx_postgres(&url)).await;
}
