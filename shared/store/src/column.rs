//! How Rust values are written to a column, and read from one.

use std::{fmt::Display, str::FromStr};

use paddock_api::Time;
use paddock_trust as trust;
use serde::{Serialize, de::DeserializeOwned};

/// The column types that migrations use: `TEXT`, `BIGINT`, `BOOLEAN` and `BYTEA`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlType {
    Text,
    Integer,
    Boolean,
    Bytes,
}

/// A value on its way to the database. No other crate can read it back, so a type that guards its
/// content gives nothing away by becoming one.
#[derive(Clone)]
pub struct Value(pub(crate) Data);

/// The content of a [`Value`]. PostgreSQL needs a type even for null.
#[derive(Clone, Debug)]
pub(crate) enum Data {
    Text(Option<String>),
    Integer(Option<i64>),
    Boolean(Option<bool>),
    Bytes(Option<Vec<u8>>),
}

impl Value {
    fn null(sql_type: SqlType) -> Self {
        Self(match sql_type {
            SqlType::Text => Data::Text(None),
            SqlType::Integer => Data::Integer(None),
            SqlType::Boolean => Data::Boolean(None),
            SqlType::Bytes => Data::Bytes(None),
        })
    }

    pub(crate) fn sql_type(&self) -> SqlType {
        match self.0 {
            Data::Text(_) => SqlType::Text,
            Data::Integer(_) => SqlType::Integer,
            Data::Boolean(_) => SqlType::Boolean,
            Data::Bytes(_) => SqlType::Bytes,
        }
    }

    /// The number of bytes that it takes to store.
    pub(crate) fn size(&self) -> usize {
        match &self.0 {
            Data::Text(text) => text.as_ref().map_or(0, String::len),
            Data::Bytes(bytes) => bytes.as_ref().map_or(0, Vec::len),
            Data::Integer(_) | Data::Boolean(_) => size_of::<i64>(),
        }
    }
}

/// One column of a row that the database returned. A boolean is the integer 0 or 1.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Bytes(&'a [u8]),
    /// SQLite lets a column hold any type. Paddock writes none but the above.
    Other,
}

/// A type that can be a statement's parameter, or a field of a row that is written.
pub trait ToColumn {
    const SQL_TYPE: SqlType;

    fn into_value(self) -> Value;
}

/// A type that can be a field of a row that is read. Use `Option` for a column that may be null.
pub trait FromColumn: Sized {
    const SQL_TYPE: SqlType;

    /// Returns `None` if the cell does not hold a valid value of this type.
    fn from_cell(cell: Cell<'_>) -> Option<Self>;
}

/// A column that holds `T` as JSON text. JSON's null is stored as SQL's null.
#[derive(Clone, Debug)]
pub struct Json<T>(pub T);

/// A column that holds `T` as protobuf. Null reads as the empty message.
#[derive(Clone, Debug)]
pub struct Proto<T>(pub T);

/// Writes a [`Proto`] column from a borrowed message.
#[derive(Debug)]
pub struct ProtoRef<'a, T>(pub &'a T);

/// A column that holds `T`, usually an enum, as the text that `Display` and `FromStr` use.
#[derive(Clone, Copy, Debug)]
pub struct Text<T>(pub T);

impl<T: ToColumn> ToColumn for Option<T> {
    const SQL_TYPE: SqlType = T::SQL_TYPE;

    fn into_value(self) -> Value {
        match self {
            Some(value) => value.into_value(),
            None => Value::null(T::SQL_TYPE),
        }
    }
}

impl<T: FromColumn> FromColumn for Option<T> {
    const SQL_TYPE: SqlType = T::SQL_TYPE;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            _ => T::from_cell(cell).map(Some),
        }
    }
}

/// Implements [`ToColumn`] for types that convert into one of the four stored types.
macro_rules! write_as {
    ($sql_type:ident: $($rust_type:ty),*) => {$(
        impl ToColumn for $rust_type {
            const SQL_TYPE: SqlType = SqlType::$sql_type;

            fn into_value(self) -> Value {
                Value(Data::$sql_type(Some(self.into())))
            }
        }
    )*};
}

write_as!(Text: String, &str, &String);
write_as!(Integer: i64, i32, u32);
write_as!(Boolean: bool);
write_as!(Bytes: Vec<u8>, &[u8], [u8; 32]);

impl FromColumn for String {
    const SQL_TYPE: SqlType = SqlType::Text;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        match cell {
            Cell::Text(text) => Some(text.to_owned()),
            _ => None,
        }
    }
}

impl FromColumn for bool {
    const SQL_TYPE: SqlType = SqlType::Boolean;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        i64::from_cell(cell).map(|number| number != 0)
    }
}

/// Implements [`FromColumn`] for types that one of the stored types may convert into.
macro_rules! read_as {
    ($sql_type:ident: $($rust_type:ty),*) => {$(
        impl FromColumn for $rust_type {
            const SQL_TYPE: SqlType = SqlType::$sql_type;

            fn from_cell(cell: Cell<'_>) -> Option<Self> {
                match cell {
                    Cell::$sql_type(stored) => stored.try_into().ok(),
                    _ => None,
                }
            }
        }
    )*};
}

read_as!(Integer: i64, i32, u32, u64);
read_as!(Bytes: Vec<u8>, [u8; 32]);

/// A time is stored as microseconds since the Unix epoch.
impl ToColumn for Time {
    const SQL_TYPE: SqlType = SqlType::Integer;

    fn into_value(self) -> Value {
        self.0.into_value()
    }
}

impl FromColumn for Time {
    const SQL_TYPE: SqlType = SqlType::Integer;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        i64::from_cell(cell).map(Self)
    }
}

impl<T: Display> ToColumn for Text<T> {
    const SQL_TYPE: SqlType = SqlType::Text;

    fn into_value(self) -> Value {
        self.0.to_string().into_value()
    }
}

impl<T: FromStr> FromColumn for Text<T> {
    const SQL_TYPE: SqlType = SqlType::Text;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        match cell {
            Cell::Text(text) => text.parse().ok().map(Self),
            _ => None,
        }
    }
}

/// Ids are stored as text.
macro_rules! id_columns {
    ($($id:ident),* $(,)?) => {$(
        impl ToColumn for trust::$id {
            const SQL_TYPE: SqlType = SqlType::Text;

            fn into_value(self) -> Value {
                Text(self).into_value()
            }
        }

        impl FromColumn for trust::$id {
            const SQL_TYPE: SqlType = SqlType::Text;

            fn from_cell(cell: Cell<'_>) -> Option<Self> {
                Text::from_cell(cell).map(|Text(id)| id)
            }
        }
    )*};
}

id_columns!(
    AnyId,
    AgentId,
    BindingId,
    CardId,
    CompanyId,
    EnvironmentId,
    IssueId,
    KeyId,
    PersonId,
    ProjectId,
    RunId,
    SecretId,
    StepId,
);

impl<T: Serialize> ToColumn for Json<T> {
    const SQL_TYPE: SqlType = SqlType::Text;

    fn into_value(self) -> Value {
        // Only a map whose keys are not text fails to serialize, and no stored type has one.
        let json = serde_json::to_string(&self.0).ok();
        json.filter(|json| json != "null").into_value()
    }
}

impl<T: DeserializeOwned> FromColumn for Json<T> {
    const SQL_TYPE: SqlType = SqlType::Text;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        let json = match cell {
            Cell::Text(json) => json,
            Cell::Null => "null",
            _ => return None,
        };
        serde_json::from_str(json).ok().map(Self)
    }
}

impl<T: prost::Message> ToColumn for ProtoRef<'_, T> {
    const SQL_TYPE: SqlType = SqlType::Bytes;

    fn into_value(self) -> Value {
        self.0.encode_to_vec().into_value()
    }
}

impl<T: prost::Message> ToColumn for Proto<T> {
    const SQL_TYPE: SqlType = SqlType::Bytes;

    fn into_value(self) -> Value {
        ProtoRef(&self.0).into_value()
    }
}

impl<T: prost::Message + Default> FromColumn for Proto<T> {
    const SQL_TYPE: SqlType = SqlType::Bytes;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        match cell {
            Cell::Bytes(bytes) => T::decode(bytes).ok().map(Self),
            Cell::Null => Some(Self(T::default())),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_is_read_only_into_a_type_that_has_a_meaning_for_it() {
        assert_eq!(String::from_cell(Cell::Null), None);
        assert_eq!(Option::<String>::from_cell(Cell::Null), Some(None));
        assert_eq!(Json::<Option<u8>>::from_cell(Cell::Null).unwrap().0, None);
        assert!(Json::<Vec<u8>>::from_cell(Cell::Null).is_none());
    }

    #[test]
    fn a_value_that_does_not_fit_its_type_is_refused() {
        assert_eq!(u32::from_cell(Cell::Integer(-1)), None);
        assert_eq!(trust::RunId::from_cell(Cell::Text("not an id")), None);
        assert_eq!(<[u8; 32]>::from_cell(Cell::Bytes(&[0; 31])), None);
        assert_eq!(Option::<i64>::from_cell(Cell::Text("1")), None);
    }

    #[test]
    fn a_missing_value_is_a_null_of_its_own_type() {
        assert!(matches!(None::<i64>.into_value().0, Data::Integer(None)));
        assert!(matches!(Json(None::<u8>).into_value().0, Data::Text(None)));
    }
}
