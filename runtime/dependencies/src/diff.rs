//! Writes the unified diff between the files of two releases, within a size limit.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use paddock_text::{inert, inert_line};
use similar::TextDiff;

use crate::{
    archive::Files,
    limits::{MAX_FILE_BYTES, MAX_PACKAGE_DIFF_BYTES},
};

/// After this, a package's diff is still correct, but may be longer than it need be.
const SEARCH_TIME: Duration = Duration::from_secs(5);

/// Files with these endings are shown as text whatever they hold. Otherwise one NUL in a comment
/// would hide a program.
const SOURCE_ENDINGS: [&str; 10] = [
    ".cjs", ".gyp", ".js", ".json", ".mjs", ".py", ".rs", ".sh", ".toml", ".ts",
];

#[derive(Default)]
pub struct PackageDiff {
    pub text: String,
    /// How many files differ.
    pub changed_files: usize,
    /// Those of them that `text` does not show.
    pub left_out: Vec<LeftOutFile>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct LeftOutFile {
    pub path: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Cause {
    #[strum(to_string = "binary")]
    Binary,
    #[strum(to_string = "too large to compare")]
    TooLarge,
    #[strum(to_string = "over the limit of this diff")]
    NoRoom,
    #[strum(to_string = "differs only in line endings or in bytes that are not text")]
    Invisible,
}

/// One path whose content differs.
struct FilePair<'a> {
    path: &'a str,
    old: Option<&'a [u8]>,
    new: Option<&'a [u8]>,
    is_script: bool,
}

/// The files in `scripts` come first. If not all of the rest fit, the smallest are shown.
pub fn compare(old: &Files, new: &Files, scripts: &BTreeSet<&str>) -> PackageDiff {
    let paths: BTreeSet<_> = old.contents.keys().chain(new.contents.keys()).collect();
    let pair = |path| FilePair {
        path,
        old: old.get(path),
        new: new.get(path),
        is_script: scripts.contains(path),
    };
    let mut pairs: Vec<_> = paths.into_iter().map(String::as_str).map(pair).collect();
    pairs.retain(|pair| pair.old != pair.new);
    pairs.sort_by_key(|pair| (!pair.is_script, pair.new.map(<[u8]>::len)));

    let deadline = Instant::now() + SEARCH_TIME;
    let mut room = MAX_PACKAGE_DIFF_BYTES;
    let mut shown = Vec::new();
    let mut left_out = Vec::new();
    for pair in &pairs {
        match pair.diff(room, deadline) {
            Ok(text) => {
                room -= text.len();
                shown.push((pair, text));
            }
            Err(cause) => left_out.push(LeftOutFile {
                path: pair.path.into(),
                cause,
            }),
        }
    }
    shown.sort_by_key(|(pair, _)| (!pair.is_script, pair.path));
    PackageDiff {
        text: shown.into_iter().map(|(_, text)| text).collect(),
        changed_files: pairs.len(),
        left_out,
    }
}

impl FilePair<'_> {
    fn diff(&self, room: usize, deadline: Instant) -> Result<String, Cause> {
        let path = inert_line(self.path);
        let text = match (self.old, self.new) {
            (_, None) => format!("Only in a: {path}\n"),
            (None, Some(new)) => {
                let hunks = self.hunks(b"", new, room, deadline)?;
                format!("--- /dev/null\n+++ b/{path}\n{hunks}")
            }
            (Some(old), Some(new)) => {
                let hunks = self.hunks(old, new, room, deadline)?;
                if hunks.is_empty() {
                    return Err(Cause::Invisible);
                }
                format!("--- a/{path}\n+++ b/{path}\n{hunks}")
            }
        };
        if text.len() > room {
            return Err(Cause::NoRoom);
        }
        Ok(text)
    }

    fn hunks(
        &self,
        old: &[u8],
        new: &[u8],
        room: usize,
        deadline: Instant,
    ) -> Result<String, Cause> {
        let is_source = SOURCE_ENDINGS.iter().any(|end| self.path.ends_with(end));
        if new.contains(&0) && !is_source && !self.is_script {
            return Err(Cause::Binary);
        }
        if old.len().max(new.len()) > MAX_FILE_BYTES {
            return Err(Cause::TooLarge);
        }
        if old.len().abs_diff(new.len()) > room {
            return Err(Cause::NoRoom);
        }
        let old = visible(old);
        let new = visible(new);
        let diff = TextDiff::configure()
            .deadline(deadline)
            .diff_lines(&old, &new);
        Ok(diff.unified_diff().to_string())
    }
}

/// The content as text, with control and invisible characters spelt out.
fn visible(content: &[u8]) -> String {
    inert(&String::from_utf8_lossy(content)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(old: &[(&str, &str)], new: &[(&str, &str)]) -> PackageDiff {
        compare(&Files::of(old), &Files::of(new), &["z.sh"].into())
    }

    fn causes(diff: &PackageDiff) -> Vec<(&str, Cause)> {
        let files = diff.left_out.iter();
        files.map(|file| (file.path.as_str(), file.cause)).collect()
    }

    #[test]
    fn scripts_come_first_and_equal_files_not_at_all() {
        let old = [("a", "1\n"), ("gone", "1\n"), ("same", "1\n")];
        let new = [("a", "2\n"), ("same", "1\n"), ("z.sh", "run\n")];
        let expected = "--- /dev/null\n+++ b/z.sh\n@@ -0,0 +1 @@\n+run\n\
                        --- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n\
                        Only in a: gone\n";
        assert_eq!(diff(&old, &new).text, expected);
    }

    #[test]
    fn padding_cannot_push_a_script_out() {
        let most = "x".repeat(MAX_PACKAGE_DIFF_BYTES * 2 / 3);
        let diff = diff(&[], &[("a", &most[1..]), ("b", "small"), ("z.sh", &most)]);
        assert!(diff.text.len() <= MAX_PACKAGE_DIFF_BYTES);
        assert_eq!(causes(&diff), [("a", Cause::NoRoom)]);
    }

    #[test]
    fn a_nul_does_not_hide_a_program_and_a_name_cannot_forge_a_line() {
        let diff = diff(&[], &[("a\n+b.js", "/*\0*/\u{202e}"), ("c.node", "\0")]);
        assert!(diff.text.contains(r"+++ b/a\n+b.js"), "{}", diff.text);
        assert!(diff.text.contains(r"+/*\x00*/\u202e"), "{}", diff.text);
        assert_eq!(causes(&diff), [("c.node", Cause::Binary)]);
    }
}
