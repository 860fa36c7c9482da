//! The kinds of parameter that a statement takes, and the SQL that stands for each.
//!
//! However many values a list or a set of rows has, the engine gets the same text. So each
//! statement is prepared once for a connection.

use std::fmt::Display;

use crate::{SqlType, ToColumn, ToRow, Value};

/// A list of ids or names. In `WHERE id {in_ids}`, it stands for "is one of these".
///
/// With an empty list the statement is not run, and returns and changes nothing.
pub struct In<T>(pub Vec<T>);

/// Rows to insert. In `INSERT INTO steps {rows}`, it stands for the column names and the values.
///
/// It must be the statement's only parameter. With no rows, the statement is not run.
pub struct Values<R>(pub Vec<R>);

/// Rows to join with. In `FROM {rows} AS wanted`, it stands for a table with `R`'s columns.
///
/// It must be the statement's only parameter. With no rows, the statement is not run. SQLite runs
/// the statement once for each row, so an `ORDER BY` or a `LIMIT` there applies to each by itself.
pub struct Table<R>(pub Vec<R>);

type Columns = fn() -> Vec<(&'static str, SqlType)>;

/// What a statement's declaration says of one parameter.
#[derive(Clone, Copy)]
pub enum Shape {
    One(SqlType),
    In,
    Values(Columns),
    Table(Columns),
}

/// What a call passes for one parameter.
#[derive(Clone)]
pub enum Argument {
    One(Value),
    List(Vec<String>),
    Rows(Rows),
}

/// The values of several rows, one row after another.
#[derive(Clone)]
pub struct Rows {
    pub values: Vec<Value>,
    pub count: usize,
}

impl Rows {
    fn new(rows: Vec<impl ToRow>) -> Self {
        let count = rows.len();
        let mut values = Vec::new();
        for row in rows {
            row.append_to(&mut values);
        }
        Self { values, count }
    }

    /// The number of columns. There must be at least one row.
    pub fn width(&self) -> usize {
        self.values.len() / self.count
    }
}

/// A type that a statement can take.
pub trait Parameter {
    const SHAPE: Shape;

    fn into_argument(self) -> Argument;
}

impl<T: ToColumn> Parameter for T {
    const SHAPE: Shape = Shape::One(T::SQL_TYPE);

    fn into_argument(self) -> Argument {
        Argument::One(self.into_value())
    }
}

impl<T: Display> Parameter for In<T> {
    const SHAPE: Shape = Shape::In;

    fn into_argument(self) -> Argument {
        Argument::List(self.0.iter().map(T::to_string).collect())
    }
}

impl<R: ToRow> Parameter for Values<R> {
    const SHAPE: Shape = Shape::Values(R::columns);

    fn into_argument(self) -> Argument {
        Argument::Rows(Rows::new(self.0))
    }
}

impl<R: ToRow> Parameter for Table<R> {
    const SHAPE: Shape = Shape::Table(R::columns);

    fn into_argument(self) -> Argument {
        Argument::Rows(Rows::new(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// Numbers the placeholders of one SQL text, and writes each parameter in the engine's dialect.
pub struct Placeholders {
    pub dialect: Dialect,
    /// How many have been handed out.
    pub count: usize,
}

impl Placeholders {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, count: 0 }
    }

    fn next(&mut self) -> String {
        self.count += 1;
        match self.dialect {
            Dialect::Sqlite => format!("?{}", self.count),
            Dialect::Postgres => format!("${}", self.count),
        }
    }

    /// The SQL that stands for a parameter. SQLite gets a list as JSON, and rows one at a time.
    /// PostgreSQL gets a list as an array, and rows as an array for each column.
    pub fn sql_for(&mut self, shape: Shape) -> String {
        match (shape, self.dialect) {
            (Shape::One(_), _) => self.next(),
            (Shape::In, Dialect::Sqlite) => {
                format!("IN (SELECT value FROM json_each({}))", self.next())
            }
            (Shape::In, Dialect::Postgres) => format!("= ANY({})", self.next()),
            (Shape::Values(columns), Dialect::Sqlite) => {
                format!("({}) VALUES ({})", names(columns), self.one_each(columns))
            }
            (Shape::Values(columns), Dialect::Postgres) => {
                let arrays = self.one_each(columns);
                format!("({}) SELECT * FROM unnest({arrays})", names(columns))
            }
            (Shape::Table(columns), Dialect::Sqlite) => {
                let named = join(columns, |name| format!("{} AS {name}", self.next()));
                format!("(SELECT {named})")
            }
            (Shape::Table(columns), Dialect::Postgres) => {
                let arrays = self.one_each(columns);
                let names = names(columns);
                format!("(SELECT * FROM unnest({arrays}) AS given ({names}))")
            }
        }
    }

    fn one_each(&mut self, columns: Columns) -> String {
        join(columns, |_| self.next())
    }
}

fn names(columns: Columns) -> String {
    join(columns, str::to_owned)
}

fn join(columns: Columns, mut write: impl FnMut(&str) -> String) -> String {
    let parts: Vec<String> = columns().iter().map(|(name, _)| write(name)).collect();
    parts.join(", ")
}
