//! Projects, environments, skills, agents, tools, guardrails and prices.

use paddock_api::{
    Result, field,
    policy::{apply_config_response::Applied, config_service_server::ConfigService, *},
};
use paddock_guard::{Call, Reply, Write, begin};
use paddock_trust::{
    Id,
    table::{ChangeConfig, ListAgents, ReadAgent, ReadAgentConfig, ReadPolicy, ReadSkills},
};
use tonic::{Request, Response};

use crate::{
    PolicyServer,
    rules::config::{Checked, Resource, check_all},
    store::{changes, issues, lock_company, resources},
};

const MAX_APPLIED: usize = 2_000;

async fn put_all<R: Resource>(
    tx: &mut Write<'_, ChangeConfig>,
    all: &[Checked<R>],
    applied: &mut Vec<Applied>,
) -> Result<()> {
    let company = tx.permit().company();
    for resource in all {
        issues::check_promotion_target(tx, company, &resource.policy)
            .await
            .map_err(|error| error.about(resource.label()))?;
        applied.push(
            resources::put(tx, resource)
                .await
                .map_err(|error| error.about(resource.label()))?,
        );
    }
    Ok(())
}

async fn check_references(tx: &mut Write<'_, ChangeConfig>, agent: &AgentConfig) -> Result<()> {
    let company = tx.permit().company();
    if let Some(id) = field::optional_id("environment_id", &agent.environment_id)? {
        resources::get::<Environment>(tx, company, id).await?;
    }
    for id in field::ids("skill_ids", &agent.skill_ids)? {
        resources::get::<Skill>(tx, company, id).await?;
    }
    Ok(())
}

fn summary(agent: AgentConfig) -> Agent {
    Agent {
        id: agent.id,
        name: agent.name,
        disabled: agent.disabled,
    }
}

#[tonic::async_trait]
impl ConfigService for PolicyServer {
    async fn apply_config(
        &self,
        request: Request<ApplyConfigRequest>,
    ) -> Reply<ApplyConfigResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeConfig).await?;
        let company = permit.company();
        let count = request.projects.len()
            + request.environments.len()
            + request.skills.len()
            + request.agents.len()
            + request.tools.len()
            + request.guardrails.len()
            + request.prices.len();
        field::count("request", count, MAX_APPLIED)?;
        let projects = check_all(company, &request.projects)?;
        let environments = check_all(company, &request.environments)?;
        let skills = check_all(company, &request.skills)?;
        let agents = check_all(company, &request.agents)?;

        let tools = check_all(company, &request.tools)?;
        let guardrails = check_all(company, &request.guardrails)?;
        let prices = check_all(company, &request.prices)?;

        let mut tx = begin!(permit, request);
        lock_company(&mut tx, company).await?;
        for id in field::ids("remove_ids", &request.remove_ids)? {
            resources::remove(&mut tx, id).await?;
        }
        let mut applied = Vec::new();
        put_all(&mut tx, &projects, &mut applied).await?;
        put_all(&mut tx, &environments, &mut applied).await?;
        put_all(&mut tx, &skills, &mut applied).await?;
        put_all(&mut tx, &agents, &mut applied).await?;
        put_all(&mut tx, &tools, &mut applied).await?;
        put_all(&mut tx, &guardrails, &mut applied).await?;
        put_all(&mut tx, &prices, &mut applied).await?;
        for agent in &agents {
            check_references(&mut tx, &agent.rest)
                .await
                .map_err(|error| error.about(agent.label()))?;
        }
        let changes_catalog =
            tools.len() + skills.len() + guardrails.len() + request.remove_ids.len() > 0;
        // The company's id stands for its tools, skills and guardrails.
        let changed = applied
            .iter()
            .filter(|one| one.changed)
            .map(|one| Id::target(&one.id));
        changes::note(
            &mut tx,
            changed
                .chain(changes_catalog.then_some(company.any()))
                .collect(),
        )
        .await?;
        let response = ApplyConfigResponse { applied };
        if request.validate_only {
            Ok(Response::new(response))
        } else {
            tx.reply(response).await
        }
    }

    async fn list_projects(
        &self,
        request: Request<ListProjectsRequest>,
    ) -> Reply<ListProjectsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let page = resources::list(
            &permit,
            (&request.name, request.page_size, &request.page_token),
            Some,
        )
        .await?;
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
        let page = resources::list(
            &permit,
            (&request.name, request.page_size, &request.page_token),
            Some,
        )
        .await?;
        Ok(Response::new(ListEnvironmentsResponse {
            environments: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_tools(&self, request: Request<ListToolsRequest>) -> Reply<ListToolsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let page =
            resources::list(&permit, ("", request.page_size, &request.page_token), Some).await?;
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
        let page =
            resources::list(&permit, ("", request.page_size, &request.page_token), Some).await?;
        Ok(Response::new(ListGuardrailsResponse {
            guardrails: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_prices(&self, request: Request<ListPricesRequest>) -> Reply<ListPricesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let page =
            resources::list(&permit, ("", request.page_size, &request.page_token), Some).await?;
        Ok(Response::new(ListPricesResponse {
            prices: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_skills(&self, request: Request<ListSkillsRequest>) -> Reply<ListSkillsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadSkills).await?;
        let own = match permit.standing().agent() {
            Some(agent) => Some(
                resources::get::<AgentConfig>(&mut permit.reader(), permit.company(), agent.any())
                    .await?,
            ),
            None => None,
        };
        let is_named = |skill: &Skill| {
            own.as_ref().is_none_or(|own| {
                own.skill_ids
                    .iter()
                    .any(|id| id.eq_ignore_ascii_case(&skill.id))
            })
        };
        let listed = (
            request.name.as_str(),
            request.page_size,
            request.page_token.as_str(),
        );
        let page = resources::list(&permit, listed, |skill| Some(skill).filter(is_named)).await?;
        Ok(Response::new(ListSkillsResponse {
            skills: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_agents(&self, request: Request<ListAgentsRequest>) -> Reply<ListAgentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListAgents).await?;
        let readable = |agent: AgentConfig| {
            permit
                .also_allows(&ReadAgent(Id::target(&agent.id)), None)
                .then(|| summary(agent))
        };
        let page = resources::list(
            &permit,
            (&request.name, request.page_size, &request.page_token),
            readable,
        )
        .await?;
        Ok(Response::new(ListAgentsResponse {
            agents: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn get_agent(&self, request: Request<GetAgentRequest>) -> Reply<GetAgentResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadAgent(Id::target(&request.agent_id)))
            .await?;
        let agent = resources::get(
            &mut permit.reader(),
            permit.company(),
            permit.action().0.any(),
        )
        .await?;
        Ok(Response::new(GetAgentResponse {
            agent: Some(summary(agent)),
        }))
    }

    async fn get_agent_config(
        &self,
        request: Request<GetAgentConfigRequest>,
    ) -> Reply<GetAgentConfigResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadAgentConfig(Id::target(&request.agent_id)))
            .await?;
        let config = resources::get(
            &mut permit.reader(),
            permit.company(),
            permit.action().0.any(),
        )
        .await?;
        Ok(Response::new(GetAgentConfigResponse {
            config: Some(config),
        }))
    }
}
