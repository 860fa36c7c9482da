//! Replaces characters that act on a terminal, or hide from a reader, with escapes that do neither.

use std::borrow::Cow;

/// Escapes control, bidirectional and invisible characters, as in `\x1b` and `\u202e`.
///
/// Newlines and tabs stay, and CRLF becomes a newline. Applying it twice changes nothing more.
pub fn inert(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_active(c) && c != '\n')
}

/// Like [`inert`], but escapes newlines too, so that the text cannot forge a line of its own.
pub fn inert_line(text: &str) -> Cow<'_, str> {
    escape(text, is_active)
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\r' if chars.peek() == Some(&'\n') => {}
            _ if !needs_escape(c) => shown.push(c),
            _ if c.is_ascii() => shown.extend((c as u8).escape_ascii().map(char::from)),
            // As JSON spells it, so that a JSON text stays valid and keeps its meaning.
            _ => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    shown += &format!("\\u{unit:04x}");
                }
            }
        }
    }
    Cow::Owned(shown)
}

/// Whether a character can act on a terminal or hide from a reader: a control, a line separator or
/// one of Unicode's default-ignorable code points.
///
/// U+FE0E and U+FE0F are let through, because ordinary tools print them after symbols such as the
/// warning sign.
fn is_active(c: char) -> bool {
    (c.is_control() && c != '\t')
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0d}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_text_is_borrowed() {
        assert!(matches!(inert("café\t日本語 ⚠️\n"), Cow::Borrowed(_)));
    }

    #[test]
    fn active_characters_become_visible() {
        assert_eq!(inert("a\x1b[2J\x07\x7f\0"), r"a\x1b[2J\x07\x7f\x00");
        assert_eq!(inert("bad\rgood\r\n"), "bad\\rgood\n");
        assert_eq!(
            inert("\u{9b}\u{202e}\u{200b}\u{e0041}"),
            r"\u009b\u202e\u200b\udb40\udc41"
        );
    }

    #[test]
    fn a_line_stays_one_line() {
        assert_eq!(inert_line("a\nb\r\nc\u{2028}"), r"a\nb\nc\u2028");
    }
}
