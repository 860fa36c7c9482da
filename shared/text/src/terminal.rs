//! Turns a stream of terminal output into plain, inert text.
//!
//! Complete escape sequences (ECMA-48) are dropped. A terminal's own parser swallows everything
//! after an unterminated one; here a sequence must end within its line and a fixed length, or it is
//! shown as text. Recognising sequences is only cosmetic: whatever is not dropped passes through
//! [`inert`].

use std::ops::Range;

use crate::inert;

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

/// The most bytes in an escape sequence, which leaves room for a hyperlink with a long address.
const LONGEST_SEQUENCE: usize = 2048;

/// Decodes UTF-8, drops escape sequences and makes the rest inert, however the stream is cut.
#[derive(Default)]
pub(crate) struct TerminalDecoder {
    /// The start of a character whose other bytes have not arrived.
    undecoded: Vec<u8>,
    /// The start of an escape sequence, or a CR that may be half of a CRLF.
    undecided: String,
}

/// Whether more of the stream may follow.
#[derive(Clone, Copy, PartialEq)]
enum StreamState {
    Open,
    Ended,
}

impl TerminalDecoder {
    /// Takes the next chunk, and returns the text that later chunks cannot change.
    pub(crate) fn push(&mut self, chunk: &[u8]) -> String {
        self.decode_utf8(chunk, StreamState::Open);
        self.drop_sequences(StreamState::Open)
    }

    /// Takes the last chunk, and returns all the remaining text.
    pub(crate) fn finish(mut self, chunk: &[u8]) -> String {
        self.decode_utf8(chunk, StreamState::Ended);
        self.drop_sequences(StreamState::Ended)
    }

    fn decode_utf8(&mut self, chunk: &[u8], stream: StreamState) {
        let mut bytes = std::mem::take(&mut self.undecoded);
        bytes.extend_from_slice(chunk);
        let mut pieces = bytes.utf8_chunks().peekable();
        while let Some(piece) = pieces.next() {
            self.undecided.push_str(piece.valid());
            if stream == StreamState::Open && pieces.peek().is_none() {
                self.undecoded = piece.invalid().to_vec();
            } else if !piece.invalid().is_empty() {
                self.undecided.push(char::REPLACEMENT_CHARACTER);
            }
        }
    }

    fn drop_sequences(&mut self, stream: StreamState) -> String {
        let more_may_come = stream == StreamState::Open;
        let mut out = String::with_capacity(self.undecided.len());
        let mut rest = self.undecided.as_str();
        while let Some(start) = rest.find(char::from(ESC)) {
            out.push_str(&inert(&rest[..start]));
            rest = &rest[start..];
            let window = &rest.as_bytes()[..rest.len().min(LONGEST_SEQUENCE)];
            match measure_sequence(window) {
                Sequence::Complete(length) => rest = &rest[length..],
                Sequence::Unfinished if more_may_come && window.len() < LONGEST_SEQUENCE => {
                    self.undecided = rest.to_owned();
                    return out;
                }
                Sequence::Unfinished | Sequence::Malformed => {
                    out.push_str(&inert(&rest[..1]));
                    rest = &rest[1..];
                }
            }
        }
        let mut ready = rest.len();
        if more_may_come && rest.ends_with('\r') {
            ready -= 1;
        }
        out.push_str(&inert(&rest[..ready]));
        self.undecided = rest[ready..].to_owned();
        out
    }
}

enum Sequence {
    /// The sequence has this many bytes.
    Complete(usize),
    Unfinished,
    Malformed,
}

/// Measures the sequence at the start of `bytes`, whose first byte is ESC.
fn measure_sequence(bytes: &[u8]) -> Sequence {
    match bytes.get(1) {
        Some(b'[') => measure_to_final_byte(bytes, 2, 0x20..0x40),
        Some(b']' | b'P' | b'X' | b'^' | b'_') => measure_control_string(bytes),
        _ => measure_to_final_byte(bytes, 1, 0x20..0x30),
    }
}

/// Measures a sequence that has bytes in the `middle` range from `start` on, and then one printable
/// byte above that range.
fn measure_to_final_byte(bytes: &[u8], start: usize, middle: Range<u8>) -> Sequence {
    let Some(end) = (start..bytes.len()).find(|&at| !middle.contains(&bytes[at])) else {
        return Sequence::Unfinished;
    };
    if (middle.end..0x7f).contains(&bytes[end]) {
        Sequence::Complete(end + 1)
    } else {
        Sequence::Malformed
    }
}

/// Measures a control string: a title, a hyperlink, a clipboard write or a device command.
fn measure_control_string(bytes: &[u8]) -> Sequence {
    let Some(end) = (2..bytes.len()).find(|&at| bytes[at] < 0x20) else {
        return Sequence::Unfinished;
    };
    match bytes[end..] {
        [BEL, ..] => Sequence::Complete(end + 1),
        [ESC, b'\\', ..] => Sequence::Complete(end + 2),
        [ESC] => Sequence::Unfinished,
        _ => Sequence::Malformed,
    }
}
