//! Blanks out what is nested in a word, so that the word parser sees one level at a time.
//!
//! That parser takes exponential time on nested expansions, fails on prose in `$(cat <<'EOF' …)`,
//! and misses backquotes inside double quotes. A blanked word has the length of the original, so
//! the parser's positions apply to the original too.

use super::expand::Quoting;

/// Replaces the inside of each quotation and expansion with underscores. Returns `None` if one of
/// them never ends.
pub fn blank_nested(word: &str, quoting: Quoting) -> Option<String> {
    let source = word.as_bytes();
    let mut blanked = source.to_vec();
    // In a here-document, quotes are ordinary characters, as if all of it were in double quotes.
    let in_here_document = quoting == Quoting::HereDocument;
    let mut in_double_quotes = in_here_document;
    let mut at = 0;
    while at < source.len() {
        let rest = &source[at..];
        let output = &mut blanked[at..];
        at += match rest {
            [b'\\', b'$' | b'`' | b'\\' | b'"' | b'\'', ..] => 2,
            [b'"', ..] => {
                in_double_quotes = in_here_document || !in_double_quotes;
                1
            }
            [b'\'', ..] | [b'$', b'\'', ..] if !in_double_quotes => {
                let length = construct_length(rest)?;
                let opener_length = if rest[0] == b'$' { 2 } else { 1 };
                output[opener_length..length - 1].fill(b'_');
                length
            }
            [b'`', b'`', ..] | [b'$', b'[', ..] => {
                output[..2].fill(b'_');
                2
            }
            [b'`', ..] | [b'$', b'(', ..] => {
                let length = construct_length(rest)?;
                output[..length].fill(b'_');
                output[..2].copy_from_slice(b"$(");
                output[length - 1] = b')';
                length
            }
            [b'$', b'{', ..] => {
                let length = construct_length(rest)?;
                blank_parameter_expansion(&mut output[2..length - 1]);
                length
            }
            // A directory stack index that overflows would make the word parser panic.
            [b'~', b'0'..=b'9', ..] | [b'~', b'+' | b'-', b'0'..=b'9', ..] => {
                output[0] = b'_';
                1
            }
            _ => 1,
        };
    }
    String::from_utf8(blanked).ok()
}

/// Blanks the special characters inside `${…}`, except for the outermost brackets of a subscript.
fn blank_parameter_expansion(inner: &mut [u8]) {
    let subscript_start = inner.iter().position(|byte| *byte == b'[');
    let subscript_end = inner.iter().rposition(|byte| *byte == b']');
    for (index, byte) in inner.iter_mut().enumerate() {
        let delimits_subscript = Some(index) == subscript_start || Some(index) == subscript_end;
        if b"$`(){}'\"\\[]".contains(byte) && !delimits_subscript {
            *byte = b'_';
        }
    }
}

/// A quotation or an expansion that has begun and not yet ended.
#[derive(Clone, Copy, PartialEq)]
enum Construct {
    SingleQuotes,
    /// `$'…'`, in which a backslash escapes.
    AnsiQuotes,
    DoubleQuotes,
    Backquotes,
    Parentheses,
    Braces,
}

impl Construct {
    fn closer(self) -> u8 {
        match self {
            Self::SingleQuotes | Self::AnsiQuotes => b'\'',
            Self::DoubleQuotes => b'"',
            Self::Backquotes => b'`',
            Self::Parentheses => b')',
            Self::Braces => b'}',
        }
    }
}

/// The length of the quotation or expansion that `text` starts with, or `None` if it never ends.
pub fn construct_length(text: &[u8]) -> Option<usize> {
    let mut scanner = ConstructScanner::default();
    let mut at = 0;
    while at < text.len() {
        at += scanner.advance(&text[at..]);
        if scanner.open.is_empty() {
            return Some(at);
        }
    }
    None
}

#[derive(Default)]
struct ConstructScanner<'a> {
    /// The constructs that are open, outermost first.
    open: Vec<Construct>,
    /// The tag of a here-document whose body starts on the next line.
    here_tag: Option<&'a [u8]>,
}

impl<'a> ConstructScanner<'a> {
    /// Reads the token at the start of `rest`, which is not empty, and returns its length.
    fn advance(&mut self, rest: &'a [u8]) -> usize {
        let innermost = self.open.last().copied();
        if innermost.is_some_and(|construct| construct.closer() == rest[0]) {
            self.open.pop();
            return 1;
        }
        let in_double_quotes = innermost == Some(Construct::DoubleQuotes);
        match (rest, innermost) {
            (_, Some(Construct::SingleQuotes)) => 1,
            ([b'\\', ..], _) => 2,
            (_, Some(Construct::AnsiQuotes | Construct::Backquotes)) => 1,
            ([b'$', b'(', ..], _) => self.enter(Construct::Parentheses, "$("),
            ([b'$', b'{', ..], _) => self.enter(Construct::Braces, "${"),
            ([b'$', b'\'', ..], _) if !in_double_quotes => self.enter(Construct::AnsiQuotes, "$'"),
            ([b'\'', ..], _) if !in_double_quotes => self.enter(Construct::SingleQuotes, "'"),
            ([b'"', ..], _) => self.enter(Construct::DoubleQuotes, "\""),
            ([b'`', ..], _) => self.enter(Construct::Backquotes, "`"),
            ([b'(', ..], Some(Construct::Parentheses)) => self.enter(Construct::Parentheses, "("),
            ([b'<', b'<', b'<', ..], _) => 3,
            ([b'<', b'<', after @ ..], Some(Construct::Parentheses)) => {
                self.here_tag = here_document_tag(after);
                2
            }
            ([b'\n', body @ ..], Some(Construct::Parentheses)) => match self.here_tag.take() {
                Some(tag) => 1 + here_document_length(body, tag),
                None => 1,
            },
            _ => 1,
        }
    }

    /// Opens a construct, and returns the length of its opener.
    fn enter(&mut self, construct: Construct, opener: &str) -> usize {
        self.open.push(construct);
        opener.len()
    }
}

/// The tag that follows `<<`. One that starts with a digit is taken for the right side of a shift.
fn here_document_tag(text: &[u8]) -> Option<&[u8]> {
    let start = text.iter().position(|byte| !b"- \t'\"\\".contains(byte))?;
    let tag = text[start..]
        .split(|byte| b" \t\n'\"();|&<>".contains(byte))
        .next()?;
    if tag.first()?.is_ascii_digit() {
        return None;
    }
    Some(tag)
}

/// The length of a here-document up to the end of its closing tag, or of all of `body` if there is
/// none.
fn here_document_length(body: &[u8], tag: &[u8]) -> usize {
    let mut length = 0;
    for line in body.split_inclusive(|byte| *byte == b'\n') {
        length += line.len();
        if line.trim_ascii() == tag {
            break;
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_text_is_blanked_to_the_same_length() {
        for (word, blanked) in [
            ("a$(b $(c))d", "a$(______)d"),
            ("\"`ab`\"", "\"$(_)\""),
            ("${a[$b]:-'c'}", "${a[_b]:-_c_}"),
            ("$(cat <<E\n)'\nE\n)", "$(_____________)"),
        ] {
            assert_eq!(blank_nested(word, Quoting::Argument).unwrap(), blanked);
        }
    }

    #[test]
    fn an_open_quote_is_an_error_except_in_a_here_document() {
        assert_eq!(blank_nested("it's", Quoting::Argument), None);
        assert_eq!(blank_nested("it's", Quoting::HereDocument).unwrap(), "it's");
    }
}
