//! Finds the `paddock` binary, and refuses one that is missing or older than its sources.
//!
//! The binary belongs to another package, so Cargo builds it for `cargo test --workspace` but not
//! for `cargo test --package paddock-tests`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

use super::{ROOT, files_below};

/// Where Cargo puts the binary.
pub const PADDOCK: &str = env!("PADDOCK_BINARY");

const HOW_TO_BUILD: &str = "run the tests with `cargo test --workspace [FILTER]` and the \
                            benchmarks with `tests/run bench`, which build it first";

static BINARY: OnceLock<PathBuf> = OnceLock::new();

/// The binary under test. The first call checks that it is up to date.
pub fn binary() -> &'static Path {
    BINARY.get_or_init(|| {
        let binary = Path::new(PADDOCK);
        assert!(binary.exists(), "{PADDOCK} is missing: {HOW_TO_BUILD}");
        let built_at = modified_at(binary);
        for source in sources_of(binary) {
            assert!(
                modified_at(&source) <= built_at,
                "{PADDOCK} is older than {}: {HOW_TO_BUILD}",
                source.display()
            );
        }
        binary.to_owned()
    })
}

/// Makes the rig run another build, whatever its age. Call this before anything is started.
pub fn use_binary(path: PathBuf) {
    BINARY.set(path).unwrap();
}

/// A file that has been deleted counts as older than any build.
fn modified_at(file: &Path) -> SystemTime {
    match fs::metadata(file) {
        Ok(metadata) => metadata.modified().unwrap(),
        Err(_) => SystemTime::UNIX_EPOCH,
    }
}

/// The protos, and the files that rustc read for the binary and for the workspace's libraries.
///
/// These are all files whose change makes Cargo rebuild the binary. A walk of the source folders
/// would also find files that only unit tests use, and no rebuild would clear that alarm.
fn sources_of(binary: &Path) -> Vec<PathBuf> {
    let mut sources = files_below(&Path::new(ROOT).join("proto"));
    for entry in fs::read_dir(binary.with_file_name("deps")).unwrap() {
        let path = entry.unwrap().path();
        if is_dep_info_for(binary, &path) {
            sources.extend(workspace_files_in(&fs::read_to_string(path).unwrap()));
        }
    }
    sources
}

/// Whether `path` is the `.d` file of the binary or of one of our libraries, and not of a test.
fn is_dep_info_for(binary: &Path, path: &Path) -> bool {
    let name = path.file_name().unwrap().to_string_lossy();
    let Some(unit) = name.strip_suffix(".d") else {
        return false;
    };
    if !unit.starts_with("paddock") {
        return false;
    }
    if path.with_file_name(format!("lib{unit}.rlib")).exists() {
        return true;
    }
    // The binary is a hard link to the executable beside its `.d` file.
    let binary_inode = fs::metadata(binary).unwrap().ino();
    fs::metadata(path.with_file_name(unit)).is_ok_and(|built| built.ino() == binary_inode)
}

/// A `.d` file has the line `PATH:` for each source. Only generated files have absolute paths.
fn workspace_files_in(dep_info: &str) -> Vec<PathBuf> {
    dep_info
        .lines()
        .filter_map(|line| line.strip_suffix(':'))
        .filter(|path| !path.starts_with(['/', '#']))
        .map(|path| Path::new(ROOT).join(path.replace("\\ ", " ")))
        .collect()
}
