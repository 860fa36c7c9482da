//! Numbers the lines of a diff that git wrote, so that a finding can be shown at its place.

/// How many lines are shown before the line of a finding. One fewer are shown after it.
const LINES_BEFORE: usize = 4;

/// What a line of a diff is. It displays as its CSS class.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum LineKind {
    /// A hunk's header, or another line that is git's own.
    Hunk,
    Added,
    Removed,
    Kept,
}

pub struct DiffLine<'a> {
    pub kind: LineKind,
    /// The line's number in the new file, if it is there.
    pub number: Option<u32>,
    pub text: &'a str,
}

/// The part of a diff that is about one file.
pub struct FileDiff<'a> {
    pub name: &'a str,
    pub lines: Vec<DiffLine<'a>>,
    /// The number of the next line in the new file. There is none before the first hunk.
    next_number: Option<u32>,
}

/// Splits a diff into files.
///
/// Within a hunk every line has a prefix, so a file's content cannot pass for a header.
pub fn parse(diff: &str) -> Vec<FileDiff<'_>> {
    let mut files = Vec::new();
    for text in diff.lines() {
        if let Some(names) = text.strip_prefix("diff --git ") {
            files.push(FileDiff {
                name: names.rsplit_once(" b/").map_or(names, |(_, new)| new),
                lines: Vec::new(),
                next_number: None,
            });
        } else if let Some(file) = files.last_mut() {
            file.read_line(text);
        }
    }
    files
}

impl<'a> FileDiff<'a> {
    /// Returns the lines around line `number` of the new file, if the diff has that line.
    pub fn around(&self, number: u32) -> Option<&[DiffLine<'a>]> {
        let mut lines = self.lines.iter();
        let index = lines.position(|line| line.number == Some(number))?;
        let start = index.saturating_sub(LINES_BEFORE);
        let end = self.lines.len().min(index + LINES_BEFORE);
        Some(&self.lines[start..end])
    }

    fn read_line(&mut self, text: &'a str) {
        if text.starts_with('@') {
            self.next_number = first_new_line(text);
            return self.push(LineKind::Hunk, None, text);
        }
        let Some(number) = self.next_number else {
            return self.read_header_line(text);
        };
        let kind = match text.bytes().next() {
            Some(b'-') => return self.push(LineKind::Removed, None, text),
            Some(b'\\') => return self.push(LineKind::Hunk, None, text),
            Some(b'+') => LineKind::Added,
            _ => LineKind::Kept,
        };
        self.push(kind, Some(number), text);
        self.next_number = Some(number.saturating_add(1));
    }

    fn read_header_line(&mut self, text: &'a str) {
        const HIDDEN: [&str; 3] = ["index ", "--- ", "+++ "];

        if let Some(name) = text.strip_prefix("+++ b/") {
            self.name = name.trim_end_matches('\t');
        } else if !HIDDEN.iter().any(|prefix| text.starts_with(prefix)) {
            self.push(LineKind::Hunk, None, text);
        }
    }

    fn push(&mut self, kind: LineKind, number: Option<u32>, text: &'a str) {
        self.lines.push(DiffLine { kind, number, text });
    }
}

/// Reads the 7 from a hunk's header such as `@@ -1,2 +7,3 @@`.
fn first_new_line(hunk_header: &str) -> Option<u32> {
    let (_, new_range) = hunk_header.split_once(" +")?;
    new_range.split([',', ' ']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn content_cannot_pass_for_a_header() {
        let diff = [
            "diff --git a/x b/y b/x b/y",
            "--- a/x b/y\t",
            "+++ b/x b/y\t",
            "@@ -1,2 +7,3 @@ f +1",
            " a",
            "-b",
            "+++ b/other",
            "+diff --git a/z b/z",
            "\\ No newline",
        ]
        .join("\n");
        let [file] = &super::parse(&diff)[..] else {
            panic!("expected one file");
        };
        assert_eq!(file.name, "x b/y");

        let numbers: Vec<_> = file.lines.iter().map(|line| line.number).collect();
        assert_eq!(numbers, [None, Some(7), None, Some(8), Some(9), None]);
        assert!(file.around(8).is_some());
        assert!(file.around(3).is_none());
    }
}
