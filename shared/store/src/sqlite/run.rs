//! Runs one statement on a connection, and copies out its rows.

use std::sync::Arc;

use paddock_api::{Error, Result};
use rusqlite::{Connection, Statement, types::Value as SqliteValue};

use crate::{
    Cell, Json, ToColumn, Value,
    bound::BoundStatement,
    column::Data,
    parameter::{Argument, Dialect},
};

pub struct Row {
    column_names: Arc<[String]>,
    values: Vec<SqliteValue>,
}

/// What running a statement gave.
#[derive(Default)]
pub struct StatementResult {
    pub rows: Vec<Row>,
    /// The number of rows that a write changed.
    pub changed: u64,
}

/// Runs a command that has no parameters, and discards its rows.
pub fn command(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    let mut statement = connection.prepare_cached(sql)?;
    let mut rows = statement.raw_query();
    while rows.next()?.is_some() {}
    Ok(())
}

/// Runs `statement` once, or once for each of its rows.
pub fn run(
    connection: &Connection,
    statement: BoundStatement,
) -> rusqlite::Result<StatementResult> {
    let mut prepared = connection.prepare_cached(&statement.sql(Dialect::Sqlite))?;
    let column_names: Arc<[String]> = prepared.column_names().map(Into::into).collect();
    let mut bytes_left = statement.max_bytes.unwrap_or(usize::MAX);
    let bindings = Bindings::new(statement.arguments);

    let mut output = StatementResult::default();
    for values in bindings.for_each_execution() {
        bind(&mut prepared, values)?;
        let mut found = prepared.raw_query();
        while let Some(row) = found.next()? {
            let row = Row::copy(row, &column_names)?;
            let size = row.size();
            output.rows.push(row);
            if size > bytes_left {
                return Ok(output);
            }
            bytes_left -= size;
        }
        output.changed += connection.changes();
    }
    Ok(output)
}

/// The values to bind, for one execution after another.
struct Bindings {
    values: Vec<Value>,
    executions: usize,
}

impl Bindings {
    fn new(arguments: Vec<Argument>) -> Self {
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            match argument {
                Argument::One(value) => values.push(value),
                Argument::List(list) => values.push(Json(list).into_value()),
                Argument::Rows(rows) => {
                    return Self {
                        values: rows.values,
                        executions: rows.count,
                    };
                }
            }
        }
        Self {
            values,
            executions: 1,
        }
    }

    fn for_each_execution(&self) -> impl Iterator<Item = &[Value]> {
        let width = self.values.len() / self.executions;
        (0..self.executions).map(move |index| &self.values[index * width..][..width])
    }
}

fn bind(statement: &mut Statement<'_>, values: &[Value]) -> rusqlite::Result<()> {
    let expected = statement.parameter_count();
    if values.len() != expected {
        return Err(rusqlite::Error::InvalidParameterCount(
            values.len(),
            expected,
        ));
    }
    for (number, value) in (1_usize..).zip(values) {
        match &value.0 {
            Data::Text(text) => statement.raw_bind_parameter(number, text)?,
            Data::Integer(integer) => statement.raw_bind_parameter(number, integer)?,
            Data::Boolean(flag) => statement.raw_bind_parameter(number, flag)?,
            Data::Bytes(bytes) => statement.raw_bind_parameter(number, bytes)?,
        }
    }
    Ok(())
}

impl Row {
    fn copy(row: &rusqlite::Row<'_>, column_names: &Arc<[String]>) -> rusqlite::Result<Self> {
        let values = (0..column_names.len()).map(|index| row.get(index));
        Ok(Self {
            column_names: column_names.clone(),
            values: values.collect::<rusqlite::Result<_>>()?,
        })
    }

    pub fn size(&self) -> usize {
        let sizes = self.values.iter().map(|value| match value {
            SqliteValue::Text(text) => text.len(),
            SqliteValue::Blob(bytes) => bytes.len(),
            _ => 0,
        });
        sizes.sum()
    }

    /// The cell of the named column, or of the first one.
    pub fn cell(&self, name: Option<&str>) -> Result<Cell<'_>> {
        let index = match name {
            Some(name) => self.column_names.iter().position(|column| column == name),
            None => Some(0),
        };
        let Some(value) = index.and_then(|index| self.values.get(index)) else {
            return Err(Error::internal(format_args!("there is no column {name:?}")));
        };
        Ok(match value {
            SqliteValue::Null => Cell::Null,
            SqliteValue::Integer(number) => Cell::Integer(*number),
            SqliteValue::Text(text) => Cell::Text(text),
            SqliteValue::Blob(bytes) => Cell::Bytes(bytes),
            SqliteValue::Real(_) => Cell::Other,
        })
    }
}
