//! The handlers of `ConfigService`: projects, environments, skills, agents, tools, guardrails,
//! prices and model features.

use paddock_api::{
    bounds::MAX_UNKNOWN_FEATURES,
    field,
    policy::{config_service_server::ConfigService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    AgentId, Id,
    table::{
        ChangeConfig, ListAgents, MatchModelFeatures, ReadAgent, ReadAgentConfig, ReadPolicy,
        ReadSkills,
    },
};
use tonic::{Request, Response};

use super::{PolicyHandlers, page_request};
use crate::{
    rules::{ConfigSpec, config::agent_summary},
    store::resources,
    usecases::config,
};

#[tonic::async_trait]
impl ConfigService for PolicyHandlers {
    async fn apply_config(
        &self,
        request: Request<ApplyConfigRequest>,
    ) -> Reply<ApplyConfigResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeConfig).await?;
        let spec = ConfigSpec::parse(permit.company(), &request)?;
        config::apply(&permit, &spec, &request).await
    }

    async fn list_projects(
        &self,
        request: Request<ListProjectsRequest>,
    ) -> Reply<ListProjectsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = page_request(request.page_size, &request.page_token);
        let page = resources::list(&permit, name, page).await?;
        Ok(Response::new(ListProjectsResponse {
            projects: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_environments(
        &self,
        request: Request<ListEnvironmentsRequest>,
    ) -> Reply<ListEnvironmentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = page_request(request.page_size, &request.page_token);
        let page = resources::list(&permit, name, page).await?;
        Ok(Response::new(ListEnvironmentsResponse {
            environments: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_tools(&self, request: Request<ListToolsRequest>) -> Reply<ListToolsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let page = page_request(request.page_size, &request.page_token);
        let page = resources::list(&permit, None, page).await?;
        Ok(Response::new(ListToolsResponse {
            tools: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_guardrails(
        &self,
        request: Request<ListGuardrailsRequest>,
    ) -> Reply<ListGuardrailsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let page = page_request(request.page_size, &request.page_token);
        let page = resources::list(&permit, None, page).await?;
        Ok(Response::new(ListGuardrailsResponse {
            guardrails: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_prices(&self, request: Request<ListPricesRequest>) -> Reply<ListPricesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let page = page_request(request.page_size, &request.page_token);
        let page = resources::list(&permit, None, page).await?;
        Ok(Response::new(ListPricesResponse {
            prices: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_model_features(
        &self,
        request: Request<ListModelFeaturesRequest>,
    ) -> Reply<ListModelFeaturesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let page = page_request(request.page_size, &request.page_token);
        let page = resources::list(&permit, None, page).await?;
        Ok(Response::new(ListModelFeaturesResponse {
            model_features: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn match_model_features(
        &self,
        request: Request<MatchModelFeaturesRequest>,
    ) -> Reply<MatchModelFeaturesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, MatchModelFeatures).await?;
        field::count("names", request.names.len(), MAX_UNKNOWN_FEATURES)?;
        let names = config::match_model_features(&permit, request.names).await?;
        Ok(Response::new(MatchModelFeaturesResponse { names }))
    }

    async fn list_skills(&self, request: Request<ListSkillsRequest>) -> Reply<ListSkillsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadSkills).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = page_request(request.page_size, &request.page_token);
        let page = config::list_skills(&permit, name, page).await?;
        Ok(Response::new(ListSkillsResponse {
            skills: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_agents(&self, request: Request<ListAgentsRequest>) -> Reply<ListAgentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListAgents).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = page_request(request.page_size, &request.page_token);
        let page = config::list_agents(&permit, name, page).await?;
        Ok(Response::new(ListAgentsResponse {
            agents: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn get_agent(&self, request: Request<GetAgentRequest>) -> Reply<GetAgentResponse> {
        let (call, request) = Call::split(request)?;
        let id = AgentId::target(&request.agent_id);
        let permit = self.guard.check(&call, ReadAgent(id)).await?;
        let config = resources::get(&mut permit.reader(), permit.company(), id.any()).await?;
        let agent = Some(agent_summary(config));
        Ok(Response::new(GetAgentResponse { agent }))
    }

    async fn get_agent_config(
        &self,
        request: Request<GetAgentConfigRequest>,
    ) -> Reply<GetAgentConfigResponse> {
        let (call, request) = Call::split(request)?;
        let id = AgentId::target(&request.agent_id);
        let permit = self.guard.check(&call, ReadAgentConfig(id)).await?;
        let config = resources::get(&mut permit.reader(), permit.company(), id.any()).await?;
        let config = Some(config);
        Ok(Response::new(GetAgentConfigResponse { config }))
    }
}
