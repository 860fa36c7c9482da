//! The load guard: which files of a checkout an agent would load by itself.
//!
//! It goes by name alone, at any depth and in any letter case, and follows no link. It keeps reviewed
//! content from configuring its reviewer. The boundary is the sandbox.

use std::collections::HashMap;

use crate::Error;
use crate::git::Git;
use crate::tree::{Entry, Tree};

/// What an agent loads a file as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Text for the model.
    Instructions,
    /// Settings, hooks, extensions and tool servers: whatever can start a program.
    Settings,
}

use Kind::{Instructions, Settings};

/// Each name covers a file, a link, a submodule, or a directory with all that is in it.
const NAMES: &[(&str, Kind)] = &[
    ("AGENTS.md", Instructions),
    ("AGENTS.override.md", Instructions),
    (".agents", Instructions),
    (".mcp.json", Settings),
    // These would hide files from the search tools of several agents.
    (".ignore", Settings),
    (".rgignore", Settings),
    (".fdignore", Settings),
    // Claude Code
    ("CLAUDE.md", Instructions),
    ("CLAUDE.local.md", Instructions),
    (".claude", Settings),
    // Codex
    (".codex", Settings),
    // Gemini CLI
    ("GEMINI.md", Instructions),
    (".gemini", Settings),
    (".geminiignore", Settings),
    (".env", Settings),
    // Cursor
    (".cursorrules", Instructions),
    (".cursor", Settings),
    // pi
    (".pi", Settings),
    // opencode
    (".opencode", Settings),
    ("opencode.json", Settings),
    ("opencode.jsonc", Settings),
    // Cline and Windsurf
    (".clinerules", Settings),
    (".windsurfrules", Instructions),
    (".windsurf", Settings),
];

/// Names that count only directly inside a certain directory: those of VS Code and GitHub Copilot.
const NESTED_NAMES: &[(&str, &str, Kind)] = &[
    (".vscode", "tasks.json", Settings),
    (".vscode", "mcp.json", Settings),
    (".github", "copilot-instructions.md", Instructions),
    (".github", "instructions", Instructions),
    (".github", "agents", Settings),
    (".github", "hooks", Settings),
    (".github", "skills", Settings),
];

pub(crate) fn classify(entry: Entry<'_>) -> Option<Kind> {
    loaded_as(entry.path, entry.is_symlink())
}

/// What an agent would load the file at `path` as, if anything. The outermost match decides.
pub fn loaded_as(path: &[u8], is_symlink: bool) -> Option<Kind> {
    let is = |part: &[u8], name: &str| part.eq_ignore_ascii_case(name.as_bytes());
    let mut parent: &[u8] = b"";
    for part in path.split(|&byte| byte == b'/') {
        let plain = NAMES
            .iter()
            .find(|(name, _)| is(part, name))
            .map(|found| found.1);
        let nested = || {
            NESTED_NAMES
                .iter()
                .find(|(outer, name, _)| is(parent, outer) && is(part, name))
        };
        if let Some(kind) = plain.or_else(|| nested().map(|found| found.2)) {
            return Some(kind);
        }
        parent = part;
    }
    // A link called `.vscode` would give any directory's `tasks.json` the guarded name.
    (is_symlink && NESTED_NAMES.iter().any(|(outer, ..)| is(parent, outer))).then_some(Settings)
}

/// Each guarded file's mode, object id and path. A link or a submodule can lead anywhere in the commit, so with
/// one of those, the content is the whole commit.
pub(crate) fn content(guarded: &[Entry<'_>], commit: &str) -> Vec<u8> {
    let leads_elsewhere = guarded
        .iter()
        .any(|entry| entry.is_symlink() || entry.is_submodule());
    let files = guarded.iter().flat_map(|entry| {
        [
            entry.mode.as_bytes(),
            b" ",
            entry.id.as_bytes(),
            b" ",
            entry.path,
            b"\0",
        ]
    });
    files
        .chain(leads_elsewhere.then_some(commit.as_bytes()))
        .collect::<Vec<_>>()
        .concat()
}

/// The name under which the `number`th withheld file is offered as data: flat, short and plain, and
/// with an ending that no agent loads.
pub(crate) fn data_name(number: usize, path: &[u8]) -> String {
    const LONGEST: usize = 100;
    let tail = &path[path.len().saturating_sub(LONGEST)..];
    let plain = tail.iter().map(|&b| {
        if b.is_ascii_alphanumeric() || b == b'.' {
            char::from(b)
        } else {
            '_'
        }
    });
    format!("{number:03}-{}.txt", plain.collect::<String>())
}

/// One of the base revision's instruction files, to be loaded in place of what is withheld.
pub(crate) struct StandIn {
    pub mode: String,
    pub id: String,
    pub path: Vec<u8>,
    /// Whether the commit under review has no file at this path.
    pub is_untracked: bool,
}

pub(crate) async fn stand_ins(
    git: &Git,
    base: &str,
    reviewed: &Tree,
) -> Result<Vec<StandIn>, Error> {
    let is_directory: HashMap<&[u8], bool> = reviewed
        .entries()
        .map(|e| (e.path, e.is_directory()))
        .collect();
    // Making room for a stand-in would change the tree under review.
    let fits = |path: &[u8]| {
        let mut parents = (0..path.len())
            .filter(|&i| path[i] == b'/')
            .map(|i| &path[..i]);
        is_directory.get(path) != Some(&true)
            && parents.all(|parent| is_directory.get(parent) != Some(&false))
    };
    let tree = Tree::read(git, base).await?;
    let wanted = tree
        .files()
        .filter(|entry| classify(*entry) == Some(Instructions));
    let wanted = wanted
        .filter(|e| !e.is_submodule() && fits(e.path) && !e.path.iter().any(u8::is_ascii_control));

    let mut stand_ins = Vec::new();
    for entry in wanted {
        let (mode, id) = if entry.is_symlink() {
            // Followed within the base. In the workspace the link would lead to reviewed content.
            let query = [base.as_bytes(), b":", entry.path, b"\n"].concat();
            let format = "--batch-check=%(objecttype) %(objectname)";
            let answer = git
                .bytes(&["cat-file", format, "--follow-symlinks"], &query)
                .await?;
            let Some(id) = answer.strip_prefix(b"blob ") else {
                continue;
            };
            (
                "100644",
                String::from_utf8_lossy(id.trim_ascii()).into_owned(),
            )
        } else {
            (entry.mode, entry.id.to_owned())
        };
        let is_untracked = !is_directory.contains_key(entry.path);
        stand_ins.push(StandIn {
            mode: mode.into(),
            id,
            path: entry.path.into(),
            is_untracked,
        });
    }
    Ok(stand_ins)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(mode: &str, path: &str) -> Option<Kind> {
        classify(Entry {
            mode,
            id: "",
            path: path.as_bytes(),
        })
    }

    #[test]
    fn names_match_at_any_depth_and_in_any_case() {
        for (path, expected) in [
            ("a/b/agents.MD", Some(Instructions)),
            ("a/.Claude/hooks/x.sh", Some(Settings)),
            (".claude/CLAUDE.md", Some(Settings)),
            ("a/.VSCODE/Tasks.json", Some(Settings)),
            (".vscode/launch.json", None),
            (".github/workflows/ci.yml", None),
            ("tasks.json", None),
            (".env.example", None),
            ("NOT-AGENTS.md", None),
        ] {
            assert_eq!(kind("100644", path), expected, "{path}");
        }
    }

    #[test]
    fn a_link_cannot_supply_the_directory_of_a_nested_name() {
        assert_eq!(kind("120000", "a/.vscode"), Some(Settings));
        assert_eq!(kind("120000", "a/other"), None);
    }

    #[test]
    fn no_data_name_is_itself_guarded() {
        for (name, _) in NAMES {
            assert_eq!(
                kind("100644", &data_name(1, format!("{name}/{name}").as_bytes())),
                None
            );
        }
    }
}
