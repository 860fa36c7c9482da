//! What `paddock inside dependencies` does in its sandbox.
//!
//! The change is not checked out there. Its lockfiles are read from git's objects.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use paddock_sandbox::inside::{INPUT_DIR, PROXY};
use paddock_workspace::FileVersion;

use crate::{
    changes::{PackageChange, changed_packages, removed_packages},
    index::Index,
    inspect::Inspector,
    limits::{MAX_LOCKFILE_BYTES, MAX_LOCKFILES},
    lockfile::{ChangedLockfile, Format, Lockfile, changed_lockfiles},
    package::Registry,
};

/// Each change, with the paths of the lockfiles that have it.
type Changes<'a> = BTreeMap<PackageChange, Vec<&'a str>>;

/// Writes a [`Report`](crate::Report) to standard output. It downloads only from the `granted`
/// registries, and reports what it has once `time` has passed.
pub async fn compare(granted: &[Registry], time: Duration) -> Result<()> {
    let inspector = Inspector::new(PROXY, granted, time)?;
    let files = paddock_workspace::changed_files(Path::new(INPUT_DIR))?;
    let mut lockfiles = changed_lockfiles(&files);
    // If there are too many, those nearest the top matter most.
    lockfiles.sort_by_key(|lockfile| lockfile.path.matches('/').count());

    let mut index = Index::default();
    let mut changes = Changes::new();
    for (position, lockfile) in lockfiles.iter().enumerate() {
        if position >= MAX_LOCKFILES {
            let what = format!("only {MAX_LOCKFILES} lockfiles are read");
            index.add_unread_lockfile(lockfile.path, &what);
        } else if let Err(error) = add_lockfile(lockfile, &mut changes, &mut index) {
            index.add_unreadable_lockfile(lockfile.path, &error.to_string());
        }
    }

    let inspections = inspector.inspect_all(&Vec::from_iter(changes.keys())).await;
    for ((change, paths), inspection) in changes.iter().zip(&inspections) {
        index.add_change(change, paths, inspection);
    }
    let mut stdout = io::stdout();
    stdout.write_all(&serde_json::to_vec(&index.into_report())?)?;
    Ok(stdout.flush()?)
}

fn add_lockfile<'a>(
    lockfile: &ChangedLockfile<'a>,
    changes: &mut Changes<'a>,
    index: &mut Index,
) -> Result<()> {
    let path = lockfile.path;
    let registry = lockfile.format.registry();
    let after = read(lockfile.format, lockfile.new)?;
    // Without the old one, every package counts as new, which hides nothing.
    let before = read(lockfile.format, lockfile.old).unwrap_or_default();
    for change in changed_packages(registry, &before.packages, &after.packages) {
        changes.entry(change).or_default().push(path);
    }
    for package in removed_packages(&before.packages, &after.packages) {
        index.add_removed(path, registry, package);
    }
    index.add_settings(path, &before, &after);
    Ok(())
}

fn read(format: Format, file: Option<&FileVersion>) -> Result<Lockfile> {
    let Some(file) = file else {
        return Ok(Lockfile::default());
    };
    ensure!(file.is_regular, "it is a link or a submodule");
    format.parse(&read_blob(&file.id)?)
}

fn read_blob(id: &str) -> Result<Vec<u8>> {
    let mut git = Command::new("git")
        .arg(format!("--git-dir={INPUT_DIR}/git"))
        .args(["cat-file", "blob", id])
        .stdout(Stdio::piped())
        .spawn()
        .context("git did not start")?;
    let stdout = git.stdout.take().context("git has no output")?;
    let mut content = Vec::new();
    let read = stdout
        .take(MAX_LOCKFILE_BYTES as u64 + 1)
        .read_to_end(&mut content);
    let status = git.wait()?;
    ensure!(
        read? <= MAX_LOCKFILE_BYTES,
        "it is larger than {} MiB",
        MAX_LOCKFILE_BYTES >> 20
    );
    ensure!(status.success(), "git does not have it");
    Ok(content)
}
