//! Creates the records of a launched run: its issue, the queued run, and its bindings.

mod bindings;
mod boundary;
mod issue;
mod keys;
mod renewal;
mod target;

use anyhow::{Context, Result};
use paddock_api::{
    Channel,
    common::{Variable, variable},
    field,
    runs::{CreateRunRequest, GetRunRequest, Limits, Run},
};

use self::target::TargetIssue;
pub use self::{
    bindings::RunBindings,
    keys::ReadyKey,
    renewal::renew_keys,
    target::{RunTarget, default_agent},
};
use crate::{Frontend, RunRequest, StagedWorkspace, Work};

pub async fn get_run(api: &Channel, run_id: &str) -> Result<Run> {
    let run_id = run_id.into();
    let reply = api.runs().get_run(GetRunRequest { run_id }).await?;
    Ok(field::required("run", reply.into_inner().run)?)
}

/// Queues the run, on a new issue if the request asks for one.
pub async fn create_run(
    api: &Channel,
    request: &RunRequest,
    target: &RunTarget<'_>,
    bindings: &RunBindings<'_>,
    staged: &StagedWorkspace,
    frontend: &impl Frontend,
) -> Result<Run> {
    let env = variables(request)?;
    let timeout = request.timeout.try_into();
    let timeout = timeout.context("that time is too long")?;
    let issue_id = match &target.issue {
        TargetIssue::Existing(issue_id) => issue_id.clone(),
        TargetIssue::New(new) => {
            let boundary =
                boundary::choose(api, request, new, target, bindings, staged, frontend).await?;
            let parent_run_id = request.parent_run_id.as_deref();
            issue::create(api, new, parent_run_id, &staged.source, boundary).await?
        }
    };
    let mut create = CreateRunRequest {
        agent_id: target.agent.id.clone(),
        issue_id,
        env,
        timeout: Some(timeout),
        tainted: request.tainted,
        parent_run_id: request.parent_run_id.clone().unwrap_or_default(),
        ..Default::default()
    };
    if request.budget != Limits::default() {
        create.limits = Some(request.budget);
    }
    if let Work::Retry { run_id } = &request.work {
        create.retry_of_run_id.clone_from(run_id);
    }
    let reply = api.runs().create_run(create).await?;
    Ok(field::required("run", reply.into_inner().run)?)
}

/// The run's own variables: the plain ones, and one for each injected secret.
fn variables(request: &RunRequest) -> Result<Vec<Variable>> {
    let mut variables = request.env.clone();
    for secret in &request.secrets {
        variables.push(Variable {
            name: secret.variable.clone(),
            source: Some(variable::Source::SecretId(secret.secret_id.clone())),
        });
    }
    field::variables("--env", &variables)?;
    Ok(variables)
}
