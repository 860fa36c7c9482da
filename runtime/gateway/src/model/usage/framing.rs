//! Forwards a model's response, and cuts it into the events that a [`UsageReader`] reads.

use std::{convert::Infallible, pin::pin};

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_types::event_stream::Message;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::{Bytes, BytesMut};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::Deserialize;
use sse_stream::SseByteStream;

use super::UsageReader;
use crate::{model::response_memory::HeldBytes, proxy::relay::Relay};

/// Forwards the body of a successful response that has `content_type`, and reads its usage.
///
/// It stops early if the response is too large or malformed.
pub async fn read_response(
    reader: &mut UsageReader,
    content_type: &[u8],
    relay: &mut Relay,
    held: HeldBytes,
) {
    let content_type = content_type.to_ascii_lowercase();
    if content_type.starts_with(b"text/event-stream") {
        read_server_sent_events(reader, relay, &held).await;
    } else if content_type.starts_with(b"application/vnd.amazon.eventstream") {
        read_aws_events(reader, relay, &held).await;
    } else {
        read_body(reader, relay, &held).await;
    }
    if relay.is_complete() {
        reader.read_end();
    }
}

async fn read_server_sent_events(reader: &mut UsageReader, relay: &mut Relay, held: &HeldBytes) {
    // A server may leave out the blank line after its last event.
    let blank_line = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    let chunks = forwarded_chunks(relay, held).chain(blank_line);
    let mut events = pin!(SseByteStream::new(chunks));
    while let Some(Ok(event)) = events.next().await {
        if let Some(data) = event.data {
            reader.read_event_data(&data);
        }
        held.release();
    }
}

async fn read_aws_events(reader: &mut UsageReader, relay: &mut Relay, held: &HeldBytes) {
    let mut chunks = forwarded_chunks(relay, held);
    let mut decoder = MessageFrameDecoder::new();
    let mut unread = BytesMut::new();
    while let Some(Ok(chunk)) = chunks.next().await {
        unread.extend_from_slice(&chunk);
        loop {
            match decoder.decode_frame(&mut unread) {
                Ok(DecodedFrame::Complete(message)) => read_aws_message(reader, &message),
                Ok(DecodedFrame::Incomplete) => break,
                Err(_) => return,
            }
            held.release();
        }
    }
}

fn read_aws_message(reader: &mut UsageReader, message: &Message) {
    /// How Bedrock wraps each event of a model's own stream.
    #[derive(Deserialize)]
    struct Wrapped {
        bytes: String,
    }

    let error = header(message, ":exception-type").or(header(message, ":error-code"));
    if let Some(name) = error {
        return reader.read_error(name);
    }
    let unwrapped = serde_json::from_slice(message.payload())
        .ok()
        .and_then(|wrapped: Wrapped| BASE64_STANDARD.decode(wrapped.bytes).ok());
    let data = unwrapped.as_deref().unwrap_or(message.payload());
    reader.read_event_data(&String::from_utf8_lossy(data));
}

fn header<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    let mut headers = message.headers().iter();
    let header = headers.find(|header| header.name().as_str() == name)?;
    Some(header.value().as_string().ok()?.as_str())
}

async fn read_body(reader: &mut UsageReader, relay: &mut Relay, held: &HeldBytes) {
    let mut chunks = forwarded_chunks(relay, held);
    let mut body = Vec::new();
    while let Some(Ok(chunk)) = chunks.next().await {
        body.extend_from_slice(&chunk);
    }
    reader.read_whole(&body);
}

/// Yields each chunk as it is forwarded. It ends early if the run's responses hold too much memory.
fn forwarded_chunks<'a>(
    relay: &'a mut Relay,
    held: &'a HeldBytes,
) -> BoxStream<'a, Result<Bytes, Infallible>> {
    let chunks = stream::unfold(relay, move |relay: &'a mut Relay| async move {
        let chunk = relay.forward_chunk().await?;
        if !held.grow(chunk.len()) {
            return None;
        }
        Some((Ok(chunk), relay))
    });
    chunks.boxed()
}
