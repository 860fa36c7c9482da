//! Works on any message through its descriptor, so that a new field is covered without new code.

use std::sync::LazyLock;

use prost::{Message, Name};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, Value};

use crate::{Error, Method, Result};

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    // The build made these bytes from a valid pool. Were they bad, every look-up would fail closed.
    DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/bare-descriptors.bin"))[..])
        .unwrap_or_default()
});

pub fn pool() -> &'static DescriptorPool {
    &POOL
}

pub fn method(method: &Method) -> Result<MethodDescriptor> {
    let (service, name) = method.names();
    let found = POOL
        .get_service_by_name(service)
        .and_then(|service| service.methods().find(|m| m.name() == name));
    found.ok_or_else(|| Error::internal("a method has no descriptor"))
}

pub fn decode(descriptor: MessageDescriptor, bytes: &[u8]) -> Result<DynamicMessage> {
    DynamicMessage::decode(descriptor, bytes)
        .map_err(|_| Error::invalid("request", "is not a valid message"))
}

pub fn dynamic<M: Message + Name>(message: &M) -> Result<DynamicMessage> {
    let descriptor = POOL
        .get_message_by_name(&M::full_name())
        .ok_or_else(|| Error::internal("a message has no descriptor"))?;
    decode(descriptor, &message.encode_to_vec())
}

/// Calls `edit` on every string in `message`, at any depth.
pub fn edit_strings(message: &mut DynamicMessage, edit: &mut impl FnMut(&mut String)) {
    fn visit(value: &mut Value, edit: &mut impl FnMut(&mut String)) {
        match value {
            Value::String(text) => edit(text),
            Value::Message(message) => edit_strings(message, edit),
            Value::List(items) => items.iter_mut().for_each(|item| visit(item, edit)),
            Value::Map(entries) => entries.values_mut().for_each(|item| visit(item, edit)),
            _ => {}
        }
    }
    message
        .fields_mut()
        .for_each(|(_, value)| visit(value, edit));
}

/// A copy of `message` with `edit` applied to every string.
pub fn with_strings<M: Message + Name + Default>(
    message: &M,
    mut edit: impl FnMut(&mut String),
) -> Result<M> {
    let mut copy = dynamic(message)?;
    edit_strings(&mut copy, &mut edit);
    copy.transcode_to().map_err(Error::internal)
}
