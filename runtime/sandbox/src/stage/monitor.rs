//! Init's event loop. While it waits for one child, it reaps orphans, handles the host's requests,
//! enforces the limits on time and memory, and lowers the priority of new sessions.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::memory::MemoryMeter;
use super::services::RuntimeServices;
use super::spawn::Spawner;
use super::{InitContext, priority, processes, report, sys};
use crate::wire::{self, InitError, InitEvent, InitRequest};
use crate::{CommandExit, TimeLimit};

/// How often memory is measured, orphans are reaped and deadlines are checked.
const TICK: Duration = Duration::from_millis(50);

/// How many processes are reaped in one turn of the loop. With no bound, a stream of orphans could
/// keep init from its other duties.
const MAX_REAPED: usize = 4096;

/// Waits for init's children.
pub(super) struct Monitor<'a> {
    pub control: &'a UnixStream,
    pub spawner: &'a Spawner<'a>,
    pub memory: MemoryMeter,
}

/// The state that exists only while the command runs. The host's requests apply only then.
pub(super) struct RunningCommand {
    services: RuntimeServices,
    timer: CommandTimer,
}

enum CommandTimer {
    Unlimited,
    Running { since: Instant, limit: TimeLimit },
    Expired,
}

impl RunningCommand {
    /// The state of a command that has just started.
    pub(super) fn new(time_limit: Option<TimeLimit>) -> Self {
        let mut command = Self {
            services: RuntimeServices::default(),
            timer: CommandTimer::Unlimited,
        };
        if let Some(limit) = time_limit {
            command.set_time_limit(limit);
        }
        command
    }

    /// Restarts the timer, unless it has expired.
    fn set_time_limit(&mut self, limit: TimeLimit) {
        if !self.has_expired() {
            let since = Instant::now();
            self.timer = CommandTimer::Running { since, limit };
        }
    }

    fn has_expired(&self) -> bool {
        matches!(self.timer, CommandTimer::Expired)
    }

    /// Stops the command if its time has just run out, and returns the end of its grace period.
    fn stop_if_out_of_time(&mut self) -> Option<Instant> {
        let CommandTimer::Running { since, limit } = self.timer else {
            return None;
        };
        if since.elapsed() < limit.time {
            return None;
        }
        self.timer = CommandTimer::Expired;
        terminate_all(limit.grace)
    }
}

impl Monitor<'_> {
    /// Waits for the command, and then kills every other process.
    pub(super) fn wait_for_command(
        &self,
        pid: Pid,
        mut command: RunningCommand,
    ) -> Result<CommandExit, InitError> {
        let ending = self.wait(pid, None, Some(&mut command))?;
        if command.has_expired() {
            return Ok(CommandExit::Expired);
        }
        Ok(ending.unwrap_or(CommandExit::Signaled(libc::SIGKILL)))
    }

    /// Waits for a script, and then kills every other process. Returns `None` if the deadline came
    /// first.
    pub(super) fn wait_for_script(
        &self,
        pid: Pid,
        deadline: Option<Instant>,
    ) -> Result<Option<CommandExit>, InitError> {
        self.wait(pid, deadline, None)
    }

    fn wait(
        &self,
        child: Pid,
        mut deadline: Option<Instant>,
        mut command: Option<&mut RunningCommand>,
    ) -> Result<Option<CommandExit>, InitError> {
        let exit = process::pidfd_open(child, PidfdFlags::empty()).context("watching a process")?;
        let tick = Timespec::try_from(TICK).context("setting a timer")?;
        let mut memory_measured_at = Instant::now();
        let ending = loop {
            let mut fds = [
                PollFd::new(self.control, PollFlags::IN),
                PollFd::new(&exit, PollFlags::IN),
            ];
            retry_on_intr(|| poll(&mut fds, Some(&tick))).context("waiting")?;
            let has_request = !fds[0].revents().is_empty();

            if let Some(ending) = reap(child) {
                // A child that has just filled the memory with files may end before it is measured.
                let is_full = self.memory.is_exceeded_by_files();
                if is_full.context("measuring memory")? {
                    break Some(CommandExit::OutOfMemory);
                }
                break Some(ending);
            }
            if let Some(command) = &mut command {
                command.services.clean_up();
                if has_request {
                    let request = self.receive_request()?;
                    deadline = earliest(deadline, self.handle_request(request, command)?);
                }
                deadline = earliest(deadline, command.stop_if_out_of_time());
            } else if has_request {
                // No request applies to a script, but the read shows whether the host has gone.
                self.receive_request()?;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break None;
            }
            if memory_measured_at.elapsed() >= TICK {
                let processes = processes::all();
                let is_exceeded = self.memory.is_exceeded(&processes);
                if is_exceeded.context("measuring memory")? {
                    break Some(CommandExit::OutOfMemory);
                }
                // A container's share of the processors is that of its cgroup.
                if !self.spawner.plan.in_container {
                    priority::lower_sessions(&processes).context("lowering priorities")?;
                }
                memory_measured_at = Instant::now();
            }
        };
        kill_all();
        Ok(ending)
    }

    /// Reads one request. When the host has gone this fails, init exits, and the kernel kills the
    /// rest.
    fn receive_request(&self) -> Result<InitRequest, InitError> {
        let received = wire::receive(self.control).context("listening to the host")?;
        Ok(received.message)
    }

    /// Handles one request, and returns the deadline that it sets, if any.
    fn handle_request(
        &self,
        request: InitRequest,
        running: &mut RunningCommand,
    ) -> Result<Option<Instant>, InitError> {
        let answer = match request {
            InitRequest::Stop { grace } => return Ok(terminate_all(grace)),
            InitRequest::SetTimeLimit(limit) => {
                running.set_time_limit(limit);
                return Ok(None);
            }
            InitRequest::StartService { name, command } => {
                running.services.start(name, &command, self.spawner)
            }
            InitRequest::StopService { name, grace } => running.services.stop(name, grace),
        };
        report(self.control, &InitEvent::Answer(answer), &[])?;
        Ok(None)
    }
}

/// The earlier of two deadlines, of which either may be absent.
fn earliest(first: Option<Instant>, second: Option<Instant>) -> Option<Instant> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.min(second)),
        _ => first.or(second),
    }
}

/// Reaps the processes that have exited, and says how `child` ended if it is one of them.
fn reap(child: Pid) -> Option<CommandExit> {
    for _ in 0..MAX_REAPED {
        let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) else {
            return None;
        };
        if pid == child {
            return match status.exit_status() {
                Some(code) => Some(CommandExit::Exited(code)),
                None => status.terminating_signal().map(CommandExit::Signaled),
            };
        }
    }
    None
}

/// Asks every process to end, and returns the time at which to kill those that have not.
fn terminate_all(grace: Duration) -> Option<Instant> {
    sys::signal_all(Signal::TERM);
    // A stopped process handles no signal until it continues.
    sys::signal_all(Signal::CONT);
    Instant::now().checked_add(grace)
}

/// Kills every other process, and returns when init is the only one left.
fn kill_all() {
    // One signal is enough: a fork either completes before it, or fails because of it.
    sys::signal_all(Signal::KILL);
    // Every process ends as a child of init, including those made to send no SIGCHLD.
    let any_kind = WaitOptions::from_bits_retain(libc::__WALL as u32);
    while matches!(process::wait(any_kind), Ok(_) | Err(Errno::INTR)) {}
}
