//! Recognises the installation that a program belongs to.
//!
//! Each kind is known by a marker and shows a fixed list of its parts, never the directory that holds
//! them: that is where tools keep credentials and settings, and where a project keeps its sources.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::view::{self, View};

/// Any of these makes the directory above `bin` a prefix: a venv, conda, Node, a JDK, Rust, Go, Ruby,
/// git and Homebrew.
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

/// The parts of pyenv and its kin, such as rbenv and nodenv.
const SHIM_PARTS: &[&str] = &[
    "shims", "versions", "version", "bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "nodenv.d",
];

/// rustup refuses to start unless its working directories exist.
const RUSTUP_PARTS: &[&str] = &[
    "toolchains",
    "settings.toml",
    "update-hashes",
    "downloads",
    "tmp",
];

/// Shows the installation around `file`, if it is in one.
pub(super) fn show_around(file: &Path, view: &mut View) {
    let Some((directory, root)) = file
        .parent()
        .and_then(|directory| Some((directory, directory.parent()?)))
    else {
        return;
    };
    if let Some(package) = node_package(file) {
        view.show(&package);
    } else if is_same_file(file, &directory.join("rustup")) {
        show_rustup(directory, view);
    } else if directory.ends_with("shims") && root.join("versions").is_dir() {
        show_parts(root, SHIM_PARTS, view);
        for name in ["PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION"] {
            inherit(name, view);
        }
    } else if directory.ends_with("bin") {
        show_prefix(root, view);
    }
}

/// A globally installed package holds its own dependencies. A project's packages share theirs.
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
    Some(
        modules.join(
            below
                .components()
                .take(1 + usize::from(is_scoped))
                .collect::<PathBuf>(),
        ),
    )
}

/// `cargo`, `rustc` and the others are all one program, which runs a toolchain from rustup's home.
fn show_rustup(bin: &Path, view: &mut View) {
    for proxy in view::entries_starting(bin, "")
        .iter()
        .filter(|p| is_same_file(p, &bin.join("rustup")))
    {
        view.show(proxy);
    }
    view.add_to_path(bin);
    let home = std::env::var_os("RUSTUP_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(view::home()?.join(".rustup")));
    if let Some(home) = home.and_then(|home| home.canonicalize().ok()) {
        show_parts(&home, RUSTUP_PARTS, view);
        view.env.insert("RUSTUP_HOME".into(), home.into());
        inherit("RUSTUP_TOOLCHAIN", view);
    }
}

fn show_prefix(prefix: &Path, view: &mut View) {
    let pythons = view::entries_starting(&prefix.join("lib"), "python");
    if view::home().is_some_and(|home| prefix == home || prefix == home.join(".local")) {
        // Every tool's data lives in these two, so only what `pip install --user` put there is shown.
        for python in &pythons {
            view.show(python);
            view.env.insert("PYTHONUSERBASE".into(), prefix.into());
        }
        return;
    }
    let has = |marker: &str| prefix.join(marker).exists();
    if !PREFIX_MARKERS.iter().any(|marker| has(marker))
        && !pythons.iter().any(|p| p.join("os.py").exists())
    {
        return;
    }
    show_parts(prefix, PREFIX_PARTS, view);
    for (_, parts) in MORE_PARTS.iter().filter(|(marker, _)| has(marker)) {
        show_parts(prefix, parts, view);
    }
    view.add_to_path(&prefix.join("bin"));

    // A venv made with `--copies` has no link to the Python whose library it uses.
    let config = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
    let base = config
        .lines()
        .find_map(|line| Path::new(line.strip_prefix("home = ")?).parent());
    for python in base
        .iter()
        .flat_map(|base| view::entries_starting(&base.join("lib"), "python"))
    {
        if python.is_absolute() && python.join("os.py").exists() {
            view.show(&python);
        }
    }
}

fn show_parts(root: &Path, parts: &[&str], view: &mut View) {
    if view.is_hidden(root) {
        return;
    }
    for part in parts.iter().map(|part| root.join(part)) {
        // A part may be a link, as `lib64` often is, but a marker vouches for nothing outside its root.
        if part
            .canonicalize()
            .is_ok_and(|real| real.starts_with(root) && real != root)
        {
            view.show(&part);
        }
    }
}

/// Passes on a variable that chooses a toolchain's version.
fn inherit(name: &str, view: &mut View) {
    view.env
        .extend(std::env::var_os(name).map(|value| (name.into(), value)));
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let id = |path: &Path| {
        path.metadata()
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    id(b).is_some_and(|b| id(a) == Some(b))
}
