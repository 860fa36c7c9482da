//! A word of a file that remembers where it stood.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_saphyr::Spanned;
use strum::VariantArray;

use crate::Fault;

/// A name, an id or another word, with the line that it is on.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Name(Spanned<String>);

impl Name {
    pub fn text(&self) -> &str {
        &self.0.value
    }

    pub fn line(&self) -> u64 {
        self.0.referenced.line()
    }

    /// One of an API enum's words, in any letter case, as its number.
    pub fn word<T: VariantArray + ToString + Copy + Into<i32>>(&self) -> Result<i32, Fault> {
        let known = &T::VARIANTS[1..];
        let found = known
            .iter()
            .find(|word| word.to_string().eq_ignore_ascii_case(self.text()))
            .map(|word| (*word).into());
        found.ok_or_else(|| {
            self.fault(format!(
                "expected one of {}",
                known
                    .iter()
                    .map(T::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            ))
        })
    }

    pub fn fault(&self, problem: impl ToString) -> Fault {
        Fault::new(self.line(), problem)
    }
}

impl JsonSchema for Name {
    fn schema_name() -> Cow<'static, str> {
        "Name".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
