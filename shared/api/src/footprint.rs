//! Estimates the memory that a request takes once it is decoded, without decoding it.
//!
//! An empty item of a list is two bytes on the wire and a whole struct in memory, so a request's
//! size alone does not bound what decoding it costs.

use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{Kind, MessageDescriptor};

use crate::{Error, Method, Result, reflect};

/// What a value costs beyond its content: a string's header and its allocation, or a slot in a
/// struct.
const VALUE_BYTES: usize = 32;
/// A request this small cannot decode to much, so it is not looked into.
const SMALL_REQUEST: usize = 256;
/// The values of a request may cost this much, and `GROWTH` times its size.
const ALLOWANCE: usize = 4 << 20;
const GROWTH: usize = 4;
/// Above the depth of any request's schema.
const MAX_DEPTH: usize = 32;

/// Returns the bytes that decoding `message` adds to those of its content, or refuses it for having
/// too many values.
pub fn of_request(method: &Method, message: &[u8]) -> Result<usize> {
    if message.len() <= SMALL_REQUEST {
        return Ok(0);
    }
    let mut scan = Scan {
        bytes: 0,
        limit: ALLOWANCE + GROWTH * message.len(),
    };
    // Where the scan gives up on a malformed message, the decoder does too.
    let _ = scan.message(&reflect::method(method)?.input(), message, 0);
    if scan.bytes > scan.limit {
        return Err(
            Error::too_large("request", scan.limit, "bytes once it is decoded")
                .next("send fewer items"),
        );
    }
    Ok(scan.bytes)
}

struct Scan {
    bytes: usize,
    limit: usize,
}

impl Scan {
    /// `None` if the message is malformed, or the limit has been passed.
    fn message(&mut self, schema: &MessageDescriptor, mut rest: &[u8], depth: usize) -> Option<()> {
        if depth > MAX_DEPTH {
            self.bytes = usize::MAX;
            return None;
        }
        while !rest.is_empty() {
            let (number, wire_type) = decode_key(&mut rest).ok()?;
            let content = take_content(wire_type, &mut rest)?;
            self.bytes += VALUE_BYTES;
            match schema.get_field(number).map(|field| field.kind()) {
                Some(Kind::Message(inner)) => {
                    self.bytes += VALUE_BYTES * inner.fields().len();
                    self.message(&inner, content, depth + 1)?;
                }
                Some(Kind::String | Kind::Bytes) | None => {}
                // Each byte of a packed list can be a number.
                Some(_) => self.bytes += VALUE_BYTES * content.len(),
            }
            if self.bytes > self.limit {
                return None;
            }
        }
        Some(())
    }
}

/// Moves past one value, and returns its content if it is length-delimited.
fn take_content<'a>(wire_type: WireType, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    match wire_type {
        WireType::LengthDelimited => {
            let length = usize::try_from(decode_varint(rest).ok()?).ok()?;
            return rest.split_off(..length);
        }
        WireType::Varint => _ = decode_varint(rest).ok()?,
        WireType::ThirtyTwoBit => _ = rest.split_off(..4)?,
        WireType::SixtyFourBit => _ = rest.split_off(..8)?,
        WireType::StartGroup | WireType::EndGroup => {}
    }
    Some(&[])
}
