//! Reasons for an agent or a person to look at an issue. Each commits with its cause, once, and holds no text.

use paddock_api::{
    Result, Time,
    runs::{Outcome, Verdict, Wake, WakeReason as Reason},
};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Proto, Row, Select, sql};
use paddock_trust::{AgentId, AnyId, Id, RunId, table::ListWakes};

use super::rules::Issue;
use crate::{dispatch::queue, visibility};

#[derive(Clone)]
pub struct Cause {
    /// An issue, a comment or a card.
    pub id: AnyId,
    /// Tells one time that it caused a wake from the next.
    pub occasion: i64,
    pub verdict: Option<Verdict>,
    pub outcomes: Vec<Outcome>,
    /// The call behind it, if that is not the current one.
    pub trace_parent: Option<String>,
}

#[derive(prost::Message)]
struct Outcomes {
    #[prost(message, repeated, tag = "1")]
    all: Vec<Outcome>,
}

impl Cause {
    /// Something that happens only once.
    pub fn once(id: AnyId) -> Self {
        Self {
            id,
            occasion: 0,
            verdict: None,
            outcomes: Vec::new(),
            trace_parent: None,
        }
    }

    pub fn change(issue: &Issue) -> Self {
        Self {
            occasion: issue.version,
            ..Self::once(issue.id.any())
        }
    }

    pub fn outcome(other: &Issue) -> Self {
        Self {
            verdict: other.verdict,
            outcomes: vec![other.outcome()],
            ..Self::change(other)
        }
    }
}

pub fn derived_id(parts: &[&str]) -> AnyId {
    let parts: Vec<_> = parts.iter().map(|part| part.as_bytes()).collect();
    AnyId::derived(paddock_keys::array(&paddock_keys::digest(&parts)))
}

pub async fn assignee<A>(
    tx: &mut Write<'_, A>,
    issue: &Issue,
    reason: Reason,
    cause: Cause,
) -> Result<()> {
    if issue.assignee.is_some() {
        owner(tx, issue, reason, cause).await
    } else {
        Ok(())
    }
}

/// The assignee or, with none, a person. A run is not woken by what it has just done itself.
pub async fn owner<A>(
    tx: &mut Write<'_, A>,
    issue: &Issue,
    reason: Reason,
    cause: Cause,
) -> Result<()> {
    let caller = tx.permit().standing().run();
    if caller.is_some_and(|run| issue.checkout == Some(run.id) && issue.assignee == Some(run.agent))
    {
        return Ok(());
    }
    tell(tx, issue, issue.assignee, reason, cause).await
}

/// Wakes `agent`, or with none a person, on a locked issue.
pub async fn tell<A>(
    tx: &mut Write<'_, A>,
    issue: &Issue,
    agent: Option<AgentId>,
    reason: Reason,
    cause: Cause,
) -> Result<()> {
    let is_watchdog = reason == Reason::TaskWatchdogStoppedSubtree;
    if !issue.is_active() && !is_watchdog {
        return Ok(());
    }
    let key = [
        issue.id.to_string(),
        reason.to_string(),
        cause.id.to_string(),
        cause.occasion.to_string(),
    ];
    let id = derived_id(&key.each_ref().map(String::as_str));
    if sql!("SELECT id FROM wakes WHERE id = $1", id)
        .optional(tx)
        .await?
        .is_some()
    {
        return Ok(());
    }
    // The others ask for the work itself, which cannot go on while it has blockers.
    let urgent = !matches!(
        reason,
        Reason::IssueAssigned | Reason::IssueBlockersResolved | Reason::IssueChildrenCompleted
    );
    let run = match agent {
        Some(agent) => Some(queue::join(tx, issue, agent, is_watchdog, urgent).await?),
        None => None,
    };
    sql!(
        "INSERT INTO wakes (id, company_id, agent_id, issue_id, reason, cause_id, verdict, created_at, run_id, outcomes, trace_parent)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        id,
        issue.company,
        agent,
        issue.id,
        reason.to_string(),
        Some(cause.id).filter(|cause| *cause != issue.id.any()),
        cause.verdict.map(|verdict| verdict.to_string()),
        Time::now(),
        run,
        Proto(&Outcomes { all: cause.outcomes }),
cause.trace_parent.or_else(paddock_server::trace::current),
    )
    .execute(tx)
    .await
    .map(drop)
}

pub async fn hand_on(tx: &mut Conn, from: RunId, to: RunId) -> Result<()> {
    sql!("UPDATE wakes SET run_id = $2 WHERE run_id = $1", from, to)
        .execute(tx)
        .await
        .map(drop)
}

/// The last ones, oldest first.
pub async fn of_run(conn: &mut Conn, run: RunId) -> Result<Vec<Wake>> {
    let query = sql!(
        "SELECT * FROM wakes WHERE run_id = $1 ORDER BY created_at DESC, id DESC LIMIT 200",
        run
    );
    query.all(conn).await?.iter().rev().map(message).collect()
}

pub async fn traces(conn: &mut Conn, run: RunId) -> Result<Vec<String>> {
    let query = sql!(
        "SELECT DISTINCT trace_parent FROM wakes WHERE run_id = $1 AND trace_parent IS NOT NULL LIMIT 100",
        run
    );
    query
        .all(conn)
        .await?
        .iter()
        .map(|row| row.get("trace_parent"))
        .collect()
}

pub fn visible(permit: &Permit<ListWakes>) -> Select {
    let company = Select::of_company("wakes", permit.company());
    visibility::narrow(
        company.filter("agent_id = ?", permit.standing().agent()),
        permit,
        visibility::ON_ISSUES,
    )
}

pub fn message(row: &Row) -> Result<Wake> {
    Ok(Wake {
        id: row.get("id")?,
        agent_id: row.text("agent_id")?,
        issue_id: row.get("issue_id")?,
        reason: row.parse::<Reason>("reason")?.into(),
        cause_id: row.text("cause_id")?,
        verdict: row
            .maybe_parse::<Verdict>("verdict")?
            .unwrap_or_default()
            .into(),
        create_time: row.timestamp("created_at")?,
        run_id: row.text("run_id")?,
        outcomes: row.proto::<Outcomes>("outcomes")?.all,
    })
}
