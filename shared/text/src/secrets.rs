//! A shared set of secret values, and the masking of them in whole values and in streams.
//!
//! A byte is masked when any occurrence of any value covers it, and each run of masked bytes becomes
//! one `***`. That rule does not depend on where a stream is cut.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use memchr::memmem::Finder;

use crate::escapes::Escaping;

const MASK: &[u8] = b"***";

/// Shorter lines of a multi-line value, such as the braces of a JSON key file, are everyday text.
const SHORTEST_LINE: usize = 8;

/// Such as JSON in a string of other JSON, in a form's field.
const ESCAPE_LAYERS: usize = 3;

/// The values to mask. Clones share one set, so a value added during a run is masked from then on.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<Finder<'static>>>>);

impl Secrets {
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
            .split(|&b| b == b'\n')
            .map(<[u8]>::trim_ascii)
            .filter(|l| l.len() >= SHORTEST_LINE);

        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for form in [value, trimmed, shown.as_bytes()].into_iter().chain(lines) {
            if known.iter().all(|finder| finder.needle() != form) {
                known.push(Finder::new(form).into_owned());
            }
        }
    }

    /// Adds the last word of a header's value, such as `Bearer TOKEN`, unless it is too short to be a credential.
    pub fn add_credential(&self, value: &[u8]) {
        let token = value.trim_ascii().rsplit(|byte| *byte == b' ').next();
        token
            .filter(|token| token.len() >= SHORTEST_LINE)
            .inspect(|token| self.add(token));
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
        if self.read().iter().any(|finder| finder.find(text).is_some()) {
            return true;
        }
        let mut unescaped = Escaping::ALL
            .into_iter()
            .filter_map(|escaping| escaping.undo(text));
        layers > 0 && unescaped.any(|plain| self.appear_behind(&plain, layers - 1))
    }

    /// Replaces every occurrence of every value with `***`.
    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.read().iter().all(|finder| finder.find(text).is_none()) {
            return Cow::Borrowed(text);
        }
        Cow::Owned(Masker::new(self.clone()).feed(text, true))
    }

    fn read(&self) -> RwLockReadGuard<'_, Vec<Finder<'static>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// Masks a stream, holding back only a tail that could still grow into a secret.
pub struct Masker {
    secrets: Secrets,
    held: Vec<u8>,
    /// For each held byte, whether an occurrence already covers it.
    covered: Vec<bool>,
    /// Whether the last byte let out was masked, so that its `***` stands for the next one too.
    in_mask: bool,
}

impl Masker {
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            held: Vec::new(),
            covered: Vec::new(),
            in_mask: false,
        }
    }

    /// Takes the next chunk, and gives all that can now go out. With `last`, nothing is held back.
    pub fn feed(&mut self, chunk: &[u8], last: bool) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        self.covered.resize(self.held.len(), false);

        let mut settled = self.held.len();
        for finder in self.secrets.read().iter() {
            let value = finder.needle();
            let mut from = 0;
            while let Some(offset) = finder.find(&self.held[from..]) {
                self.covered[from + offset..][..value.len()].fill(true);
                // One byte on, not one value on: a value can overlap itself.
                from += offset + 1;
            }
            if !last {
                let earliest = self.held.len().saturating_sub(value.len() - 1);
                settled = (earliest..settled)
                    .find(|&i| value.starts_with(&self.held[i..]))
                    .unwrap_or(settled);
            }
        }

        let mut out = Vec::with_capacity(settled);
        for (byte, covered) in self
            .held
            .drain(..settled)
            .zip(self.covered.drain(..settled))
        {
            match (covered, self.in_mask) {
                (false, _) => out.push(byte),
                (true, false) => out.extend_from_slice(MASK),
                (true, true) => {}
            }
            self.in_mask = covered;
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(values: &[&str], text: &str) -> String {
        let secrets = Secrets::default();
        values
            .iter()
            .for_each(|value| secrets.add(value.as_bytes()));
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
        let secrets = Secrets::default();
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
