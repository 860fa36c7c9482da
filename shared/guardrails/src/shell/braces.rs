//! Brace expansion. Unquoted braces and commas are marked first, so quoted ones stay text.

use crate::limits;

const OPEN: char = '\u{FDE0}';
const COMMA: char = '\u{FDE1}';
const CLOSE: char = '\u{FDE2}';
const MARKS: [(char, char); 3] = [('{', OPEN), (',', COMMA), ('}', CLOSE)];

pub fn mark(text: &str) -> String {
    text.chars()
        .map(|c| {
            MARKS
                .iter()
                .find(|(plain, _)| *plain == c)
                .map_or(c, |(_, mark)| *mark)
        })
        .collect()
}

fn unmark(text: &str) -> String {
    text.chars()
        .map(|c| {
            MARKS
                .iter()
                .find(|(_, mark)| *mark == c)
                .map_or(c, |(plain, _)| *plain)
        })
        .collect()
}

/// `None` past the limit. A sequence such as `{1..9}` stays one word, since its members are all alike.
pub fn expand(word: &str, mut spend: impl FnMut(usize) -> bool) -> Option<Vec<String>> {
    let mut pending = vec![word.to_owned()];
    let mut words = Vec::new();
    while let Some(word) = pending.pop() {
        let innermost = word
            .split_once(CLOSE)
            .and_then(|(head, after)| Some((head.rsplit_once(OPEN)?, after)));
        match innermost {
            None => words.push(unmark(&word)),
            Some(((before, inner), after)) if inner.contains(COMMA) => {
                for member in inner.rsplit(COMMA) {
                    spend(word.len()).then(|| pending.push(format!("{before}{member}{after}")))?;
                }
            }
            Some(((before, inner), after)) => {
                spend(word.len()).then(|| pending.push(format!("{before}{{{inner}}}{after}")))?
            }
        }
        if words.len() + pending.len() > limits::BRACE_WORDS {
            return None;
        }
    }
    Some(words)
}
