//! Asks the other services about the agent that an issue is given to.

use paddock_api::{
    Result, field,
    policy::{GetAgentRequest, PreviewRunRequest},
    secrets::MatchBindingsRequest,
};
use paddock_guard::Call;
use paddock_trust::{AgentId, Identity, IssueId, Reader, Standing};

use crate::{
    rules::{
        dispatch::injectable,
        issues::{Issue, advice::Advice},
    },
    usecases::context::Context,
};

/// Checks that `agent`, if there is one, exists in the caller's company.
pub async fn check_exists(
    context: &Context,
    call: &Call,
    caller: &Standing,
    agent: Option<AgentId>,
) -> Result<()> {
    let Some(agent) = agent else { return Ok(()) };
    // A bridge cannot read agents. Those in its scope were looked up when its key was made.
    if matches!(caller.identity, Identity::Bridge { .. }) {
        return Ok(());
    }
    let request = GetAgentRequest {
        agent_id: agent.to_string(),
    };
    context.as_caller(call).config().get_agent(request).await?;
    Ok(())
}

/// Finds everything that would keep `agent` from running on `issue`, or from reporting.
pub async fn advise(
    context: &Context,
    caller: &Standing,
    issue: IssueId,
    agent: Option<AgentId>,
    description: &str,
) -> Result<Advice> {
    let services = context.as_itself();
    let mut request = PreviewRunRequest {
        agent_id: field::or_empty(agent),
        issue_id: issue.to_string(),
        bindings: Vec::new(),
    };
    if agent.is_some() {
        let wanted = MatchBindingsRequest {
            agent_id: request.agent_id.clone(),
            issue_id: request.issue_id.clone(),
            preview: true,
        };
        let matched = services.secrets().match_bindings(wanted).await?;
        request.bindings = injectable(matched.into_inner().bindings, None);
    }
    let preview = services.grants().preview_run(request).await?;
    Ok(Advice::new(preview.into_inner(), description, caller))
}

/// As [`advise`], for a stored issue. Its description counts only as far as `reader` may read it.
pub async fn advise_on(
    context: &Context,
    reader: Reader<'_>,
    issue: &Issue,
    agent: Option<AgentId>,
) -> Result<Advice> {
    let description = issue.description.show(reader)?.content.unwrap_or_default();
    advise(context, reader.standing, issue.id, agent, &description).await
}
