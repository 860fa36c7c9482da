//! Decides which program a claimed run starts.

use std::path::Path;

use anyhow::{Context, Result, bail};
use paddock_agents::{CodingAgent, CodingAgentSetup, hook::HookMode};
use paddock_api::{field, runs::Submission};
use paddock_launch::{ClaimedRun, coding_agent_spec, driver::ProgramSource};
use paddock_sandbox::{SandboxSpec, inside};

use crate::RunnerSettings;

pub struct ChosenProgram {
    /// A sandbox with the command, and with no mounts or limits yet.
    pub spec: SandboxSpec,
    pub coding_agent: Option<CodingAgentSetup>,
}

/// `checkout` is the run's repository on this host, in which no coding agent is looked for.
pub fn choose(
    settings: &RunnerSettings,
    claimed: &ClaimedRun,
    asked: &Submission,
    checkout: Option<&Path>,
) -> Result<ChosenProgram> {
    let programs = settings.driver.programs();
    let Ok(agent) = asked.client.parse::<CodingAgent>() else {
        return Ok(ChosenProgram {
            spec: command_spec(&asked.command, programs, claimed)?,
            coding_agent: None,
        });
    };

    let hook = if asked.no_hooks {
        None
    } else if claimed.is_trusted() {
        Some(HookMode::Attended)
    } else {
        Some(HookMode::Unattended)
    };
    let setup = CodingAgentSetup {
        client: agent,
        model: field::given(&asked.model).map(str::to_owned),
        hook,
        mcp: settings.sandbox.mcp.is_some(),
    };
    let spec = match programs {
        ProgramSource::Host => coding_agent_spec(agent, checkout)?,
        ProgramSource::Image => SandboxSpec::new([agent.name()]),
    };
    Ok(ChosenProgram {
        spec,
        coding_agent: Some(setup),
    })
}

fn command_spec(
    command: &[String],
    programs: ProgramSource,
    claimed: &ClaimedRun,
) -> Result<SandboxSpec> {
    let program = Path::new(command.first().context("the agent has no command")?);
    if programs == ProgramSource::Host && program.starts_with(inside::INPUT_DIR) {
        // It came with the workspace. The shell keeps it from being looked for on this host.
        let mut words = vec!["/bin/sh", "-c", r#"exec "$0" "$@""#];
        words.extend(command.iter().map(String::as_str));
        return Ok(SandboxSpec::new(words));
    }
    if !claimed.is_trusted() {
        check_not_from_workspace(program, programs)?;
    }
    Ok(SandboxSpec::new(command))
}

/// Fails for a relative path that would be looked for in the workspace, where a change could supply
/// its own reviewer.
fn check_not_from_workspace(program: &Path, programs: ProgramSource) -> Result<()> {
    let is_relative_path = program.is_relative() && program.components().count() > 1;
    if !is_relative_path {
        return Ok(());
    }
    let path = program.display();
    match programs {
        ProgramSource::Host if program.is_file() => Ok(()),
        ProgramSource::Host => bail!("there is no `{path}` where the runner was started"),
        ProgramSource::Image => bail!("there is no `{path}` in an image; give an absolute path"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_program_must_be_the_hosts_own() {
        let passes = |path, programs| check_not_from_workspace(Path::new(path), programs).is_ok();
        assert!(passes("./Cargo.toml", ProgramSource::Host));
        assert!(!passes("./missing.sh", ProgramSource::Host));
        assert!(!passes("./Cargo.toml", ProgramSource::Image));
        assert!(passes("review", ProgramSource::Image));
        assert!(passes("/bin/review", ProgramSource::Image));
    }
}
