//! The table of runs.

use std::{borrow::Borrow, time::Duration};

use paddock_api::{
    Error, Result, Time,
    runs::{Payer, Verdict},
};
use paddock_guard::{Permit, Tx, Write};
use paddock_store::{Conn, Json, Proto, Row, Select, sql};
use paddock_trust::{
    Actor, AgentId, CompanyId, Id, IssueId, Reason, RunId,
    table::{ListRuns, TakeStep},
};

use super::rules::Run;
use crate::visibility;

const SWEEP_BATCH: i64 = 100;

/// What a decision about a run needs. For a run that does not exist, they match nothing.
#[derive(Clone, Copy)]
pub struct Facts {
    pub id: RunId,
    pub company: CompanyId,
    pub issue: IssueId,
    pub agent: AgentId,
    pub holder: Option<Actor>,
}

pub async fn facts(conn: &mut Conn, id: RunId) -> Result<Facts> {
    let row = sql!(
        "SELECT id, company_id, issue_id, agent_id, holder FROM runs WHERE id = $1",
        id
    )
    .optional(conn)
    .await?;
    row.as_ref().map_or(
        Ok(Facts {
            id,
            company: Id::UNKNOWN,
            issue: Id::UNKNOWN,
            agent: Id::UNKNOWN,
            holder: None,
        }),
        read_facts,
    )
}

fn read_facts(row: &Row) -> Result<Facts> {
    Ok(Facts {
        id: row.parse("id")?,
        company: row.parse("company_id")?,
        issue: row.parse("issue_id")?,
        agent: row.parse("agent_id")?,
        holder: row.json("holder")?,
    })
}

/// If the caller is a run, holds it still until `tx` ends. A call that was admitted just before its run ended
/// is stopped here, so a run that has lost its issue cannot write.
pub async fn fence<A>(tx: &mut Write<'_, A>) -> Result<Option<Run>> {
    let Some(run) = tx.permit().standing().run() else {
        return Ok(None);
    };
    still_held(lock_all(tx, [run.id]).await?.pop()).map(Some)
}

pub fn still_held<R: Borrow<Run>>(run: Option<R>) -> Result<R> {
    run.filter(|run| run.borrow().lease_expires > Some(Time::now()))
        .ok_or_else(|| Error::plain(Reason::CheckoutLost))
}

/// In one order for everyone, so that no two transactions wait for each other.
pub async fn lock_all(tx: &mut impl Tx, ids: impl IntoIterator<Item = RunId>) -> Result<Vec<Run>> {
    sql!("SELECT * FROM runs WHERE id IN (?) ORDER BY id")
        .among(ids)
        .locking()
        .all(tx)
        .await?
        .iter()
        .map(read)
        .collect()
}

/// Notes the verdict of the calling run.
pub async fn record_verdict<A>(tx: &mut Write<'_, A>, verdict: Option<Verdict>) -> Result<()> {
    let update = sql!(
        "UPDATE runs SET verdict = $2 WHERE id = $1",
        tx.permit().actor().id,
        verdict.map(|verdict| verdict.to_string())
    );
    update.execute(tx).await.map(drop)
}

pub async fn insert(tx: &mut Conn, run: &Run) -> Result<()> {
    sql!(
        "INSERT INTO runs (id, company_id, agent_id, issue_id, kind, status, tainted, details, reported, timeout_micros,
                           lease_micros, created_at, project_id, retry_of, creator)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, FALSE, $9, $10, $11, $12, $13, $14)",
        run.id,
        run.company,
        run.agent,
        run.issue,
        run.kind.to_string(),
        run.status.to_string(),
        run.tainted,
        Proto(&run.details),
        Time(0) + run.timeout,
        Time(0) + run.lease,
        run.created,
        run.project,
        run.retry_of,
        Json(run.creator),
    )
    .execute(tx)
    .await
    .map(drop)
    .map_err(|error| match error.reason {
        Reason::AlreadyExists => Error::new(error.reason, "that run has been retried already").next("retry its latest attempt"),
        _ => error,
    })
}

pub async fn get<A>(permit: &Permit<A>, id: RunId) -> Result<Run> {
    read(
        &sql!("SELECT * FROM runs WHERE id = $1", id)
            .one(&mut permit.reader())
            .await?,
    )
}

/// A run of the permit's company.
pub async fn find<A>(permit: &Permit<A>, id: RunId) -> Result<Option<Run>> {
    Ok(find_any(&mut permit.reader(), id)
        .await?
        .filter(|run| run.company == permit.company()))
}

pub async fn find_any(conn: &mut Conn, id: RunId) -> Result<Option<Run>> {
    sql!("SELECT * FROM runs WHERE id = $1", id)
        .optional(conn)
        .await?
        .as_ref()
        .map(read)
        .transpose()
}

pub async fn last_started(conn: &mut Conn, issue: IssueId, agent: AgentId) -> Result<Option<Run>> {
    let query = "SELECT * FROM runs WHERE issue_id = $1 AND agent_id = $2 AND kind = 'task' AND started_at IS NOT NULL ORDER BY started_at DESC LIMIT 1";
    sql!(query, issue, agent)
        .optional(conn)
        .await?
        .as_ref()
        .map(read)
        .transpose()
}

/// The last time at which one of the agent's runs was running.
pub async fn last_seen(conn: &mut Conn, agent: AgentId) -> Result<Time> {
    let query = "SELECT MAX(COALESCE(ended_at, $2)) AS seen FROM runs WHERE agent_id = $1 AND started_at IS NOT NULL";
    Ok(sql!(query, agent, Time::now())
        .one(conn)
        .await?
        .maybe("seen")?
        .unwrap_or(Time(0)))
}

pub async fn count_running(conn: &mut Conn, agent: AgentId) -> Result<u32> {
    let query =
        "SELECT COUNT(*) AS running FROM runs WHERE agent_id = $1 AND lease_expires_at IS NOT NULL";
    sql!(query, agent).one(conn).await?.get("running")
}

fn own_id(permit: &Permit<TakeStep>) -> RunId {
    permit.standing().run().map_or(RunId::UNKNOWN, |run| run.id)
}

pub async fn get_own(permit: &Permit<TakeStep>) -> Result<Run> {
    get(permit, own_id(permit)).await
}

/// The queued and running runs that draw on `payer`. Those that wakes have queued only wait.
pub async fn live<A>(permit: &Permit<A>, payer: &Payer) -> Result<Vec<Facts>> {
    let query = "
        SELECT id, company_id, issue_id, agent_id, holder FROM runs
        WHERE company_id = $1 AND ended_at IS NULL AND $2 IN (agent_id, project_id, company_id)
          AND id NOT IN (SELECT run_id FROM queue)";
    sql!(query, permit.company(), &payer.id)
        .all(&mut permit.reader())
        .await?
        .iter()
        .map(read_facts)
        .collect()
}

/// Reads the run and keeps every other writer off it until `tx` ends.
pub async fn lock<A>(tx: &mut Write<'_, A>, id: RunId) -> Result<Run> {
    read(
        &sql!("SELECT * FROM runs WHERE id = $1", id)
            .locking()
            .one(tx)
            .await?,
    )
}

pub async fn save(tx: &mut impl Tx, run: &Run) -> Result<()> {
    fn word(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    sql!(
        "UPDATE runs SET status = $2, stop_reason = $3, preset = $4, tainted = $5, exit_code = $6, verdict = $7, details = $8,
                         holder = $9, reported = $10, promotion_issue_id = $11, lease_micros = $12, started_at = $13,
                         lease_expires_at = $14, ended_at = $15, timeout_micros = $16, retry_of = $17, halted = $18 WHERE id = $1",
        run.id,
        run.status.to_string(),
        word(run.stop_reason),
        word(run.preset),
        run.tainted,
        run.exit_code,
        word(run.verdict),
        Proto(&run.details),
        Json(run.holder),
        run.reported,
        run.promote_to,
        Time(0) + run.lease,
        run.started,
        run.lease_expires,
        run.ended,
        Time(0) + run.timeout,
        run.retry_of,
        run.details.halt.is_some() && !run.has_ended(),
    )
    .execute(tx)
    .await
    .map(drop)
}

/// Saves a run that a step has changed. `was_halted` is how it stood before.
pub async fn save_after_step(tx: &mut impl Tx, run: &Run, was_halted: bool) -> Result<()> {
    if let Some(halt) = run.details.halt.as_ref().filter(|_| !was_halted) {
        run.notice(crate::notices::Event::RunHalted, halt.stop_reason())
            .post(tx)
            .await?;
    }
    save(tx, run).await
}

/// Runs whose lease has lapsed.
pub async fn lapsed(conn: &mut Conn) -> Result<Vec<RunId>> {
    let query = sql!(
        "SELECT id FROM runs WHERE lease_expires_at <= $1 ORDER BY lease_expires_at LIMIT $2",
        Time::now(),
        SWEEP_BATCH
    );
    query
        .all(conn)
        .await?
        .iter()
        .map(|row| row.parse("id"))
        .collect()
}

pub fn visible(permit: &Permit<ListRuns>) -> Select {
    let company = Select::of_company("runs", permit.company());
    visibility::narrow(company, permit, visibility::ON_ISSUES)
}

pub fn read(row: &Row) -> Result<Run> {
    let duration = |column| Ok::<Duration, Error>(row.get::<Time>(column)?.since(Time(0)));
    Ok(Run {
        id: row.parse("id")?,
        company: row.parse("company_id")?,
        agent: row.parse("agent_id")?,
        issue: row.parse("issue_id")?,
        kind: row.parse("kind")?,
        status: row.parse("status")?,
        stop_reason: row.maybe_parse("stop_reason")?,
        preset: row.maybe_parse("preset")?,
        tainted: row.get("tainted")?,
        exit_code: row
            .maybe::<i64>("exit_code")?
            .and_then(|code| code.try_into().ok()),
        verdict: row.maybe_parse("verdict")?,
        details: row.proto("details")?,
        project: row.maybe_parse("project_id")?,
        retry_of: row.maybe_parse("retry_of")?,
        creator: row.json("creator")?,
        holder: row.json("holder")?,
        reported: row.get("reported")?,
        promote_to: row.maybe_parse("promotion_issue_id")?,
        timeout: duration("timeout_micros")?,
        lease: duration("lease_micros")?,
        created: row.get("created_at")?,
        started: row.maybe("started_at")?,
        lease_expires: row.maybe("lease_expires_at")?,
        ended: row.maybe("ended_at")?,
    })
}
