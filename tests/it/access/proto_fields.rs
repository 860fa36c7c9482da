//! Finds and sets the text fields of any request by its descriptor, so that a new field is tested
//! with no new code.

use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, Value,
};
use serde_json::json;

use crate::rig::Client;

/// The fields that lead from a request to one that is nested in it.
pub type FieldPath = Vec<FieldDescriptor>;

/// The path to each string and bytes field in the request of `method`, at any depth.
pub fn text_fields(method: &str) -> Vec<FieldPath> {
    let request = Client::request(method, json!({})).descriptor();
    text_fields_below(&request, &[])
}

/// `enclosing` has the messages on the way to `message`, so that a recursive one is entered once.
fn text_fields_below(
    message: &MessageDescriptor,
    enclosing: &[MessageDescriptor],
) -> Vec<FieldPath> {
    let mut enclosing = enclosing.to_vec();
    enclosing.push(message.clone());
    let mut paths = Vec::new();
    for field in message.fields() {
        match field.kind() {
            Kind::String | Kind::Bytes => paths.push(vec![field]),
            Kind::Message(inner) if !enclosing.contains(&inner) => {
                for mut path in text_fields_below(&inner, &enclosing) {
                    path.insert(0, field.clone());
                    paths.push(path);
                }
            }
            _ => {}
        }
    }
    paths
}

/// Sets the field at `path`. In a repeated field it sets the first item, which it adds if need be.
pub fn set_text(message: &mut DynamicMessage, path: &[FieldDescriptor], text: &str) {
    let mut value = message.get_field_mut(&path[0]);
    if let Value::List(items) = value {
        if items.is_empty() {
            items.push(Value::default_value(&path[0].kind()));
        }
        value = &mut items[0];
    }
    match value {
        Value::Message(inner) => set_text(inner, &path[1..], text),
        Value::Bytes(bytes) => *bytes = text.to_owned().into(),
        other => *other = Value::String(text.into()),
    }
}
