//! What makes a project, an environment, a skill or an agent valid.

use std::{collections::BTreeSet, path::Path, time::Duration};

use paddock_api::{
    Error, Result,
    bounds::LONGEST_RUN,
    common::BuildConfig,
    field,
    policy::{Agent, AgentConfig, Effect, Environment, Project, Risk, Skill, ToolAction},
    secrets::Route,
};

use super::{
    catalog::MAX_PATTERN,
    resource::{MAX_SIZE, Resource, header},
};

const MAX_DESCRIPTION: usize = 4 << 10;
const MAX_ARGUMENT: usize = 64 << 10;
const MAX_ARGUMENTS: usize = 256;
const MAX_FILES: usize = 256;
const MAX_PATH: usize = 255;
const MAX_SERVICES: usize = 16;
const MAX_SKILLS: usize = 64;

impl Resource for Project {
    const KIND: &'static str = "project";
    header!(with_policy);

    fn check(&self) -> Result<()> {
        check_egress(&self.egress)?;
        check_build(&self.build)?;
        field::variables("env", &self.env)
    }
}

impl Resource for Environment {
    const KIND: &'static str = "environment";
    header!();

    fn check(&self) -> Result<()> {
        field::count("services", self.services.len(), MAX_SERVICES)?;
        let mut names = BTreeSet::new();
        for service in &self.services {
            let name = field::name("services.name", &service.name)?;
            if !names.insert(name) {
                return Err(Error::invalid("services.name", "is given twice"));
            }
            field::required("services.command", service.command.first())?;
            check_command("services.command", &service.command)?;
        }
        field::variables("env", &self.env)
    }
}

impl Resource for Skill {
    const KIND: &'static str = "skill";
    header!();

    fn check(&self) -> Result<()> {
        field::choice::<Risk>("risk", self.risk)?;
        field::count("manifest", self.manifest.len(), field::MAX_LIST)?;
        for rule in &self.manifest {
            let action = field::choice::<ToolAction>("manifest.action", rule.action)?;
            field::required("manifest.action", action)?;
            field::choice::<Effect>("manifest.effect", rule.effect)?;
            field::line("manifest.entity", &rule.entity, MAX_PATTERN)?;
        }
        field::text("description", &self.description, MAX_DESCRIPTION)?;
        field::text("instructions", &self.instructions, MAX_SIZE)?;
        Ok(())
    }
}

impl Resource for AgentConfig {
    const KIND: &'static str = "agent";
    header!(with_policy);

    fn check(&self) -> Result<()> {
        check_command("command", &self.command)?;
        check_coding_agent(self)?;
        if Duration::from_secs(self.timeout_seconds.into()) > LONGEST_RUN {
            return Err(Error::invalid("timeout", "must be at most 7 days"));
        }
        field::text("image", &self.image, MAX_PATH)?;
        check_egress(&self.egress)?;
        check_build(&self.build)?;
        field::count("skill_ids", self.skill_ids.len(), MAX_SKILLS)?;
        check_instruction_files(self)?;
        field::variables("env", &self.env)
    }

    fn disabled(&self) -> bool {
        self.disabled
    }
}

/// Whether a runner can start the agent, which takes a command or a coding agent.
pub fn is_startable(agent: &AgentConfig) -> bool {
    !agent.command.is_empty() || !agent.client.is_empty()
}

/// The part of an agent's configuration that other agents may see.
pub fn agent_summary(agent: AgentConfig) -> Agent {
    Agent {
        id: agent.id,
        name: agent.name,
        disabled: agent.disabled,
    }
}

fn check_egress(entries: &[String]) -> Result<()> {
    field::count("egress", entries.len(), field::MAX_LIST)?;
    for entry in entries {
        Route::for_egress(entry)?;
    }
    Ok(())
}

fn check_build(build: &Option<BuildConfig>) -> Result<()> {
    build.as_ref().map_or(Ok(()), BuildConfig::check)
}

fn check_command(name: &str, words: &[String]) -> Result<()> {
    field::count(name, words.len(), MAX_ARGUMENTS)?;
    for word in words {
        field::text(name, word, MAX_ARGUMENT)?;
    }
    Ok(())
}

/// Checks `client`, which names a coding agent, and the `model` that goes with it.
fn check_coding_agent(agent: &AgentConfig) -> Result<()> {
    let has_client = !agent.client.is_empty();
    let is_known = field::CODING_AGENTS.contains(&agent.client.as_str());
    if has_client && (!is_known || !agent.command.is_empty()) {
        let known = field::CODING_AGENTS.join(", ");
        let problem = format!("must be one of {known}, and stands in for a `command`");
        return Err(Error::invalid("client", problem));
    }
    let model = field::text("model", &agent.model, MAX_PATH)?;
    if !model.is_empty() && !has_client {
        return Err(Error::invalid("model", "is for an agent with a `client`"));
    }
    Ok(())
}

fn check_instruction_files(agent: &AgentConfig) -> Result<()> {
    field::count("instructions", agent.instructions.len(), MAX_FILES)?;
    let mut earlier_paths: Vec<&Path> = Vec::new();
    for file in &agent.instructions {
        let path = field::relative_path("instructions.path", &file.path, MAX_PATH)?;
        let path = Path::new(path);
        let clashes = earlier_paths
            .iter()
            .any(|earlier| path.starts_with(earlier) || earlier.starts_with(path));
        if clashes {
            return Err(Error::invalid(
                "instructions.path",
                "clashes with another file's",
            ));
        }
        earlier_paths.push(path);
        field::text("instructions.content", &file.content, MAX_SIZE)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_has_a_command_or_a_known_client() {
        let is_valid = |command: &[&str], client: &str, model: &str| {
            let agent = AgentConfig {
                command: field::strings(command),
                client: client.into(),
                model: model.into(),
                ..AgentConfig::default()
            };
            agent.check().is_ok()
        };
        assert!(is_valid(&["make"], "", ""));
        assert!(is_valid(&[], "codex", "small"));
        assert!(!is_valid(&["make"], "codex", ""));
        assert!(!is_valid(&[], "unheard-of", ""));
        assert!(!is_valid(&["make"], "", "small"));
    }

    #[test]
    fn no_instruction_file_is_inside_another() {
        let is_valid = |paths: [&str; 2]| {
            let mut agent = AgentConfig::default();
            agent.instructions.resize_with(2, Default::default);
            for (file, path) in agent.instructions.iter_mut().zip(paths) {
                file.path = path.into();
            }
            agent.check().is_ok()
        };
        assert!(is_valid(["a", "ab/c"]));
        assert!(!is_valid(["a", "a"]));
        assert!(!is_valid(["a", "a/b"]));
        assert!(!is_valid(["a/b", "a"]));
    }
}
