//! Finds a program on the host, and shows it with what it needs in order to start: the links that
//! lead to it, its installation and its interpreter. A program that belongs to no installation
//! comes alone.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::view::{self, HostView};
use super::{installation, links};
use crate::plan::EntryKind;
use crate::{Error, SandboxSpec, inside};

/// The kernel follows no more than this many `#!` lines.
const MAX_INTERPRETERS: usize = 5;
/// The kernel reads no more than this many bytes of a `#!` line.
const LONGEST_SHEBANG: u64 = 256;

/// Shows the program called `name`, and returns what to execute inside.
pub(super) fn provide(
    name: &OsStr,
    spec: &SandboxSpec,
    view: &mut HostView,
) -> Result<OsString, Error> {
    if name == "paddock" {
        return Ok(inside::PADDOCK.into());
    }
    if !name.as_bytes().contains(&b'/') {
        return Ok(show_from_search_path(name, spec, view, 0)?.into());
    }
    let path = Path::new(name);
    let on_host = spec.caller_dir.join(path);
    if !on_host.exists() {
        // Whether the workspace has it is known only once the workspace is there.
        if path.is_relative() || path.starts_with(inside::WORKSPACE) {
            return Ok(name.into());
        }
        return Err(Error::ProgramNotFound(path.into()));
    }
    match with_real_parent(&on_host) {
        Some(program) if is_executable(&on_host) => Ok(show(&program, spec, view, 0)?.into()),
        _ => Err(Error::NotExecutable(path.into())),
    }
}

/// Resolves the links in a path's directory, and keeps its file name.
fn with_real_parent(path: &Path) -> Option<PathBuf> {
    let directory = path.parent()?.canonicalize().ok()?;
    Some(directory.join(path.file_name()?))
}

/// Looks a bare name up on the search path and in the mounts, and then does as [`show`] does.
fn show_from_search_path(
    name: &OsStr,
    spec: &SandboxSpec,
    view: &mut HostView,
    depth: usize,
) -> Result<PathBuf, Error> {
    let candidates = files_on_search_path(name, spec);
    let Some(found) = candidates.iter().find(|file| is_executable(file)) else {
        return match candidates.first() {
            Some(file) => Err(Error::NotExecutable(file.clone())),
            None => Err(Error::ProgramNotFound(name.into())),
        };
    };
    if let Some(directory) = found.parent() {
        view.add_to_path(directory);
    }
    show(found, spec, view, depth)
}

/// The file that a bare name stands for, if there is one.
pub(super) fn find(name: &OsStr, spec: &SandboxSpec) -> Option<PathBuf> {
    let mut candidates = files_on_search_path(name, spec).into_iter();
    candidates.find(|file| is_executable(file))
}

fn files_on_search_path(name: &OsStr, spec: &SandboxSpec) -> Vec<PathBuf> {
    let mut directories: Vec<PathBuf> = std::env::split_paths(&spec.search_path).collect();
    for mount in &spec.mounts_ro {
        directories.push(spec.caller_dir.join(mount).join("bin"));
    }
    let mut files = Vec::new();
    for directory in directories {
        // A relative entry would let the checkout under review choose the program.
        if directory.is_absolute()
            && directory.join(name).is_file()
            && let Ok(real) = directory.canonicalize()
        {
            files.push(real.join(name));
        }
    }
    files
}

/// Shows a program with its installation and its interpreter, and returns its path inside. `depth`
/// counts the `#!` lines that led here.
fn show(
    program: &Path,
    spec: &SandboxSpec,
    view: &mut HostView,
    depth: usize,
) -> Result<PathBuf, Error> {
    let chain = links::follow(program).map_err(|_| Error::ProgramNotFound(program.into()))?;
    // Any link on the way can belong to an installation: a venv's python is a link to another's.
    for link in &chain.links {
        installation::show_around(&link.path, view);
    }
    installation::show_around(&chain.end, view);
    if depth < MAX_INTERPRETERS {
        show_interpreter(program, spec, view, depth + 1)?;
    }

    if view::is_reserved(program) || view::is_reserved(&chain.end) {
        // The host has a /workspace of its own, as many development containers do.
        let moved = Path::new(inside::BIN_DIR).join(program.file_name().unwrap_or_default());
        view.insert(&moved, EntryKind::File(chain.end.into()));
        return Ok(moved);
    }
    view.show(program);
    Ok(program.to_owned())
}

/// Shows the programs that a script's `#!` line names, if it has one.
fn show_interpreter(
    script: &Path,
    spec: &SandboxSpec,
    view: &mut HostView,
    depth: usize,
) -> Result<(), Error> {
    let mut start = Vec::new();
    // A program that cannot be read is not a script.
    if let Ok(file) = File::open(script) {
        let _ = file.take(LONGEST_SHEBANG).read_to_end(&mut start);
    }
    for name in shebang_programs(&start) {
        let not_found = Error::InterpreterNotFound {
            script: script.into(),
            interpreter: name.into(),
        };
        if name.is_absolute() {
            if !is_executable(name) {
                return Err(not_found);
            }
            show(name, spec, view, depth)?;
        } else if name.components().count() == 1 {
            show_from_search_path(name.as_os_str(), spec, view, depth).map_err(|_| not_found)?;
        }
    }
    Ok(())
}

/// The interpreter that a `#!` line names and, if that is `env`, the program that `env` would run.
fn shebang_programs(file_start: &[u8]) -> Vec<&Path> {
    let Some(rest) = file_start.strip_prefix(b"#!") else {
        return Vec::new();
    };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or(rest);
    let mut words = line
        .split(|&byte| byte == b' ' || byte == b'\t')
        .filter(|word| !word.is_empty());
    let Some(interpreter) = words.next().map(as_path) else {
        return Vec::new();
    };
    if !interpreter.ends_with("env") {
        return vec![interpreter];
    }
    while let Some(word) = words.next() {
        if word == b"-u" || word == b"-C" {
            // These options take a value.
            words.next();
        } else if !word.starts_with(b"-") && !word.contains(&b'=') {
            return vec![interpreter, as_path(word)];
        }
    }
    vec![interpreter]
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shebang_lines_name_their_programs() {
        assert_eq!(
            shebang_programs(b"#! /bin/sh -eu\nnode"),
            [Path::new("/bin/sh")]
        );
        assert_eq!(
            shebang_programs(b"#!/usr/bin/env node\n"),
            ["/usr/bin/env", "node"].map(Path::new)
        );
        assert_eq!(
            shebang_programs(b"#!/usr/bin/env -S -u X A=1 deno run\n"),
            ["/usr/bin/env", "deno"].map(Path::new)
        );
        assert!(shebang_programs(b"\x7fELF").is_empty());
    }
}
