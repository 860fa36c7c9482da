//! The runtime services that are alive. Each is a process group, led by the process that init
//! started.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::spawn::Spawner;
use crate::wire::InitError;

#[derive(Default)]
pub(super) struct RuntimeServices {
    /// The process group of each service, by the service's name.
    running: HashMap<String, Pid>,
    stopping: Vec<StoppingService>,
}

/// A service that has been sent SIGTERM.
struct StoppingService {
    group: Pid,
    kill_at: Instant,
}

impl RuntimeServices {
    pub(super) fn start(
        &mut self,
        name: String,
        command: &[OsString],
        spawner: &Spawner,
    ) -> Result<(), InitError> {
        if self.running.contains_key(&name) {
            return Err(InitError::Service {
                name,
                reason: "is running already; stop it first".into(),
            });
        }
        let group = spawner.spawn_service(command)?;
        self.running.insert(name, group);
        Ok(())
    }

    /// Sends SIGTERM to a service. [`Self::clean_up`] kills it once `grace` has passed.
    pub(super) fn stop(&mut self, name: String, grace: Duration) -> Result<(), InitError> {
        let Some(group) = self.running.remove(&name) else {
            return Err(InitError::Service {
                name,
                reason: "is not running".into(),
            });
        };
        let _ = kill_process_group(group, Signal::TERM);
        if let Some(kill_at) = Instant::now().checked_add(grace) {
            self.stopping.push(StoppingService { group, kill_at });
        }
        Ok(())
    }

    /// Kills the groups whose grace period is over, and forgets those that are empty.
    pub(super) fn clean_up(&mut self) {
        self.running.retain(|_, group| is_alive(*group));
        self.stopping.retain(|service| {
            if Instant::now() >= service.kill_at {
                let _ = kill_process_group(service.group, Signal::KILL);
            }
            is_alive(service.group)
        });
    }
}

fn is_alive(group: Pid) -> bool {
    test_kill_process_group(group).is_ok()
}
