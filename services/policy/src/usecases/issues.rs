//! Registers issues, and changes their policies.

use paddock_api::{
    Error, Result, field,
    policy::{self as pb, AgentConfig, Project},
};
use paddock_guard::{Permit, Reply, begin};
use paddock_store::Conn;
use paddock_trust::{
    CompanyId, Lineage, Policy, Reason,
    table::{ChangeIssuePolicy, ContainIssue, CreateIssue},
};
use prost::Message;

use crate::{
    rules::{NewIssue, policies},
    store::{issues, resources},
};

/// Records a new issue's lineage and policy, with the boundary and taint of whoever made it.
pub async fn register(
    permit: &Permit<CreateIssue>,
    request: &pb::RegisterIssueRequest,
) -> Result<pb::RegisterIssueResponse> {
    let conn = &mut permit.reader();
    let action = permit.action();
    let creator = permit.standing();
    let company = permit.company();

    let lineage = NewIssue::lineage(request, action, creator, company, permit.lineage())?;
    if let Some(project) = action.project {
        resources::get::<Project>(conn, company, project.any()).await?;
    }
    if let Some(agent) = action.assignee {
        resources::get::<AgentConfig>(conn, company, agent.any()).await?;
    }
    let mut policy = NewIssue::policy(request, creator, company, lineage.issue)?;
    let narrowed = match &mut policy.boundary {
        Some(asked) => creator.narrow_to_own_grants(asked),
        None => false,
    };
    check_promotion_target(conn, company, &policy).await?;

    let inherits_taint = inherits_taint(permit, &lineage).await?;
    let issue = NewIssue {
        lineage,
        policy,
        tainted: request.tainted || inherits_taint,
        request_digest: paddock_keys::digest(&[&request.encode_to_vec()]),
    };
    store(permit, &issue).await?;
    Ok(pb::RegisterIssueResponse {
        lineage: Some((&issue.lineage).into()),
        narrowed,
    })
}

/// Whether the new issue's creator or its parent is tainted.
async fn inherits_taint(permit: &Permit<CreateIssue>, issue: &Lineage) -> Result<bool> {
    if permit.standing().run().is_some_and(|run| run.tainted) {
        return Ok(true);
    }
    match issue.parent() {
        Some(parent) => issues::is_tainted(&mut permit.reader(), parent).await,
        None => Ok(false),
    }
}

async fn store(permit: &Permit<CreateIssue>, issue: &NewIssue) -> Result<()> {
    let mut tx = permit.begin_write().await?;
    let is_new = issues::insert(&mut tx, issue).await?;
    if !is_new {
        let is_retry = issues::narrow_on_retry(&mut tx, issue).await?;
        if !is_retry {
            return Err(Error::plain(Reason::RequestIdReused));
        }
    }
    permit.record_subject(issue.lineage.issue.any());
    tx.commit().await
}

/// Makes the issue the root of its own boundary, unless its policy states a scope already.
pub async fn contain(permit: &Permit<ContainIssue>) -> Result<()> {
    let ContainIssue(issue) = *permit.action();
    let mut tx = permit.begin_write().await?;
    let mut policy = issues::lock_policy(&mut tx, issue).await?;
    if policies::contain_unless_scoped(&mut policy, issue) {
        issues::set_policy(&mut tx, issue, &policy).await?;
    }
    tx.commit().await
}

pub async fn set_policy(
    permit: &Permit<ChangeIssuePolicy>,
    policy: &Policy,
    request: &pb::SetIssuePolicyRequest,
) -> Reply<pb::SetIssuePolicyResponse> {
    let ChangeIssuePolicy(issue) = *permit.action();
    check_promotion_target(&mut permit.reader(), permit.company(), policy).await?;
    let mut tx = begin!(permit, *request);
    let version = issues::set_policy(&mut tx, issue, policy).await?;
    field::etag(&request.etag, version - 1)?;
    let etag = version.to_string();
    tx.reply(pb::SetIssuePolicyResponse { etag }).await
}

/// Checks that the issue to which `policy` sends promoted text, if it names one, is in `company`.
pub(super) async fn check_promotion_target(
    conn: &mut Conn,
    company: CompanyId,
    policy: &Policy,
) -> Result<()> {
    if let Some(boundary) = &policy.boundary
        && let Some(target) = boundary.promotion_target
        && issues::lineage_in(conn, company, target).await?.is_none()
    {
        let what = format!("issue as {target}, the `outputPromotionTarget`");
        return Err(Error::not_found(&what));
    }
    Ok(())
}
