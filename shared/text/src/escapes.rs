//! Decodes the escapes that servers routinely decode, so that a secret can be found behind them.
//!
//! Whatever is not a well-formed escape stays as it is.

/// A way to escape bytes in text.
#[derive(Clone, Copy)]
pub enum Escaping {
    Json,
    /// As in a URL's path.
    Percent,
    /// As in a query or a form, where `+` is a space too.
    Form,
}

impl Escaping {
    pub const ALL: [Self; 3] = [Self::Json, Self::Percent, Self::Form];

    /// Decodes this kind of escape. Returns `None` if `text` has none.
    pub fn undo(self, text: &[u8]) -> Option<Vec<u8>> {
        let marker = match self {
            Self::Json => b'\\',
            Self::Percent => b'%',
            Self::Form => b'+',
        };
        memchr::memchr(marker, text)?;

        let mut plain = Vec::with_capacity(text.len());
        let mut rest = text;
        while let Some((&byte, after)) = rest.split_first() {
            let after_escape = match (self, byte) {
                (Self::Json, b'\\') => undo_json(after, &mut plain),
                (Self::Percent | Self::Form, b'%') => undo_percent(after, &mut plain),
                (Self::Form, b'+') => {
                    plain.push(b' ');
                    Some(after)
                }
                _ => None,
            };
            match after_escape {
                Some(after_escape) => rest = after_escape,
                None => {
                    plain.push(byte);
                    rest = after;
                }
            }
        }
        (plain != text).then_some(plain)
    }
}

/// Reads a number of exactly `digits` hexadecimal digits. Returns it, and the text that follows it.
fn hexadecimal(text: &[u8], digits: usize) -> Option<(u16, &[u8])> {
    let (digits, rest) = text.split_at_checked(digits)?;
    let mut number = 0;
    for digit in digits {
        number = number * 16 + char::from(*digit).to_digit(16)?;
    }
    Some((number.try_into().ok()?, rest))
}

/// Decodes the escape after a `%` into `plain`, and returns the text that follows it.
fn undo_percent<'a>(text: &'a [u8], plain: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (byte, rest) = hexadecimal(text, 2)?;
    plain.push(byte.try_into().ok()?);
    Some(rest)
}

/// Decodes the escape after a backslash into `plain`, and returns the text that follows it.
fn undo_json<'a>(text: &'a [u8], plain: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (&letter, rest) = text.split_first()?;
    let byte = match letter {
        b'u' => return undo_unicode(rest, plain),
        b'"' | b'\\' | b'/' => letter,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        _ => return None,
    };
    plain.push(byte);
    Some(rest)
}

/// Decodes the escape after a `\u` into `plain`, and returns the text that follows it. A character
/// beyond the basic plane takes two escapes.
fn undo_unicode<'a>(text: &'a [u8], plain: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (first, rest) = hexadecimal(text, 4)?;
    let (character, rest) = match char::from_u32(first.into()) {
        Some(character) => (character, rest),
        None => {
            let (second, rest) = hexadecimal(rest.strip_prefix(b"\\u")?, 4)?;
            (char::decode_utf16([first, second]).next()?.ok()?, rest)
        }
    };
    plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    Some(rest)
}
