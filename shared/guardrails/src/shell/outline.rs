//! Blanks what is nested in a word, so that the word parser sees one level at a time.
//!
//! That parser takes exponential time on nested expansions, trips over prose in `$(cat <<'EOF' …)`, and
//! misses backquotes inside double quotes. An outline has the word's length, so the parser's positions
//! apply to the word itself.

/// `None` when an expansion never ends. In a here-document, quotes are ordinary characters.
pub fn outline(word: &str, here_document: bool) -> Option<String> {
    let source = word.as_bytes();
    let mut outline = source.to_vec();
    let mut quoted = here_document;
    let mut at = 0;
    while at < source.len() {
        let rest = &source[at..];
        let length = match rest {
            [b'\\', b'$' | b'`' | b'\\' | b'"' | b'\'', ..] => 2,
            [b'"', ..] => {
                quoted = here_document || !quoted;
                1
            }
            [b'\'', ..] | [b'$', b'\'', ..] if !quoted => {
                let length = extent(rest)?;
                outline[at + usize::from(rest[0] == b'$') + 1..at + length - 1].fill(b'_');
                length
            }
            [b'`', b'`', ..] | [b'$', b'[', ..] => {
                outline[at..at + 2].fill(b'_');
                2
            }
            [b'`', ..] | [b'$', b'(', ..] => {
                let length = extent(rest)?;
                outline[at..at + length].fill(b'_');
                outline[at..at + 2].copy_from_slice(b"$(");
                outline[at + length - 1] = b')';
                length
            }
            [b'$', b'{', ..] => {
                let length = extent(rest)?;
                let inner = &mut outline[at + 2..at + length - 1];
                let subscript = [
                    inner.iter().position(|byte| *byte == b'['),
                    inner.iter().rposition(|byte| *byte == b']'),
                ];
                for (index, byte) in inner.iter_mut().enumerate() {
                    if b"$`(){}'\"\\[]".contains(byte) && !subscript.contains(&Some(index)) {
                        *byte = b'_';
                    }
                }
                length
            }
            // A directory stack index that overflows would make the word parser panic.
            [b'~', b'0'..=b'9', ..] | [b'~', b'+' | b'-', b'0'..=b'9', ..] => {
                outline[at] = b'_';
                1
            }
            _ => 1,
        };
        at += length;
    }
    String::from_utf8(outline).ok()
}

/// The length of the quotation or expansion that `text` starts with.
pub fn extent(text: &[u8]) -> Option<usize> {
    /// Closes `$'…'`, in which a backslash escapes.
    const ANSI: u8 = 0;
    let mut closers = Vec::new();
    let mut here_tag = None;
    let mut at = 0;
    loop {
        let inside = closers.last().copied();
        let code = !matches!(inside, Some(b'"'));
        let (length, opens) = match (&text[at.min(text.len())..], inside) {
            ([], _) => return None,
            ([b'\'', ..], Some(ANSI)) => (closers.pop().map(|_| 1)?, None),
            ([byte, ..], Some(closer)) if *byte == closer && closer != ANSI => {
                (closers.pop().map(|_| 1)?, None)
            }
            (_, Some(b'\'')) => (1, None),
            ([b'\\', ..], _) => (2, None),
            (_, Some(ANSI | b'`')) => (1, None),
            ([b'$', b'(', ..], _) => (2, Some(b')')),
            ([b'$', b'{', ..], _) => (2, Some(b'}')),
            ([b'$', b'\'', ..], _) if code => (2, Some(ANSI)),
            ([b'\'', ..], _) if code => (1, Some(b'\'')),
            ([quote @ (b'"' | b'`'), ..], _) => (1, Some(*quote)),
            ([b'(', ..], Some(b')')) => (1, Some(b')')),
            ([b'<', b'<', b'<', ..], _) => (3, None),
            ([b'<', b'<', rest @ ..], Some(b')')) => {
                here_tag = tag(rest);
                (2, None)
            }
            ([b'\n', body @ ..], Some(b')')) => (
                1 + here_tag.take().map_or(0, |tag| body_length(body, tag)),
                None,
            ),
            _ => (1, None),
        };
        closers.extend(opens);
        at += length;
        if closers.is_empty() {
            return Some(at);
        }
    }
}

/// A here-document's tag. One that starts with a digit is taken for the right side of a shift.
fn tag(text: &[u8]) -> Option<&[u8]> {
    let start = text.iter().position(|byte| !b"- \t'\"\\".contains(byte))?;
    let tag = text[start..]
        .split(|byte| b" \t\n'\"();|&<>".contains(byte))
        .next()?;
    tag.first()
        .is_some_and(|first| !first.is_ascii_digit())
        .then_some(tag)
}

/// Up to the end of the closing tag, or everything if there is none.
fn body_length(body: &[u8], tag: &[u8]) -> usize {
    let mut length = 0;
    for line in body.split_inclusive(|byte| *byte == b'\n') {
        length += line.len();
        if line.trim_ascii() == tag {
            break;
        }
    }
    length
}
