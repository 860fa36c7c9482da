//! Turns a stream of terminal output into plain, inert text.
//!
//! Complete escape sequences (ECMA-48) are dropped. A terminal's own parser swallows everything after
//! an unterminated one; here a sequence must end within its line and a fixed length, or it is shown as
//! text. Recognising sequences is only cosmetic: whatever is not dropped passes through [`inert`].

use crate::inert;

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

/// Room for a hyperlink with a long address.
const LONGEST_SEQUENCE: usize = 2048;

#[derive(Default)]
pub(crate) struct Plain {
    /// The start of a character whose other bytes have not arrived.
    undecoded: Vec<u8>,
    /// The start of an escape sequence, or a CR that may be half of a CRLF.
    undecided: String,
}

impl Plain {
    pub(crate) fn feed(&mut self, chunk: &[u8], last: bool) -> String {
        self.decode(chunk, last);

        let mut out = String::with_capacity(self.undecided.len());
        let mut rest = self.undecided.as_str();
        while let Some(start) = rest.find(char::from(ESC)) {
            out.push_str(&inert(&rest[..start]));
            rest = &rest[start..];
            let window = &rest.as_bytes()[..rest.len().min(LONGEST_SEQUENCE)];
            match sequence(window) {
                Sequence::Complete(length) => rest = &rest[length..],
                Sequence::Unfinished if !last && window.len() < LONGEST_SEQUENCE => {
                    self.undecided = rest.to_owned();
                    return out;
                }
                Sequence::Unfinished | Sequence::Malformed => {
                    out.push_str(&inert(&rest[..1]));
                    rest = &rest[1..];
                }
            }
        }
        let (ready, held) = rest.split_at(rest.len() - usize::from(!last && rest.ends_with('\r')));
        out.push_str(&inert(ready));
        self.undecided = held.to_owned();
        out
    }

    fn decode(&mut self, chunk: &[u8], last: bool) {
        let mut bytes = std::mem::take(&mut self.undecoded);
        bytes.extend_from_slice(chunk);
        let mut pieces = bytes.utf8_chunks().peekable();
        while let Some(piece) = pieces.next() {
            self.undecided.push_str(piece.valid());
            if !last && pieces.peek().is_none() {
                self.undecoded = piece.invalid().to_vec();
            } else if !piece.invalid().is_empty() {
                self.undecided.push(char::REPLACEMENT_CHARACTER);
            }
        }
    }
}

enum Sequence {
    Complete(usize),
    Unfinished,
    Malformed,
}

/// Measures the sequence at the start of `bytes`, whose first byte is ESC.
fn sequence(bytes: &[u8]) -> Sequence {
    let ended_by = |from: usize, middle: std::ops::Range<u8>| match (from..bytes.len())
        .find(|&i| !middle.contains(&bytes[i]))
    {
        None => Sequence::Unfinished,
        Some(i) if (middle.end..0x7f).contains(&bytes[i]) => Sequence::Complete(i + 1),
        Some(_) => Sequence::Malformed,
    };
    match bytes.get(1) {
        Some(b'[') => ended_by(2, 0x20..0x40),
        // Control strings: titles, hyperlinks, clipboard writes and device commands.
        Some(b']' | b'P' | b'X' | b'^' | b'_') => match (2..bytes.len()).find(|&i| bytes[i] < 0x20)
        {
            None => Sequence::Unfinished,
            Some(i) => match bytes[i..] {
                [BEL, ..] => Sequence::Complete(i + 1),
                [ESC, b'\\', ..] => Sequence::Complete(i + 2),
                [ESC] => Sequence::Unfinished,
                _ => Sequence::Malformed,
            },
        },
        _ => ended_by(1, 0x20..0x30),
    }
}
