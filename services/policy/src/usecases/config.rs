//! Applies a company's configuration, and reads the parts of it that depend on who is asking.

use paddock_api::{
    Result, field,
    policy::{
        Agent, AgentConfig, ApplyConfigRequest, ApplyConfigResponse, Environment, Guardrail,
        ModelFeature, Skill, apply_config_response::Applied,
    },
};
use paddock_guard::{Permit, Reply, Write, begin};
use paddock_store::{Conn, Page, PageRequest};
use paddock_trust::{
    AgentId, AnyId, CompanyId, Id,
    table::{ChangeConfig, ListAgents, MatchModelFeatures, ReadAgent, ReadSkills},
};
use tonic::Response;

use super::issues::check_promotion_target;
use crate::{
    rules::{ConfigSpec, Resource, ResourceSpec, config::agent_summary},
    store::{changes, companies, people, resources},
};

/// Stores all of `config` or none of it.
pub async fn apply(
    permit: &Permit<ChangeConfig>,
    config: &ConfigSpec,
    request: &ApplyConfigRequest,
) -> Reply<ApplyConfigResponse> {
    let company = permit.company();
    let mut tx = begin!(permit, *request);
    companies::lock(&mut tx, company).await?;
    for id in &config.removals {
        resources::remove(&mut tx, *id).await?;
    }

    let mut applied = AppliedSoFar::default();
    applied.put_all(&mut tx, &config.projects).await?;
    applied.put_all(&mut tx, &config.environments).await?;
    applied.put_all(&mut tx, &config.skills).await?;
    applied.put_all(&mut tx, &config.agents).await?;
    applied.put_all(&mut tx, &config.tools).await?;
    applied.put_all(&mut tx, &config.guardrails).await?;
    applied.put_all(&mut tx, &config.prices).await?;
    applied.put_all(&mut tx, &config.model_features).await?;
    for agent in &config.agents {
        check_references(&mut tx, company, &agent.body)
            .await
            .map_err(|error| error.about(agent.label()))?;
    }

    let mut changed = applied.changed_ids;
    if config.touches_catalog() {
        // In the change log, the company's id stands for its tools, skills and guardrails.
        changed.push(company.any());
    }
    changes::record(&mut tx, changed).await?;

    let response = ApplyConfigResponse {
        applied: applied.results,
    };
    if request.validate_only {
        // The transaction is dropped, which rolls it back.
        return Ok(Response::new(response));
    }
    tx.reply(response).await
}

/// Returns those of `names` that the run's company has declared as model features.
pub async fn match_model_features(
    permit: &Permit<MatchModelFeatures>,
    mut names: Vec<String>,
) -> Result<Vec<String>> {
    let declared: Vec<ModelFeature> =
        resources::all(&mut permit.reader(), permit.company()).await?;
    names.retain(|name| declared.iter().any(|feature| feature.name == *name));
    Ok(names)
}

#[derive(Default)]
struct AppliedSoFar {
    results: Vec<Applied>,
    changed_ids: Vec<AnyId>,
}

impl AppliedSoFar {
    async fn put_all<R: Resource>(
        &mut self,
        tx: &mut Write<'_, ChangeConfig>,
        specs: &[ResourceSpec<R>],
    ) -> Result<()> {
        for spec in specs {
            let put = put(tx, spec).await;
            let put = put.map_err(|error| error.about(spec.label()))?;
            if put.changed {
                self.changed_ids.push(put.id);
            }
            self.results.push(Applied {
                id: put.id.to_string(),
                name: spec.name.clone(),
                etag: put.version.to_string(),
                changed: put.changed,
            });
        }
        Ok(())
    }
}

/// A resource after [`put`].
struct PutResult {
    id: AnyId,
    version: i64,
    changed: bool,
}

/// Adds the resource, or replaces the one with its kind and name if that differs.
async fn put<R: Resource>(
    tx: &mut Write<'_, ChangeConfig>,
    spec: &ResourceSpec<R>,
) -> Result<PutResult> {
    let company = tx.permit().company();
    check_promotion_target(tx, company, &spec.policy).await?;
    let Some(stored) = resources::find_by_name(tx, company, &spec.name).await? else {
        field::etag(&spec.etag, 0)?;
        let id = spec.id.unwrap_or_else(AnyId::generate);
        resources::insert(tx, id, spec).await?;
        return Ok(PutResult {
            id,
            version: 1,
            changed: true,
        });
    };

    spec.check_replaces(&stored)?;
    let changed = spec.differs_from(&stored);
    let mut version = stored.version;
    if changed {
        resources::update(tx, &stored, spec).await?;
        version += 1;
    }
    Ok(PutResult {
        id: stored.id,
        version,
        changed,
    })
}

/// Checks that the agent's environment and skills exist.
async fn check_references(conn: &mut Conn, company: CompanyId, agent: &AgentConfig) -> Result<()> {
    environment_of(conn, company, agent).await?;
    skills_of(conn, company, agent).await?;
    Ok(())
}

pub(super) async fn environment_of(
    conn: &mut Conn,
    company: CompanyId,
    agent: &AgentConfig,
) -> Result<Option<Environment>> {
    match field::optional_id("environment_id", &agent.environment_id)? {
        Some(id) => Ok(Some(resources::get(conn, company, id).await?)),
        None => Ok(None),
    }
}

pub(super) async fn skills_of(
    conn: &mut Conn,
    company: CompanyId,
    agent: &AgentConfig,
) -> Result<Vec<Skill>> {
    let mut skills = Vec::new();
    for id in field::ids("skill_ids", &agent.skill_ids)? {
        skills.push(resources::get(conn, company, id).await?);
    }
    Ok(skills)
}

/// Lists all of the company's skills or, for an agent, its own.
pub async fn list_skills(
    permit: &Permit<ReadSkills>,
    name: Option<&str>,
    page: PageRequest<'_>,
) -> Result<Page<Skill>> {
    let Some(agent) = permit.standing().agent() else {
        return resources::list(permit, name, page).await;
    };
    let conn = &mut permit.reader();
    let agent: AgentConfig = resources::get(conn, permit.company(), agent.any()).await?;
    resources::list_as(permit, name, page, |skill: Skill| {
        let mut own_ids = agent.skill_ids.iter();
        let is_own = own_ids.any(|id| id.eq_ignore_ascii_case(&skill.id));
        is_own.then_some(skill)
    })
    .await
}

/// Lists the agents that the caller could get one by one.
pub async fn list_agents(
    permit: &Permit<ListAgents>,
    name: Option<&str>,
    page: PageRequest<'_>,
) -> Result<Page<Agent>> {
    resources::list_as(permit, name, page, |agent: AgentConfig| {
        let may_read = permit.also_allows(&ReadAgent(AgentId::target(&agent.id)), None);
        may_read.then(|| agent_summary(agent))
    })
    .await
}

/// The guardrails of the operator's company. There are none before the first start.
pub async fn operators_guardrails(conn: &mut Conn) -> Result<Vec<Guardrail>> {
    match people::find_operator(conn).await? {
        Some(operator) => resources::all(conn, operator.company).await,
        None => Ok(Vec::new()),
    }
}
