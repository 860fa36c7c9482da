//! Process 1 of the sandbox. It runs the set-up script, the command and the closing script in turn.
//! After each it kills every other process, so that no two of the three ever overlap.

use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::process::{self, DumpableBehavior, Signal};

use super::confine::{self, Confinement};
use super::memory::MemoryMeter;
use super::monitor::{Monitor, RunningCommand};
use super::script::{self, ScriptResult};
use super::spawn::Spawner;
use super::terminal::PtyPair;
use super::{InitContext, mounts, report, rootfs, sys};
use crate::plan::InitPlan;
use crate::wire::{self, InitError, InitEvent};
use crate::{CommandExit, inside};

/// Receives the plan, carries it out, and reports to the host how the command ended.
pub(super) fn run(control: &UnixStream) -> Result<(), InitError> {
    let received = wire::receive::<InitPlan>(control).context("reading the plan")?;
    let plan = received.message;
    let [stdin, stdout, stderr] = <[OwnedFd; 3]>::try_from(received.fds)
        .or(Err("they were not attached to the plan"))
        .context("receiving the pipes")?;

    sys::reset_signals();
    let Prepared {
        api,
        confinement,
        memory,
    } = if plan.in_container {
        prepare_container(&plan)?
    } else {
        prepare_namespaces(&plan)?
    };
    let proxy = TcpListener::bind(inside::PROXY).context("opening the proxy's port")?;
    // This comes after the change of user, which would clear it.
    process::set_parent_process_death_signal(Some(Signal::KILL))
        .context("tying init's life to the launcher's")?;

    let spawner = Spawner {
        plan: &plan,
        confinement,
        stderr,
    };
    let mut monitor = Monitor {
        control,
        spawner: &spawner,
        memory,
    };
    if let Some(setup) = &plan.setup {
        script::run(setup, &spawner, &monitor)?.map_err(InitError::Setup)?;
    }
    // In a container the state directory stays writable. All that the closing script makes of it is
    // a patch, which is untrusted anyway.
    let state_directory = Path::new(inside::STATE_DIR);
    if !plan.in_container {
        mounts::make_read_only(state_directory).context("making the state directory read-only")?;
    }

    let terminal = plan.terminal.map(PtyPair::open).transpose();
    let terminal = terminal.context("making a terminal")?;
    let pid = match &terminal {
        Some(terminal) => spawner.spawn_on_terminal(&plan.command, terminal)?,
        None => spawner.spawn_agent(&plan.command, stdin.into(), stdout)?,
    };
    let mut endpoints = vec![api.as_fd(), proxy.as_fd()];
    endpoints.extend(terminal.as_ref().map(|terminal| terminal.master.as_fd()));
    report(control, &InitEvent::CommandRunning, &endpoints)?;
    drop(api);
    drop(proxy);
    let ending = monitor.wait_for_command(pid, RunningCommand::new(plan.time_limit))?;
    // It was kept open so that the host sees it end only now, whatever the command has closed.
    drop(terminal);

    if !plan.in_container {
        mounts::make_writable(state_directory).context("making the state directory writable")?;
    }
    monitor
        .memory
        .make_room_for_closing()
        .context("measuring memory")?;
    let closing = match &plan.closing {
        Some(closing) => Some(script::run(closing, &spawner, &monitor)?),
        None => None,
    };
    if let Some(export) = &plan.export {
        report_export(control, script::run(export, &spawner, &monitor)?)?;
    }
    report_end(control, ending, closing)
}

/// What init has once the sandbox is built.
struct Prepared {
    api: UnixListener,
    /// The restrictions for init's children.
    confinement: Confinement,
    memory: MemoryMeter,
}

/// Sets init up in a container, which provides the isolation.
fn prepare_container(plan: &InitPlan) -> Result<Prepared, InitError> {
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .context("hiding init's memory")?;
    let api = UnixListener::bind(inside::API_SOCKET).context("creating the api socket")?;
    let confinement = Confinement::in_container(plan.limits)?;
    let memory = MemoryMeter::in_container(plan.limits.memory_bytes);
    Ok(Prepared {
        api,
        confinement,
        memory,
    })
}

/// Builds the sandbox in the new namespaces, and drops init's privileges.
fn prepare_namespaces(plan: &InitPlan) -> Result<Prepared, InitError> {
    process::setsid().context("detaching from the terminal")?;
    rustix::system::sethostname(rootfs::HOSTNAME.as_bytes()).context("setting the host name")?;
    sys::enable_loopback().context("enabling the loopback interface")?;
    let (api, disks) = rootfs::build(plan)?;
    let memory =
        MemoryMeter::with_disks(plan.limits.memory_bytes, disks).context("measuring memory")?;
    let confinement = Confinement::new(plan.limits)?;
    confine::demote_init(plan.user).context("dropping privileges")?;
    Ok(Prepared {
        api,
        confinement,
        memory,
    })
}

fn report_export(control: &UnixStream, export: ScriptResult) -> Result<(), InitError> {
    match export {
        Ok(output) => report(control, &InitEvent::Exported(Ok(())), &[output.as_fd()]),
        Err(error) => report(control, &InitEvent::Exported(Err(error)), &[]),
    }
}

/// Sends the last event. The closing script's output goes with it as a descriptor.
fn report_end(
    control: &UnixStream,
    ending: CommandExit,
    closing: Option<ScriptResult>,
) -> Result<(), InitError> {
    let mut fds = Vec::new();
    let closing = match &closing {
        Some(Ok(output)) => {
            fds.push(output.as_fd());
            Some(Ok(()))
        }
        Some(Err(error)) => Some(Err(error.clone())),
        None => None,
    };
    report(control, &InitEvent::Ended { ending, closing }, &fds)
}
