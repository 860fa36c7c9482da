//! Recognises the installation that a program belongs to.
//!
//! Each kind is known by a marker and shows a fixed list of its parts, never the directory that
//! holds them: that is where tools keep credentials and settings, and where a project keeps its
//! sources.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::view::{self, HostView};

/// Any of these makes the directory above `bin` a prefix: a venv, conda, Node.js, a JDK, Rust,
/// Go, Ruby, git and Homebrew.
const PREFIX_MARKERS: &[&str] = &[
    "pyvenv.cfg",
    "conda-meta",
    "include/node",
    "lib/jvm.cfg",
    "lib/rustlib",
    "pkg/tool",
    "lib/ruby",
    "libexec/git-core",
    "Cellar",
];
/// What is shown of any prefix.
const PREFIX_PARTS: &[&str] = &[
    "bin",
    "include",
    "lib",
    "lib64",
    "libexec",
    "share",
    "pyvenv.cfg",
];

/// More parts, for the prefixes with a given marker.
const MORE_PARTS: &[(&str, &[&str])] = &[
    ("lib/jvm.cfg", &["conf", "jmods", "release"]),
    ("pkg/tool", &["pkg", "src", "go.env", "VERSION"]),
    ("Cellar", &["Cellar", "opt"]),
];

/// What is shown of pyenv and of similar version managers, such as rbenv and nodenv.
const SHIM_PARTS: &[&str] = &[
    "shims", "versions", "version", "bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "nodenv.d",
];

/// What is shown of rustup's home. It refuses to start unless its working directories exist.
const RUSTUP_PARTS: &[&str] = &[
    "toolchains",
    "settings.toml",
    "update-hashes",
    "downloads",
    "tmp",
];

/// Shows the installation around `file`, if it is in one.
pub(super) fn show_around(file: &Path, view: &mut HostView) {
    let Some(directory) = file.parent() else {
        return;
    };
    let Some(root) = directory.parent() else {
        return;
    };
    if file.ends_with("uv") {
        show_pythons_of_uv(view);
    }
    if let Some(package) = node_package(file) {
        view.show(&package);
    } else if is_same_file(file, &directory.join("rustup")) {
        show_rustup(directory, view);
    } else if directory.ends_with("shims") && root.join("versions").is_dir() {
        show_parts(root, SHIM_PARTS, view);
        for name in ["PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION"] {
            inherit_variable(name, view);
        }
    } else if directory.ends_with("bin") {
        show_prefix(root, view);
    }
}

/// The directory that a file of a Node package needs. A globally installed package holds its own
/// dependencies, and a project's packages share theirs.
fn node_package(file: &Path) -> Option<PathBuf> {
    let modules = file
        .ancestors()
        .filter(|ancestor| ancestor.ends_with("node_modules"))
        .last()?;
    if !modules.ends_with("lib/node_modules") {
        return Some(modules.to_owned());
    }
    let below = file.strip_prefix(modules).ok()?;
    let is_scoped = below.as_os_str().as_encoded_bytes().starts_with(b"@");
    let name_length = if is_scoped { 2 } else { 1 };
    let name: PathBuf = below.components().take(name_length).collect();
    Some(modules.join(name))
}

/// Shows rustup and its toolchains. `cargo`, `rustc` and the others are all one program, which runs
/// a toolchain from rustup's home.
fn show_rustup(bin: &Path, view: &mut HostView) {
    let rustup = bin.join("rustup");
    for program in view::entries_with_prefix(bin, "") {
        if is_same_file(&program, &rustup) {
            view.show(&program);
        }
    }
    view.add_to_path(bin);
    if let Some(home) = rustup_home() {
        show_parts(&home, RUSTUP_PARTS, view);
        view.env.insert("RUSTUP_HOME".into(), home.into());
        inherit_variable("RUSTUP_TOOLCHAIN", view);
    }
}

fn rustup_home() -> Option<PathBuf> {
    let home = match std::env::var_os("RUSTUP_HOME") {
        Some(home) => PathBuf::from(home),
        None => view::home()?.join(".rustup"),
    };
    home.canonicalize().ok()
}

/// Shows the interpreters that uv has installed, which it could not download again in a sandbox.
fn show_pythons_of_uv(view: &mut HostView) {
    const VARIABLE: &str = "UV_PYTHON_INSTALL_DIR";
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let data_home = variable("XDG_DATA_HOME").or_else(|| Some(view::home()?.join(".local/share")));
    let directory = variable(VARIABLE).or_else(|| Some(data_home?.join("uv/python")));
    let Some(directory) = directory.and_then(|directory| directory.canonicalize().ok()) else {
        return;
    };
    if view.is_hidden(&directory) {
        return;
    }
    for interpreter in view::entries_with_prefix(&directory, "cpython-") {
        view.show(&interpreter);
    }
    view.env.insert(VARIABLE.into(), directory.into());
}

/// Shows the parts of the directory above a `bin`, if a marker says that it is an installation.
fn show_prefix(prefix: &Path, view: &mut HostView) {
    let python_libraries = python_libraries(prefix);
    if view::home().is_some_and(|home| prefix == home || prefix == home.join(".local")) {
        // Every tool's data lives in these two, so only what `pip install --user` put there is
        // shown.
        for library in &python_libraries {
            view.show(library);
            view.env.insert("PYTHONUSERBASE".into(), prefix.into());
        }
        return;
    }
    let is_installation = PREFIX_MARKERS
        .iter()
        .any(|marker| prefix.join(marker).exists())
        || python_libraries
            .iter()
            .any(|library| is_standard_library(library));
    if !is_installation {
        return;
    }
    show_parts(prefix, PREFIX_PARTS, view);
    for (marker, parts) in MORE_PARTS {
        if prefix.join(marker).exists() {
            show_parts(prefix, parts, view);
        }
    }
    view.add_to_path(&prefix.join("bin"));
    show_base_python(prefix, view);
}

/// Shows the standard library that a venv uses. A venv made with `--copies` has no link to it.
fn show_base_python(venv: &Path, view: &mut HostView) {
    let config = fs::read_to_string(venv.join("pyvenv.cfg")).unwrap_or_default();
    let base = config
        .lines()
        .filter_map(|line| line.strip_prefix("home = "))
        .find_map(|bin| Path::new(bin).parent());
    let Some(base) = base else {
        return;
    };
    for library in python_libraries(base) {
        if library.is_absolute() && is_standard_library(&library) {
            view.show(&library);
        }
    }
}

/// The directories such as `lib/python3.12` below a prefix.
fn python_libraries(prefix: &Path) -> Vec<PathBuf> {
    view::entries_with_prefix(&prefix.join("lib"), "python")
}

fn is_standard_library(python_library: &Path) -> bool {
    python_library.join("os.py").exists()
}

fn show_parts(root: &Path, parts: &[&str], view: &mut HostView) {
    if view.is_hidden(root) {
        return;
    }
    for part in parts.iter().map(|part| root.join(part)) {
        // A part may be a link, as `lib64` often is, but a marker vouches for nothing outside its
        // root.
        if let Ok(real) = part.canonicalize()
            && real.starts_with(root)
            && real != root
        {
            view.show(&part);
        }
    }
}

/// Passes on a variable that chooses a toolchain's version.
fn inherit_variable(name: &str, view: &mut HostView) {
    if let Some(value) = std::env::var_os(name) {
        view.env.insert(name.into(), value);
    }
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let Ok(second) = second.metadata() else {
        return false;
    };
    let Ok(first) = first.metadata() else {
        return false;
    };
    first.dev() == second.dev() && first.ino() == second.ino()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_global_package_is_shown_alone_and_a_local_one_with_its_neighbours() {
        for (file, shown) in [
            ("/n/lib/node_modules/a/bin/a.js", "/n/lib/node_modules/a"),
            ("/n/lib/node_modules/@s/a/a.js", "/n/lib/node_modules/@s/a"),
            ("/p/node_modules/a/node_modules/b/b.js", "/p/node_modules"),
        ] {
            assert_eq!(node_package(Path::new(file)), Some(shown.into()));
        }
        assert_eq!(node_package(Path::new("/p/bin/a")), None);
    }
}
