//! PostgreSQL through sqlx: connecting, migrating, and turning statements into sqlx's queries.

mod pool;
mod transaction;

use paddock_api::{Error, Result, ServiceName};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{
    Arguments, AssertSqlSafe, ColumnIndex, ConnectOptions, Connection, PgConnection, Postgres,
    Row as _, SqlSafeStr, SqlStr,
    error::BoxDynError,
    migrate::Migrator,
    postgres::{PgArguments, PgConnectOptions, PgRow},
};

pub use self::{pool::Pools, transaction::Transaction};
use crate::{
    Cell, OpenError, SqlType, Value,
    bound::BoundStatement,
    column::Data,
    db::DATABASE_TIMEOUT,
    parameter::{Argument, Dialect, Placeholders, Rows},
};

/// Lets one process at a time create schemas and roles.
pub const LOCK_SCHEMAS: &str = "SELECT pg_advisory_xact_lock(hashtext('paddock.schemas'))";

const SESSION_SETTINGS: [(&str, &str); 8] = [
    // A replica whose node has lost power would otherwise keep its locks until TCP gave up.
    ("idle_in_transaction_session_timeout", "30s"),
    // Each statement has an index made for it. These five have it planned once, for that index,
    // and not for the size that its table happens to have then.
    ("plan_cache_mode", "force_generic_plan"),
    ("enable_seqscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
    ("random_page_cost", "1.1"),
    ("jit", "off"),
    ("default_transaction_isolation", "read committed"),
];

pub type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

/// Creates the service's schema if it is missing, and applies its migrations.
pub async fn open(
    url: &SecretString,
    service: ServiceName,
    migrator: Migrator,
) -> Result<Pools, OpenError> {
    let options = url
        .expose_secret()
        .parse::<PgConnectOptions>()?
        .options([("search_path", service)])
        .options(SESSION_SETTINGS)
        .disable_statement_logging();

    let mut connection = connect(&options).await?;
    create_schema(&mut connection, service).await?;
    migrator.run(&mut connection).await?;
    connection.close().await?;
    Ok(Pools::new(options))
}

async fn create_schema(connection: &mut PgConnection, service: ServiceName) -> sqlx::Result<()> {
    let mut tx = connection.begin().await?;
    sqlx::query(LOCK_SCHEMAS).execute(&mut *tx).await?;
    // Look first: a role that was given its schema need not have the right to create one.
    let schema: Option<String> = sqlx::query_scalar("SELECT current_schema()::text")
        .fetch_one(&mut *tx)
        .await?;
    if schema.is_none() {
        let create = AssertSqlSafe(format!("CREATE SCHEMA {service}"));
        sqlx::query(create).execute(&mut *tx).await?;
    }
    tx.commit().await
}

/// Opens one connection, outside the pools.
pub async fn connect(options: &PgConnectOptions) -> Result<PgConnection, OpenError> {
    let options = options.clone().disable_statement_logging();
    let connected = match tokio::time::timeout(DATABASE_TIMEOUT, options.connect()).await {
        Ok(connected) => connected,
        Err(_) => Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into())),
    };
    connected.map_err(|cause| OpenError::Connect {
        address: format!("{}:{}", options.get_host(), options.get_port()),
        cause: Box::new(cause.into()),
    })
}

/// The query for one statement.
pub fn query(statement: BoundStatement) -> Result<Query> {
    // The SQL is made of literals and placeholders only. Values are always bound.
    let sql: SqlStr = AssertSqlSafe(statement.sql(Dialect::Postgres)).into_sql_str();
    let mut arguments = PgArguments::default();
    bind(statement.arguments, &mut arguments).map_err(Error::internal)?;
    Ok(sqlx::query_with(sql, arguments))
}

/// One query that makes several writes of rows: `WITH w0 AS (first), w1 AS (second) last`.
pub fn combined_query(mut statements: Vec<BoundStatement>) -> Result<Query> {
    let Some(last) = statements.pop() else {
        return Err(Error::internal("there are no writes to combine"));
    };
    if statements.is_empty() {
        return query(last);
    }

    let mut placeholders = Placeholders::new(Dialect::Postgres);
    let mut arguments = PgArguments::default();
    let mut clauses = Vec::new();
    for (index, statement) in statements.into_iter().enumerate() {
        let sql = statement.render(&mut placeholders);
        clauses.push(format!("w{index} AS ({sql})"));
        bind(statement.arguments, &mut arguments).map_err(Error::internal)?;
    }
    let last_sql = last.render(&mut placeholders);
    bind(last.arguments, &mut arguments).map_err(Error::internal)?;
    let sql = format!("WITH {} {last_sql}", clauses.join(", "));
    Ok(sqlx::query_with(AssertSqlSafe(sql), arguments))
}

fn bind(given: Vec<Argument>, arguments: &mut PgArguments) -> Result<(), BoxDynError> {
    for argument in given {
        match argument {
            Argument::One(Value(Data::Text(text))) => arguments.add(text)?,
            Argument::One(Value(Data::Integer(number))) => arguments.add(number)?,
            Argument::One(Value(Data::Boolean(flag))) => arguments.add(flag)?,
            Argument::One(Value(Data::Bytes(bytes))) => arguments.add(bytes)?,
            Argument::List(list) => arguments.add(list)?,
            Argument::Rows(rows) => {
                for array in into_arrays(rows)? {
                    array.bind(arguments)?;
                }
            }
        }
    }
    Ok(())
}

/// One column of several rows.
enum Array {
    Text(Vec<Option<String>>),
    Integer(Vec<Option<i64>>),
    Boolean(Vec<Option<bool>>),
    Bytes(Vec<Option<Vec<u8>>>),
}

impl Array {
    fn new(sql_type: SqlType, capacity: usize) -> Self {
        match sql_type {
            SqlType::Text => Self::Text(Vec::with_capacity(capacity)),
            SqlType::Integer => Self::Integer(Vec::with_capacity(capacity)),
            SqlType::Boolean => Self::Boolean(Vec::with_capacity(capacity)),
            SqlType::Bytes => Self::Bytes(Vec::with_capacity(capacity)),
        }
    }

    fn push(&mut self, value: Value) -> Result<(), BoxDynError> {
        match (self, value.0) {
            (Self::Text(array), Data::Text(text)) => array.push(text),
            (Self::Integer(array), Data::Integer(number)) => array.push(number),
            (Self::Boolean(array), Data::Boolean(flag)) => array.push(flag),
            (Self::Bytes(array), Data::Bytes(bytes)) => array.push(bytes),
            _ => return Err("one column has values of two types".into()),
        }
        Ok(())
    }

    fn bind(self, arguments: &mut PgArguments) -> Result<(), BoxDynError> {
        match self {
            Self::Text(array) => arguments.add(array),
            Self::Integer(array) => arguments.add(array),
            Self::Boolean(array) => arguments.add(array),
            Self::Bytes(array) => arguments.add(array),
        }
    }
}

fn into_arrays(rows: Rows) -> Result<Vec<Array>, BoxDynError> {
    let width = rows.width();
    let first_row = rows.values[..width].iter();
    let mut arrays: Vec<Array> = first_row
        .map(|value| Array::new(value.sql_type(), rows.count))
        .collect();
    for (index, value) in rows.values.into_iter().enumerate() {
        arrays[index % width].push(value)?;
    }
    Ok(arrays)
}

/// The cell of the named column, or of the first one.
pub fn cell<'r>(row: &'r PgRow, name: Option<&str>, sql_type: SqlType) -> Result<Cell<'r>> {
    let cell = match name {
        Some(name) => read_cell(row, name, sql_type),
        None => read_cell(row, 0, sql_type),
    };
    Ok(cell.map_err(Error::internal)?.unwrap_or(Cell::Null))
}

fn read_cell(
    row: &PgRow,
    column: impl ColumnIndex<PgRow>,
    sql_type: SqlType,
) -> sqlx::Result<Option<Cell<'_>>> {
    Ok(match sql_type {
        SqlType::Text => row.try_get::<Option<&str>, _>(column)?.map(Cell::Text),
        SqlType::Integer => row.try_get::<Option<i64>, _>(column)?.map(Cell::Integer),
        SqlType::Bytes => row.try_get::<Option<&[u8]>, _>(column)?.map(Cell::Bytes),
        SqlType::Boolean => {
            let flag: Option<bool> = row.try_get(column)?;
            flag.map(|flag| Cell::Integer(flag.into()))
        }
    })
}

pub fn row_size(row: &PgRow) -> usize {
    (0..row.len())
        .filter_map(|index| row.try_get_raw(index).ok())
        .filter_map(|value| value.as_bytes().ok())
        .map(<[u8]>::len)
        .sum()
}
