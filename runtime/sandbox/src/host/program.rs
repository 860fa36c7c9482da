//! Finds a program on the host, and shows it with what it needs in order to start: the links that lead
//! to it, its installation and its interpreter. A program that belongs to no installation comes alone.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::installation;
use super::view::{self, View};
use crate::plan::Node;
use crate::{Error, Spec, inside};

/// The kernel follows no more than this many `#!` lines, and reads no more of each.
const MOST_INTERPRETERS: usize = 5;
const LONGEST_SHEBANG: u64 = 256;

/// Shows the program called `name`, and returns what to execute inside.
pub(super) fn provide(name: &OsStr, spec: &Spec, view: &mut View) -> Result<OsString, Error> {
    let path = Path::new(name);
    if name == "paddock" {
        return Ok(inside::PADDOCK.into());
    }
    if !name.as_bytes().contains(&b'/') {
        return on_path(name, spec, view, 0).map(Into::into);
    }
    let on_host = spec.caller_dir.join(path);
    match (
        on_host.exists(),
        on_host.parent().map(Path::canonicalize),
        on_host.file_name(),
    ) {
        (true, Some(Ok(directory)), Some(file)) if is_executable(&on_host) => {
            show(&directory.join(file), spec, view, 0).map(Into::into)
        }
        (true, ..) => Err(Error::NotExecutable(path.into())),
        // Whether the workspace has it is known only once the workspace is there.
        (false, ..) if path.is_relative() || path.starts_with(inside::WORKSPACE) => Ok(name.into()),
        (false, ..) => Err(Error::ProgramNotFound(path.into())),
    }
}

fn on_path(name: &OsStr, spec: &Spec, view: &mut View, depth: usize) -> Result<PathBuf, Error> {
    let mut directories: Vec<PathBuf> = std::env::split_paths(&spec.search_path).collect();
    directories.extend(
        spec.mounts_ro
            .iter()
            .map(|mount| spec.caller_dir.join(mount).join("bin")),
    );
    // A relative entry would let the checkout under review choose the program.
    let files = directories
        .iter()
        .filter(|d| d.is_absolute())
        .filter(|d| d.join(name).is_file());
    let files: Vec<PathBuf> = files
        .filter_map(|d| Some(d.canonicalize().ok()?.join(name)))
        .collect();

    let Some(found) = files.iter().find(|file| is_executable(file)) else {
        return Err(files
            .into_iter()
            .next()
            .map_or(Error::ProgramNotFound(name.into()), Error::NotExecutable));
    };
    if let Some(directory) = found.parent() {
        view.add_to_path(directory);
    }
    show(found, spec, view, depth)
}

/// Returns the program's path inside.
fn show(program: &Path, spec: &Spec, view: &mut View, depth: usize) -> Result<PathBuf, Error> {
    let route = view::route(program).map_err(|_| Error::ProgramNotFound(program.into()))?;
    // Any stop on the way can belong to an installation: a venv's python is a link to another's.
    for stop in route.links.iter().map(|(link, _)| link).chain([&route.end]) {
        installation::show_around(stop, view);
    }
    if depth < MOST_INTERPRETERS {
        show_interpreter(program, spec, view, depth + 1)?;
    }

    if view::is_reserved(program) || view::is_reserved(&route.end) {
        // The host has a /workspace of its own, as many development containers do.
        let moved = Path::new(inside::BIN_DIR).join(program.file_name().unwrap_or_default());
        view.place(&moved, Node::File(route.end.into()));
        return Ok(moved);
    }
    view.show(program);
    Ok(program.to_owned())
}

fn show_interpreter(
    script: &Path,
    spec: &Spec,
    view: &mut View,
    depth: usize,
) -> Result<(), Error> {
    let mut start = Vec::new();
    // A program that cannot be read is no script.
    let _ = File::open(script).and_then(|file| file.take(LONGEST_SHEBANG).read_to_end(&mut start));
    let Some((interpreter, through_env)) = shebang(&start) else {
        return Ok(());
    };

    let missing = |name: &Path| Error::InterpreterNotFound {
        script: script.into(),
        interpreter: name.into(),
    };
    for name in [Some(interpreter), through_env].into_iter().flatten() {
        if name.is_absolute() {
            if !is_executable(name) {
                return Err(missing(name));
            }
            show(name, spec, view, depth)?;
        } else if name.components().count() == 1 {
            on_path(name.as_os_str(), spec, view, depth).map_err(|_| missing(name))?;
        }
    }
    Ok(())
}

/// The interpreter that a `#!` line names and, if that is `env`, the program that `env` would run.
fn shebang(start: &[u8]) -> Option<(&Path, Option<&Path>)> {
    let line = start.strip_prefix(b"#!")?.split(|&b| b == b'\n').next()?;
    let mut words = line
        .split(|&b| b == b' ' || b == b'\t')
        .filter(|word| !word.is_empty());
    let as_path = |word| Path::new(OsStr::from_bytes(word));
    let interpreter = as_path(words.next()?);
    while let Some(word) = words.next().filter(|_| interpreter.ends_with("env")) {
        match word {
            b"-u" | b"-C" => drop(words.next()),
            _ if word.starts_with(b"-") || word.contains(&b'=') => {}
            _ => return Some((interpreter, Some(as_path(word)))),
        }
    }
    Some((interpreter, None))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shebang_lines_name_their_programs() {
        let env = |program| Some((Path::new("/usr/bin/env"), Some(Path::new(program))));
        assert_eq!(
            shebang(b"#! /bin/sh -eu\nnode"),
            Some((Path::new("/bin/sh"), None))
        );
        assert_eq!(shebang(b"#!/usr/bin/env node\n"), env("node"));
        assert_eq!(
            shebang(b"#!/usr/bin/env -S -u X A=1 deno run\n"),
            env("deno")
        );
        assert_eq!(shebang(b"\x7fELF"), None);
    }
}
