use std::os::unix::fs::{PermissionsExt, symlink};

use paddock_workspace::GuardedFile;
use tar::{Builder, EntryType, Header};
use tempfile::TempDir;

use super::*;

const LIMIT: u64 = 1 << 20;

fn receive(stream: &[u8], parent: &TempDir) -> Result<Snapshot> {
    let guard = LoadGuard::new(&[GuardedFile::settings(".claude")]);
    let directory = StagingDir::create(parent.path())?;
    Ok(SnapshotDraft::receive(stream, directory, &guard, LIMIT)?.for_one_run())
}

fn write(root: &Path, path: &str) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, "content").unwrap();
}

/// A stream that no honest packer would write. A link's `content` is its target.
fn forged(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for &(kind, path, content) in entries {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o6755);
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        let mut data = content.as_bytes();
        if kind.is_symlink() || kind.is_hard_link() {
            header.set_link_name(content).unwrap();
            data = b"";
        }
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn a_snapshot_has_what_set_up_made_and_nothing_that_an_agent_loads() {
    let kept = [
        "workspace/src/made.o",
        "workspace/deps/a/b",
        "home/agent/.cache/c",
    ];
    let left_out = [
        "workspace/src/main.c",
        "workspace/.git/config",
        "workspace/deps/a/.GIT/config",
        "workspace/deps/.Claude/settings.json",
        "workspace/line\nbreak",
        "home/agent/.claude/settings.json",
        "home/agent/.bashrc",
        "home/agent/.config/git/config",
    ];
    let sandbox = TempDir::new().unwrap();
    for path in kept.iter().chain(&left_out) {
        write(sandbox.path(), path);
    }
    symlink("/usr/bin/python3", sandbox.path().join("workspace/python")).unwrap();
    let tracked = HashSet::from([PathBuf::from("src/main.c")]);
    let mut stream = Vec::new();
    pack(sandbox.path(), &tracked, &mut stream).unwrap();

    let parent = TempDir::new().unwrap();
    let snapshot = receive(&stream, &parent).unwrap();
    for path in kept {
        assert_eq!(fs::read(snapshot.root.join(path)).unwrap(), b"content");
    }
    for path in left_out {
        assert!(!snapshot.root.join(path).exists(), "{path}");
    }
    let link = fs::read_link(snapshot.root.join("workspace/python")).unwrap();
    assert_eq!(link, Path::new("/usr/bin/python3"));

    let mut paths = untracked_paths(&snapshot.root.join(WORKSPACE), &tracked).unwrap();
    paths.sort();
    assert_eq!(paths, [&b"deps"[..], b"python", b"src/made.o"]);
}

#[test]
fn a_forged_stream_writes_nothing_outside_its_directory() {
    use EntryType::{Char, Directory, Link, Regular, Symlink};

    let outside = TempDir::new().unwrap();
    write(outside.path(), "old");
    let directory = outside.path().to_str().unwrap();
    let old = format!("{directory}/old");
    let new = format!("{directory}/new");
    let mode_before = outside.path().metadata().unwrap().permissions().mode();
    for entries in [
        vec![
            (Symlink, "workspace/a", directory),
            (Regular, "workspace/a/new", "x"),
        ],
        vec![
            (Symlink, "workspace/a", directory),
            (Directory, "workspace/a", ""),
        ],
        vec![
            (Symlink, "workspace/a", &old),
            (Regular, "workspace/a", "x"),
        ],
        vec![
            (Symlink, "workspace/a", &new),
            (Regular, "workspace/a", "x"),
        ],
        vec![(Symlink, "workspace", directory)],
        vec![(Link, "workspace/a", &old)],
        vec![(Char, "workspace/a", "")],
        vec![(Regular, &new, "x")],
        vec![(Regular, "workspace/../../new", "x")],
        vec![(Regular, "etc/passwd", "x")],
    ] {
        let parent = TempDir::new().unwrap();
        assert!(receive(&forged(&entries), &parent).is_err(), "{entries:?}");
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
        assert_eq!(fs::read_dir(directory).unwrap().count(), 1, "{entries:?}");
        assert_eq!(fs::read(&old).unwrap(), b"content", "{entries:?}");
    }
    let mode_after = outside.path().metadata().unwrap().permissions().mode();
    assert_eq!(mode_after, mode_before);
}

#[test]
fn a_forged_stream_gets_no_special_mode_and_no_loaded_name() {
    let stream = forged(&[
        (EntryType::Regular, "workspace/program", "x"),
        (EntryType::Symlink, "home/agent/.config", "/workspace"),
        (EntryType::Regular, "workspace/.vscode//./tasks.json", "x"),
    ]);
    let parent = TempDir::new().unwrap();
    let snapshot = receive(&stream, &parent).unwrap();
    let program = snapshot.root.join("workspace/program");
    assert_eq!(
        program.metadata().unwrap().permissions().mode() & 0o7777,
        0o755
    );
    assert!(!snapshot.root.join("home/agent/.config").is_symlink());
    assert!(!snapshot.root.join("workspace/.vscode/tasks.json").exists());
}

#[test]
fn a_stream_is_refused_past_its_limits() {
    let large = "x".repeat(LIMIT as usize);
    for (kind, problem) in [
        (EntryType::Regular, "more than 1 MiB"),
        (EntryType::GNULongName, "a header is too long"),
    ] {
        let stream = forged(&[(kind, "workspace/a", &large)]);
        let error = receive(&stream, &TempDir::new().unwrap()).err().unwrap();
        assert!(format!("{error:#}").contains(problem), "{error:#}");
    }
}
