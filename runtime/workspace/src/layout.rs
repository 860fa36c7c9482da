//! What the host writes into the staging directory, for git and for the two scripts.
//!
//! ```text
//! scratch/              the repository in which the host runs git
//! input/                shown read-only inside the sandbox
//!   objects/pack/       the commits, which the workspace borrows and never copies
//!   git/                the workspace's .git, before its index exists
//!   review.diff
//!   checkout, withheld  the paths to check out and to leave out
//!   guarded, submodules the withheld files' index records, and the paths of submodules
//!   copies, INDEX.txt   the withheld files under their data names, and what each one is
//!   stand-ins           the base's instruction files, of which `untracked` are not in the commit
//! ```

use paddock_sandbox::inside::INPUT_DIR;

use crate::history::History;
use crate::load_guard::{self, StandIn};
use crate::staging::Staging;
use crate::tree::Entry;
use crate::{Error, Source};

/// Outranks every `.gitattributes`: files are checked out byte for byte, and none can be declared
/// binary, left out of an archive or passed through a filter.
const ATTRIBUTES: &str = "* !diff !merge -text !eol -ident -filter !working-tree-encoding \
                          -export-ignore -export-subst\n";

const WORKSPACE_CONFIG: &str =
    "[user]\nname = agent\nemail = agent@paddock.invalid\n[gc]\nauto = 0\n";
/// Nothing in the staging directory outlives the run, so nothing needs to reach the disk.
const SCRATCH_CONFIG: &str = "[core]\nfsync = none\nfileMode = false\n";

pub(crate) fn write_scratch(
    staging: &Staging,
    source: &Source,
    shallow: &str,
) -> Result<(), Error> {
    write_repository(staging, "scratch", source, SCRATCH_CONFIG)?;
    staging.write("scratch/HEAD", format!("{}\n", source.commit))?;
    staging.make_directory("input/objects/pack")?;
    write_shallow(staging, "scratch", shallow)
}

pub(crate) fn write_git_directory(
    staging: &Staging,
    source: &Source,
    history: &History,
) -> Result<(), Error> {
    write_repository(staging, "input/git", source, WORKSPACE_CONFIG)?;
    staging.write("input/git/HEAD", "ref: refs/heads/review\n")?;
    staging.write(
        "input/git/refs/heads/review",
        format!("{}\n", source.commit),
    )?;
    if let Some(fork) = &history.fork {
        staging.write("input/git/refs/heads/base", format!("{fork}\n"))?;
    }
    staging.write(
        "input/git/objects/info/alternates",
        format!("{INPUT_DIR}/objects\n"),
    )?;
    write_shallow(staging, "input/git", &history.shallow_file())
}

/// An empty file would still make the repository a shallow one.
fn write_shallow(staging: &Staging, repository: &str, shallow: &str) -> Result<(), Error> {
    if shallow.is_empty() {
        Ok(())
    } else {
        staging.write(&format!("{repository}/shallow"), shallow)
    }
}

fn write_repository(
    staging: &Staging,
    name: &str,
    source: &Source,
    more_config: &str,
) -> Result<(), Error> {
    let format = match source.object_format.as_str() {
        // Version 0, which git libraries of any age can open.
        "sha1" => "repositoryFormatVersion = 0".into(),
        other => format!("repositoryFormatVersion = 1\n[extensions]\nobjectFormat = {other}"),
    };
    staging.write(
        &format!("{name}/config"),
        format!("[core]\nquotePath = false\n{format}\n{more_config}"),
    )?;
    staging.write(&format!("{name}/info/attributes"), ATTRIBUTES)?;
    staging.make_directory(&format!("{name}/refs"))?;
    staging.make_directory(&format!("{name}/objects"))
}

pub(crate) fn write_lists(
    staging: &Staging,
    shown: &[Entry<'_>],
    withheld: &[Entry<'_>],
    stand_ins: &[StandIn],
) -> Result<(), Error> {
    staging.write(
        "input/checkout",
        path_list(shown.iter().map(|entry| entry.path)),
    )?;
    staging.write(
        "input/withheld",
        path_list(withheld.iter().map(|entry| entry.path)),
    )?;
    let guarded = withheld
        .iter()
        .flat_map(|entry| index_record(entry.mode, entry.id, entry.path));
    staging.write("input/guarded", guarded.collect::<Vec<_>>())?;
    let submodules = shown
        .iter()
        .chain(withheld)
        .filter(|entry| entry.is_submodule());
    staging.write(
        "input/submodules",
        path_list(submodules.map(|entry| entry.path)),
    )?;

    let mut copies = Vec::new();
    let mut index = String::new();
    for (number, entry) in (1..).zip(withheld) {
        let path = String::from_utf8_lossy(entry.path);
        if entry.is_submodule() {
            index += &format!("-\tsubmodule\t{path:?}\n");
            continue;
        }
        // Always a plain file: the copy of a link holds the link's text.
        let name = load_guard::data_name(number, entry.path);
        copies.extend(index_record("100644", entry.id, name.as_bytes()));
        index += &format!(
            "{name}\t{}\t{path:?}\n",
            if entry.is_symlink() {
                "symlink"
            } else {
                "file"
            }
        );
    }
    staging.write("input/copies", copies)?;
    staging.write("input/INDEX.txt", index)?;

    let records = stand_ins
        .iter()
        .flat_map(|file| index_record(&file.mode, &file.id, &file.path));
    staging.write("input/stand-ins", records.collect::<Vec<_>>())?;
    let untracked = || {
        stand_ins
            .iter()
            .filter(|file| file.is_untracked)
            .map(|file| file.path.as_slice())
    };
    staging.write("input/untracked", path_list(untracked()))?;
    staging.write(
        "input/git/info/exclude",
        untracked().flat_map(ignore_line).collect::<Vec<_>>(),
    )
}

fn path_list<'a>(paths: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    paths
        .flat_map(|path| [path, b"\0"])
        .collect::<Vec<_>>()
        .concat()
}

/// For `git update-index -z --index-info`.
fn index_record(mode: &str, id: &str, path: &[u8]) -> Vec<u8> {
    [format!("{mode} {id}\t").as_bytes(), path, b"\0"].concat()
}

fn ignore_line(path: &[u8]) -> Vec<u8> {
    let escaped = path.iter().flat_map(|&byte| {
        br"*?[\ "
            .contains(&byte)
            .then_some(b'\\')
            .into_iter()
            .chain([byte])
    });
    [b'/'].into_iter().chain(escaped).chain([b'\n']).collect()
}
