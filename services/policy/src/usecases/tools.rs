//! Gives the runs service what it needs in order to judge a run's steps.

use paddock_api::{
    Error, Result,
    policy::{AgentConfig, DescribeToolsResponse, Tool},
};
use paddock_guard::Permit;
use paddock_store::Conn;
use paddock_trust::{CompanyId, table::TakeStep};

use super::config;
use crate::{
    rules::{Resource, catalog},
    store::{grants, resources},
};

/// Describes the tools with `names`, the manifests of the calling run's skills and, if they apply
/// to any of those tools, the guardrails. A name that no tool has is left out.
pub async fn describe(
    permit: &Permit<TakeStep>,
    names: &[String],
) -> Result<DescribeToolsResponse> {
    let conn = &mut permit.reader();
    let company = permit.company();
    let tools = find_tools(conn, company, names).await?;

    let Some(agent) = permit.standing().agent() else {
        return Err(Error::not_found(AgentConfig::KIND));
    };
    let agent = resources::get(conn, company, agent.any()).await?;
    let mut skills = config::skills_of(conn, company, &agent).await?;
    for skill in &mut skills {
        // They can be large, and play no part in judging a step.
        skill.instructions = String::new();
    }

    let mut response = DescribeToolsResponse {
        tools,
        skills,
        ..DescribeToolsResponse::default()
    };
    if response.tools.iter().any(catalog::is_judged_by_guardrails) {
        response.guardrails = resources::all(conn, company).await?;
        response.sandboxed = grants::is_sandboxed(permit).await?;
    }
    Ok(response)
}

/// The company's own tools with `names`, and then the built-in ones that it has not replaced.
async fn find_tools(conn: &mut Conn, company: CompanyId, names: &[String]) -> Result<Vec<Tool>> {
    let mut names: Vec<&str> = names.iter().map(String::as_str).collect();
    names.retain(|name| Tool::check_name(name).is_ok());

    let mut tools: Vec<Tool> = resources::with_names(conn, company, names.clone()).await?;
    names.retain(|name| tools.iter().all(|declared| declared.name != *name));
    tools.extend(names.into_iter().filter_map(catalog::built_in_tool));
    Ok(tools)
}
