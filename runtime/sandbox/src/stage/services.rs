//! The runtime services that are alive. Each is a process group, led by the process that init started.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::wire::Failure;

#[derive(Default)]
pub(super) struct Services {
    running: HashMap<String, Pid>,
    /// Asked to stop, and when to kill them.
    stopping: Vec<(Pid, Instant)>,
}

impl Services {
    pub(super) fn start(
        &mut self,
        name: String,
        spawn: impl FnOnce() -> Result<Pid, Failure>,
    ) -> Result<(), Failure> {
        if self.running.contains_key(&name) {
            return Err(Failure::Service {
                name,
                reason: "is running already; stop it first".into(),
            });
        }
        self.running.insert(name, spawn()?);
        Ok(())
    }

    pub(super) fn stop(&mut self, name: String, grace: Duration) -> Result<(), Failure> {
        let Some(group) = self.running.remove(&name) else {
            return Err(Failure::Service {
                name,
                reason: "is not running".into(),
            });
        };
        let _ = kill_process_group(group, Signal::TERM);
        self.stopping.extend(
            Instant::now()
                .checked_add(grace)
                .map(|deadline| (group, deadline)),
        );
        Ok(())
    }

    /// Kills the groups whose grace is over, and forgets those that are empty.
    pub(super) fn tend(&mut self) {
        let is_alive = |group: Pid| rustix::process::test_kill_process_group(group).is_ok();
        self.running.retain(|_, group| is_alive(*group));
        self.stopping.retain(|&(group, deadline)| {
            if Instant::now() >= deadline {
                let _ = kill_process_group(group, Signal::KILL);
            }
            is_alive(group)
        });
    }
}
