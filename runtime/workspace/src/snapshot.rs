//! Turns the user's working tree into a commit, whose objects are kept outside their repository.
//!
//! Git does this on a copy of the user's index, in a repository that has none of their filters or
//! hooks. A file that the index takes for unchanged is not read.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git::Git;
use crate::staging::StagingDir;
use crate::{Error, layout, notes};

const REPOSITORY: &str = "snapshot";
const CONFIG: &str = "[core]\nfsync = none\nlooseCompression = 0\nuntrackedCache = false\n";
/// The user's settings that say what their file system can record.
const FILE_SYSTEM_SETTINGS: [&str; 2] = ["fileMode", "symlinks"];

/// How a working tree is copied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotOptions {
    /// Where the new objects are kept. Any number of runs may share it.
    pub staging_dir: PathBuf,
    /// Directories whose untracked files are never copied, such as those with Paddock's keys.
    pub private_dirs: Vec<PathBuf>,
}

/// The user's working tree.
pub(crate) struct WorkingTree<'a> {
    pub root: &'a Path,
    pub index: &'a Path,
    pub objects: &'a Path,
    pub object_format: &'a str,
    /// There is none before the branch's first commit.
    pub head: Option<&'a str>,
}

/// A working tree as a commit. Dropping it removes the commit's objects.
#[derive(Debug)]
pub(crate) struct Snapshot {
    /// A new commit on `head`, or `head` itself if nothing is uncommitted.
    pub commit: String,
    pub head: Option<String>,
    /// Notes on what was left out.
    pub notes: Vec<String>,
    staging: StagingDir,
}

/// How a working tree differs from its index. Each list has paths that are ended by a NUL.
#[derive(Default)]
struct Changes {
    removed: Vec<u8>,
    written: Vec<u8>,
    notes: Vec<String>,
}

impl Snapshot {
    pub(crate) async fn take(
        tree: WorkingTree<'_>,
        options: &SnapshotOptions,
    ) -> Result<Self, Error> {
        let staging = StagingDir::create(&options.staging_dir)?;
        let repository = staging.path(REPOSITORY);
        let config = tree.config().await;
        layout::write_repository(&staging, REPOSITORY, tree.object_format, &config)?;
        staging.write(&format!("{REPOSITORY}/HEAD"), "ref: refs/heads/none\n")?;
        copy_index(tree.index, &repository).map_err(|cause| Error::staging(&repository, cause))?;

        // The writer cannot see the user's objects. Git would touch each that it was about to write.
        let writer = Git::in_isolation(&repository).in_work_tree(tree.root);
        let reader = writer.clone().borrowing(tree.objects);

        let mut changes = Changes::default();
        changes.add_tracked(&reader, tree.root).await?;
        changes.add_untracked(tree.root, options).await?;
        let remove = [
            "update-index",
            "--force-write-index",
            "--force-remove",
            "-z",
            "--stdin",
        ];
        reader.bytes(&remove, &changes.removed).await?;
        let add = [
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
        ];
        writer.bytes(&add, &changes.written).await?;
        let tree_id = writer.text(&["write-tree", "--missing-ok"]).await?;

        Ok(Self {
            commit: commit(&reader, &writer, &tree_id, tree.head).await?,
            head: tree.head.map(String::from),
            notes: changes.notes,
            staging,
        })
    }

    /// The directory with the objects that the user's repository may lack.
    pub(crate) fn objects(&self) -> PathBuf {
        self.staging.path(REPOSITORY).join("objects")
    }
}

impl WorkingTree<'_> {
    async fn config(&self) -> String {
        let git = Git::in_source(self.root);
        let mut config = String::from(CONFIG);
        for name in FILE_SYSTEM_SETTINGS {
            let key = format!("core.{name}");
            if let Ok(value) = git.text(&["config", "--type=bool", "--get", &key]).await {
                config += &format!("{name} = {value}\n");
            }
        }
        config
    }
}

impl Changes {
    async fn add_tracked(&mut self, git: &Git, root: &Path) -> Result<(), Error> {
        // To look for changes inside a submodule, git would run that submodule's filters.
        let arguments = [
            "diff-files",
            "--name-status",
            "--ignore-submodules=dirty",
            "-z",
        ];
        let listing = git.bytes(&arguments, b"").await?;
        let mut fields = listing.split(|byte| *byte == 0);
        while let (Some(status), Some(path)) = (fields.next(), fields.next()) {
            if status == b"D" || is_special_file(&root.join(OsStr::from_bytes(path))) {
                push_path(&mut self.removed, path);
            } else {
                push_path(&mut self.written, path);
            }
        }
        Ok(())
    }

    async fn add_untracked(&mut self, root: &Path, options: &SnapshotOptions) -> Result<(), Error> {
        // Only the user's own repository knows all that they ignore. This opens no listed file.
        let arguments = ["ls-files", "--others", "--exclude-standard", "-z"];
        let listing = Git::in_source(root).bytes(&arguments, b"").await?;
        let private_dirs = options.private_dirs_in(root);

        let mut nested_repositories = Vec::new();
        for path in listing.split(|byte| *byte == 0) {
            let relative = Path::new(OsStr::from_bytes(path));
            if path.is_empty() || private_dirs.iter().any(|dir| relative.starts_with(dir)) {
                continue;
            }
            match path.strip_suffix(b"/") {
                Some(nested) => nested_repositories.push(String::from_utf8_lossy(nested).into()),
                None => push_path(&mut self.written, path),
            }
        }
        if !nested_repositories.is_empty() {
            let paths = notes::some_of(&nested_repositories);
            let note = format!("nested repositories are not part of this run: {paths}");
            self.notes.push(note);
        }
        Ok(())
    }
}

impl SnapshotOptions {
    /// The private directories that are inside `root`, relative to it.
    fn private_dirs_in(&self, root: &Path) -> Vec<PathBuf> {
        let mut inside = Vec::new();
        for directory in self.private_dirs.iter().chain([&self.staging_dir]) {
            if let Ok(real) = directory.canonicalize()
                && let Ok(relative) = real.strip_prefix(root)
            {
                inside.push(relative.to_owned());
            }
        }
        inside
    }
}

fn push_path(list: &mut Vec<u8>, path: &[u8]) {
    list.extend_from_slice(path);
    list.push(0);
}

/// Whether a path is a pipe, a socket or a device, none of which git can store.
fn is_special_file(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|found| !found.is_file() && !found.is_symlink() && !found.is_dir())
}

/// Copies the user's index, if they have one, with the other half of a split index.
fn copy_index(index: &Path, repository: &Path) -> io::Result<()> {
    let mut original = match File::open(index) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let mut copy = File::create(repository.join("index"))?;
    io::copy(&mut original, &mut copy)?;
    // By this time git knows which files may have changed again just after they were staged.
    copy.set_modified(original.metadata()?.modified()?)?;

    let Some(git_dir) = index.parent() else {
        return Ok(());
    };
    for entry in fs::read_dir(git_dir)? {
        let name = entry?.file_name();
        if name.as_bytes().starts_with(b"sharedindex.") {
            fs::copy(git_dir.join(&name), repository.join(&name))?;
        }
    }
    Ok(())
}

/// Commits `tree` on `head`. The commit has `head`'s time, so its id depends on nothing else.
async fn commit(
    reader: &Git,
    writer: &Git,
    tree: &str,
    head: Option<&str>,
) -> Result<String, Error> {
    let mut text = format!("tree {tree}\n");
    let mut time = String::from("0");
    if let Some(head) = head {
        let content = reader.text(&["cat-file", "commit", head]).await?;
        if content.starts_with(&text) {
            return Ok(head.into());
        }
        text += &format!("parent {head}\n");
        time = commit_time(&content).to_string();
    }
    let identity = format!("Paddock <paddock@paddock.invalid> {time} +0000");
    text += &format!("author {identity}\ncommitter {identity}\n\nUncommitted changes\n");
    let arguments = ["hash-object", "-t", "commit", "-w", "--stdin"];
    let id = writer.bytes(&arguments, text.as_bytes()).await?;
    Ok(String::from_utf8_lossy(id.trim_ascii()).into_owned())
}

/// The seconds in a commit's line `committer NAME <EMAIL> SECONDS ZONE`, or else zero.
fn commit_time(commit: &str) -> u32 {
    let line = commit.lines().find(|line| line.starts_with("committer "));
    let seconds = line.and_then(|line| line.rsplit(' ').nth(1));
    seconds.and_then(|text| text.parse().ok()).unwrap_or(0)
}
