//! One message's line, of any length, in bounded memory.

use std::fmt;

use rmcp::model::RequestId;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

/// Enough of the end of a long line for an id that comes last.
const TAIL: usize = 128;

#[derive(Default)]
pub struct Line {
    /// Its start, if it is cut.
    pub text: Vec<u8>,
    /// The end of what was cut off.
    tail: Vec<u8>,
}

impl Line {
    /// `None` at the end of the stream.
    pub async fn read(reader: &mut (impl AsyncBufRead + Unpin), limit: usize) -> Option<Self> {
        let mut line = Self::default();
        loop {
            let buffered = reader
                .fill_buf()
                .await
                .ok()
                .filter(|buffered| !buffered.is_empty())?;
            let end = buffered.iter().position(|byte| *byte == b'\n');
            let piece = &buffered[..end.unwrap_or(buffered.len())];
            let (kept, cut) = piece.split_at(piece.len().min(limit - line.text.len()));
            line.text.extend_from_slice(kept);
            line.tail.extend_from_slice(cut);
            line.tail.drain(..line.tail.len().saturating_sub(TAIL));

            let used = piece.len() + usize::from(end.is_some());
            reader.consume(used);
            if end.is_some() {
                return Some(line);
            }
        }
    }

    pub fn is_cut(&self) -> bool {
        !self.tail.is_empty()
    }

    /// The id of a message that cannot be parsed whole, so that whoever waits on it can be told.
    pub fn id(&self) -> Option<RequestId> {
        let mut id = None;
        // What follows the id does not matter.
        let _ = serde_json::Deserializer::from_slice(&self.text).deserialize_map(FindId(&mut id));
        id.or_else(|| {
            let tail = String::from_utf8_lossy(&self.tail);
            let (_, last) = tail.trim_end().strip_suffix('}')?.rsplit_once("\"id\":")?;
            serde_json::from_str(last).ok()
        })
    }
}

struct FindId<'a>(&'a mut Option<RequestId>);

impl<'de> Visitor<'de> for FindId<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name == "id" {
                let id: &serde_json::value::RawValue = fields.next_value()?;
                *self.0 = Some(id.get())
                    .filter(|id| id.len() <= TAIL)
                    .and_then(|id| serde_json::from_str(id).ok());
                break;
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
