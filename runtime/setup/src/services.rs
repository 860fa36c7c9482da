//! The servers that start in a sandbox before its agent does.
//!
//! A service may well run the change's code, as a development server does, and by then the load
//! guard has been applied. So each can write only in a home directory of its own.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use paddock_api::common::BuildService;
use paddock_sandbox::inside;
use serde::{Deserialize, Serialize};

const READY_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const LOG_LINES_SHOWN: usize = 10;

/// The variables of the agent's that a service gets too. The others may hold its token or a secret.
const INHERITED: [&str; 6] = [
    "PATH",
    "USER",
    "LOGNAME",
    "LANG",
    "RUSTUP_HOME",
    "PYENV_VERSION",
];

struct BuiltIn {
    name: &'static str,
    command: &'static str,
    ready: &'static str,
    /// What leads a client to it.
    variables: &'static [(&'static str, &'static str)],
}

const BUILT_IN: [BuiltIn; 2] = [
    BuiltIn {
        name: "postgres",
        command: include_str!("postgres.sh"),
        ready: "[ \"$(sed -n 8p ~/data/postmaster.pid)\" = 'ready   ' ]",
        variables: &[
            ("PGHOST", "127.0.0.1"),
            ("PGUSER", "postgres"),
            (
                "DATABASE_URL",
                "postgres://postgres@127.0.0.1:5432/postgres",
            ),
        ],
    },
    BuiltIn {
        name: "redis",
        command: "exec redis-server --dir ~ --save ''",
        ready: "redis-cli ping",
        variables: &[("REDIS_URL", "redis://127.0.0.1:6379")],
    },
];

fn built_in(service: &BuildService) -> Option<&'static BuiltIn> {
    let mut all = BUILT_IN.iter();
    all.find(|built_in| service.command.is_empty() && built_in.name == service.name)
}

/// The script that starts a service.
pub(crate) fn command_of(service: &BuildService) -> &str {
    built_in(service).map_or(&service.command, |built_in| built_in.command)
}

/// The variables that lead clients to the built-in services among `services`.
pub fn client_variables(services: &[BuildService]) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for built_in in services.iter().filter_map(built_in) {
        for &(name, value) in built_in.variables {
            variables.insert(name.into(), value.into());
        }
    }
    variables
}

/// What a sandbox must know in order to start its services.
#[derive(Serialize, Deserialize)]
pub struct ServicePlan {
    services: Vec<PlannedService>,
    env: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct PlannedService {
    name: String,
    command: String,
    ready: String,
}

impl PlannedService {
    fn home(&self) -> String {
        format!("/var/tmp/services/{}", self.name)
    }
}

impl ServicePlan {
    /// `env` is the repository's variables.
    pub fn new(services: &[BuildService], env: &BTreeMap<String, String>) -> Self {
        let mut plan = Self {
            services: Vec::new(),
            env: env.clone(),
        };
        for service in services {
            let ready = match built_in(service) {
                Some(built_in) if service.ready.is_empty() => built_in.ready,
                _ => &service.ready,
            };
            plan.services.push(PlannedService {
                name: service.name.clone(),
                command: command_of(service).into(),
                ready: ready.into(),
            });
        }
        plan
    }

    /// Starts each service in turn, and waits until it is ready. Returns what to say about those
    /// that failed. This runs inside the sandbox.
    pub(crate) fn start_all(&self) -> Vec<String> {
        let mut failures = Vec::new();
        for service in &self.services {
            let log = format!("/tmp/{}.log", service.name);
            if let Err(error) = self.start(service, &log) {
                let name = &service.name;
                let lines = last_lines(&log);
                failures.push(format!(
                    "the service `{name}` did not start: {error}\n{lines}"
                ));
            }
        }
        failures
    }

    fn start(&self, service: &PlannedService, log: &str) -> Result<()> {
        let log = File::create(log)?;
        fs::create_dir_all(service.home())?;
        let mut command = self.shell(service, &service.command);
        let mut server = command.stdout(log.try_clone()?).stderr(log).spawn()?;
        if service.ready.is_empty() {
            return Ok(());
        }
        let deadline = Instant::now() + READY_TIMEOUT;
        while !self.is_ready(service, deadline)? {
            // A script that puts its server in the background exits with 0.
            if let Some(status) = server.try_wait()?
                && !status.success()
            {
                bail!("it ended with {status}");
            }
            if Instant::now() >= deadline {
                bail!("it was not ready after {} s", READY_TIMEOUT.as_secs());
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn is_ready(&self, service: &PlannedService, deadline: Instant) -> Result<bool> {
        let mut command = self.shell(service, &service.ready);
        let probe = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        succeeds_before(probe, deadline)
    }

    fn shell(&self, service: &PlannedService, script: &str) -> Command {
        let inherited =
            std::env::vars_os().filter(|(name, _)| INHERITED.iter().any(|it| name == it));
        let home = service.home();
        let mut command = Command::new(inside::PADDOCK);
        command.args(["inside", "confined", &home, "--", "sh", "-ec", script]);
        command.env_clear().envs(inherited).envs(&self.env);
        command.env("HOME", &home).env("TMPDIR", &home);
        command.stdin(Stdio::null());
        command.process_group(0);
        command
    }
}

fn succeeds_before(mut probe: Child, deadline: Instant) -> Result<bool> {
    while Instant::now() < deadline {
        if let Some(status) = probe.try_wait()? {
            return Ok(status.success());
        }
        thread::sleep(POLL_INTERVAL / 5);
    }
    probe.kill()?;
    Ok(false)
}

fn last_lines(log: &str) -> String {
    let content = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&content);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
}

#[cfg(test)]
mod tests {
    use paddock_api::build_config::BUILT_IN_SERVICES;

    use super::*;

    #[test]
    fn every_service_that_needs_no_command_has_one_here() {
        assert_eq!(BUILT_IN.map(|service| service.name), BUILT_IN_SERVICES);
    }
}
