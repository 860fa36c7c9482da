//! The load guard: which files of a checkout a coding agent would load by itself.
//!
//! It keeps reviewed content from configuring its reviewer. It is not a boundary: the sandbox is.
//! It goes by name alone, at any depth and in any letter case, and follows no link.
//!
//! The files of the coding agents that Paddock can start are in their profiles, in
//! `runtime/agents`, which builds the one [`LoadGuard`] that runs use. This module lists only the
//! files that belong to no profile.

use std::collections::HashMap;

use crate::Error;
use crate::git::Git;
use crate::tree::{GitTree, GitTreeEntry};

/// What a coding agent loads a file as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// Text for the model.
    Instructions,
    /// Settings, hooks, extensions and tool servers: whatever can start a program.
    Settings,
}

/// A name that the load guard withholds. It covers a file, a link, a submodule, or a directory with
/// all that is in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GuardedFile {
    /// One component of a path, so it holds no `/`.
    pub name: &'static str,
    pub kind: FileKind,
}

impl GuardedFile {
    pub const fn instructions(name: &'static str) -> Self {
        let kind = FileKind::Instructions;
        Self { name, kind }
    }

    pub const fn settings(name: &'static str) -> Self {
        let kind = FileKind::Settings;
        Self { name, kind }
    }
}

/// The files of tools that have no profile. A run's command can still be one of them, and a person
/// may open a patched checkout in one.
const OTHER_FILES: &[GuardedFile] = &[
    // These would hide files from the search tools of several agents.
    GuardedFile::settings(".ignore"),
    GuardedFile::settings(".rgignore"),
    GuardedFile::settings(".fdignore"),
    // Cursor
    GuardedFile::instructions(".cursorrules"),
    GuardedFile::settings(".cursor"),
    // opencode
    GuardedFile::settings(".opencode"),
    GuardedFile::settings("opencode.json"),
    GuardedFile::settings("opencode.jsonc"),
    // Cline and Windsurf
    GuardedFile::settings(".clinerules"),
    GuardedFile::instructions(".windsurfrules"),
    GuardedFile::settings(".windsurf"),
];

/// A directory that is not withheld, but some of whose own entries are.
struct GuardedDirectory {
    name: &'static str,
    files: &'static [GuardedFile],
}

/// The directories of VS Code and GitHub Copilot.
const GUARDED_DIRECTORIES: &[GuardedDirectory] = &[
    GuardedDirectory {
        name: ".vscode",
        files: &[
            GuardedFile::settings("tasks.json"),
            GuardedFile::settings("mcp.json"),
        ],
    },
    GuardedDirectory {
        name: ".github",
        files: &[
            GuardedFile::instructions("copilot-instructions.md"),
            GuardedFile::instructions("instructions"),
            GuardedFile::settings("agents"),
            GuardedFile::settings("hooks"),
            GuardedFile::settings("skills"),
        ],
    },
];

/// The names that are withheld from a workspace.
#[derive(Debug)]
pub struct LoadGuard {
    files: Vec<GuardedFile>,
}

impl LoadGuard {
    /// Guards the files of the coding agents' profiles, and those that this module lists.
    pub fn new(profile_files: &[GuardedFile]) -> Self {
        let mut files = Vec::new();
        for file in profile_files.iter().chain(OTHER_FILES) {
            // Every component of every path is compared with the list, so it has no repeats.
            if !files.contains(file) {
                files.push(*file);
            }
        }
        Self { files }
    }

    /// What an agent would load the file at `path` as, if anything. The outermost match decides.
    pub fn loaded_as(&self, path: &[u8], is_symlink: bool) -> Option<FileKind> {
        // The names that count because of the component before this one.
        let mut nested_files: &[GuardedFile] = &[];
        for component in path.split(|byte| *byte == b'/') {
            let mut candidates = self.files.iter().chain(nested_files);
            if let Some(file) = candidates.find(|file| is_named(component, file.name)) {
                return Some(file.kind);
            }
            nested_files = files_guarded_inside(component);
        }
        // A link called `.vscode` would give any directory's `tasks.json` the guarded name.
        if is_symlink && !nested_files.is_empty() {
            return Some(FileKind::Settings);
        }
        None
    }

    pub(crate) fn classify(&self, entry: GitTreeEntry<'_>) -> Option<FileKind> {
        self.loaded_as(entry.path, entry.is_symlink())
    }

    /// Finds the instruction files of the `base` commit that can be put into the `reviewed` tree.
    pub(crate) async fn stand_ins(
        &self,
        git: &Git,
        base: &str,
        reviewed: &GitTree,
    ) -> Result<Vec<StandIn>, Error> {
        let reviewed = ReviewedPaths::of(reviewed);
        let base_tree = GitTree::read(git, base).await?;
        let mut stand_ins = Vec::new();
        for entry in base_tree.files() {
            if self.classify(entry) != Some(FileKind::Instructions)
                || entry.is_submodule()
                || entry.path.iter().any(u8::is_ascii_control)
                || !reviewed.has_room_for(entry.path)
            {
                continue;
            }
            let mut stand_in = StandIn {
                mode: entry.mode.into(),
                id: entry.id.into(),
                path: entry.path.into(),
                is_untracked: !reviewed.contains(entry.path),
            };
            // In the workspace a link would lead to reviewed content, so follow it in the base.
            if entry.is_symlink() {
                let Some(id) = link_target(git, base, entry.path).await? else {
                    continue;
                };
                stand_in.mode = REGULAR_FILE_MODE.into();
                stand_in.id = id;
            }
            stand_ins.push(stand_in);
        }
        Ok(stand_ins)
    }
}

fn is_named(component: &[u8], name: &str) -> bool {
    component.eq_ignore_ascii_case(name.as_bytes())
}

fn files_guarded_inside(component: &[u8]) -> &'static [GuardedFile] {
    for directory in GUARDED_DIRECTORIES {
        if is_named(component, directory.name) {
            return directory.files;
        }
    }
    &[]
}

/// Bytes that stand for the exact content of the guarded files: each one's mode, object id and
/// path. A link or a submodule can lead anywhere in the commit, so with one of those they also hold
/// the commit's id.
pub(crate) fn content(guarded: &[GitTreeEntry<'_>], commit: &str) -> Vec<u8> {
    let mut content = Vec::new();
    let mut leads_elsewhere = false;
    for entry in guarded {
        content.extend_from_slice(format!("{} {} ", entry.mode, entry.id).as_bytes());
        content.extend_from_slice(entry.path);
        content.push(0);
        leads_elsewhere |= entry.is_symlink() || entry.is_submodule();
    }
    if leads_elsewhere {
        content.extend_from_slice(commit.as_bytes());
    }
    content
}

/// The name under which the `number`th withheld file is offered as data: flat, short and plain, and
/// with an ending that no agent loads.
pub(crate) fn data_name(number: usize, path: &[u8]) -> String {
    const MAX_PATH_BYTES: usize = 100;
    let mut plain = String::new();
    for &byte in &path[path.len().saturating_sub(MAX_PATH_BYTES)..] {
        if byte.is_ascii_alphanumeric() || byte == b'.' {
            plain.push(char::from(byte));
        } else {
            plain.push('_');
        }
    }
    format!("{number:03}-{plain}.txt")
}

const REGULAR_FILE_MODE: &str = "100644";

/// One of the base revision's instruction files, to be loaded in place of what is withheld.
pub(crate) struct StandIn {
    pub mode: String,
    pub id: String,
    pub path: Vec<u8>,
    /// Whether the commit under review has no file at this path.
    pub is_untracked: bool,
}

/// The paths of the tree under review.
struct ReviewedPaths<'a> {
    is_directory: HashMap<&'a [u8], bool>,
}

impl<'a> ReviewedPaths<'a> {
    fn of(tree: &'a GitTree) -> Self {
        let mut is_directory = HashMap::new();
        for entry in tree.entries() {
            is_directory.insert(entry.path, entry.is_directory());
        }
        Self { is_directory }
    }

    fn contains(&self, path: &[u8]) -> bool {
        self.is_directory.contains_key(path)
    }

    /// Whether a file can be put at `path` without changing the tree under review: no directory is
    /// there, and none of its parents is a file or a link.
    fn has_room_for(&self, path: &[u8]) -> bool {
        for (index, byte) in path.iter().enumerate() {
            if *byte == b'/' && self.is_directory.get(&path[..index]) == Some(&false) {
                return false;
            }
        }
        self.is_directory.get(path) != Some(&true)
    }
}

/// The id of the file that the link at `path` leads to within `commit`, if it leads to one.
async fn link_target(git: &Git, commit: &str, path: &[u8]) -> Result<Option<String>, Error> {
    let query = [commit.as_bytes(), b":", path, b"\n"].concat();
    let format = "--batch-check=%(objecttype) %(objectname)";
    let arguments = ["cat-file", format, "--follow-symlinks"];
    let answer = git.bytes(&arguments, &query).await?;
    let Some(id) = answer.strip_prefix(b"blob ") else {
        return Ok(None);
    };
    Ok(Some(String::from_utf8_lossy(id.trim_ascii()).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::FileKind::{Instructions, Settings};
    use super::*;

    const SYMLINK_MODE: &str = "120000";

    fn guard() -> LoadGuard {
        LoadGuard::new(&[
            GuardedFile::instructions("AGENTS.md"),
            GuardedFile::settings(".agent"),
            GuardedFile::settings(".env"),
        ])
    }

    fn entry<'a>(mode: &'a str, path: &'a str) -> GitTreeEntry<'a> {
        let path = path.as_bytes();
        let id = "id";
        GitTreeEntry { mode, id, path }
    }

    #[test]
    fn names_match_at_any_depth_and_in_any_case() {
        for (path, expected) in [
            ("a/b/agents.MD", Some(Instructions)),
            ("a/.Agent/hooks/x.sh", Some(Settings)),
            (".agent/AGENTS.md", Some(Settings)),
            ("a/.VSCODE/Tasks.json", Some(Settings)),
            (".vscode/launch.json", None),
            (".vscode/a/tasks.json", None),
            (".github/workflows/ci.yml", None),
            ("tasks.json", None),
            (".env.example", None),
            ("NOT-AGENTS.md", None),
        ] {
            let kind = guard().classify(entry(REGULAR_FILE_MODE, path));
            assert_eq!(kind, expected, "{path}");
        }
    }

    #[test]
    fn a_link_cannot_supply_the_directory_of_a_nested_name() {
        let kind = guard().classify(entry(SYMLINK_MODE, "a/.vscode"));
        assert_eq!(kind, Some(Settings));
        assert_eq!(guard().classify(entry(SYMLINK_MODE, "a/other")), None);
    }

    #[test]
    fn no_data_name_is_itself_guarded() {
        for GuardedFile { name, .. } in guard().files {
            let offered = data_name(1, format!("{name}/{name}").as_bytes());
            assert_eq!(guard().classify(entry(REGULAR_FILE_MODE, &offered)), None);
        }
    }

    #[test]
    fn the_content_includes_the_commit_only_if_a_file_leads_elsewhere() {
        let file = entry(REGULAR_FILE_MODE, "a");
        assert_eq!(content(&[file], "commit"), b"100644 id a\0");
        let link = entry(SYMLINK_MODE, "b");
        assert_eq!(content(&[link], "commit"), b"120000 id b\0commit");
    }
}
