//! A shared set of secret values, and the masking of them in whole values and in streams.
//!
//! A byte is masked when any occurrence of any value covers it, and each run of masked bytes
//! becomes one `***`. That rule does not depend on where a stream is cut.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use memchr::memmem::Finder;

use crate::escapes::Escaping;

const MASK: &[u8] = b"***";

/// The shortest part of a value that is masked by itself. Shorter lines of a multi-line value, such
/// as the braces of a JSON key file, are everyday text.
const SHORTEST_LINE: usize = 8;

/// How many layers of escapes are undone. Three is JSON in a string of other JSON, in a form's
/// field.
const ESCAPE_LAYERS: usize = 3;

/// The values to mask. Clones share one set, so a value added during a run is masked from then on.
#[derive(Clone, Default)]
pub struct SecretValues(Arc<RwLock<Vec<Finder<'static>>>>);

impl SecretValues {
    /// Adds a value, its trimmed form, and each substantial line of it. A blank value is ignored.
    pub fn add(&self, value: &[u8]) {
        let trimmed = value.trim_ascii();
        if trimmed.is_empty() {
            return;
        }
        // The form that the value has by the time that `OutputFilter` masks for the second time.
        let text = String::from_utf8_lossy(trimmed);
        let shown = crate::inert(&text);
        let lines = value
            .split(|&byte| byte == b'\n')
            .map(<[u8]>::trim_ascii)
            .filter(|line| line.len() >= SHORTEST_LINE);

        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for form in [value, trimmed, shown.as_bytes()].into_iter().chain(lines) {
            if known.iter().all(|finder| finder.needle() != form) {
                known.push(Finder::new(form).into_owned());
            }
        }
    }

    /// Adds the last word of a header's value, such as `Bearer TOKEN`, unless it is too short to be
    /// a credential.
    pub fn add_credential(&self, value: &[u8]) {
        if let Some(token) = value.trim_ascii().rsplit(|byte| *byte == b' ').next()
            && token.len() >= SHORTEST_LINE
        {
            self.add(token);
        }
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.read().is_empty()
    }

    /// Whether `text` holds any value, as it is or behind the escapes of JSON, a URL or a form.
    pub fn appear_in(&self, text: &[u8]) -> bool {
        !self.is_empty() && self.appear_behind(text, ESCAPE_LAYERS)
    }

    fn appear_behind(&self, text: &[u8], layers: usize) -> bool {
        if self.appear_literally(text) {
            return true;
        }
        if layers == 0 {
            return false;
        }
        Escaping::ALL
            .into_iter()
            .filter_map(|escaping| escaping.undo(text))
            .any(|plain| self.appear_behind(&plain, layers - 1))
    }

    fn appear_literally(&self, text: &[u8]) -> bool {
        self.read().iter().any(|finder| finder.find(text).is_some())
    }

    /// Replaces every occurrence of every value with `***`.
    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.appear_literally(text) {
            return Cow::Borrowed(text);
        }
        Cow::Owned(Masker::new(self.clone()).feed(text, true))
    }

    fn read(&self) -> RwLockReadGuard<'_, Vec<Finder<'static>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for SecretValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// Masks a stream, holding back only a tail that could still grow into a secret.
pub struct Masker {
    secrets: SecretValues,
    held: Vec<u8>,
    /// For each held byte, whether an occurrence already covers it.
    covered: Vec<bool>,
    /// Whether the last byte let out was masked, so that its `***` stands for the next one too.
    in_mask: bool,
}

impl Masker {
    pub fn new(secrets: SecretValues) -> Self {
        Self {
            secrets,
            held: Vec::new(),
            covered: Vec::new(),
            in_mask: false,
        }
    }

    /// Takes the next chunk, and returns all that can now go out. With `last`, nothing is held
    /// back.
    pub fn feed(&mut self, chunk: &[u8], last: bool) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        self.covered.resize(self.held.len(), false);

        // One read of the set serves both searches, so a value that is added meanwhile is in both
        // or in neither.
        let mut ready = self.held.len();
        for finder in self.secrets.read().iter() {
            cover_occurrences(finder, &self.held, &mut self.covered);
            if !last && let Some(start) = unfinished_occurrence(finder.needle(), &self.held) {
                ready = ready.min(start);
            }
        }
        self.release(ready)
    }

    /// Lets out the first `count` held bytes, with one mask for each run of covered ones.
    fn release(&mut self, count: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(count);
        let bytes = self.held.drain(..count);
        for (byte, covered) in bytes.zip(self.covered.drain(..count)) {
            if !covered {
                out.push(byte);
            } else if !self.in_mask {
                out.extend_from_slice(MASK);
            }
            self.in_mask = covered;
        }
        out
    }
}

/// Marks in `covered` each byte of `text` that belongs to an occurrence of the finder's value.
fn cover_occurrences(finder: &Finder, text: &[u8], covered: &mut [bool]) {
    let length = finder.needle().len();
    let mut from = 0;
    while let Some(offset) = finder.find(&text[from..]) {
        let start = from + offset;
        covered[start..start + length].fill(true);
        // The search moves on by one byte only, because a value can overlap itself.
        from = start + 1;
    }
}

/// The start of the longest tail of `text` that could still grow into `value`.
fn unfinished_occurrence(value: &[u8], text: &[u8]) -> Option<usize> {
    let earliest = text.len().saturating_sub(value.len() - 1);
    (earliest..text.len()).find(|&start| value.starts_with(&text[start..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(values: &[&str], text: &str) -> String {
        let secrets = SecretValues::default();
        for value in values {
            secrets.add(value.as_bytes());
        }
        String::from_utf8(secrets.mask(text.as_bytes()).into_owned()).unwrap()
    }

    #[test]
    fn overlapping_values_are_all_covered() {
        assert_eq!(masked(&["abcd", "cdef"], "<abcdef>"), "<***>");
        assert_eq!(masked(&["aba"], "<ababa>"), "<***>");
    }

    #[test]
    fn trimmed_values_and_substantial_lines_are_masked() {
        assert_eq!(masked(&[" key\n"], "<key>"), "<***>");
        assert_eq!(
            masked(&["{\n  first-long-line\r\n}"], "{ first-long-line }"),
            "{ *** }"
        );
    }

    #[test]
    fn a_value_is_found_behind_escapes() {
        let secrets = SecretValues::default();
        secrets.add("a/\"b\" c+🔑".as_bytes());
        for text in [
            r#"\u0061\/\"b\" c+\ud83d\udd11"#,
            r#"a/\\\"b\\\" c+🔑"#,
            "a%2f%22b%22%20c+%F0%9F%94%91",
            "a%2F%5C%22b%5C%22+c%2B🔑",
        ] {
            assert!(secrets.appear_in(text.as_bytes()), "{text}");
        }
        assert!(!secrets.appear_in(br#"a/"b" c+\ud83d %f \u12 \"#));
    }

    #[test]
    fn blank_values_are_ignored() {
        assert_eq!(masked(&["", " \n"], "a \nb"), "a \nb");
    }
}
