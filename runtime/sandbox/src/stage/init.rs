//! Process 1 of the sandbox. Runs the set-up step, the command and the closing step in turn, and kills
//! every other process after each, so that no two of the three ever overlap.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::confine::{self, Confinement};
use super::services::Services;
use super::{Doing, memory, mounts, sys, tree};
use crate::plan::Plan;
use crate::wire::{self, Event, Failure, Request};
use crate::{Allowed, Ending, Step, StepError, inside};

/// How often memory is measured, orphans are reaped and deadlines are checked.
const TICK: Duration = Duration::from_millis(50);

pub(super) fn run(control: &UnixStream) -> Result<(), Failure> {
    let (plan, fds): (Plan, _) = wire::receive(control).doing("reading the plan")?;
    let [stdin, stdout, stderr] = <[OwnedFd; 3]>::try_from(fds)
        .or(Err("none came"))
        .doing("taking the pipes")?;

    sys::reset_signals();
    let (door, confinement) = if plan.in_container {
        process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)
            .doing("hiding init's memory")?;
        (
            UnixListener::bind(inside::DOOR).doing("opening the door")?,
            Confinement::in_container(plan.limits)?,
        )
    } else {
        process::setsid().doing("leaving the terminal")?;
        rustix::system::sethostname(tree::HOSTNAME.as_bytes()).doing("setting the host name")?;
        sys::raise_loopback().doing("raising loopback")?;
        let built = (tree::build(&plan)?, Confinement::new(plan.limits)?);
        confine::demote_init(plan.identity).doing("dropping privileges")?;
        built
    };
    let proxy = std::net::TcpListener::bind(inside::PROXY).doing("opening the proxy's port")?;
    // After the change of user, which would clear it.
    process::set_parent_process_death_signal(Some(Signal::KILL)).doing("following the launcher")?;

    let mut init = Init {
        control,
        plan: &plan,
        confinement,
        stderr,
        services: None,
        expiry: None,
    };
    if let Some(step) = &plan.setup {
        init.run_step(step)?.map_err(Failure::Setup)?;
    }
    init.seal_state(true)?;

    let command = init.spawn_agent(&plan.command, stdin.into(), stdout)?;
    wire::send(control, &Event::Started, &[door.as_fd(), proxy.as_fd()])
        .doing("calling the host")?;
    drop((door, proxy));
    init.services = Some(Services::default());
    init.expiry = plan.allowed.map(Expiry::from_now);
    let mut ending = init
        .watch(command, None)?
        .unwrap_or(Ending::Signaled(libc::SIGKILL));
    init.services = None;
    if matches!(init.expiry.take(), Some(Expiry::Passed)) {
        ending = Ending::Expired;
    }

    init.seal_state(false)?;
    let result = plan
        .closing
        .as_ref()
        .map(|step| init.run_step(step))
        .transpose()?;
    let output = result.iter().flatten().map(File::as_fd).collect::<Vec<_>>();
    let closing = result
        .as_ref()
        .map(|result| result.as_ref().map(drop).map_err(StepError::clone));
    wire::send(control, &Event::Ended { ending, closing }, &output).doing("calling the host")
}

struct Init<'a> {
    control: &'a UnixStream,
    plan: &'a Plan,
    confinement: Confinement,
    stderr: OwnedFd,
    /// Present while the command runs, which is the only time that requests apply.
    services: Option<Services>,
    /// Present while the command runs, if its time is limited.
    expiry: Option<Expiry>,
}

enum Expiry {
    Ahead { since: Instant, allowed: Allowed },
    Passed,
}

impl Expiry {
    fn from_now(allowed: Allowed) -> Self {
        Self::Ahead {
            since: Instant::now(),
            allowed,
        }
    }
}

impl Init<'_> {
    /// In a container it stays open. All that the closing step makes of it is a patch, which is untrusted anyway.
    fn seal_state(&self, sealed: bool) -> Result<(), Failure> {
        if self.plan.in_container {
            return Ok(());
        }
        mounts::set_read_only(Path::new(inside::STATE_DIR), sealed)
            .doing("sealing or opening the state directory")
    }

    /// Starts the command or a runtime service.
    fn spawn_agent(
        &self,
        argv: &[OsString],
        stdin: Stdio,
        stdout: OwnedFd,
    ) -> Result<Pid, Failure> {
        let mut command = Command::new(argv.first().map_or(OsStr::new(""), OsString::as_os_str));
        command
            .args(argv.iter().skip(1))
            .envs(self.plan.env.iter().cloned())
            .current_dir(inside::WORKSPACE);
        command
            .stdin(stdin)
            .stdout(stdout)
            .stderr(self.stderr.try_clone().doing("sharing a pipe")?);
        self.spawn(command)
    }

    fn spawn(&self, mut command: Command) -> Result<Pid, Failure> {
        let child = self
            .confinement
            .apply_to(&mut command)
            .and_then(|()| command.spawn());
        child.map(|child| Pid::from_child(&child)).map_err(|error| {
            let program = Path::new(command.get_program());
            let reason = match error.kind() {
                io::ErrorKind::NotFound if self.plan.in_container => {
                    "it, or its interpreter, is not in the image; choose another with `--image` or the agent's `image`".into()
                }
                io::ErrorKind::NotFound if !Path::new(inside::WORKSPACE).join(program).exists() => {
                    "there is no such file on the host or in the workspace; check the path".into()
                }
                io::ErrorKind::NotFound => "its interpreter is not inside; add it with `--mount-ro`".into(),
                io::ErrorKind::PermissionDenied => {
                    "it is not executable for the sandbox's user; check its mode".into()
                }
                _ => error.to_string().to_lowercase(),
            };
            Failure::Spawn { program: program.display().to_string(), reason }
        })
    }

    /// Returns the step's standard output.
    fn run_step(&mut self, step: &Step) -> Result<Result<File, StepError>, Failure> {
        let (output, shared_output) = capture().doing("capturing a step's output")?;
        let (errors, shared_errors) = capture().doing("capturing a step's output")?;
        let mut command = Command::new(if self.plan.in_container {
            "sh"
        } else {
            "/bin/sh"
        });
        command
            .args(["-euc", &step.script])
            .current_dir(inside::STATE_DIR)
            .env("PATH", &self.plan.step_path);
        command.envs([("HOME", inside::STATE_DIR), ("TMPDIR", inside::STATE_DIR)]);
        command
            .stdin(Stdio::null())
            .stdout(shared_output)
            .stderr(shared_errors);

        let pid = self.spawn(command)?;
        let ending = self.watch(pid, Instant::now().checked_add(step.timeout))?;
        let length = output.metadata().doing("measuring a step's output")?.len();
        Ok(match ending {
            _ if length > step.max_output_bytes => Err(StepError::TooLarge {
                limit: step.max_output_bytes,
            }),
            None => Err(StepError::TimedOut {
                seconds: step.timeout.as_secs(),
            }),
            Some(Ending::Exited(0)) => Ok(output),
            Some(Ending::OutOfMemory) => Err(StepError::OutOfMemory),
            Some(ending) => {
                Err(StepError::Failed(first_line(errors).unwrap_or_else(|| {
                    format!("it ended with status {}", ending.code())
                })))
            }
        })
    }

    /// Waits for `child`, then kills everything else. `None` means that a deadline came first.
    fn watch(
        &mut self,
        child: Pid,
        mut deadline: Option<Instant>,
    ) -> Result<Option<Ending>, Failure> {
        let exit = process::pidfd_open(child, PidfdFlags::empty()).doing("watching a process")?;
        let tick = Timespec::try_from(TICK).doing("setting a timer")?;
        let mut measured = Instant::now();
        let ending = loop {
            let mut fds = [
                PollFd::new(self.control, PollFlags::IN),
                PollFd::new(&exit, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut fds, Some(&tick))).doing("waiting")?;
            let has_request = !fds[0].revents().is_empty();

            if let Some(ending) = reap(child) {
                break Some(ending);
            }
            self.services.iter_mut().for_each(Services::tend);
            if has_request {
                deadline = deadline.into_iter().chain(self.serve()?).min();
            }
            deadline = deadline.into_iter().chain(self.expire()).min();
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break None;
            }
            if measured.elapsed() >= TICK {
                if memory::exceeds(self.plan.limits.memory_bytes) {
                    break Some(Ending::OutOfMemory);
                }
                measured = Instant::now();
            }
        };
        kill_all();
        Ok(ending)
    }

    /// Stops the command if its time has just run out, and returns the end of its grace.
    fn expire(&mut self) -> Option<Instant> {
        let Some(Expiry::Ahead { since, allowed }) = self.expiry else {
            return None;
        };
        if since.elapsed() < allowed.time {
            return None;
        }
        self.expiry = Some(Expiry::Passed);
        terminate_all(allowed.grace)
    }

    /// Handles one request, and returns the deadline that it sets, if any. When the host has gone this
    /// fails, init exits, and the kernel kills the rest.
    fn serve(&mut self) -> Result<Option<Instant>, Failure> {
        let (request, _) = wire::receive(self.control).doing("listening to the host")?;
        let Some(mut services) = self.services.take() else {
            return Ok(None);
        };
        let answer = match request {
            Request::Stop { grace } => {
                self.services = Some(services);
                return Ok(terminate_all(grace));
            }
            Request::Allow(allowed) => {
                self.services = Some(services);
                if !matches!(self.expiry, Some(Expiry::Passed)) {
                    self.expiry = Some(Expiry::from_now(allowed));
                }
                return Ok(None);
            }
            Request::StartService { name, command } => services.start(name, || {
                self.spawn_agent(
                    &command,
                    Stdio::null(),
                    self.stderr.try_clone().doing("sharing a pipe")?,
                )
            }),
            Request::StopService { name, grace } => services.stop(name, grace),
        };
        self.services = Some(services);
        wire::send(self.control, &Event::Answer(answer), &[]).doing("calling the host")?;
        Ok(None)
    }
}

/// Reaps the processes that have exited, and says how `child` ended if it is one of them.
fn reap(child: Pid) -> Option<Ending> {
    // Bounded, so that a stream of orphans cannot keep init from its other duties.
    let exited = std::iter::from_fn(|| process::wait(WaitOptions::NOHANG).ok().flatten());
    let (_, status) = exited.take(4096).find(|(pid, _)| *pid == child)?;
    status
        .exit_status()
        .map(Ending::Exited)
        .or(status.terminating_signal().map(Ending::Signaled))
}

/// Asks every process to end, and returns when those that have not are to be killed.
fn terminate_all(grace: Duration) -> Option<Instant> {
    sys::signal_all(Signal::TERM);
    // A stopped process handles no signal until it continues.
    sys::signal_all(Signal::CONT);
    Instant::now().checked_add(grace)
}

/// Returns when init is the only process left.
fn kill_all() {
    // One signal is enough: a fork either completes before it, or fails because of it.
    sys::signal_all(Signal::KILL);
    // Every process ends as a child of init, including those made to send no SIGCHLD.
    let any_kind = WaitOptions::from_bits_retain(libc::__WALL as u32);
    while matches!(process::wait(any_kind), Ok(_) | Err(Errno::INTR)) {}
}

/// Two handles on a nameless file in the state directory, whose size bounds it.
fn capture() -> io::Result<(File, File)> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(
        inside::STATE_DIR,
        flags,
        Mode::RUSR | Mode::WUSR,
    )?);
    Ok((file.try_clone()?, file))
}

fn first_line(mut file: File) -> Option<String> {
    file.rewind().ok()?;
    let line = BufReader::new(file.take(400)).split(b'\n').next()?.ok()?;
    Some(String::from_utf8_lossy(&line).into_owned())
}
