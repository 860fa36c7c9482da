//! Masks the agent's patch, and notes how it differs from what the agent left in its workspace.

use paddock_agents::load_guard;
use paddock_api::runs::{FileList, PatchNotes};
use paddock_text::SecretValues;
use paddock_workspace::{FileKind, LeftOut, WorkspaceChanges};

use super::result::{file_list, mask_and_shorten};

const FILE_HEADER: &[u8] = b"diff --git ";
const NEW_FILE: &[u8] = b"new file mode ";
const NEW_NAME: &[u8] = b"+++ ";
const HUNK_HEADER: &[u8] = b"@@";
const SYMLINK_MODE: &[u8] = b" 120000";

/// An agent's changes.
#[derive(Default)]
pub struct Patch {
    /// It is untrusted, and empty if there are no changes.
    pub content: Vec<u8>,
    pub notes: PatchNotes,
}

impl Patch {
    /// Reads the output of the workspace's closing step.
    pub fn read(output: &[u8], secrets: &SecretValues) -> Self {
        let Some(changes) = WorkspaceChanges::parse(output) else {
            let cause = "the sandbox's report of its changes cannot be read";
            return Self::failed(cause, secrets);
        };
        let patch = MaskedPatch::new(changes.patch, secrets);
        // Settings come first, so a flood of instruction files cannot push a hook off the list.
        let mut agent_files = patch.paths_loaded_as(FileKind::Settings);
        agent_files.extend(patch.paths_loaded_as(FileKind::Instructions));
        let notes = PatchNotes {
            masked: whole_list(&patch.masked_paths(), secrets),
            agent_files: whole_list(&agent_files, secrets),
            withheld: left_out_list(changes.withheld, secrets),
            ignored: left_out_list(changes.ignored, secrets),
            unsupported: left_out_list(changes.unsupported, secrets),
            failure: String::new(),
        };
        let content = patch.content;
        Self { content, notes }
    }

    /// Says that no patch could be made. `cause` may quote the agent.
    pub fn failed(cause: &str, secrets: &SecretValues) -> Self {
        let mut patch = Self::default();
        patch.notes.failure = mask_and_shorten(cause.as_bytes(), secrets);
        patch
    }
}

fn whole_list(paths: &[&[u8]], secrets: &SecretValues) -> Option<FileList> {
    file_list(paths, paths.len() as u64, secrets)
}

fn left_out_list(files: LeftOut<'_>, secrets: &SecretValues) -> Option<FileList> {
    file_list(&files.paths, files.count, secrets)
}

/// A patch in which the lines and the file names that it adds are masked. The rest is the
/// repository's own, and must match it for the patch to apply.
struct MaskedPatch {
    content: Vec<u8>,
    sections: Vec<Section>,
}

impl MaskedPatch {
    fn new(patch: &[u8], secrets: &SecretValues) -> Self {
        let mut content = Vec::with_capacity(patch.len());
        let mut sections = Vec::new();
        let mut section = Section::default();
        let mut lines = patch.split_inclusive(|byte| *byte == b'\n').peekable();
        while let Some(line) = lines.next() {
            if let Some(names) = without_newline(line).strip_prefix(FILE_HEADER) {
                sections.push(section);
                section = Section {
                    path: path_in_header(names),
                    ..Section::default()
                };
                if lines.peek().is_some_and(|next| next.starts_with(NEW_FILE)) {
                    section.mask_path(secrets);
                }
            }
            section.copy_line(line, secrets, &mut content);
        }
        sections.push(section);
        Self { content, sections }
    }

    /// The files in whose name or content a secret was masked.
    fn masked_paths(&self) -> Vec<&[u8]> {
        let masked = self.sections.iter().filter(|section| section.is_masked);
        masked.map(|section| &section.path[..]).collect()
    }

    /// The files that a coding agent would load as `kind`.
    fn paths_loaded_as(&self, kind: FileKind) -> Vec<&[u8]> {
        let guard = load_guard();
        self.sections
            .iter()
            .filter(|section| guard.loaded_as(&section.path, section.is_symlink) == Some(kind))
            .map(|section| &section.path[..])
            .collect()
    }
}

/// One file's part of a patch.
#[derive(Default)]
struct Section {
    path: Vec<u8>,
    /// What is shown in place of a new file's path that holds a secret.
    masked_path: Option<Vec<u8>>,
    is_symlink: bool,
    is_masked: bool,
    /// Whether its headers have ended.
    has_hunks: bool,
}

impl Section {
    fn mask_path(&mut self, secrets: &SecretValues) {
        let masked = secrets.mask(&self.path).into_owned();
        if masked != self.path {
            self.masked_path = Some(masked);
            self.is_masked = true;
        }
    }

    /// Appends the section's next line to `output`, masked if the patch adds it.
    fn copy_line(&mut self, whole_line: &[u8], secrets: &SecretValues, output: &mut Vec<u8>) {
        let line = without_newline(whole_line);
        if let Some(header) = self.masked_header(line) {
            output.extend_from_slice(header.as_bytes());
            return;
        }
        if line.starts_with(HUNK_HEADER) {
            self.has_hunks = true;
        }
        if !self.has_hunks && line.ends_with(SYMLINK_MODE) {
            self.is_symlink = true;
        }
        match line.strip_prefix(b"+") {
            Some(added) if self.has_hunks => {
                let masked = secrets.mask(added);
                self.is_masked |= *masked != *added;
                output.push(b'+');
                output.extend_from_slice(&masked);
                output.extend_from_slice(&whole_line[line.len()..]);
            }
            _ => output.extend_from_slice(whole_line),
        }
    }

    /// What replaces `line`, if that is a header with the file's name and the name is masked.
    fn masked_header(&self, line: &[u8]) -> Option<String> {
        if self.has_hunks {
            return None;
        }
        let path = escape(self.masked_path.as_ref()?);
        if line.starts_with(FILE_HEADER) {
            Some(format!("diff --git \"a/{path}\" \"b/{path}\"\n"))
        } else if line.starts_with(NEW_NAME) {
            Some(format!("+++ \"b/{path}\"\n"))
        } else {
            None
        }
    }
}

fn without_newline(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").unwrap_or(line)
}

/// Reads `a/PATH b/PATH`. The patch has no renames, so the two halves are equally long.
fn path_in_header(names: &[u8]) -> Vec<u8> {
    let second = &names[names.len().div_ceil(2)..];
    if let Some(rest) = second.strip_prefix(b"\"b/")
        && let Some(quoted) = rest.strip_suffix(b"\"")
    {
        return unescape(quoted);
    }
    second.strip_prefix(b"b/").unwrap_or(second).to_vec()
}

/// Writes a path as git reads it between quotes.
fn escape(path: &[u8]) -> String {
    let mut escaped = String::new();
    for &byte in path {
        let is_printable = (b' '..=b'~').contains(&byte);
        if is_printable && byte != b'"' && byte != b'\\' {
            escaped.push(char::from(byte));
        } else {
            escaped += &format!("\\{byte:03o}");
        }
    }
    escaped
}

/// Undoes git's C-style escapes.
fn unescape(quoted: &[u8]) -> Vec<u8> {
    let mut path = Vec::new();
    let mut bytes = quoted.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            path.push(byte);
            continue;
        }
        let Some(escaped) = bytes.next() else { break };
        path.push(match escaped {
            // Three octal digits.
            b'0'..=b'3' => {
                let mut code = escaped & 7;
                for digit in bytes.by_ref().take(2) {
                    code = (code << 3) | (digit & 7);
                }
                code
            }
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            other => other,
        });
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "hunter2-hunter2";

    fn masked(patch: &str) -> MaskedPatch {
        let secrets = SecretValues::default();
        secrets.add(SECRET.as_bytes());
        MaskedPatch::new(patch.as_bytes(), &secrets)
    }

    #[test]
    fn only_the_lines_that_a_patch_adds_are_masked() {
        let kept = format!("diff --git a/f b/f\n+++ b/f\n@@ -1,2 +1,2 @@\n {SECRET}\n-{SECRET}\n+");
        let patch = masked(&format!("{kept}{SECRET}\n"));
        assert_eq!(patch.masked_paths(), [b"f"]);
        let content = String::from_utf8(patch.content).unwrap();
        assert!(!content.strip_prefix(&kept).unwrap().contains(SECRET));
    }

    #[test]
    fn a_new_files_name_is_masked() {
        let patch = masked(&format!(
            "diff --git a/{SECRET} b/{SECRET}\nnew file mode 100644\n+++ b/{SECRET}\n@@\n+x\n"
        ));
        assert!(!String::from_utf8(patch.content).unwrap().contains(SECRET));
    }

    #[test]
    fn a_link_that_would_configure_an_agent_is_noted() {
        let patch = masked("diff --git a/.vscode b/.vscode\nnew file mode 120000\n");
        assert_eq!(patch.paths_loaded_as(FileKind::Settings), [b".vscode"]);
    }

    #[test]
    fn any_path_survives_escaping() {
        let path: Vec<u8> = (1..=u8::MAX).collect();
        assert_eq!(unescape(escape(&path).as_bytes()), path);
        assert_eq!(path_in_header(br#""a/x\ty" "b/x\ty""#), b"x\ty");
    }
}
