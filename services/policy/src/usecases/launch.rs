//! Admits a run and grants it, or previews whether it would be admitted.

use paddock_api::{
    Error, Result, Time, convert, field,
    policy::{self as pb, AgentConfig, Project, preview_run_response::Fault},
};
use paddock_guard::Permit;
use paddock_trust::{
    AgentId, Id, Identity, Reason, Resolution, Run, RunId, RunKind,
    table::{ClaimRun, PreviewRun},
};

use super::{config, grants::held_grant, signing, standings};
use crate::{
    rules::{LaunchInputs, NewGrant, RunConfig, config::is_startable, parse_lease},
    store::{companies, grants, issues, keys, resources},
    tokens::Signer,
};

/// Admits a run, stores its grant, and returns its first token and what to launch.
pub async fn grant(
    permit: &Permit<ClaimRun>,
    signer: &Signer,
    request: &pb::GrantRunRequest,
) -> Result<pb::GrantRunResponse> {
    let conn = &mut permit.reader();
    let issue = permit.target()?;
    let lease = parse_lease(request.lease)?;
    let config = load_config(permit, permit.action().agent).await?;
    let ProposedRun { run, resolution } = propose_run(permit, &config, request).await?;

    // Only a runner is believed when it says how it runs agents.
    let is_runner = matches!(permit.standing().identity, Identity::Service { .. });
    let inputs = LaunchInputs {
        env: &request.env,
        bindings: &request.bindings,
        runtime: request.runtime.as_ref().filter(|_| is_runner),
    };
    let admitted = match config.admit(&run, issue, &resolution, &inputs) {
        Ok(admitted) => admitted,
        Err(refusal) => {
            permit.amend(|summary| summary.reason = Some(refusal.reason));
            return Err(refusal);
        }
    };

    let mut tx = permit.begin_write().await?;
    let grant = NewGrant {
        run: &run,
        snapshot: resolution.containment(),
        sandboxed: admitted.sandboxed,
        expires: Time::now() + lease,
    };
    grants::insert(&mut tx, &grant).await?;
    permit.record_subject(run.id.any());
    tx.commit().await?;

    // The grant is read back, because an earlier grant or a tombstone wins over this one.
    let standing = held_grant(conn, run.id, permit.actor()).await?.standing;
    let company = companies::get(conn, issue.company).await?;
    Ok(pb::GrantRunResponse {
        token: signing::issue_token(conn, signer, run.id).await?,
        identity: Some(convert::write_identity(&standing)),
        resolution: Some((&standing.resolution).into()),
        launch: Some(pb::Launch {
            company_id: issue.company.to_string(),
            company_name: company.name,
            operators_company: company.is_operators,
            ..admitted.launch
        }),
    })
}

/// A run that has not been admitted yet, and the trust that it would have.
struct ProposedRun {
    run: Run,
    resolution: Resolution,
}

/// The run that `request` asks for, with the boundaries and taint that it inherits.
async fn propose_run(
    permit: &Permit<ClaimRun>,
    config: &RunConfig,
    request: &pb::GrantRunRequest,
) -> Result<ProposedRun> {
    let conn = &mut permit.reader();
    let issue = permit.target()?;
    let agent = permit.action().agent;
    let forebears = field::ids("forebear_run_ids", &request.forebear_run_ids)?;
    let inherited = grants::inheritance(conn, forebears).await?;
    let snapshots = &inherited.snapshots;
    let resolution =
        standings::resolve(conn, issue.company, agent, Some(issue.issue), snapshots).await?;

    let id = field::id("run_id", &request.run_id)?;
    let mut run = config.task_run(id, issue, &resolution)?;
    run.kind = request.kind().known().unwrap_or(RunKind::Task);
    run.tainted =
        inherited.tainted || request.tainted || issues::is_tainted(conn, issue.issue).await?;
    run.sponsor = field::optional_id("sponsor_run_id", &request.sponsor_run_id)?;
    Ok(ProposedRun { run, resolution })
}

/// Reads all that is configured for `agent` on the permit's issue. It refuses a disabled agent.
async fn load_config<A>(permit: &Permit<A>, agent: AgentId) -> Result<RunConfig> {
    let conn = &mut permit.reader();
    let company = permit.company();
    let agent: AgentConfig = resources::get(conn, company, agent.any()).await?;
    if agent.disabled {
        let refusal = Error::new(Reason::ActionNotPermitted, "the agent is disabled");
        return Err(refusal.next("have an admin enable it"));
    }
    let project = match permit.target()?.project {
        Some(id) => resources::get(conn, company, id.any()).await?,
        None => Project::default(),
    };
    let environment = config::environment_of(conn, company, &agent).await?;
    let prices = resources::all(conn, company).await?;
    let skills = config::skills_of(conn, company, &agent).await?;
    Ok(RunConfig {
        agent,
        project,
        environment: environment.unwrap_or_default(),
        skills,
        prices,
    })
}

/// Says whether a run on the permit's issue would be contained and, if the request names an agent,
/// what would keep a sandboxing runner from starting it.
pub async fn preview(
    permit: &Permit<PreviewRun>,
    request: &pb::PreviewRunRequest,
) -> Result<pb::PreviewRunResponse> {
    let conn = &mut permit.reader();
    let issue = permit.target()?;
    let agent = AgentId::target(&request.agent_id);
    let resolution = standings::resolve(conn, issue.company, agent, Some(issue.issue), &[]).await?;
    let mut response = pb::PreviewRunResponse {
        contained: resolution != Resolution::Standard,
        ..pb::PreviewRunResponse::default()
    };
    if request.agent_id.is_empty() {
        return Ok(response);
    }

    let outcome = match load_config(permit, agent).await {
        Ok(config) => {
            response.only_by_hand =
                !is_startable(&config.agent) && !keys::agent_has_key(conn, agent).await?;
            try_admission(permit, config, &resolution, &request.bindings).await
        }
        Err(error) => Err(error),
    };
    if let Err(error) = outcome {
        response.faults = obstacles(error)?;
    }
    Ok(response)
}

/// Puts a hypothetical run through admission.
async fn try_admission(
    permit: &Permit<PreviewRun>,
    config: RunConfig,
    resolution: &Resolution,
    bindings: &[pb::InjectableBinding],
) -> Result<()> {
    let issue = permit.target()?;
    let mut run = config.task_run(RunId::NONEXISTENT, issue, resolution)?;
    run.tainted = issues::is_tainted(&mut permit.reader(), issue.issue).await?;
    let inputs = LaunchInputs {
        env: &[],
        bindings,
        runtime: Some(&pb::Runtime::sandbox()),
    };
    // A refusal of the launch itself is reported first.
    let has_tools = config.check_has_tools(resolution);
    config.admit(&run, issue, resolution, &inputs)?;
    has_tools
}

/// Lists what a refused admission found wrong. Any other error is the call's own, and is returned.
fn obstacles(error: Error) -> Result<Vec<Fault>> {
    if !error.is_refusal() && error.reason != Reason::NotFound {
        return Err(error);
    }
    if error.violations.is_empty() {
        return Ok(vec![Fault {
            reason: error.reason.to_string(),
            detail: error.message.clone(),
        }]);
    }
    let mut obstacles = Vec::new();
    for violation in &error.violations {
        obstacles.push(Fault {
            reason: violation.reason.to_string(),
            detail: violation.detail.clone(),
        });
    }
    Ok(obstacles)
}
