//! Reads one JSON-RPC message, which is a line of any length, in bounded memory.

use std::fmt;

use rmcp::model::RequestId;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

/// The longest id that is looked for, and so how much is kept of the end of a truncated line.
const MAX_ID_LENGTH: usize = 128;

/// The text of one message.
#[derive(Default)]
pub struct MessageLine {
    /// The whole line, or its start if it is truncated.
    pub text: Vec<u8>,
    /// The end of what was cut off. It has the message's id, if that comes last.
    tail: Vec<u8>,
}

impl MessageLine {
    /// Reads a line, and keeps at most `limit` bytes of it. Returns `None` at the stream's end.
    pub async fn read(reader: &mut (impl AsyncBufRead + Unpin), limit: usize) -> Option<Self> {
        let mut line = Self::default();
        loop {
            let buffered = reader.fill_buf().await.ok()?;
            if buffered.is_empty() {
                return None;
            }
            if let Some(newline) = buffered.iter().position(|byte| *byte == b'\n') {
                line.append(&buffered[..newline], limit);
                reader.consume(newline + 1);
                return Some(line);
            }
            let length = buffered.len();
            line.append(buffered, limit);
            reader.consume(length);
        }
    }

    fn append(&mut self, bytes: &[u8], limit: usize) {
        let space_left = limit - self.text.len();
        let (kept, cut_off) = bytes.split_at(bytes.len().min(space_left));
        self.text.extend_from_slice(kept);
        self.tail.extend_from_slice(cut_off);
        let excess = self.tail.len().saturating_sub(MAX_ID_LENGTH);
        self.tail.drain(..excess);
    }

    pub fn is_truncated(&self) -> bool {
        !self.tail.is_empty()
    }

    /// Finds the id of a message that cannot be parsed whole, so that whoever waits can be told.
    pub fn id(&self) -> Option<RequestId> {
        self.id_in_text().or_else(|| self.id_in_tail())
    }

    fn id_in_text(&self) -> Option<RequestId> {
        let mut id = None;
        let mut deserializer = serde_json::Deserializer::from_slice(&self.text);
        // What follows the id does not matter, so neither does an error in it.
        let _ = deserializer.deserialize_map(IdVisitor { id: &mut id });
        id
    }

    fn id_in_tail(&self) -> Option<RequestId> {
        let tail = String::from_utf8_lossy(&self.tail);
        let fields = tail.trim_end().strip_suffix('}')?;
        let (_, id) = fields.rsplit_once("\"id\":")?;
        serde_json::from_str(id).ok()
    }
}

/// Reads a JSON object only as far as its `id`.
struct IdVisitor<'a> {
    id: &'a mut Option<RequestId>,
}

impl<'de> Visitor<'de> for IdVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name == "id" {
                let id = fields.next_value::<&RawValue>()?.get();
                if id.len() <= MAX_ID_LENGTH {
                    *self.id = serde_json::from_str(id).ok();
                }
                break;
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_is_truncated_and_its_id_is_found_at_either_end() {
        let padding = "x".repeat(1_000);
        let id_first = format!(r#"{{"id":7,"params":"{padding}"}}"#);
        let id_last = format!(r#"{{"params":"{padding}","id":7}}"#);
        let stream = format!("{id_first}\n{id_last}\n{{}}\n");
        let mut reader = stream.as_bytes();

        for _ in 0..2 {
            let line = MessageLine::read(&mut reader, 20).await.unwrap();
            assert!(line.is_truncated());
            assert_eq!(line.text.len(), 20);
            assert_eq!(line.id(), Some(RequestId::Number(7)));
        }
        let line = MessageLine::read(&mut reader, 20).await.unwrap();
        assert!(!line.is_truncated());
        assert_eq!(line.id(), None);
        assert!(MessageLine::read(&mut reader, 20).await.is_none());
    }
}
