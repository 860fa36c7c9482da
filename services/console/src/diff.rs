//! Numbers the lines of the diff that git wrote, so that a finding can be shown at its place.

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Hunk,
    Added,
    Removed,
    Kept,
}

pub struct Line<'a> {
    pub kind: Kind,
    /// In the new file.
    pub number: Option<u32>,
    pub text: &'a str,
}

pub struct File<'a> {
    pub name: &'a str,
    pub lines: Vec<Line<'a>>,
}

/// Within a hunk every line has a prefix, so a file's content cannot pass for a header.
pub fn read(diff: &str) -> Vec<File<'_>> {
    let mut files = Vec::<File<'_>>::new();
    let mut next = None::<u32>;
    for text in diff.lines() {
        if let Some(names) = text.strip_prefix("diff --git ") {
            files.push(File {
                name: names.rsplit_once(" b/").map_or(names, |(_, new)| new),
                lines: Vec::new(),
            });
            next = None;
            continue;
        }
        let Some(file) = files.last_mut() else {
            continue;
        };
        let (kind, number) = match (text.bytes().next(), next) {
            (Some(b'@'), _) => {
                next = text
                    .split_once(" +")
                    .and_then(|(_, rest)| rest.split([',', ' ']).next()?.parse().ok());
                (Kind::Hunk, None)
            }
            (_, None) => match text.strip_prefix("+++ b/") {
                Some(name) => {
                    file.name = name.trim_end_matches('\t');
                    continue;
                }
                None if ["index ", "--- ", "+++ "]
                    .iter()
                    .any(|header| text.starts_with(header)) =>
                {
                    continue;
                }
                None => (Kind::Hunk, None),
            },
            (Some(b'-'), _) => (Kind::Removed, None),
            (Some(b'\\'), _) => (Kind::Hunk, None),
            (first, Some(number)) => {
                next = Some(number.saturating_add(1));
                (
                    if first == Some(b'+') {
                        Kind::Added
                    } else {
                        Kind::Kept
                    },
                    Some(number),
                )
            }
        };
        file.lines.push(Line { kind, number, text });
    }
    files
}

impl File<'_> {
    /// The lines around `number`, if the diff has it.
    pub fn around(&self, number: u32) -> Option<&[Line<'_>]> {
        let at = self
            .lines
            .iter()
            .position(|line| line.number == Some(number))?;
        Some(&self.lines[at.saturating_sub(4)..self.lines.len().min(at + 4)])
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn content_cannot_pass_for_a_header() {
        let diff = "diff --git a/x b/y b/x b/y\n--- a/x b/y\t\n+++ b/x b/y\t\n@@ -1,2 +7,3 @@ f +1\n a\n-b\n+++ b/other\n+diff --git a/z b/z\n\\ No newline\n";
        let files = super::read(diff);
        assert_eq!(
            files.iter().map(|file| file.name).collect::<Vec<_>>(),
            ["x b/y"]
        );
        assert_eq!(
            files[0]
                .lines
                .iter()
                .map(|line| line.number)
                .collect::<Vec<_>>(),
            [None, Some(7), None, Some(8), Some(9), None]
        );
        assert!(files[0].around(8).is_some() && files[0].around(3).is_none());
    }
}
