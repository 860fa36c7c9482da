//! Questions about trust, and each issue's own policy.

use paddock_api::{
    Error, Result, common, convert, field,
    policy::{policy_service_server::PolicyService, *},
    route::lists_download,
};
use paddock_guard::{Call, Permit, Reply, begin};
use paddock_trust::{
    self as trust, AgentId, Case, Id, IssueId, Reason, Refusal, Run, RunKind, Standing, decide,
    table::{self, ChangeIssuePolicy, ReadIssuePolicy, ReadPolicy, ReadSelf},
};
use tonic::{Request, Response};

use crate::{
    PolicyServer,
    rules::policies,
    store::{issues, resources, sources},
};

/// Evaluates `$ask` with `$action` bound to the row of the table that `$question` names.
macro_rules! with_action {
    ($question:expr, $standing:expr, |$action:ident| $ask:expr, else $otherwise:expr) => {{
        let (question, run) = ($question, $standing.run().map(|run| (run.id, run.issue)));
        let (issue, agent) = (IssueId::target(&question.issue_id), AgentId::target(&question.agent_id));
        let (parent, assignee) = (field::optional_target(&question.issue_id), field::optional_target(&question.agent_id));
        let (own_run, own_issue) = run.unwrap_or((Id::UNKNOWN, issue));
        with_action!(@match question.action(), $action, $ask, $otherwise, {
            IssueRead => table::ReadIssue(issue),
            IssueCreate => table::CreateIssue { parent, project: None, assignee },
            IssueMutate => table::ChangeIssue(issue),
            IssueReopen => table::ReopenIssue(issue),
            IssueComment => table::Comment(issue),
            IssueAssign => table::Assign { issue, agent: assignee },
            AgentRead => table::ReadAgent(agent),
            AgentConfigRead => table::ReadAgentConfig(agent),
            ConfigWrite => table::ChangeConfig,
            SecretList => table::ListSecrets,
            RuntimeManage => table::ManageRuntime { run: own_run, issue: own_issue },
            CardCreate => table::CreateCard(issue),
            CardResolve => table::ResolveCard { issue, audience: table::Audience::default() },
            QuarantinePromote => table::Promote(issue),
            Egress => table::Egress,
        })
    }};
    (@match $asked:expr, $action:ident, $ask:expr, $otherwise:expr, { $($name:ident => $row:expr,)* }) => {
        match $asked {
            $(Action::$name => {
                let $action = $row;
                $ask
            })*
            Action::Unspecified => $otherwise,
        }
    };
}

fn no_action() -> Error {
    Error::invalid("question.action", "is required")
}

fn answer(ruling: Result<(), Refusal>, standing: &Standing) -> Option<Answer> {
    let ceiling = standing
        .resolution
        .containment()
        .map(|containment| containment.ceiling.into());
    Some(match ruling {
        Ok(()) => Answer {
            allowed: true,
            source: ceiling,
            ..Answer::default()
        },
        Err(refusal) => Answer {
            allowed: false,
            reason: refusal.reason.to_string(),
            rule: refusal.rule.into(),
            next: refusal.next.into(),
            source: refusal.source.map(Into::into),
        },
    })
}

async fn lineage(
    permit: &Permit<ReadPolicy>,
    name: &str,
    id: &str,
) -> Result<Option<trust::Lineage>> {
    let Some(id) = field::optional_id(name, id)? else {
        return Ok(None);
    };
    let found = issues::lineage(&mut permit.reader(), id)
        .await?
        .filter(|issue| issue.company == permit.company());
    found.map(Some).ok_or_else(|| Error::not_found("issue"))
}

/// The standing that a run of the agent on the issue would have.
async fn imagine(permit: &Permit<ReadPolicy>, agent: &str, issue: &str) -> Result<Standing> {
    let conn = &mut permit.reader();
    let company = permit.company();
    let agent: AgentId = field::id("agent_id", agent)?;
    resources::get::<AgentConfig>(conn, company, agent.any()).await?;
    let issue = lineage(permit, "issue_id", issue).await?;
    let id = issue.as_ref().map(|issue| issue.issue);
    let resolution = sources::resolution(conn, company, agent, id, &[]).await?;
    let run = Run {
        id: Id::UNKNOWN,
        kind: RunKind::Task,
        agent,
        issue: id.unwrap_or(Id::UNKNOWN),
        parent: issue.as_ref().and_then(trust::Lineage::parent),
        project: issue.as_ref().and_then(|issue| issue.project),
        environment: None,
        started_contained: resolution.containment().is_some(),
        sponsor: None,
        tainted: issues::is_tainted(conn, id).await?,
    };
    Ok(Standing {
        company: Some(company),
        identity: trust::Identity::Run(run),
        resolution,
    })
}

impl PolicyServer {
    /// The `egress` that the caller's agent has now. Only a run has any.
    async fn declared_egress(&self, standing: &Standing) -> Result<Vec<String>> {
        let Some((run, company)) = standing.run().zip(standing.company) else {
            return Ok(Vec::new());
        };
        let agent: AgentConfig =
            resources::get(&mut self.guard.facts(), company, run.agent.any()).await?;
        Ok(agent.egress)
    }
}

#[tonic::async_trait]
impl PolicyService for PolicyServer {
    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Reply<GetCallerResponse> {
        let (call, _) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadSelf).await?;
        let preset = permit
            .standing()
            .resolution
            .preset()
            .map(common::Preset::from)
            .unwrap_or_default();
        Ok(Response::new(GetCallerResponse {
            identity: Some(convert::write_identity(permit.standing())),
            preset: preset.into(),
        }))
    }

    async fn resolve(&self, request: Request<ResolveRequest>) -> Reply<ResolveResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let standing = imagine(&permit, &request.agent_id, &request.issue_id).await?;
        let tainted = standing.run().is_some_and(|run| run.tainted);
        Ok(Response::new(ResolveResponse {
            resolution: Some((&standing.resolution).into()),
            tainted,
        }))
    }

    async fn authorize(&self, request: Request<AuthorizeRequest>) -> Reply<AuthorizeResponse> {
        let (call, request) = Call::split(request)?;
        let question = request.question.unwrap_or_default();
        let caller = self
            .guard
            .identify(&call, field::optional_target(&question.issue_id))
            .await?;
        let standing = caller.standing().clone();
        if question.action() == Action::Egress && !question.download_url.is_empty() {
            let egress = self.declared_egress(&standing).await?;
            let action = table::DeclaredEgress {
                is_listed: lists_download(&egress, &question.download_url),
            };
            let ruling = caller.decide(action).map(drop);
            return Ok(Response::new(AuthorizeResponse {
                answer: answer(ruling, &standing),
            }));
        }
        let ruling = with_action!(&question, standing, |action| caller.decide(action).map(drop), else {
            caller.check(ReadSelf)?;
            return Err(no_action().into());
        });
        Ok(Response::new(AuthorizeResponse {
            answer: answer(ruling, &standing),
        }))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let standing = imagine(&permit, &request.agent_id, &request.issue_id).await?;
        let question = request.question.unwrap_or_default();
        let target = lineage(&permit, "question.issue_id", &question.issue_id).await?;
        let case = Case {
            standing: &standing,
            via: None,
            target: target.as_ref(),
        };
        let ruling = with_action!(&question, standing, |action| decide(case, &action), else return Err(no_action().into()));

        // A person may know exactly which clause keeps an issue out. The run itself may not.
        let excluded_by = standing
            .resolution
            .containment()
            .zip(target.as_ref())
            .and_then(|(own, target)| own.excluded_by(target));
        let ruling = ruling.map_err(|refusal| match refusal.reason {
            Reason::OutsideTrustBoundary => refusal.by(excluded_by.or(refusal.source)),
            _ => refusal,
        });
        Ok(Response::new(ExplainResponse {
            answer: answer(ruling, &standing),
            resolution: Some((&standing.resolution).into()),
        }))
    }

    async fn get_issue_policy(
        &self,
        request: Request<GetIssuePolicyRequest>,
    ) -> Reply<GetIssuePolicyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadIssuePolicy(Id::target(&request.issue_id)))
            .await?;
        let (policy, inherited, version) = issues::policy(&permit).await?;
        Ok(Response::new(GetIssuePolicyResponse {
            policy: Some((&policy).into()),
            inherited: inherited.as_ref().map(Into::into),
            etag: version.to_string(),
        }))
    }

    async fn set_issue_policy(
        &self,
        request: Request<SetIssuePolicyRequest>,
    ) -> Reply<SetIssuePolicyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ChangeIssuePolicy(Id::target(&request.issue_id)))
            .await?;
        let policy = policies::storable(permit.company(), request.policy.as_ref())?;
        issues::check_promotion_target(&mut permit.reader(), permit.company(), &policy).await?;
        let mut tx = begin!(permit, request);
        let version =
            issues::set_policy(&mut tx, permit.action().0, &policy, &request.etag).await?;
        tx.reply(SetIssuePolicyResponse {
            etag: version.to_string(),
        })
        .await
    }
}
