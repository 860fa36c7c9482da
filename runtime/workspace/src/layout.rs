//! What the host writes into the staging directory, for git and for the two scripts.
//!
//! ```text
//! scratch/              the repository in which the host runs git
//! input/                shown read-only inside the sandbox
//!   objects/pack/       the commits, which the workspace borrows and never copies
//!   git/                the workspace's .git, before its index exists
//!   review.diff
//!   changed-files       the files that the diff touches
//!   tree                the listing of the commit
//!   checkout, withheld  the paths to check out and to leave out
//!   guarded, submodules the withheld files' index records, and the paths of empty submodules
//!   copies, INDEX.txt   the withheld files under their data names, and what each one is
//!   stand-ins           the base's instruction files, of which `untracked` are not in the commit
//!   snapshot-paths      the paths that the repository's set-up made
//!   snapshot-excludes   the same, as lines for git to ignore
//!   snapshot.tar        their content, unless the sandbox has it as a lower layer
//! ```
//!
//! `submodules/layout.rs` describes what is added for the submodules that are checked out.

use paddock_sandbox::inside::INPUT_DIR;

use crate::history::ShallowHistory;
use crate::load_guard::{self, StandIn};
use crate::staging::StagingDir;
use crate::submodules::SubmoduleFiles;
use crate::tags::Tag;
use crate::tree::GitTreeEntry;
use crate::{Error, SourceRepository};

/// Git attributes that outrank every `.gitattributes`. Files are checked out byte for byte, and
/// none can be declared binary, left out of an archive or passed through a filter.
const ATTRIBUTES: &str = "* !diff !merge -text !eol -ident -filter !working-tree-encoding \
                          -export-ignore -export-subst\n";

const WORKSPACE_CONFIG: &str = "[user]\nname = agent\nemail = agent@paddock.invalid\n[gc]\nauto = 0\n[submodule]\nactive = .\n";
/// Nothing in the staging directory outlives the run, so nothing needs to reach the disk.
const SCRATCH_CONFIG: &str = "[core]\nfsync = none\nfileMode = false\n";

/// Writes the repository in which the host runs git.
pub(crate) fn write_scratch(
    staging: &StagingDir,
    source: &SourceRepository,
    shallow: &str,
) -> Result<(), Error> {
    write_repository(staging, "scratch", &source.object_format, SCRATCH_CONFIG)?;
    staging.write("scratch/HEAD", format!("{}\n", source.commit))?;
    staging.make_directory("input/objects/pack")?;
    write_shallow(staging, "scratch", shallow)
}

/// Writes the workspace's `.git`, which has the branches `review` and `base`, and the tags.
pub(crate) fn write_git_directory(
    staging: &StagingDir,
    source: &SourceRepository,
    history: &ShallowHistory,
    tags: &[&Tag],
) -> Result<(), Error> {
    write_workspace_repository(staging, "input/git", &source.object_format)?;
    staging.write("input/git/HEAD", "ref: refs/heads/review\n")?;
    let commit = &source.commit;
    staging.write("input/git/refs/heads/review", format!("{commit}\n"))?;
    if let Some(merge_base) = &source.merge_base {
        staging.write("input/git/refs/heads/base", format!("{merge_base}\n"))?;
    }
    let mut packed_refs = String::new();
    for tag in tags {
        packed_refs += &format!("{} refs/tags/{}\n", tag.id, tag.name);
    }
    staging.write("input/git/packed-refs", packed_refs)?;
    write_shallow(staging, "input/git", &history.shallow_file())
}

/// Writes a git directory for the sandbox, which borrows the packs and has no `HEAD` yet.
pub(crate) fn write_workspace_repository(
    staging: &StagingDir,
    name: &str,
    object_format: &str,
) -> Result<(), Error> {
    write_repository(staging, name, object_format, WORKSPACE_CONFIG)?;
    let alternates = format!("{INPUT_DIR}/objects\n");
    staging.write(&format!("{name}/objects/info/alternates"), alternates)
}

fn write_shallow(staging: &StagingDir, repository: &str, shallow: &str) -> Result<(), Error> {
    // An empty file would still make the repository a shallow one.
    if shallow.is_empty() {
        return Ok(());
    }
    staging.write(&format!("{repository}/shallow"), shallow)
}

/// Writes a git directory that has no `HEAD` yet.
pub(crate) fn write_repository(
    staging: &StagingDir,
    name: &str,
    object_format: &str,
    more_config: &str,
) -> Result<(), Error> {
    let format = match object_format {
        // Version 0, which git libraries of any age can open.
        "sha1" => "repositoryFormatVersion = 0".into(),
        other => format!("repositoryFormatVersion = 1\n[extensions]\nobjectFormat = {other}"),
    };
    let config = format!("[core]\nquotePath = false\n{format}\n{more_config}");
    staging.write(&format!("{name}/config"), config)?;
    staging.write(&format!("{name}/info/attributes"), ATTRIBUTES)?;
    staging.make_directory(&format!("{name}/refs"))?;
    staging.make_directory(&format!("{name}/objects"))
}

/// Writes the lists that tell the two scripts what to check out and what to withhold.
pub(crate) fn write_lists(
    staging: &StagingDir,
    shown: &[GitTreeEntry<'_>],
    withheld: &[GitTreeEntry<'_>],
    stand_ins: &[StandIn],
    nested: &SubmoduleFiles<'_>,
) -> Result<(), Error> {
    staging.write("input/checkout", path_list(shown))?;
    staging.write("input/withheld", path_list(withheld))?;

    let mut records = Vec::new();
    for entry in withheld {
        records.extend(index_record(entry.mode, entry.id, entry.path));
    }
    staging.write("input/guarded", records)?;

    let all_entries = shown.iter().chain(withheld).copied().chain(nested.shown());
    let empty_submodules: Vec<_> = all_entries
        .filter(|entry| nested.is_empty_submodule(*entry))
        .collect();
    staging.write("input/submodules", path_list(&empty_submodules))?;

    let all_withheld: Vec<_> = withheld.iter().copied().chain(nested.withheld()).collect();
    write_withheld_copies(staging, &all_withheld)?;
    write_stand_ins(staging, stand_ins)
}

/// Lists the copies of the withheld files that the agent may read as data, and their index.
fn write_withheld_copies(staging: &StagingDir, withheld: &[GitTreeEntry<'_>]) -> Result<(), Error> {
    let mut copies = Vec::new();
    let mut index = String::new();
    for (number, entry) in (1..).zip(withheld) {
        let path = String::from_utf8_lossy(entry.path);
        if entry.is_submodule() {
            index += &format!("-\tsubmodule\t{path:?}\n");
            continue;
        }
        // A copy is always a plain file. The copy of a link holds the link's text.
        let name = load_guard::data_name(number, entry.path);
        copies.extend(index_record("100644", entry.id, name.as_bytes()));
        let kind = if entry.is_symlink() {
            "symlink"
        } else {
            "file"
        };
        index += &format!("{name}\t{kind}\t{path:?}\n");
    }
    staging.write("input/copies", copies)?;
    staging.write("input/INDEX.txt", index)
}

/// Lists the base's instruction files, and makes git ignore those that the commit does not have.
fn write_stand_ins(staging: &StagingDir, stand_ins: &[StandIn]) -> Result<(), Error> {
    let mut records = Vec::new();
    let mut untracked = Vec::new();
    let mut excludes = Vec::new();
    for file in stand_ins {
        records.extend(index_record(&file.mode, &file.id, &file.path));
        if file.is_untracked {
            untracked.extend_from_slice(&file.path);
            untracked.push(0);
            excludes.extend(ignore_line(&file.path));
        }
    }
    staging.write("input/stand-ins", records)?;
    staging.write("input/untracked", untracked)?;
    staging.write("input/git/info/exclude", excludes)
}

/// The paths of some entries, each ended by a NUL.
pub(crate) fn path_list<'a>(entries: impl IntoIterator<Item = &'a GitTreeEntry<'a>>) -> Vec<u8> {
    let mut list = Vec::new();
    for entry in entries {
        list.extend_from_slice(entry.path);
        list.push(0);
    }
    list
}

/// One record for `git update-index -z --index-info`.
fn index_record(mode: &str, id: &str, path: &[u8]) -> Vec<u8> {
    [format!("{mode} {id}\t").as_bytes(), path, b"\0"].concat()
}

/// A line of a `.gitignore` that matches exactly this path.
pub(crate) fn ignore_line(path: &[u8]) -> Vec<u8> {
    let mut line = vec![b'/'];
    for &byte in path {
        if br"*?[\ ".contains(&byte) {
            line.push(b'\\');
        }
        line.push(byte);
    }
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ignored_path_is_anchored_and_is_no_glob() {
        assert_eq!(ignore_line(b"a b/*.md"), b"/a\\ b/\\*.md\n");
    }
}
