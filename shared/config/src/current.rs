//! Loads the configuration that a company has now.

use paddock_api::{
    Channel, Result, all,
    policy::{
        AgentConfig, Environment, GetAgentConfigRequest, GetCallerRequest, Guardrail,
        ListAgentsRequest, ListEnvironmentsRequest, ListGuardrailsRequest,
        ListModelFeaturesRequest, ListPricesRequest, ListProjectsRequest, ListSkillsRequest,
        ListToolsRequest, ModelFeature, Price, Project, Skill, Tool,
    },
    runs::{Budget, ListBudgetsRequest},
    secrets::{Binding, ListBindingsRequest, ListSecretsRequest},
};

use crate::{File, Kind, Names};

/// A company's configuration before a file is applied.
#[derive(Default)]
pub struct CurrentState {
    pub names: Names,
    pub(crate) projects: Vec<Project>,
    pub(crate) environments: Vec<Environment>,
    pub(crate) skills: Vec<Skill>,
    /// Only the agents that the file declares, because each one takes a call to load.
    pub(crate) agents: Vec<AgentConfig>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) guardrails: Vec<Guardrail>,
    pub(crate) prices: Vec<Price>,
    pub(crate) model_features: Vec<ModelFeature>,
    pub(crate) budgets: Vec<Budget>,
}

impl CurrentState {
    /// Loads the caller's company, except for the agents' configurations.
    pub async fn load(api: &Channel) -> Result<Self> {
        let caller = api.policy().get_caller(GetCallerRequest {}).await?;
        let mut state = Self::default();
        state.names.company_id = caller.into_inner().identity.unwrap_or_default().company_id;

        /// Reads every page of a list.
        macro_rules! list {
            ($client:ident.$method:ident($request:ident).$items:ident) => {
                all!(api.$client(), $method, $request::default(), $items)
            };
        }
        state.projects = list!(config.list_projects(ListProjectsRequest).projects);
        state.environments = list!(
            config
                .list_environments(ListEnvironmentsRequest)
                .environments
        );
        state.skills = list!(config.list_skills(ListSkillsRequest).skills);
        state.bindings = list!(secrets.list_bindings(ListBindingsRequest).bindings);
        state.tools = list!(config.list_tools(ListToolsRequest).tools);
        state.guardrails = list!(config.list_guardrails(ListGuardrailsRequest).guardrails);
        state.prices = list!(config.list_prices(ListPricesRequest).prices);
        state.model_features = list!(
            config
                .list_model_features(ListModelFeaturesRequest)
                .model_features
        );
        let accounts = list!(budgets.list_budgets(ListBudgetsRequest).accounts);
        let agents = list!(config.list_agents(ListAgentsRequest).agents);
        let secrets = list!(secrets.list_secrets(ListSecretsRequest).secrets);

        for account in accounts {
            state.budgets.extend(account.budget);
        }
        for agent in &agents {
            state.names.insert(Kind::Agent, &agent.name, &agent.id);
        }
        for secret in &secrets {
            state.names.insert(Kind::Secret, &secret.name, &secret.id);
        }
        state.index_names();
        // A binding that belongs to a live run is not configuration, so no file may change it.
        state.bindings.retain(|binding| binding.run_id.is_empty());
        Ok(state)
    }

    /// Loads the configuration of each existing agent that `file` declares.
    pub(crate) async fn load_agents(&mut self, api: &Channel, file: &File) -> Result<()> {
        for agent in &file.agents {
            let Some(id) = self.names.find(Kind::Agent, agent.name.text()) else {
                continue;
            };
            let request = GetAgentConfigRequest {
                agent_id: id.to_owned(),
            };
            let response = api.config().get_agent_config(request).await?;
            self.agents.extend(response.into_inner().config);
        }
        Ok(())
    }

    /// Adds the name of everything in this state to [`Self::names`].
    pub(crate) fn index_names(&mut self) {
        macro_rules! index {
            ($kind:expr, $items:expr) => {
                for item in &$items {
                    self.names.insert($kind, &item.name, &item.id);
                }
            };
        }
        index!(Kind::Project, self.projects);
        index!(Kind::Environment, self.environments);
        index!(Kind::Skill, self.skills);
        index!(Kind::Agent, self.agents);
        index!(Kind::Binding, self.bindings);
        index!(Kind::Tool, self.tools);
        index!(Kind::Guardrail, self.guardrails);
        index!(Kind::Price, self.prices);
        index!(Kind::ModelFeature, self.model_features);
    }
}
