//! Resolves a [`Spec`] against the host. Reads only, so that it also serves as the check before a run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::view::{self, View};
use super::{identity, installation, program};
use crate::plan::{Node, Plan};
use crate::{Error, Spec, inside};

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

pub(super) fn plan(spec: &Spec) -> Result<Plan, Error> {
    let (name, arguments) = spec.command.split_first().ok_or(Error::NoCommand)?;
    if spec.in_container {
        return plan_in_container(spec);
    }

    let mut view = View::of_system();
    for path in spec.hidden.iter().chain(&view::home()) {
        view.hide(&spec.caller_dir.join(path));
    }
    let program = program::provide(name, spec, &mut view)?;
    for mount in &spec.mounts_ro {
        show_mount(&spec.caller_dir.join(mount), &mut view).map_err(|reason| Error::Mount {
            path: mount.clone(),
            reason,
        })?;
    }

    // Steps find the tools and the system, and nothing that the command brought along.
    let mut step_view = View::of_system();
    for tool in &spec.tools {
        program::provide(tool, spec, &mut view)?;
        program::provide(tool, spec, &mut step_view)?;
    }
    if let Some(input) = &spec.input {
        let real = input.canonicalize().map_err(|e| Error::Mount {
            path: input.clone(),
            reason: e.to_string(),
        })?;
        view.place(inside::INPUT_DIR, Node::System(real.into()));
    }
    // If the executable has been replaced since it started, only /proc still has it.
    let executable = std::env::current_exe().ok().filter(|path| path.exists());
    view.place(
        inside::PADDOCK,
        Node::File(executable.unwrap_or_else(|| "/proc/self/exe".into()).into()),
    );

    Ok(Plan {
        identity: identity::choose()?,
        nodes: view.nodes(),
        command: [program]
            .into_iter()
            .chain(arguments.iter().cloned())
            .collect(),
        env: environment(spec, view.search_path(), view.env.clone()),
        in_container: false,
        step_path: step_view.search_path(),
        setup: spec.setup.clone(),
        closing: spec.closing.clone(),
        limits: spec.limits,
        allowed: spec.allowed,
    })
}

fn plan_in_container(spec: &Spec) -> Result<Plan, Error> {
    // Init ends by killing every process that it can, which anywhere else would be all of the user's.
    if std::process::id() != 1 {
        return Err(Error::Unavailable(
            "this is not the first process of a container".into(),
        ));
    }
    let tools = format!("{}/bin", inside::TOOLS);
    let path = [
        inside::BIN_DIR.as_ref(),
        spec.search_path.as_os_str(),
        tools.as_ref(),
    ]
    .join(":".as_ref());
    Ok(Plan {
        identity: identity::choose()?,
        nodes: Vec::new(),
        command: spec.command.clone(),
        env: environment(spec, path, []),
        step_path: tools.into(),
        setup: spec.setup.clone(),
        closing: spec.closing.clone(),
        limits: spec.limits,
        allowed: spec.allowed,
        in_container: true,
    })
}

fn show_mount(path: &Path, view: &mut View) -> Result<(), String> {
    let real = path
        .canonicalize()
        .map_err(|error| format!("{error}; check the path"))?;
    if let Some(reason) = view::refusal(&real) {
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
    for credential in CREDENTIALS
        .iter()
        .map(|name| real.join(name))
        .filter(|file| file.is_file())
    {
        view.hide(&credential);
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

fn environment(
    spec: &Spec,
    path: OsString,
    more: impl IntoIterator<Item = (OsString, OsString)>,
) -> Vec<(OsString, OsString)> {
    let fixed = [
        ("HOME", inside::HOME),
        ("USER", "agent"),
        ("LOGNAME", "agent"),
        ("LANG", "C.UTF-8"),
        ("TERM", "dumb"),
    ];
    let mut env: BTreeMap<OsString, OsString> = fixed
        .map(|(name, value)| (name.into(), value.into()))
        .into();
    env.insert("PATH".into(), path);
    env.extend(more);
    env.extend(spec.env.clone());
    env.into_iter().collect()
}
