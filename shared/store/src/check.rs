//! Prepares declared statements on a real database, for the test that checks them all.
//!
//! [`statements!`](crate::statements) and [`check_lists!`](crate::check_lists) register what they
//! declare, so nothing has to be listed twice. Both engines check the syntax and the names.
//! PostgreSQL also checks the types of the parameters and the columns, and SQLite that a statement
//! writes exactly if it is declared to.

use std::panic::Location;

use paddock_api::Time;
use sqlx::{
    AssertSqlSafe, Column as _, Connection, Executor, SqlSafeStr, Statement as _, TypeInfo,
    postgres::PgTypeInfo,
};

use crate::{
    Db, FromRow, ListQuery, SqlType,
    db::Engine,
    list::Selection,
    page::Position,
    parameter::{Argument, Dialect, Shape},
    postgres::Pools,
    row::Column,
    sqlite::Sqlite,
    statement::{Access, Statement},
};

/// Registers examples of [`ListQuery`]s, for the test that prepares every statement.
///
/// Between them, a list's examples should use each of its conditions. A list with no `order_by` is
/// checked as a later page.
#[macro_export]
macro_rules! check_lists {
    ($($list:expr),+ $(,)?) => {
        $crate::register_for_check!($crate::__private::DeclaredLists {
            module: module_path!(),
            examples: || vec![$($crate::check::ListExample::new($list)),+],
        });
    };
}

/// Adds a declaration to those that are checked.
#[cfg(feature = "check-statements")]
#[doc(hidden)]
#[macro_export]
macro_rules! register_for_check {
    ($declared:expr) => {
        $crate::__private::inventory::submit!($declared);
    };
}

/// Only compiles a declaration. Registering runs before `main`, which would slow every command.
#[cfg(not(feature = "check-statements"))]
#[doc(hidden)]
#[macro_export]
macro_rules! register_for_check {
    ($declared:expr) => {
        const _: () = {
            let _ = $declared;
        };
    };
}

pub struct DeclaredStatement(pub &'static Statement);

pub struct DeclaredLists {
    pub module: &'static str,
    pub examples: fn() -> Vec<ListExample>,
}

inventory::collect!(DeclaredStatement);
inventory::collect!(DeclaredLists);

pub struct ListExample {
    select: Selection,
    columns: Vec<Column>,
}

impl ListExample {
    pub fn new<R: FromRow>(list: ListQuery<R>) -> Self {
        let mut select = list.select;
        let mut columns = R::columns(None);
        if !select.has_own_order {
            let position = Position {
                created_at: Time(0),
                id: String::new(),
            };
            select = select.after(Some(&position), 1);
            columns.extend(<Position as FromRow>::columns(None));
        }
        Self { select, columns }
    }
}

/// What [`check_module`] found.
#[derive(Debug, Default)]
pub struct CheckReport {
    /// How many statements and list examples were prepared.
    pub prepared: usize,
    /// The places in the code that make the lists which have an example.
    pub list_origins: Vec<&'static Location<'static>>,
    /// One line for each statement that is wrong, with its name.
    pub problems: Vec<String>,
}

/// A statement as it is sent to one engine, and what its declaration expects of it.
struct Expectation {
    name: String,
    sql: String,
    access: Access,
    parameters: Vec<ParameterType>,
    columns: Vec<Column>,
}

#[derive(Clone, Copy)]
enum ParameterType {
    One(SqlType),
    /// PostgreSQL gets an array. SQLite gets one value.
    Array(SqlType),
}

/// The name of every statement and list that this program declares, with its module's path.
pub fn declared_names() -> Vec<&'static str> {
    let statements = inventory::iter::<DeclaredStatement>().map(|declared| declared.0.name);
    let lists = inventory::iter::<DeclaredLists>().map(|declared| declared.module);
    statements.chain(lists).collect()
}

/// Prepares all that is declared in a crate or module, such as `paddock_runs`, and runs none of it.
pub async fn check_module(db: &Db, module: &str) -> CheckReport {
    let dialect = db.reader().dialect();
    let is_inside = |path: &str| format!("{path}::").starts_with(&format!("{module}::"));
    let mut report = CheckReport::default();
    let mut expectations = Vec::new();

    for DeclaredStatement(statement) in inventory::iter() {
        if is_inside(statement.name) {
            expectations.push(expect_statement(statement, dialect));
        }
    }
    for lists in inventory::iter::<DeclaredLists>() {
        if is_inside(lists.module) {
            for example in (lists.examples)() {
                report.list_origins.push(example.select.origin);
                expectations.push(expect_list(example, dialect));
            }
        }
    }

    for expectation in expectations {
        let checked = match expectation {
            Ok(expectation) => prepare(db, &expectation).await,
            Err(problem) => Err(problem),
        };
        report.prepared += 1;
        report.problems.extend(checked.err());
    }
    report
}

fn expect_statement(statement: &Statement, dialect: Dialect) -> Result<Expectation, String> {
    let name = statement.name.to_owned();
    let mut parameters = Vec::new();
    for shape in statement.parameters {
        match shape {
            Shape::One(sql_type) => parameters.push(ParameterType::One(*sql_type)),
            Shape::In => parameters.push(ParameterType::Array(SqlType::Text)),
            Shape::Values(columns) | Shape::Table(columns) => {
                if statement.parameters.len() > 1 {
                    return Err(format!("{name}: rows must be its only parameter"));
                }
                let types = columns().into_iter().map(|(_, sql_type)| sql_type);
                parameters.extend(types.map(ParameterType::Array));
            }
        }
    }
    Ok(Expectation {
        name,
        sql: statement.sql(dialect).to_owned(),
        access: statement.access,
        parameters,
        columns: (statement.columns)(),
    })
}

fn expect_list(example: ListExample, dialect: Dialect) -> Result<Expectation, String> {
    let name = format!("the list at {}", example.select.origin);
    let built = example.select.build(dialect);
    let built = built.map_err(|error| format!("{name}: {error}"))?;
    let parameters = built.arguments.iter().map(|argument| match argument {
        Argument::One(value) => ParameterType::One(value.sql_type()),
        Argument::List(_) | Argument::Rows(_) => ParameterType::Array(SqlType::Text),
    });
    Ok(Expectation {
        name,
        sql: built.sql(dialect).into_owned(),
        access: built.access,
        parameters: parameters.collect(),
        columns: example.columns,
    })
}

async fn prepare(db: &Db, expected: &Expectation) -> Result<(), String> {
    let checked = match &db.0 {
        Engine::Sqlite(sqlite) => prepare_on_sqlite(sqlite, expected),
        Engine::Postgres(pools) => prepare_on_postgres(pools, expected).await,
    };
    checked.map_err(|problem| format!("{}: {problem}", expected.name))
}

fn prepare_on_sqlite(sqlite: &Sqlite, expected: &Expectation) -> Result<(), String> {
    let checked = sqlite.with_reader(|reader| Ok(check_sqlite_statement(reader, expected)));
    checked.map_err(|error| error.to_string())?
}

fn check_sqlite_statement(
    connection: &rusqlite::Connection,
    expected: &Expectation,
) -> Result<(), String> {
    let statement = connection.prepare(&expected.sql);
    let statement = statement.map_err(|error| error.to_string())?;
    if statement.parameter_count() != expected.parameters.len() {
        return Err("its SQL does not use all its parameters".into());
    }
    if statement.readonly() == (expected.access == Access::Write) {
        return Err(format!("it is not a {:?}", expected.access));
    }
    let names: Vec<&str> = statement.column_names().collect();
    for column in &expected.columns {
        find_column(&names, column)?;
    }
    Ok(())
}

async fn prepare_on_postgres(pools: &Pools, expected: &Expectation) -> Result<(), String> {
    let describe = |error: sqlx::Error| error.to_string();
    let parameters = expected.parameters.iter().copied();
    let parameters: Vec<PgTypeInfo> = parameters.map(postgres_type).collect();
    let sql = AssertSqlSafe(expected.sql.clone()).into_sql_str();
    // A connection would reuse an earlier statement that has the same text and other types.
    let mut connection = pools.detached_connection().await.map_err(describe)?;
    let prepared = connection.prepare_with(sql, &parameters).await;
    connection.close().await.map_err(describe)?;
    let statement = prepared.map_err(describe)?;

    let names: Vec<&str> = statement.columns().iter().map(|c| c.name()).collect();
    for column in &expected.columns {
        let index = find_column(&names, column)?;
        let actual = statement.columns()[index].type_info();
        let declared = postgres_type(ParameterType::One(column.sql_type));
        if actual.name() != declared.name() {
            let name = names[index];
            return Err(format!("column `{name}` is {actual}, and not {declared}"));
        }
    }
    Ok(())
}

/// The index of the one column that a field would be read from.
fn find_column(names: &[&str], column: &Column) -> Result<usize, String> {
    let Some(wanted) = column.name else {
        return match names.len() {
            1 => Ok(0),
            count => Err(format!("its row is one value, but it has {count} columns")),
        };
    };
    let mut matching = (0..names.len()).filter(|index| names[*index] == wanted);
    match (matching.next(), matching.next()) {
        (Some(index), None) => Ok(index),
        (None, _) => Err(format!("it has no column `{wanted}`")),
        // Of two columns with one name, SQLite would give the first and PostgreSQL the last.
        (Some(_), Some(_)) => Err(format!("it has two columns named `{wanted}`")),
    }
}

fn postgres_type(parameter: ParameterType) -> PgTypeInfo {
    fn of<T: sqlx::Type<sqlx::Postgres>>() -> PgTypeInfo {
        T::type_info()
    }
    match parameter {
        ParameterType::One(SqlType::Text) => of::<String>(),
        ParameterType::One(SqlType::Integer) => of::<i64>(),
        ParameterType::One(SqlType::Boolean) => of::<bool>(),
        ParameterType::One(SqlType::Bytes) => of::<Vec<u8>>(),
        ParameterType::Array(SqlType::Text) => of::<Vec<String>>(),
        ParameterType::Array(SqlType::Integer) => of::<Vec<i64>>(),
        ParameterType::Array(SqlType::Boolean) => of::<Vec<bool>>(),
        ParameterType::Array(SqlType::Bytes) => of::<Vec<Vec<u8>>>(),
    }
}
