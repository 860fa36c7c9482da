//! What the company has now, and which id each name stands for.

use std::collections::BTreeMap;

use paddock_api::{
    Channel, Result, all,
    policy::{self, AgentConfig, Environment, Project, Skill},
    runs,
    secrets::{self, Binding},
};
use paddock_trust::{AnyId, Id};

use crate::{Fault, fault::nearest, file::Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, serde::Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Project,
    Environment,
    Skill,
    Agent,
    Binding,
    Secret,
    Tool,
    Guardrail,
    Price,
    Budget,
}

#[derive(Default)]
pub struct Current {
    pub(crate) company: String,
    ids: BTreeMap<(Kind, String), String>,
    names: BTreeMap<String, String>,
    pub(crate) projects: Vec<Project>,
    pub(crate) environments: Vec<Environment>,
    pub(crate) skills: Vec<Skill>,
    /// Only those that the file declares, since each takes a call.
    pub(crate) agents: Vec<AgentConfig>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) tools: Vec<policy::Tool>,
    pub(crate) guardrails: Vec<policy::Guardrail>,
    pub(crate) prices: Vec<policy::Price>,
    pub(crate) accounts: Vec<runs::Account>,
}

impl Current {
    pub async fn load(api: &Channel) -> Result<Self> {
        let caller = api
            .policy()
            .get_caller(policy::GetCallerRequest {})
            .await?
            .into_inner();
        let mut current = Self {
            company: caller.identity.unwrap_or_default().company_id,
            projects: all!(
                api.config(),
                list_projects,
                policy::ListProjectsRequest::default(),
                projects
            ),
            environments: all!(
                api.config(),
                list_environments,
                policy::ListEnvironmentsRequest::default(),
                environments
            ),
            skills: all!(
                api.config(),
                list_skills,
                policy::ListSkillsRequest::default(),
                skills
            ),
            bindings: all!(
                api.secrets(),
                list_bindings,
                secrets::ListBindingsRequest::default(),
                bindings
            ),
            tools: all!(
                api.config(),
                list_tools,
                policy::ListToolsRequest::default(),
                tools
            ),
            guardrails: all!(
                api.config(),
                list_guardrails,
                policy::ListGuardrailsRequest::default(),
                guardrails
            ),
            prices: all!(
                api.config(),
                list_prices,
                policy::ListPricesRequest::default(),
                prices
            ),
            accounts: all!(
                api.budgets(),
                list_budgets,
                runs::ListBudgetsRequest::default(),
                accounts
            ),
            ..Self::default()
        };
        let agents = all!(
            api.config(),
            list_agents,
            policy::ListAgentsRequest::default(),
            agents
        );
        let secrets = all!(
            api.secrets(),
            list_secrets,
            secrets::ListSecretsRequest::default(),
            secrets
        );
        macro_rules! index {
            ($($kind:ident: $items:expr),*) => {$(
                for item in &$items {
                    current.ids.insert((Kind::$kind, item.name.clone()), item.id.clone());
                    current.names.insert(item.id.clone(), item.name.clone());
                }
            )*};
        }
        index!(Project: current.projects, Environment: current.environments, Skill: current.skills, Agent: agents);
        index!(Binding: current.bindings, Secret: secrets, Tool: current.tools, Guardrail: current.guardrails);
        index!(Price: current.prices);
        // These belong to live runs, and no file has a say in them.
        current.bindings.retain(|binding| binding.run_id.is_empty());
        Ok(current)
    }

    pub(crate) async fn load_agent(&mut self, api: &Channel, name: &str) -> Result<()> {
        if let Some(agent_id) = self.ids.get(&(Kind::Agent, name.to_owned())).cloned() {
            self.agents.extend(
                api.config()
                    .get_agent_config(policy::GetAgentConfigRequest { agent_id })
                    .await?
                    .into_inner()
                    .config,
            );
        }
        Ok(())
    }

    /// Gives a name that the file declares its id. A new one's comes from the name, so that an interrupted
    /// apply and its rerun agree.
    pub(crate) fn declare(
        &mut self,
        kind: Kind,
        name: &Name,
        wanted: Option<&Name>,
    ) -> Result<(), Fault> {
        let read = |id: &Name| {
            id.text()
                .parse::<AnyId>()
                .map(|id| id.to_string())
                .map_err(|error| id.fault(error))
        };
        let wanted = wanted.map(read).transpose()?;
        let derived = paddock_keys::digest(&[
            self.company.as_bytes(),
            kind.to_string().as_bytes(),
            name.text().as_bytes(),
        ]);
        let new = wanted
            .clone()
            .unwrap_or_else(|| AnyId::derived(paddock_keys::array(&derived)).to_string());
        let id = self
            .ids
            .entry((kind, name.text().to_owned()))
            .or_insert(new);
        if wanted.is_some_and(|wanted| wanted != *id) {
            return Err(name.fault(format!(
                "{kind} `{}` has the id {id}, and an id never changes",
                name.text()
            )));
        }
        self.names.insert(id.clone(), name.text().to_owned());
        Ok(())
    }

    /// An id passes as it is.
    pub(crate) fn id(&self, kind: Kind, name: &str) -> Result<String, String> {
        let known = name
            .parse::<AnyId>()
            .ok()
            .map(|id| id.to_string())
            .or_else(|| self.ids.get(&(kind, name.to_owned())).cloned());
        known.ok_or_else(|| {
            let others = self
                .ids
                .keys()
                .filter(|(other, _)| *other == kind)
                .map(|(_, name)| name.as_str());
            let hint = match (kind, nearest(name, others)) {
                (Kind::Secret, _) => {
                    format!("; store it first with `paddock secret create {name}`")
                }
                (_, Some(near)) => format!("; the nearest is `{near}`"),
                (_, None) => String::new(),
            };
            format!("there is no {kind} `{name}`{hint}")
        })
    }

    pub(crate) fn resolve(&self, kind: Kind, name: &Name) -> Result<String, Fault> {
        self.id(kind, name.text())
            .map_err(|problem| name.fault(problem))
    }

    /// An id's name, or the id if it has none.
    pub(crate) fn name<'a>(&'a self, id: &'a str) -> &'a str {
        self.names.get(id).map_or(id, String::as_str)
    }
}
