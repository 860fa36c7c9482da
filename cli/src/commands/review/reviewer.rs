//! Chooses the coding agent that reviews, and its model.

use anyhow::{Context, Result};
use paddock_agents::CodingAgent;
use paddock_config::{ReviewDefaults, RunDefaults};

pub struct Reviewer {
    pub agent: CodingAgent,
    /// With `None`, the agent chooses.
    pub model: Option<String>,
}

impl Reviewer {
    /// The options win over the user's file, and that wins over the repository's. A file's model
    /// counts only for that file's agent.
    pub fn choose(
        agent: Option<CodingAgent>,
        model: &Option<String>,
        users: &RunDefaults,
        repositorys: &ReviewDefaults,
    ) -> Result<Self> {
        let defaults = [
            Self::named(&users.agent, &users.model),
            Self::named(&repositorys.agent, &repositorys.model),
        ];
        let mut defaults = defaults.into_iter().flatten().peekable();
        let agent = agent.or(defaults.peek().map(|default| default.agent));
        let agent = agent.context(
            "say which coding agent reviews, with --agent or with `paddock init --agent`",
        )?;
        let default_model = defaults
            .filter(|default| default.agent == agent)
            .find_map(|default| default.model);
        let model = model.clone().or(default_model);
        Ok(Self { agent, model })
    }

    fn named(agent: &Option<String>, model: &Option<String>) -> Option<Self> {
        Some(Self {
            agent: agent.as_ref()?.parse().ok()?,
            model: model.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_model_is_only_for_its_own_agent() {
        let repositorys = ReviewDefaults {
            agent: Some("claude".into()),
            model: Some("large".into()),
            ..ReviewDefaults::default()
        };
        let choose = |agent| Reviewer::choose(agent, &None, &RunDefaults::default(), &repositorys);
        let by_default = choose(None).unwrap();
        assert_eq!(by_default.agent.name(), "claude");
        assert_eq!(by_default.model.as_deref(), Some("large"));
        assert_eq!(choose("codex".parse().ok()).unwrap().model, None);
    }
}
