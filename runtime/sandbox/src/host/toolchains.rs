//! Shows the toolchains that a repository uses, and tells their versions apart.

use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::program;
use super::view::HostView;
use crate::SandboxSpec;
use crate::plan::EntryKind;

/// Shows each of [`SandboxSpec::toolchains`] that the host has.
pub(super) fn show(spec: &SandboxSpec, view: &mut HostView) {
    if spec.toolchains.is_empty() {
        return;
    }
    let spec = outside_hidden(spec);
    for name in &spec.toolchains {
        // Whatever calls a program that is missing says so itself.
        let _ = program::provide(name, &spec, view);
    }
}

/// Describes the files that the toolchains are shown as. It starts none of them, which for some
/// would take longer than the rest of a run's start.
pub(crate) fn identity(spec: &SandboxSpec) -> String {
    let mut view = HostView::of_system();
    show(spec, &mut view);
    let mut identity = format!("{:?} {:?}\n", view.env, spec.mounts_ro);
    // Some of the system's own files change whenever any package is installed.
    let system = HostView::of_system().entries();
    for entry in view.entries() {
        if system.iter().any(|own| own.path == entry.path) {
            continue;
        }
        let _ = writeln!(identity, "{:?} {:?}", entry.path, entry.kind);
        // A version manager names its choice in such a file.
        if let EntryKind::File(path) = entry.kind {
            identity += &version_of(Path::new(&path));
        }
    }
    let spec = outside_hidden(spec);
    for name in &spec.toolchains {
        if let Some(path) = program::find(name, &spec) {
            identity += &version_of(&path);
        }
    }
    identity
}

fn outside_hidden(spec: &SandboxSpec) -> SandboxSpec {
    SandboxSpec {
        search_path: spec.search_path_outside_hidden(),
        ..spec.clone()
    }
}

fn version_of(file: &Path) -> String {
    match file.metadata() {
        Ok(metadata) => format!("{file:?} {} {}\n", metadata.len(), metadata.mtime()),
        Err(_) => String::new(),
    }
}
