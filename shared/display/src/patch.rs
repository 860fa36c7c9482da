//! Says what a person must know about a patch before applying it.

use paddock_api::runs::{FileList, PatchNotes};

/// One sentence about a patch.
pub struct Note {
    /// A word or two, for a column of labels.
    pub label: &'static str,
    /// The sentence. It ends with file names or an error, which are untrusted.
    pub text: String,
}

/// Returns the notes on a patch, the most serious first.
///
/// Each note names at most `max_names` files, and counts the rest.
pub fn notes(patch: &PatchNotes, max_names: usize) -> Vec<Note> {
    let mut notes = Vec::new();
    if !patch.failure.is_empty() {
        notes.push(Note {
            label: "left out",
            text: format!("there is no patch: {}", patch.failure),
        });
    }
    let file_lists = [
        (
            "warning",
            "the patch changes hooks, settings or instructions that agents load",
            &patch.agent_files,
        ),
        (
            "masked",
            "the patch has *** in place of a secret's value in",
            &patch.masked,
        ),
        (
            "left out",
            "the patch leaves out changes to withheld files",
            &patch.withheld,
        ),
        (
            "left out",
            "the patch leaves out new files that git ignores",
            &patch.ignored,
        ),
        (
            "left out",
            "the patch leaves out what is in submodules, nested .git, pipes and sockets",
            &patch.unsupported,
        ),
    ];
    for (label, meaning, files) in file_lists {
        if let Some(files) = files {
            let text = format!("{meaning}: {}", file_names(files, max_names));
            notes.push(Note { label, text });
        }
    }
    notes
}

fn file_names(files: &FileList, max_names: usize) -> String {
    let shown = &files.names[..files.names.len().min(max_names)];
    match files.count.saturating_sub(shown.len() as u64) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_are_not_named_are_counted() {
        let files = FileList {
            names: vec!["a".into(), "b".into(), "c".into()],
            count: 5,
        };
        assert_eq!(file_names(&files, 2), "a, b and 3 more");
        assert_eq!(file_names(&files, usize::MAX), "a, b, c and 2 more");
    }
}
