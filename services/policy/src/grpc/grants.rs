//! The methods that only other services call. Each checks the original caller again.

use std::time::Duration;

use paddock_api::{
    Error, Result,
    bounds::LEASES,
    common, convert, field,
    policy::{grant_service_server::GrantService, *},
};
use paddock_guard::{Call, Credentials, Fact, Identified, Permit, Reply};
use paddock_store::Conn;
use paddock_trust::{
    self as trust, AgentId, Id, Reason, Run, RunId, RunKind,
    table::{
        CheckTargets, ClaimRun, ContainIssue, CreateIssue, EndRun, HoldRun, PreviewRun, TakeStep,
        Upkeep,
    },
};
use prost::Message;
use tonic::{Request, Response};

use crate::{
    PolicyServer,
    rules::{catalog, config::Resource, launch::Setup, policies},
    store::{companies, grants, issues, people, resources, sources, targets},
};

const MAX_DEPTH: usize = 64;

fn lease(lease: Option<prost_types::Duration>) -> Result<Duration> {
    field::required("lease", field::duration("lease", lease, LEASES)?)
}

fn ended() -> Error {
    Error::new(
        Reason::IllegalTransition,
        "the run has ended, or has another holder",
    )
    .next("open a new run")
}

/// The run's grant, for its holder. That the run is dead is no fault in the holder's own credential.
async fn held(conn: &mut Conn, run: RunId, holder: trust::Actor) -> Result<grants::Live> {
    match grants::live(conn, run, &mut Default::default()).await {
        Ok(grant) if grant.holder == Some(holder) => Ok(grant),
        Err(error) if !error.is_refusal() => Err(error),
        _ => Err(ended()),
    }
}

async fn setup<A>(permit: &Permit<A>, agent: AgentId) -> Result<Setup> {
    let conn = &mut permit.reader();
    let company = permit.company();
    let agent: AgentConfig = resources::get(conn, company, agent.any()).await?;
    if agent.disabled {
        return Err(
            Error::new(Reason::ActionNotPermitted, "the agent is disabled")
                .next("have an admin enable it"),
        );
    }
    let mut project = Project::default();
    let mut environment = Environment::default();
    if let Some(id) = permit.target()?.project {
        project = resources::get(conn, company, id.any()).await?;
    }
    if let Some(id) = field::optional_id("environment_id", &agent.environment_id)? {
        environment = resources::get(conn, company, id).await?;
    }
    let prices = resources::named(conn, company, None).await?;
    Ok(Setup {
        skills: skills(conn, company, &agent).await?,
        prices,
        agent,
        project,
        environment,
    })
}

/// An untainted run of the agent on `issue`, with no id yet.
fn task(setup: &Setup, issue: &trust::Lineage, resolution: &trust::Resolution) -> Result<Run> {
    Ok(Run {
        id: Id::UNKNOWN,
        kind: RunKind::Task,
        agent: field::id("agent_id", &setup.agent.id)?,
        issue: issue.issue,
        parent: issue.parent(),
        project: issue.project,
        started_contained: resolution.containment().is_some(),
        environment: field::optional_id("environment_id", &setup.environment.id)?,
        tainted: false,
        sponsor: None,
    })
}

async fn skills(
    conn: &mut Conn,
    company: trust::CompanyId,
    agent: &AgentConfig,
) -> Result<Vec<Skill>> {
    let mut skills = Vec::new();
    for id in field::ids("skill_ids", &agent.skill_ids)? {
        skills.push(resources::get(conn, company, id).await?);
    }
    Ok(skills)
}

#[tonic::async_trait]
impl GrantService for PolicyServer {
    async fn identify(&self, request: Request<IdentifyRequest>) -> Reply<IdentifyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, trust::table::Identify).await?;
        let credentials = Credentials {
            caller: field::given(&request.credential).map(Into::into),
            service: field::given(&request.service_credential).map(Into::into),
        };
        let answer = |found: Identified, fact: &Fact<Identified>| IdentifyResponse {
            identity: Some(convert::write_identity(&found.standing)),
            resolution: Some((&found.standing.resolution).into()),
            via: found
                .via
                .map(common::Service::from)
                .unwrap_or_default()
                .into(),
            target: found.target.as_ref().map(Into::into),
            good_for: fact
                .good_until
                .since(paddock_api::Time::now())
                .try_into()
                .ok(),
            depends_on: field::strings(&fact.depends_on),
            ..Default::default()
        };
        Ok(Response::new(
            match permit
                .identify(
                    &credentials,
                    field::optional_target(&request.issue_id),
                    answer,
                )
                .await
            {
                Err(error) if error.is_refusal() => {
                    let (company, bearer) = error.bearer.unzip();
                    IdentifyResponse {
                        refusal_reason: error.reason.to_string(),
                        bearer: bearer.map(Into::into),
                        bearer_company_id: field::or_empty(company),
                        ..Default::default()
                    }
                }
                answered => answered?,
            },
        ))
    }

    async fn read_changes(
        &self,
        request: Request<ReadChangesRequest>,
    ) -> Reply<ReadChangesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, trust::table::Identify).await?;
        let changes = permit
            .changes_since(request.after.unwrap_or_default())
            .await?;
        Ok(Response::new(ReadChangesResponse {
            cursor: Some(changes.cursor),
            subject_ids: field::strings(&changes.subjects),
        }))
    }

    async fn register_issue(
        &self,
        request: Request<RegisterIssueRequest>,
    ) -> Reply<RegisterIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = CreateIssue {
            parent: field::optional_target(&request.parent_issue_id),
            project: field::optional_target(&request.project_id),
            assignee: field::optional_target(&request.assignee_agent_id),
        };
        let permit = self.guard.check(&call, action).await?;
        let creator = permit.standing();
        let company = permit.company();
        let parent = permit.lineage();

        let id = field::id("issue_id", &request.issue_id)?;
        let lineage =
            trust::Lineage::of_new(id, company, parent, action.project_for(creator, parent));
        let lineage = trust::Lineage {
            creator: Some(permit.actor()),
            ..lineage
        };
        if lineage.ancestors.len() >= MAX_DEPTH {
            return Err(Error::too_large("parent_id", MAX_DEPTH, "levels").into());
        }
        if let Some(project) = action.project {
            resources::get::<Project>(&mut permit.reader(), company, project.any()).await?;
        }
        if let Some(agent) = action.assignee {
            resources::get::<AgentConfig>(&mut permit.reader(), company, agent.any()).await?;
        }
        let policy = policies::storable(company, request.policy.as_ref())?;
        let mut policy = policies::for_new_issue(creator, id, policy, request.contain)?;
        if request.names_pull_request {
            policies::contain_unless_scoped(&mut policy, id);
        }
        let narrowed = policy
            .boundary
            .as_mut()
            .is_some_and(|asked| creator.narrow_to_own_grants(asked));
        issues::check_promotion_target(&mut permit.reader(), company, &policy).await?;

        issues::register(
            &permit,
            &lineage,
            &policy,
            request.tainted,
            paddock_keys::digest(&[&request.encode_to_vec()]),
        )
        .await?;
        Ok(Response::new(RegisterIssueResponse {
            lineage: Some((&lineage).into()),
            narrowed,
        }))
    }

    async fn contain_issue(
        &self,
        request: Request<ContainIssueRequest>,
    ) -> Reply<ContainIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ContainIssue(Id::target(&request.issue_id)))
            .await?;
        let issue = permit.action().0;
        let mut tx = permit.write().await?;
        let mut policy = issues::lock_policy(&mut tx, issue).await?;
        if policies::contain_unless_scoped(&mut policy, issue) {
            issues::set_policy(&mut tx, issue, &policy, "").await?;
        }
        tx.reply(ContainIssueResponse {}).await
    }

    async fn check_targets(
        &self,
        request: Request<CheckTargetsRequest>,
    ) -> Reply<CheckTargetsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, CheckTargets).await?;
        targets::check(&permit, &request).await?;
        Ok(Response::new(CheckTargetsResponse {}))
    }

    async fn grant_run(&self, request: Request<GrantRunRequest>) -> Reply<GrantRunResponse> {
        let (call, request) = Call::split(request)?;
        let action = ClaimRun {
            issue: Id::target(&request.issue_id),
            agent: Id::target(&request.agent_id),
        };
        let permit = self.guard.check(&call, action).await?;
        let conn = &mut permit.reader();
        let issue = permit.target()?;
        let lease = lease(request.lease)?;

        let setup = setup(&permit, action.agent).await?;
        let (inherited, tainted) = grants::legacy(
            conn,
            field::ids("forebear_run_ids", &request.forebear_run_ids)?,
        )
        .await?;
        let snapshot = sources::resolution(
            conn,
            issue.company,
            action.agent,
            Some(issue.issue),
            &inherited,
        )
        .await?;
        let run = Run {
            id: field::id("run_id", &request.run_id)?,
            kind: request.kind().known().unwrap_or(RunKind::Task),
            tainted: tainted
                || request.tainted
                || issues::is_tainted(conn, Some(issue.issue)).await?,
            sponsor: field::optional_id("sponsor_run_id", &request.sponsor_run_id)?,
            ..task(&setup, issue, &snapshot)?
        };
        let is_runner = matches!(permit.standing().identity, trust::Identity::Service { .. });
        let admitted = setup
            .admit(
                &run,
                issue,
                &snapshot,
                &request,
                request.runtime.as_ref().filter(|_| is_runner),
            )
            .inspect_err(|refusal| permit.amend(|summary| summary.reason = Some(refusal.reason)))?;
        grants::insert(
            &permit,
            &run,
            snapshot.containment(),
            admitted.sandboxed,
            lease,
        )
        .await?;

        // Read back, because an earlier grant or a tombstone wins over this one.
        let standing = held(conn, run.id, permit.actor()).await?.standing;
        let company = companies::find(conn, issue.company).await?;
        let launch = Launch {
            company_id: issue.company.to_string(),
            company_name: company.name,
            operators_company: company.is_operators,
            ..admitted.launch
        };
        Ok(Response::new(GrantRunResponse {
            token: self.signer.sign(conn, run.id).await?,
            identity: Some(convert::write_identity(&standing)),
            resolution: Some((&standing.resolution).into()),
            launch: Some(launch),
        }))
    }

    async fn preview_run(&self, request: Request<PreviewRunRequest>) -> Reply<PreviewRunResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .recheck(&call, PreviewRun(Id::target(&request.issue_id)))
            .await?;
        let conn = &mut permit.reader();
        let issue = permit.target()?;
        let agent = AgentId::target(&request.agent_id);
        let resolution =
            sources::resolution(conn, issue.company, agent, Some(issue.issue), &[]).await?;
        let mut only_by_hand = false;
        let trial = async {
            let setup = setup(&permit, agent).await?;
            only_by_hand = setup.agent.command.is_empty()
                && setup.agent.client.is_empty()
                && !crate::store::keys::any_for(conn, agent).await?;
            let run = Run {
                tainted: issues::is_tainted(conn, Some(issue.issue)).await?,
                ..task(&setup, issue, &resolution)?
            };
            let asked = GrantRunRequest {
                bindings: request.bindings,
                ..Default::default()
            };
            let is_toolless = resolution
                .containment()
                .is_some_and(|granted| !granted.tool_classes.contains(trust::WORKSPACE_TOOLS));
            let is_idle = is_toolless && !setup.agent.client.is_empty();
            setup.admit(&run, issue, &resolution, &asked, Some(&Runtime::sandbox()))?;
            let idle = "every tool of its client would be denied; list `workspace` in the agent's `allowedToolClasses`";
            if is_idle {
                Err(Error::new(Reason::ToolClassNotAllowed, idle))
            } else {
                Ok(())
            }
        };
        let fault = |reason: Reason, detail: &str| preview_run_response::Fault {
            reason: reason.to_string(),
            detail: detail.into(),
        };
        let faults = match trial.await.err().filter(|_| !request.agent_id.is_empty()) {
            None => Vec::new(),
            Some(error) if !error.is_refusal() && error.reason != Reason::NotFound => {
                return Err(error.into());
            }
            Some(error) if error.violations.is_empty() => vec![fault(error.reason, &error.message)],
            Some(error) => error
                .violations
                .iter()
                .map(|violation| fault(violation.reason, &violation.detail))
                .collect(),
        };
        Ok(Response::new(PreviewRunResponse {
            contained: resolution != trust::Resolution::Standard,
            faults,
            only_by_hand,
        }))
    }

    async fn describe_agents(
        &self,
        request: Request<DescribeAgentsRequest>,
    ) -> Reply<DescribeAgentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Upkeep).await?;
        let agents =
            resources::agents(&permit, field::ids("agent_ids", &request.agent_ids)?).await?;
        let describe = |AgentConfig {
                            id,
                            name,
                            command,
                            client,
                            concurrency,
                            ..
                        }| describe_agents_response::Agent {
            id,
            name,
            startable: !command.is_empty() || !client.is_empty(),
            concurrency,
        };
        Ok(Response::new(DescribeAgentsResponse {
            agents: agents.into_iter().map(describe).collect(),
        }))
    }

    async fn renew_grant(&self, request: Request<RenewGrantRequest>) -> Reply<RenewGrantResponse> {
        let (call, request) = Call::split(request)?;
        let run = RunId::target(&request.run_id);
        let holder = grants::facts(&mut self.guard.facts(), run)
            .await?
            .and_then(|(.., holder)| holder);
        let permit = self.guard.check(&call, HoldRun { holder }).await?;
        let conn = &mut permit.reader();
        let lease = lease(request.lease)?;

        let grant = held(conn, run, permit.actor()).await?;
        match &grant.standing.resolution {
            trust::Resolution::Denied(denial) => return Err(Error::from(denial.refusal()).into()),
            trust::Resolution::Contained(_) if !grant.sandboxed => {
                let message = "policy now contains this run, and it is not in a sandbox";
                return Err(
                    Error::new(Reason::LowTrustRequiresSandboxEnvironment, message)
                        .next("stop the agent")
                        .into(),
                );
            }
            _ => {}
        }
        let mut tx = permit.write().await?;
        if !grants::renew(&mut tx, run, lease).await? {
            return Err(ended().into());
        }
        permit.concerns(run.any());
        let token = self.signer.sign(&mut tx, run).await?;
        tx.reply(RenewGrantResponse { token }).await
    }

    async fn describe_tools(
        &self,
        request: Request<DescribeToolsRequest>,
    ) -> Reply<DescribeToolsResponse> {
        let (call, mut request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, TakeStep).await?;
        let conn = &mut permit.reader();
        let company = permit.company();
        field::count("names", request.names.len(), field::MAX_LIST)?;
        request.names.retain(|name| Tool::check_name(name).is_ok());

        let mut tools: Vec<Tool> = resources::named(conn, company, Some(&request.names)).await?;
        request
            .names
            .retain(|name| tools.iter().all(|tool| tool.name != *name));
        tools.extend(
            request
                .names
                .iter()
                .filter_map(|name| catalog::built_in(name)),
        );
        let agent = resources::get(
            conn,
            company,
            permit.standing().agent().unwrap_or(Id::UNKNOWN).any(),
        )
        .await?;
        let skills = skills(conn, company, &agent)
            .await?
            .into_iter()
            .map(|skill| Skill {
                instructions: String::new(),
                ..skill
            });
        let mut response = DescribeToolsResponse {
            tools,
            skills: skills.collect(),
            ..Default::default()
        };
        if response
            .tools
            .iter()
            .any(|tool| !tool.shell_argument.is_empty() || !tool.path_argument.is_empty())
        {
            response.guardrails = resources::named(conn, company, None).await?;
            response.sandboxed = grants::is_sandboxed(&permit).await?;
        }
        Ok(Response::new(response))
    }

    async fn taint_run(&self, request: Request<TaintRunRequest>) -> Reply<TaintRunResponse> {
        let (call, _) = Call::split(request)?;
        grants::taint(&self.guard.check(&call, TakeStep).await?).await?;
        Ok(Response::new(TaintRunResponse {}))
    }

    async fn check_approver(
        &self,
        request: Request<CheckApproverRequest>,
    ) -> Reply<CheckApproverResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Upkeep).await?;
        let allowed = people::is_approver(
            &permit,
            Id::target(&request.company_id),
            Id::target(&request.person_id),
        )
        .await?;
        Ok(Response::new(CheckApproverResponse { allowed }))
    }

    async fn end_grant(&self, request: Request<EndGrantRequest>) -> Reply<EndGrantResponse> {
        let (call, request) = Call::split(request)?;
        let stored = grants::facts(&mut self.guard.facts(), Id::target(&request.run_id)).await?;
        let (agent, issue, _) = stored.unwrap_or((
            Id::target(&request.agent_id),
            Id::target(&request.issue_id),
            None,
        ));
        let permit = self.guard.check(&call, EndRun { issue, agent }).await?;
        grants::end(&permit, field::id("run_id", &request.run_id)?).await?;
        Ok(Response::new(EndGrantResponse {}))
    }
}
