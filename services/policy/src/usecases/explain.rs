//! Answers questions about trust: what a caller may do, and what a run would be allowed if there
//! were one.

use paddock_api::{
    Error, Result, field,
    policy::{Action, AgentConfig, Answer, ExplainResponse, Project, Question},
    route::lists_download,
};
use paddock_guard::{Caller, Guard, Permit};
use paddock_trust::{
    AgentId, Case, Id, Identity, IssueId, Lineage, Run, RunId, RunKind, Standing,
    table::{DeclaredEgress, ReadPolicy, ReadSelf},
};

use super::standings;
use crate::{
    rules::questions::{self, Principal},
    store::{issues, resources},
};

/// Decides `question` for the caller itself, and records the decision.
pub async fn authorize(guard: &Guard, caller: Caller, question: &Question) -> Result<Answer> {
    let standing = caller.standing().clone();
    let ruling = match question.action() {
        Action::Unspecified => {
            // Even a call that asks nothing is decided and recorded before it is validated.
            caller.check(ReadSelf)?;
            return Err(questions::missing_action());
        }
        Action::Egress if !question.download_url.is_empty() => {
            let egress = declared_egress(guard, &standing).await?;
            let is_listed = lists_download(&egress, &question.download_url);
            Principal::decide(caller, DeclaredEgress { is_listed })
        }
        _ => questions::ask(caller, question)?,
    };
    Ok(questions::answer(ruling, &standing))
}

/// The `egress` that the caller's agent and project have now. Only a run has any.
async fn declared_egress(guard: &Guard, caller: &Standing) -> Result<Vec<String>> {
    let (Some(run), Some(company)) = (caller.run(), caller.company) else {
        return Ok(Vec::new());
    };
    let conn = &mut guard.reader_before_check();
    let agent: AgentConfig = resources::get(conn, company, run.agent.any()).await?;
    let mut egress = agent.egress;
    if let Some(project) = run.project {
        let project: Project = resources::get(conn, company, project.any()).await?;
        egress.extend(project.egress);
    }
    Ok(egress)
}

/// Decides `question` for a caller with `standing`, who need not exist.
pub async fn explain(
    permit: &Permit<ReadPolicy>,
    standing: &Standing,
    question: &Question,
) -> Result<ExplainResponse> {
    let target = find_issue(permit, "question.issue_id", &question.issue_id).await?;
    let target = target.as_ref();
    let case = Case {
        standing,
        via: None,
        target,
    };
    let ruling = questions::ask(case, question)?
        .map_err(|refusal| questions::name_excluding_source(refusal, standing, target));
    Ok(ExplainResponse {
        answer: Some(questions::answer(ruling, standing)),
        resolution: Some((&standing.resolution).into()),
    })
}

/// The standing that a run of `agent` would have on the issue with `issue_id`, or on none.
pub async fn hypothetical_standing(
    permit: &Permit<ReadPolicy>,
    agent: AgentId,
    issue_id: &str,
) -> Result<Standing> {
    let conn = &mut permit.reader();
    let company = permit.company();
    resources::get::<AgentConfig>(conn, company, agent.any()).await?;
    let lineage = find_issue(permit, "issue_id", issue_id).await?;
    let issue = lineage.as_ref().map(|lineage| lineage.issue);
    let resolution = standings::resolve(conn, company, agent, issue, &[]).await?;

    // The decision table takes a run with an id and an issue, and this one may have neither.
    let mut run = Run {
        id: RunId::NONEXISTENT,
        kind: RunKind::Task,
        agent,
        issue: IssueId::NONEXISTENT,
        parent: None,
        project: None,
        environment: None,
        started_contained: resolution.containment().is_some(),
        sponsor: None,
        tainted: false,
    };
    if let Some(lineage) = lineage {
        run.issue = lineage.issue;
        run.parent = lineage.parent();
        run.project = lineage.project;
        run.tainted = issues::is_tainted(conn, lineage.issue).await?;
    }
    Ok(Standing {
        company: Some(company),
        identity: Identity::Run(run),
        resolution,
    })
}

/// The issue that the request's field `name` names, if it is set. It must be the company's.
async fn find_issue(permit: &Permit<ReadPolicy>, name: &str, id: &str) -> Result<Option<Lineage>> {
    let Some(id) = field::optional_id(name, id)? else {
        return Ok(None);
    };
    match issues::lineage_in(&mut permit.reader(), permit.company(), id).await? {
        Some(lineage) => Ok(Some(lineage)),
        None => Err(Error::not_found("issue")),
    }
}
