//! What a person must know about a patch before applying it.

use paddock_api::runs::{FileList, PatchNotes};

/// One sentence about a patch.
pub struct Note {
    /// A word or two, for a column of labels.
    pub label: &'static str,
    /// It ends with file names or an error, which are untrusted.
    pub text: String,
}

/// The gravest first. Each names at most `most_names` files, and counts the rest.
pub fn notes(patch: &PatchNotes, most_names: usize) -> Vec<Note> {
    let lists = [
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
    let mut notes = Vec::new();
    if !patch.failure.is_empty() {
        notes.push(Note {
            label: "left out",
            text: format!("there is no patch: {}", patch.failure),
        });
    }
    for (label, meaning, files) in lists {
        if let Some(files) = files {
            notes.push(Note {
                label,
                text: format!("{meaning}: {}", names(files, most_names)),
            });
        }
    }
    notes
}

fn names(files: &FileList, most: usize) -> String {
    let shown = &files.names[..files.names.len().min(most)];
    match files.count.saturating_sub(shown.len() as u64) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
