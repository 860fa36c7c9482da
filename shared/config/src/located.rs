//! A string from a file, with the line that it is on.

use std::{borrow::Cow, fmt, marker::PhantomData};

use paddock_api::money;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_saphyr::Spanned;
use strum::VariantArray;

use crate::FileError;

/// A name, an id, an amount or another scalar. It keeps its line, for errors that are found later.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Located(Spanned<String>);

impl Located {
    pub fn text(&self) -> &str {
        &self.0.value
    }

    pub fn line(&self) -> u64 {
        self.0.referenced.line()
    }

    /// Makes an error that points at this string's line.
    pub fn error(&self, problem: impl ToString) -> FileError {
        FileError::new(self.line(), problem)
    }

    /// Parses a value of one of the API's enums, in any letter case.
    pub fn parse_enum<T: VariantArray + ToString + Copy>(&self) -> Result<T, FileError> {
        // The first value of each enum is `unspecified`.
        let values = &T::VARIANTS[1..];
        for value in values {
            if value.to_string().eq_ignore_ascii_case(self.text()) {
                return Ok(*value);
            }
        }
        let words: Vec<String> = values.iter().map(T::to_string).collect();
        Err(self.error(format!("expected one of {}", words.join(", "))))
    }

    /// Parses an amount of money, such as `12.50`, into millionths.
    pub fn parse_money(&self) -> Result<u64, FileError> {
        money::parse(self.text()).map_err(|error| self.error(error))
    }

    /// Parses a size, such as `2GiB`, into bytes. It must have a unit.
    pub fn parse_bytes(&self) -> Result<u64, FileError> {
        match self.text().parse::<bytesize::ByteSize>() {
            Ok(size) if self.text().ends_with(char::is_alphabetic) => Ok(size.as_u64()),
            _ => Err(self.error("expected a size such as 512MiB or 2GiB")),
        }
    }

    /// Checks the text as the API would, and returns it.
    pub fn checked<T>(
        &self,
        check: impl FnOnce(&str) -> paddock_api::Result<T>,
    ) -> Result<String, FileError> {
        check(self.text()).map_err(|error| self.error(&error.message))?;
        Ok(self.text().to_owned())
    }

    /// Parses a duration, such as `30m`, into milliseconds.
    pub fn parse_millis(&self) -> Result<u64, FileError> {
        if let Ok(duration) = humantime::parse_duration(self.text())
            && let Ok(millis) = u64::try_from(duration.as_millis())
        {
            return Ok(millis);
        }
        Err(self.error("expected a time such as 30m or 10h"))
    }
}

/// Parses an optional value of one of the API's enums. A missing one is `unspecified`.
pub fn optional_enum<T>(word: &Option<Located>) -> Result<T, FileError>
where
    T: VariantArray + ToString + Copy + Default,
{
    match word {
        Some(word) => word.parse_enum(),
        None => Ok(T::default()),
    }
}

impl JsonSchema for Located {
    fn schema_name() -> Cow<'static, str> {
        "Located".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// Keys and values, of which each key keeps its line.
pub struct LocatedMap<V> {
    pub entries: Vec<(Located, V)>,
}

impl<V> Default for LocatedMap<V> {
    fn default() -> Self {
        let entries = Vec::new();
        Self { entries }
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for LocatedMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LocatedMapVisitor(PhantomData))
    }
}

struct LocatedMapVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for LocatedMapVisitor<V> {
    type Value = LocatedMap<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("keys and values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
        let mut map = LocatedMap::default();
        while let Some(entry) = access.next_entry()? {
            map.entries.push(entry);
        }
        Ok(map)
    }
}
