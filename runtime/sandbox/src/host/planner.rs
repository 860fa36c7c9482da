//! Resolves a [`SandboxSpec`] against the host. It only reads, so it also serves as the check
//! before a run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::view::{self, HostView};
use super::{identity, installation, program, toolchains};
use crate::plan::{EntryKind, InitPlan};
use crate::{Error, SandboxSpec, inside};

/// Files in which tools keep credentials right beside their programs. Hidden at the top of a mount.
const CREDENTIALS: &[&str] = &[
    "credentials",
    "credentials.toml",
    ".credentials.json",
    "auth.json",
    ".condarc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    "etc/npmrc",
];

/// Works out what init must build and run for a spec.
pub(super) fn plan(spec: &SandboxSpec) -> Result<InitPlan, Error> {
    let name = spec.command.first().ok_or(Error::NoCommand)?;
    if spec.in_container {
        return plan_in_container(spec);
    }

    let mut view = HostView::of_system();
    for path in spec.hidden.iter().chain(&view::home()) {
        view.hide(&spec.caller_dir.join(path));
    }
    let mut command = spec.command.clone();
    command[0] = program::provide(name, spec, &mut view)?;
    for mount in &spec.mounts_ro {
        show_mount(&spec.caller_dir.join(mount), &mut view).map_err(|reason| Error::Mount {
            path: mount.clone(),
            reason,
        })?;
    }

    toolchains::show(spec, &mut view);

    // The scripts find the tools and the system, and nothing that the command brought along.
    let mut script_view = HostView::of_system();
    for tool in &spec.tools {
        program::provide(tool, spec, &mut view)?;
        program::provide(tool, spec, &mut script_view)?;
    }
    if let Some(input) = &spec.input {
        view.insert(inside::INPUT_DIR, EntryKind::System(real_path(input)?));
    }
    view.insert(inside::PADDOCK, EntryKind::File(own_executable().into()));

    Ok(InitPlan {
        user: identity::choose_user()?,
        entries: view.entries(),
        lower_layer: spec.lower_layer.as_deref().map(real_path).transpose()?,
        command: [spec.wrapper.clone(), command].concat(),
        env: environment(spec, view.search_path(), view.env.clone()),
        in_container: false,
        script_path: script_view.search_path(),
        setup: spec.setup.clone(),
        closing: spec.closing.clone(),
        export: spec.export.clone(),
        terminal: spec.terminal,
        limits: spec.limits,
        time_limit: spec.time_limit,
    })
}

fn real_path(path: &Path) -> Result<OsString, Error> {
    match path.canonicalize() {
        Ok(real) => Ok(real.into()),
        Err(error) => Err(Error::Mount {
            path: path.into(),
            reason: error.to_string(),
        }),
    }
}

fn own_executable() -> PathBuf {
    match std::env::current_exe() {
        Ok(path) if path.exists() => path,
        // If the executable has been replaced since it started, only /proc still has it.
        _ => "/proc/self/exe".into(),
    }
}

fn plan_in_container(spec: &SandboxSpec) -> Result<InitPlan, Error> {
    // Init ends by killing every process that it can, which anywhere else would be all of the
    // user's.
    if std::process::id() != 1 {
        return Err(Error::Unavailable(
            "this is not the first process of a container".into(),
        ));
    }
    let tools = format!("{}/bin", inside::TOOLS);
    let directories = [
        inside::BIN_DIR.as_ref(),
        spec.search_path.as_os_str(),
        tools.as_ref(),
    ];
    let path = directories.join(":".as_ref());
    Ok(InitPlan {
        user: identity::choose_user()?,
        entries: Vec::new(),
        lower_layer: None,
        command: [spec.wrapper.clone(), spec.command.clone()].concat(),
        env: environment(spec, path, []),
        script_path: tools.into(),
        setup: spec.setup.clone(),
        closing: spec.closing.clone(),
        export: spec.export.clone(),
        terminal: spec.terminal,
        limits: spec.limits,
        time_limit: spec.time_limit,
        in_container: true,
    })
}

/// Shows one of [`SandboxSpec::mounts_ro`], or returns the reason why it cannot be shown.
fn show_mount(path: &Path, view: &mut HostView) -> Result<(), String> {
    let real = path
        .canonicalize()
        .map_err(|error| format!("{error}; check the path"))?;
    if let Some(reason) = view::reason_to_refuse(&real) {
        return Err(reason.into());
    }
    if view.is_hidden(&real) {
        return Err("it must stay hidden from the agent; name only a directory inside it".into());
    }
    if !real.is_dir() && !real.is_file() {
        return Err(
            "only files and directories can be shown; sockets and devices stay outside".into(),
        );
    }
    view.show(path);
    for name in CREDENTIALS {
        let credential = real.join(name);
        if credential.is_file() {
            view.hide(&credential);
        }
    }
    let bin = if real.ends_with("bin") {
        real
    } else {
        real.join("bin")
    };
    if bin.is_dir() {
        view.add_to_path(&bin);
        if bin.join("rustup").is_file() {
            installation::show_around(&bin.join("rustup"), view);
        }
    }
    Ok(())
}

/// The command's variables. The toolchains' override the defaults, and the spec's override both.
fn environment(
    spec: &SandboxSpec,
    path: OsString,
    toolchain_variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Vec<(OsString, OsString)> {
    let mut env: BTreeMap<OsString, OsString> = BTreeMap::from([
        ("HOME".into(), inside::HOME.into()),
        ("USER".into(), "agent".into()),
        ("LOGNAME".into(), "agent".into()),
        ("LANG".into(), "C.UTF-8".into()),
        ("TERM".into(), "dumb".into()),
        ("PATH".into(), path),
    ]);
    env.extend(toolchain_variables);
    env.extend(spec.env.clone());
    env.into_iter().collect()
}
