//! Values on their way into and out of a column.

use std::str::FromStr;

use paddock_api::{Error, Result, Time};
use paddock_trust as trust;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Row as _, postgres::PgRow};

/// The bytes that a row takes beyond its values, for its header and its entries in indexes.
pub(crate) const ROW_OVERHEAD: usize = 200;

/// A parameter. It cannot be read back, so handing one over gives away nothing.
#[derive(Clone)]
pub struct Value(pub(crate) Typed);

/// PostgreSQL wants a type even for null.
#[derive(Clone, Debug)]
pub(crate) enum Typed {
    Text(Option<String>),
    Integer(Option<i64>),
    Boolean(Option<bool>),
    Bytes(Option<Vec<u8>>),
}

impl Typed {
    /// In bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.as_ref().map_or(0, String::len),
            Self::Bytes(bytes) => bytes.as_ref().map_or(0, Vec::len),
            Self::Integer(_) | Self::Boolean(_) => size_of::<i64>(),
        }
    }

    pub fn text(self) -> Option<String> {
        if let Self::Text(text) = self {
            text
        } else {
            None
        }
    }
}

/// An estimate of the space that a row of `values` takes up.
pub fn row_bytes(values: &[Value]) -> u64 {
    let values: usize = values.iter().map(|value| value.0.size()).sum();
    (values + ROW_OVERHEAD) as u64
}

/// A column that holds `T` as JSON text.
pub struct Json<T>(pub T);

/// A column that holds `T` as protobuf.
pub struct Proto<T>(pub T);

macro_rules! parameters {
    ($($variant:ident: $($type:ty),* => $convert:expr;)*) => {$($(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self(Typed::$variant(value.map($convert)))
            }
        }
    )*)*};
}

parameters! {
    Text: String, &str, &String => Into::into;
    Text: trust::AnyId, trust::AgentId, trust::BindingId, trust::CardId, trust::CompanyId, trust::EnvironmentId,
        trust::IssueId, trust::KeyId, trust::PersonId, trust::ProjectId, trust::RunId, trust::SecretId, trust::StepId
        => |id| id.to_string();
    Integer: i64, i32, u32 => Into::into;
    Integer: Time => |time| time.0;
    Boolean: bool => Into::into;
    Bytes: Vec<u8>, &[u8], [u8; 32] => Into::into;
}

/// `Json(None)` is stored as null.
impl<T: Serialize> From<Json<T>> for Value {
    fn from(value: Json<T>) -> Self {
        // Only maps with keys that are not text fail to serialize, and no stored type has one.
        serde_json::to_string(&value.0)
            .ok()
            .filter(|text| text != "null")
            .into()
    }
}

impl<T: prost::Message> From<Proto<&T>> for Value {
    fn from(value: Proto<&T>) -> Self {
        value.0.encode_to_vec().into()
    }
}

pub enum Row {
    Sqlite(crate::sqlite::Row),
    Postgres(PgRow),
}

pub trait FromColumn: Sized {
    /// `None` for null.
    fn read(row: &Row, column: &str) -> Result<Option<Self>>;
}

macro_rules! columns {
    ($($type:ty),*) => {$(
        impl FromColumn for $type {
            fn read(row: &Row, column: &str) -> Result<Option<Self>> {
                match row {
                    Row::Sqlite(row) => row.get(column),
                    Row::Postgres(row) => row.try_get(column).map_err(Error::internal),
                }
            }
        }
    )*};
}

columns!(String, i64, bool, Vec<u8>);

fn corrupt(column: &str) -> Error {
    Error::internal(format_args!(
        "column `{column}` holds a value that cannot be read"
    ))
}

impl FromColumn for Time {
    fn read(row: &Row, column: &str) -> Result<Option<Self>> {
        Ok(i64::read(row, column)?.map(Self))
    }
}

impl FromColumn for u32 {
    fn read(row: &Row, column: &str) -> Result<Option<Self>> {
        i64::read(row, column)?
            .map(|number| number.try_into().map_err(|_| corrupt(column)))
            .transpose()
    }
}

impl Row {
    /// The bytes of its values, as [`crate::Query::up_to_bytes`] counts them.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Sqlite(row) => row.size(),
            Self::Postgres(row) => crate::postgres::row_size(row),
        }
    }

    pub fn get<T: FromColumn>(&self, column: &str) -> Result<T> {
        self.maybe(column)?.ok_or_else(|| corrupt(column))
    }

    pub fn maybe<T: FromColumn>(&self, column: &str) -> Result<Option<T>> {
        T::read(self, column)
    }

    fn str(&self, column: &str) -> Result<Option<&str>> {
        match self {
            Self::Sqlite(row) => row.cell(column)?.as_str_or_null().map_err(Error::internal),
            Self::Postgres(row) => row.try_get(column).map_err(Error::internal),
        }
    }

    /// An id or an enum, which is stored as its text.
    pub fn parse<T: FromStr>(&self, column: &str) -> Result<T> {
        self.maybe_parse(column)?.ok_or_else(|| corrupt(column))
    }

    pub fn maybe_parse<T: FromStr>(&self, column: &str) -> Result<Option<T>> {
        self.str(column)?
            .map(|text| text.parse().map_err(|_| corrupt(column)))
            .transpose()
    }

    /// Null reads as JSON's null, so it suits an `Option`.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        serde_json::from_str(self.str(column)?.unwrap_or("null")).map_err(|_| corrupt(column))
    }

    /// Null reads as the empty message.
    pub fn proto<T: prost::Message + Default>(&self, column: &str) -> Result<T> {
        let bytes = match self {
            Self::Sqlite(row) => row
                .cell(column)?
                .as_blob_or_null()
                .map_err(Error::internal)?,
            Self::Postgres(row) => row.try_get(column).map_err(Error::internal)?,
        };
        T::decode(bytes.unwrap_or_default()).map_err(|_| corrupt(column))
    }

    /// An optional text or id as the wire has it: empty for null.
    pub fn text(&self, column: &str) -> Result<String> {
        Ok(self.maybe(column)?.unwrap_or_default())
    }

    pub fn timestamp(&self, column: &str) -> Result<Option<prost_types::Timestamp>> {
        Ok(self.maybe::<Time>(column)?.map(Into::into))
    }
}
