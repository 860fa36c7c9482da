//! Typed rows: structs whose fields are named after columns.
//!
//! sqlx's `FromRow` reads only sqlx's own rows, and SQLite's come from rusqlite. It also cannot
//! list its columns, which the [check](crate::check) of every statement needs.

use paddock_api::{Error, Result};

use crate::{Cell, FromColumn, SqlType, Value, postgres, sqlite};

/// The bytes that a row takes beyond its values, for its header and its entries in indexes.
pub(crate) const ROW_OVERHEAD: usize = 200;

/// Declares structs for rows. Each field has the name of its column.
///
/// A struct can be read if all its fields are [`FromColumn`], and written if all are
/// [`ToColumn`](crate::ToColumn). In a struct that is read, a field may be another such struct,
/// whose own fields then name the columns.
#[macro_export]
macro_rules! row {
    ($(
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident $(<$lifetime:lifetime>)? {
            $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
        }
    )*) => {$(
        $(#[$meta])*
        $visibility struct $name $(<$lifetime>)? {
            $($(#[$field_meta])* $field_visibility $field: $type),*
        }

        // `for<'any>` defers each bound, so an impl that does not apply is left out, not an error.
        impl $(<$lifetime>)? $crate::FromRow for $name $(<$lifetime>)?
        where
            $(for<'any> $type: $crate::FromRow),*
        {
            fn columns(_: Option<&'static str>) -> Vec<$crate::__private::Column> {
                [$(<$type as $crate::FromRow>::columns(Some(stringify!($field)))),*].concat()
            }

            fn from_row(
                row: &$crate::Row,
                _: Option<&'static str>,
            ) -> $crate::__private::Result<Self> {
                Ok(Self {
                    $($field: $crate::FromRow::from_row(row, Some(stringify!($field)))?),*
                })
            }
        }

        impl $(<$lifetime>)? $crate::ToRow for $name $(<$lifetime>)?
        where
            $(for<'any> $type: $crate::ToColumn),*
        {
            fn columns() -> Vec<(&'static str, $crate::SqlType)> {
                vec![$((stringify!($field), <$type as $crate::ToColumn>::SQL_TYPE)),*]
            }

            fn append_to(self, values: &mut Vec<$crate::Value>) {
                $(values.push($crate::ToColumn::into_value(self.$field));)*
            }
        }
    )*};
}

/// A row as its engine returned it. Only [`FromRow`] reads one.
pub struct Row(pub(crate) EngineRow);

pub(crate) enum EngineRow {
    Sqlite(sqlite::Row),
    Postgres(sqlx::postgres::PgRow),
}

impl Row {
    /// The cell of the named column, or of the first one.
    pub(crate) fn cell(&self, name: Option<&str>, sql_type: SqlType) -> Result<Cell<'_>> {
        match &self.0 {
            EngineRow::Sqlite(row) => row.cell(name),
            EngineRow::Postgres(row) => postgres::cell(row, name, sql_type),
        }
    }

    /// The bytes of its values, as [`crate::Read::up_to_bytes`] counts them.
    pub(crate) fn size(&self) -> usize {
        match &self.0 {
            EngineRow::Sqlite(row) => row.size(),
            EngineRow::Postgres(row) => postgres::row_size(row),
        }
    }

    pub(crate) fn decode<R: FromRow>(&self) -> Result<R> {
        R::from_row(self, None)
    }
}

/// A column that a typed row expects.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// `None` for the only column of a statement whose row is a single value.
    pub name: Option<&'static str>,
    pub sql_type: SqlType,
}

/// What a statement can return: a struct from [`row!`], a single value, or `()` for nothing.
///
/// `field` is the name of the field that holds this, if it is part of a struct.
pub trait FromRow: Sized {
    fn columns(field: Option<&'static str>) -> Vec<Column>;

    fn from_row(row: &Row, field: Option<&'static str>) -> Result<Self>;
}

/// A struct from [`row!`] that can be written, with [`crate::Values`] or [`crate::Table`].
pub trait ToRow {
    /// The name and type of each column, in the order of [`ToRow::append_to`].
    fn columns() -> Vec<(&'static str, SqlType)>;

    fn append_to(self, values: &mut Vec<Value>);
}

impl<T: FromColumn> FromRow for T {
    fn columns(field: Option<&'static str>) -> Vec<Column> {
        vec![Column {
            name: field,
            sql_type: T::SQL_TYPE,
        }]
    }

    fn from_row(row: &Row, field: Option<&'static str>) -> Result<Self> {
        let cell = row.cell(field, T::SQL_TYPE)?;
        T::from_cell(cell).ok_or_else(|| {
            let column = field.unwrap_or("1");
            Error::internal(format_args!(
                "column `{column}` holds a value that cannot be read"
            ))
        })
    }
}

impl FromRow for () {
    fn columns(_: Option<&'static str>) -> Vec<Column> {
        Vec::new()
    }

    fn from_row(_: &Row, _: Option<&'static str>) -> Result<Self> {
        Ok(())
    }
}

/// A field or row that reads as `None` if it is damaged, where the rest must still be read.
pub struct Lenient<T>(pub Option<T>);

impl<T: FromRow> FromRow for Lenient<T> {
    fn columns(field: Option<&'static str>) -> Vec<Column> {
        T::columns(field)
    }

    fn from_row(row: &Row, field: Option<&'static str>) -> Result<Self> {
        Ok(Self(T::from_row(row, field).ok()))
    }
}

/// Estimates the space that `row` will take in its table, as a transaction counts it.
pub fn stored_size(row: impl ToRow) -> u64 {
    let mut values = Vec::new();
    row.append_to(&mut values);
    estimate_size(&values, 1)
}

/// Estimates the space that `values` take when they are spread over `rows` rows.
pub(crate) fn estimate_size(values: &[Value], rows: usize) -> u64 {
    let bytes: usize = values.iter().map(Value::size).sum();
    (bytes + rows * ROW_OVERHEAD) as u64
}
