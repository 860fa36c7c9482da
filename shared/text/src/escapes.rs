//! Undoes the escapes that a server undoes as a matter of course, so that a value can be looked for behind them.
//!
//! Whatever is not a well-formed escape stays as it is.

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

    /// `None` if `text` has no such escape.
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
            if after_escape.is_none() {
                plain.push(byte);
            }
            rest = after_escape.unwrap_or(after);
        }
        (plain != text).then_some(plain)
    }
}

/// Reads a number of exactly `digits` hexadecimal digits, and gives what follows it.
fn hexadecimal(text: &[u8], digits: usize) -> Option<(u16, &[u8])> {
    let (number, rest) = text.split_at_checked(digits)?;
    let number = number.iter().try_fold(0, |sum, digit| {
        Some(sum * 16 + char::from(*digit).to_digit(16)?)
    })?;
    Some((number.try_into().ok()?, rest))
}

/// `text` follows a `%`. Gives what follows the escape.
fn undo_percent<'a>(text: &'a [u8], plain: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (byte, rest) = hexadecimal(text, 2)?;
    plain.push(byte.try_into().ok()?);
    Some(rest)
}

/// `text` follows a backslash. Gives what follows the escape.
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

/// `text` follows a `\u`. A character beyond the basic plane takes two escapes.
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
