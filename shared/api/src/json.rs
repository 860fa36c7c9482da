//! The JSON of any API message, as the CLI and the MCP server give it.
//!
//! Fields keep their proto names. Enums are lower case and unprefixed, and an unset enum, id or
//! message is null. Text is a plain string, and `FIELD_source_trust` stands beside it when it is
//! stamped.

use std::time::{Duration, UNIX_EPOCH};

use prost::{Message, Name};
use prost_reflect::{
    DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, ReflectMessage, Value as Field,
};
use serde_json::{Map, Value};

use crate::{Error, Result, Time, reflect};

const TEXT: &str = "paddock.common.v1.Text";

/// A parsed value takes up to this much memory, however short its text is.
pub const BYTES_PER_VALUE: usize = 300;
/// A text may hold this many values, and one more for each [`TEXT_PER_VALUE`] bytes.
const FREE_VALUES: usize = 100_000;
const TEXT_PER_VALUE: usize = 128;

/// Counts the values in untrusted JSON, and refuses a text whose tree would be many times its own
/// size. Call it before parsing. It allocates nothing, and does not check the syntax.
pub fn check_values(name: &str, text: &[u8]) -> Result<usize> {
    let mut values = 1;
    let mut in_string = false;
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => {
                bytes.next();
            }
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    let limit = FREE_VALUES + text.len() / TEXT_PER_VALUE;
    if values > limit {
        return Err(Error::too_large(name, limit, "JSON values").next("send bulk data as a string"));
    }
    Ok(values)
}

pub fn of<M: Message + Name>(message: &M) -> Result<Value> {
    Ok(object(&reflect::dynamic(message)?))
}

/// Reads a message from the JSON that [`of`] writes, or from protobuf's own.
pub fn read<M: Message + Name + Default>(mut json: Value) -> Result<M> {
    let descriptor = reflect::dynamic(&M::default())?.descriptor();
    spell_out_enums(&mut json, &Kind::Message(descriptor.clone()));
    let mut track = serde_path_to_error::Track::new();
    let read = DynamicMessage::deserialize(
        descriptor,
        serde_path_to_error::Deserializer::new(json, &mut track),
    );
    let read = read.map_err(|error| {
        Error::new(
            paddock_trust::Reason::InvalidArgument,
            serde_path_to_error::Error::new(track.path(), error).to_string(),
        )
    })?;
    read.transcode_to().map_err(Error::internal)
}

/// Replaces each enum's lower-case word with its full name, which protobuf's JSON expects.
fn spell_out_enums(json: &mut Value, kind: &Kind) {
    match (json, kind) {
        (Value::Array(items), _) => {
            for item in items {
                spell_out_enums(item, kind);
            }
        }
        (Value::Object(fields), Kind::Message(message)) => {
            for (name, value) in fields {
                if let Some(field) = message.get_field_by_name(name) {
                    spell_out_enums(value, &field.kind());
                }
            }
        }
        (Value::String(text), Kind::Enum(kind)) => {
            let named = kind.values().find(|value| {
                word(kind, value.number()).is_some_and(|word| word.eq_ignore_ascii_case(text))
            });
            if let Some(value) = named {
                *text = value.name().to_owned();
            }
        }
        _ => {}
    }
}

fn object(message: &DynamicMessage) -> Value {
    match message.descriptor().full_name() {
        "google.protobuf.Timestamp" => timestamp(message).into(),
        "google.protobuf.Duration" => duration(message).into(),
        "paddock.policy.v1.List" => fields(message).remove("items").into(),
        _ => fields(message).into(),
    }
}

fn timestamp(message: &DynamicMessage) -> String {
    let timestamp = message.transcode_to::<prost_types::Timestamp>();
    let time = timestamp.map_or(Time(0), Time::from);
    humantime::format_rfc3339_millis(UNIX_EPOCH + time.since(Time(0))).to_string()
}

fn duration(message: &DynamicMessage) -> Option<String> {
    let duration: prost_types::Duration = message.transcode_to().ok()?;
    let duration = Duration::try_from(duration).ok()?;
    Some(humantime::format_duration(duration).to_string())
}

fn fields(message: &DynamicMessage) -> Map<String, Value> {
    let mut fields = Map::new();
    for field in message.descriptor().fields() {
        let name = field.name();
        if !message.has_field(&field) && field.supports_presence() {
            // Of a `oneof`, only the alternative that is set appears.
            let oneof = field.containing_oneof();
            if oneof.is_none_or(|oneof| oneof.is_synthetic()) {
                fields.insert(name.into(), Value::Null);
            }
            continue;
        }

        let mut value = value(&field, &message.get_field(&field));
        let kind = field.kind();
        let is_text = kind
            .as_message()
            .is_some_and(|kind| kind.full_name() == TEXT);
        if is_text && message.has_field(&field) {
            fields.insert(name.into(), value["text"].take());
            let stamp = value["source_trust"].take();
            if !stamp.is_null() {
                fields.insert(format!("{name}_source_trust"), stamp);
            }
        } else {
            fields.insert(name.into(), value);
        }
    }
    fields
}

fn value(field: &FieldDescriptor, held: &Field) -> Value {
    match (held, field.kind()) {
        (Field::List(items), _) => items.iter().map(|item| value(field, item)).collect(),
        (Field::Message(message), _) => object(message),
        (Field::EnumNumber(number), Kind::Enum(kind)) => word(&kind, *number).into(),
        (Field::String(text), _) if text.is_empty() && field.name().ends_with("_id") => Value::Null,
        (Field::String(text), _) => text.as_str().into(),
        (Field::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into(),
        (Field::Bool(flag), _) => (*flag).into(),
        (Field::I32(number), _) => (*number).into(),
        (Field::I64(number), _) => (*number).into(),
        (Field::U32(number), _) => (*number).into(),
        (Field::U64(number), _) => (*number).into(),
        _ => Value::Null,
    }
}

/// The lower-case word for an enum's value, or `None` for zero. The prefix to remove is found from
/// the name of zero, which is always that prefix and `UNSPECIFIED`.
fn word(kind: &EnumDescriptor, number: i32) -> Option<String> {
    let zero = kind.default_value();
    let named = kind.get_value(number).filter(|_| number != 0)?;
    Some(
        named
            .name()
            .strip_prefix(zero.name().strip_suffix("UNSPECIFIED")?)?
            .to_lowercase(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_values_outside_strings_are_counted() {
        let count = |text: &str| super::check_values("text", text.as_bytes()).ok();
        assert_eq!(count(r#"{"a,[{": ["\",,,", "\\", 1]}"#), Some(5));
        assert_eq!(count(&format!("\"{}\"", ",".repeat(500_000))), Some(1));
        assert_eq!(count(&format!(r#"["\\"{}]"#, ",0".repeat(500_000))), None);
    }

    #[test]
    fn a_value_of_the_wrong_kind_is_named_by_its_place() {
        let read =
            super::read::<crate::runs::Review>(serde_json::json!({"findings": [{"line": "N/A"}]}));
        assert!(read.unwrap_err().message.starts_with("findings[0].line: "));
    }
}
