//! Reasons for an agent to look at an issue. Each commits with its cause, and holds no text.

use paddock_api::{
    Result, Time, field,
    interactions::Ending,
    runs::{IssueStatus, Verdict, Wake, WakeReason},
};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Row, Select, sql};
use paddock_trust::{
    AgentId, AnyId, CompanyId, Id, IssueId,
    table::{ListWakes, Upkeep},
};

use super::{rules::Issue, store};
use crate::visibility;

pub async fn assigned<A>(tx: &mut Write<'_, A>, issue: &Issue) -> Result<()> {
    if issue.status == IssueStatus::Todo {
        wake(tx, issue, WakeReason::IssueAssigned, None, None).await
    } else {
        Ok(())
    }
}

pub async fn commented<A>(tx: &mut Write<'_, A>, issue: &Issue, comment: AnyId) -> Result<()> {
    // An agent's own comment does not wake it, whichever of its runs wrote it.
    if tx.permit().standing().agent() == issue.assignee {
        return Ok(());
    }
    wake(tx, issue, WakeReason::IssueCommented, Some(comment), None).await
}

/// Wakes the parent's assignee if `child` was its last open one. The parent's lock orders siblings that close
/// together, so exactly one of them is the last.
pub async fn child_closed<A>(tx: &mut Write<'_, A>, child: &Issue) -> Result<()> {
    let Some(parent) = child.parent else { return Ok(()) };
    let parent = store::lock(tx, parent).await?;
    if !parent.is_open() || store::has_open_children(tx, parent.id).await? {
        return Ok(());
    }
    wake(tx, &parent, WakeReason::IssueChildrenCompleted, Some(child.id.any()), child.verdict).await
}

async fn wake<A>(
    tx: &mut Write<'_, A>,
    issue: &Issue,
    reason: WakeReason,
    cause: Option<AnyId>,
    verdict: Option<Verdict>,
) -> Result<()> {
    let is_own_write = tx.permit().standing().run().is_some_and(|run| issue.checkout == Some(run.id));
    let Some(agent) = issue.assignee.filter(|_| !is_own_write) else { return Ok(()) };
    let company = tx.permit().company();
    insert(tx, company, agent, issue.id, reason, cause, verdict).await
}

/// Wakes the assignee of an open issue, unless it ended the card itself or the card asked for quiet.
pub async fn card_ended(tx: &mut Write<'_, Upkeep>, ending: &Ending) -> Result<()> {
    let issue: IssueId = field::id("issue_id", &ending.issue_id)?;
    let open =
        sql!("SELECT assignee_id FROM issues WHERE id = $1 AND status NOT IN ('done', 'cancelled')", issue)
            .optional(tx)
            .await?;
    let assignee: Option<AgentId> = open.map_or(Ok(None), |row| row.maybe_parse("assignee_id"))?;
    let Some(agent) = assignee.filter(|agent| !ending.quiet && agent.to_string() != ending.resolver_agent_id)
    else {
        return Ok(());
    };
    let (company, card) =
        (field::id("company_id", &ending.company_id)?, field::id("card_id", &ending.card_id)?);
    insert(tx, company, agent, issue, WakeReason::InteractionResolved, Some(card), None).await
}

async fn insert(
    tx: &mut Conn,
    company: CompanyId,
    agent: AgentId,
    issue: IssueId,
    reason: WakeReason,
    cause: Option<AnyId>,
    verdict: Option<Verdict>,
) -> Result<()> {
    let insert = "
        INSERT INTO wakes (id, company_id, agent_id, issue_id, reason, cause_id, verdict, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
    let verdict = verdict.map(|verdict| verdict.to_string());
    sql!(insert, AnyId::generate(), company, agent, issue, reason.to_string(), cause, verdict, Time::now())
        .execute(tx)
        .await
        .map(drop)
}

pub fn visible(permit: &Permit<ListWakes>) -> Select {
    let company = Select::new(sql!("SELECT * FROM wakes WHERE company_id = $1", permit.company()));
    visibility::narrow(
        company.filter("agent_id = ?", permit.standing().agent()),
        permit,
        visibility::ON_ISSUES,
    )
}

pub fn message(row: &Row) -> Result<Wake> {
    Ok(Wake {
        id: row.get("id")?,
        agent_id: row.get("agent_id")?,
        issue_id: row.get("issue_id")?,
        reason: row.parse::<WakeReason>("reason")?.into(),
        cause_id: row.text("cause_id")?,
        verdict: row.maybe_parse::<Verdict>("verdict")?.unwrap_or_default().into(),
        create_time: row.timestamp("created_at")?,
    })
}
