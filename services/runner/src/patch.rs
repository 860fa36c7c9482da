//! Masks the agent's patch, and notes how it differs from what the agent left in its workspace.

use paddock_api::runs::PatchNotes;
use paddock_text::Secrets;
use paddock_workspace::{Changes, Kind, LeftOut, loaded_as};

use crate::result::{file_list, shorten};

const FILE_HEADER: &[u8] = b"diff --git ";
const NEW_FILE: &[u8] = b"new file mode ";
const NEW_NAME: &[u8] = b"+++ ";
const SYMLINK_MODE: &[u8] = b" 120000";

#[derive(Default)]
pub struct Patch {
    /// Untrusted, and empty if there are no changes.
    pub content: Vec<u8>,
    pub notes: PatchNotes,
}

/// One file's part of a patch.
#[derive(Default)]
struct Section {
    path: Vec<u8>,
    /// In place of a new file's path that holds a secret.
    masked_path: Option<Vec<u8>>,
    is_symlink: bool,
    is_masked: bool,
    has_hunks: bool,
}

impl Section {
    fn new(path: Vec<u8>, is_new: bool, secrets: &Secrets) -> Self {
        let shown = secrets.mask(&path).into_owned();
        let masked_path = (is_new && shown != path).then_some(shown);
        Self {
            path,
            is_masked: masked_path.is_some(),
            masked_path,
            ..Self::default()
        }
    }

    /// What replaces `line`, if that names the file and the name is masked.
    fn masked_header(&self, line: &[u8]) -> Option<String> {
        let path = escape(self.masked_path.as_ref().filter(|_| !self.has_hunks)?);
        if line.starts_with(FILE_HEADER) {
            Some(format!("diff --git \"a/{path}\" \"b/{path}\"\n"))
        } else {
            line.starts_with(NEW_NAME)
                .then(|| format!("+++ \"b/{path}\"\n"))
        }
    }
}

impl Patch {
    /// From the output of the workspace's closing step.
    pub fn read(output: &[u8], secrets: &Secrets) -> Self {
        let Some(changes) = Changes::parse(output) else {
            return Self::failed(
                "the sandbox's report of its changes cannot be read",
                secrets,
            );
        };
        let (content, sections) = mask(changes.patch, secrets);
        let named = |paths: Vec<&[u8]>| file_list(&paths, paths.len() as u64, secrets);
        let left_out = |list: LeftOut<'_>| file_list(&list.paths, list.count, secrets);
        let masked = sections
            .iter()
            .filter(|section| section.is_masked)
            .map(|section| &section.path[..]);
        let loaded = |kind| {
            let is_kind = move |section: &&Section| {
                loaded_as(&section.path, section.is_symlink) == Some(kind)
            };
            sections
                .iter()
                .filter(is_kind)
                .map(|section| &section.path[..])
        };
        let notes = PatchNotes {
            masked: named(masked.collect()),
            // Settings first, so that a flood of instruction files cannot push a hook off the list.
            agent_files: named(
                loaded(Kind::Settings)
                    .chain(loaded(Kind::Instructions))
                    .collect(),
            ),
            withheld: left_out(changes.withheld),
            ignored: left_out(changes.ignored),
            unsupported: left_out(changes.unsupported),
            failure: String::new(),
        };
        Self { content, notes }
    }

    /// No patch could be made. `cause` may quote the agent.
    pub fn failed(cause: &str, secrets: &Secrets) -> Self {
        let failure = shorten(&String::from_utf8_lossy(&secrets.mask(cause.as_bytes())));
        Self {
            content: Vec::new(),
            notes: PatchNotes {
                failure,
                ..PatchNotes::default()
            },
        }
    }
}

/// Masks the lines and the names of the files that a patch adds. The rest are the repository's own, and must match it for the patch to apply.
fn mask(patch: &[u8], secrets: &Secrets) -> (Vec<u8>, Vec<Section>) {
    let mut masked = Vec::with_capacity(patch.len());
    let mut sections = Vec::new();
    let mut section = Section::default();
    let mut lines = patch.split_inclusive(|byte| *byte == b'\n').peekable();
    while let Some(whole_line) = lines.next() {
        let line = whole_line.strip_suffix(b"\n").unwrap_or(whole_line);
        if let Some(names) = line.strip_prefix(FILE_HEADER) {
            let is_new = lines.peek().is_some_and(|next| next.starts_with(NEW_FILE));
            let next = Section::new(path_in_header(names), is_new, secrets);
            sections.push(std::mem::replace(&mut section, next));
        }
        if let Some(header) = section.masked_header(line) {
            masked.extend_from_slice(header.as_bytes());
            continue;
        }
        section.has_hunks |= line.starts_with(b"@@");
        section.is_symlink |= !section.has_hunks && line.ends_with(SYMLINK_MODE);
        match line.strip_prefix(b"+").filter(|_| section.has_hunks) {
            Some(added) => {
                let shown = secrets.mask(added);
                section.is_masked |= *shown != *added;
                masked.push(b'+');
                masked.extend_from_slice(&shown);
                masked.extend_from_slice(&whole_line[line.len()..]);
            }
            None => masked.extend_from_slice(whole_line),
        }
    }
    sections.push(section);
    (masked, sections)
}

/// Reads `a/PATH b/PATH`. The patch has no renames, so the two halves are equally long.
fn path_in_header(names: &[u8]) -> Vec<u8> {
    let second = &names[names.len().div_ceil(2)..];
    match second
        .strip_prefix(b"\"b/")
        .and_then(|quoted| quoted.strip_suffix(b"\""))
    {
        Some(quoted) => unquote(quoted),
        None => second.strip_prefix(b"b/").unwrap_or(second).to_vec(),
    }
}

/// A path as git reads it between quotes.
fn escape(path: &[u8]) -> String {
    let escaped = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    path.iter().map(escaped).collect()
}

/// Undoes git's C-style escapes.
fn unquote(quoted: &[u8]) -> Vec<u8> {
    let mut path = Vec::new();
    let mut bytes = quoted.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            path.push(byte);
            continue;
        }
        path.extend(bytes.next().map(|escaped| {
            match escaped {
                b'0'..=b'3' => bytes
                    .by_ref()
                    .take(2)
                    .fold(escaped & 7, |code, digit| (code << 3) | (digit & 7)),
                b'a' => 0x07,
                b'b' => 0x08,
                b't' => b'\t',
                b'n' => b'\n',
                b'v' => 0x0b,
                b'f' => 0x0c,
                b'r' => b'\r',
                other => other,
            }
        }));
    }
    path
}
