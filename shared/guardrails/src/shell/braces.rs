//! Brace expansion. Unquoted braces and commas are marked first, so quoted ones stay text.

use crate::limits;

const OPEN: char = '\u{FDE0}';
const COMMA: char = '\u{FDE1}';
const CLOSE: char = '\u{FDE2}';

/// Marks the braces and commas of unquoted text, for [`expand`] to act on.
pub fn mark(text: &str) -> String {
    text.chars()
        .map(|c| match c {
            '{' => OPEN,
            ',' => COMMA,
            '}' => CLOSE,
            other => other,
        })
        .collect()
}

fn unmark(text: &str) -> String {
    text.chars()
        .map(|c| match c {
            OPEN => '{',
            COMMA => ',',
            CLOSE => '}',
            other => other,
        })
        .collect()
}

/// A word, split at its first innermost pair of marked braces.
struct BraceGroup<'a> {
    before: &'a str,
    inner: &'a str,
    after: &'a str,
}

fn innermost_group(word: &str) -> Option<BraceGroup<'_>> {
    let (head, after) = word.split_once(CLOSE)?;
    let (before, inner) = head.rsplit_once(OPEN)?;
    Some(BraceGroup {
        before,
        inner,
        after,
    })
}

/// Expands the marked braces of a word. Returns `None` if that gives too many words, or if `charge`
/// refuses the work.
///
/// A sequence such as `{1..9}` stays one word, since its members are all alike.
pub fn expand(word: &str, mut charge: impl FnMut(usize) -> bool) -> Option<Vec<String>> {
    let mut pending = vec![word.to_owned()];
    let mut words = Vec::new();
    while let Some(word) = pending.pop() {
        match innermost_group(&word) {
            None => words.push(unmark(&word)),
            Some(BraceGroup {
                before,
                inner,
                after,
            }) if inner.contains(COMMA) => {
                for member in inner.rsplit(COMMA) {
                    if !charge(word.len()) {
                        return None;
                    }
                    pending.push(format!("{before}{member}{after}"));
                }
            }
            Some(BraceGroup {
                before,
                inner,
                after,
            }) => {
                if !charge(word.len()) {
                    return None;
                }
                pending.push(format!("{before}{{{inner}}}{after}"));
            }
        }
        if words.len() + pending.len() > limits::BRACE_WORDS {
            return None;
        }
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_braces_expand_in_order() {
        let words = expand(&mark("{a,b}/{c,d}{1..3}"), |_| true).unwrap();
        assert_eq!(words, ["a/c{1..3}", "a/d{1..3}", "b/c{1..3}", "b/d{1..3}"]);
        assert_eq!(expand("{a,b}", |_| true).unwrap(), ["{a,b}"]);
    }

    #[test]
    fn expansion_stops_when_the_work_is_refused() {
        assert_eq!(expand(&mark("{a,b}"), |_| false), None);
    }
}
