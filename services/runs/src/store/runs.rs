//! The table of runs.

use std::{collections::BTreeSet, time::Duration};

use paddock_api::{
    Error, Result, Time,
    common::{Preset, RunKind},
    runs::{self as pb, Payer, RunStatus, StopReason, Verdict},
};
use paddock_guard::Permit;
use paddock_store::{
    Conn, In, Json, ListQuery, Page, PageRequest, Proto, ProtoRef, Text, Transaction, Values,
    check_lists,
    list::{equals, literal},
    row, statements,
};
use paddock_trust::{
    Actor, AgentId, CompanyId, Id, IssueId, ProjectId, Reason, RunId, table::ListRuns,
};

use super::{
    locks::{Fence, Graph, HeldLock, Locked, LockedRuns},
    optional_enum,
    visibility::{IssueLink, Viewer},
};
use crate::rules::{
    dispatch::Offer,
    filters::RunFilter,
    runs::{Run, RunDetails, RunRef},
};

row! {
    struct RunRow {
        id: RunId,
        company_id: CompanyId,
        agent_id: AgentId,
        issue_id: IssueId,
        project_id: Option<ProjectId>,
        retry_of: Option<RunId>,
        creator: Json<Actor>,
        kind: Text<RunKind>,
        status: Text<RunStatus>,
        stop_reason: Option<Text<StopReason>>,
        preset: Option<Text<Preset>>,
        tainted: bool,
        exit_code: Option<i32>,
        verdict: Option<Text<Verdict>>,
        details: Proto<RunDetails>,
        holder: Json<Option<Actor>>,
        reported: bool,
        promotion_issue_id: Option<IssueId>,
        timeout_micros: u64,
        lease_micros: u64,
        created_at: Time,
        started_at: Option<Time>,
        lease_expires_at: Option<Time>,
        ended_at: Option<Time>,
    }

    struct NewRunRow<'a> {
        id: RunId,
        company_id: CompanyId,
        agent_id: AgentId,
        issue_id: IssueId,
        project_id: Option<ProjectId>,
        retry_of: Option<RunId>,
        creator: Json<Actor>,
        kind: Text<RunKind>,
        status: Text<RunStatus>,
        tainted: bool,
        details: ProtoRef<'a, RunDetails>,
        reported: bool,
        timeout_micros: i64,
        lease_micros: i64,
        created_at: Time,
    }

    struct RunRefRow {
        id: RunId,
        company_id: CompanyId,
        issue_id: IssueId,
        agent_id: AgentId,
        holder: Json<Option<Actor>>,
    }
}

statements! {
    fn insert_run(rows: Values<NewRunRow<'_>>) -> Write {
        "INSERT INTO runs {rows}"
    }

    fn update_run(
        id: RunId,
        status: Text<RunStatus>,
        stop_reason: Option<Text<StopReason>>,
        preset: Option<Text<Preset>>,
        tainted: bool,
        exit_code: Option<i32>,
        verdict: Option<Text<Verdict>>,
        details: ProtoRef<'_, RunDetails>,
        holder: Json<Option<Actor>>,
        reported: bool,
        promote_to: Option<IssueId>,
        lease: i64,
        started: Option<Time>,
        lease_expires: Option<Time>,
        ended: Option<Time>,
        timeout: i64,
        retry_of: Option<RunId>,
        halted: bool,
    ) -> Write {
        "UPDATE runs
         SET status = {status}, stop_reason = {stop_reason}, preset = {preset},
             tainted = {tainted}, exit_code = {exit_code}, verdict = {verdict},
             details = {details}, holder = {holder}, reported = {reported},
             promotion_issue_id = {promote_to}, lease_micros = {lease}, started_at = {started},
             lease_expires_at = {lease_expires}, ended_at = {ended}, timeout_micros = {timeout},
             retry_of = {retry_of}, halted = {halted}
         WHERE id = {id}"
    }

    fn update_verdict(id: RunId, verdict: Option<Text<Verdict>>) -> Write {
        "UPDATE runs SET verdict = {verdict} WHERE id = {id}"
    }

    fn lock_run(id: RunId) -> Lock<RunRow> {
        "SELECT * FROM runs WHERE id = {id}"
    }

    fn lock_runs(in_ids: In<RunId>) -> Lock<RunRow> {
        "SELECT * FROM runs WHERE id {in_ids} ORDER BY id"
    }

    fn select_run(id: RunId) -> Read<RunRow> {
        "SELECT * FROM runs WHERE id = {id}"
    }

    fn select_ref(id: RunId) -> Read<RunRefRow> {
        "SELECT id, company_id, issue_id, agent_id, holder FROM runs WHERE id = {id}"
    }

    fn select_drawing_on(company: CompanyId, payer: &str) -> Read<RunRefRow> {
        "SELECT id, company_id, issue_id, agent_id, holder FROM runs
         WHERE company_id = {company} AND ended_at IS NULL
           AND {payer} IN (agent_id, project_id, company_id)
           AND id NOT IN (SELECT run_id FROM queue)"
    }

    fn select_last_started(issue: IssueId, agent: AgentId) -> Read<RunRow> {
        "SELECT * FROM runs
         WHERE issue_id = {issue} AND agent_id = {agent} AND kind = 'task'
           AND started_at IS NOT NULL
         ORDER BY started_at DESC LIMIT 1"
    }

    fn select_last_running(agent: AgentId, now: Time) -> Read<Option<Time>> {
        "SELECT MAX(COALESCE(ended_at, {now})) FROM runs
         WHERE agent_id = {agent} AND started_at IS NOT NULL"
    }

    fn select_lapsed(now: Time) -> Read<RunId> {
        "SELECT id FROM runs WHERE lease_expires_at <= {now} ORDER BY lease_expires_at LIMIT 100"
    }

    fn select_not_ended(agent: Option<AgentId>, in_ids: In<RunId>) -> Read<RunId> {
        "SELECT id FROM runs
         WHERE ended_at IS NULL AND agent_id = COALESCE({agent}, agent_id) AND id {in_ids}"
    }

    /// `|| ''` keeps the engines off the company's index, and on that of the running runs.
    fn select_running_by(
        creator: Json<Actor>,
        agent: Option<AgentId>,
        in_companies: In<CompanyId>,
    ) -> Read<RunId> {
        "SELECT id FROM runs
         WHERE lease_expires_at IS NOT NULL AND creator = {creator}
           AND agent_id = COALESCE({agent}, agent_id) AND company_id || '' {in_companies}
         LIMIT 1"
    }

    fn count_running_of(agent: AgentId) -> Read<u32> {
        "SELECT COUNT(*) FROM runs WHERE agent_id = {agent} AND lease_expires_at IS NOT NULL"
    }
}

impl From<RunRow> for Run {
    fn from(row: RunRow) -> Self {
        Self {
            id: row.id,
            company: row.company_id,
            agent: row.agent_id,
            issue: row.issue_id,
            project: row.project_id,
            retry_of: row.retry_of,
            creator: row.creator.0,
            kind: row.kind.0,
            status: row.status.0,
            stop_reason: optional_enum(row.stop_reason),
            preset: optional_enum(row.preset),
            tainted: row.tainted,
            exit_code: row.exit_code,
            verdict: optional_enum(row.verdict),
            details: row.details.0,
            holder: row.holder.0,
            reported: row.reported,
            promote_to: row.promotion_issue_id,
            timeout: Duration::from_micros(row.timeout_micros),
            lease: Duration::from_micros(row.lease_micros),
            created: row.created_at,
            started: row.started_at,
            lease_expires: row.lease_expires_at,
            ended: row.ended_at,
        }
    }
}

impl From<RunRefRow> for RunRef {
    fn from(row: RunRefRow) -> Self {
        Self {
            id: row.id,
            company: row.company_id,
            issue: row.issue_id,
            agent: row.agent_id,
            holder: row.holder.0,
        }
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

pub async fn insert(tx: &mut Transaction, run: &Run) -> Result<()> {
    let row = NewRunRow {
        id: run.id,
        company_id: run.company,
        agent_id: run.agent,
        issue_id: run.issue,
        project_id: run.project,
        retry_of: run.retry_of,
        creator: Json(run.creator),
        kind: Text(run.kind),
        status: Text(run.status),
        tainted: run.tainted,
        details: ProtoRef(&run.details),
        reported: false,
        timeout_micros: micros(run.timeout),
        lease_micros: micros(run.lease),
        created_at: run.created,
    };
    match insert_run(Values(vec![row])).execute(tx).await {
        Ok(_) => Ok(()),
        // `retry_of` is unique.
        Err(error) if error.reason == Reason::AlreadyExists => {
            let message = "that run has been retried already";
            Err(Error::new(error.reason, message).next("retry its latest attempt"))
        }
        Err(error) => Err(error),
    }
}

pub async fn save(tx: &mut Transaction, run: &Locked<Run>) -> Result<()> {
    let is_halted = run.details.halt.is_some() && !run.has_ended();
    let update = update_run(
        run.id,
        Text(run.status),
        run.stop_reason.map(Text),
        run.preset.map(Text),
        run.tainted,
        run.exit_code,
        run.verdict.map(Text),
        ProtoRef(&run.details),
        Json(run.holder),
        run.reported,
        run.promote_to,
        micros(run.lease),
        run.started,
        run.lease_expires,
        run.ended,
        micros(run.timeout),
        run.retry_of,
        is_halted,
    );
    update.execute(tx).await?;
    Ok(())
}

/// Notes the verdict of the calling run.
pub async fn save_verdict(
    tx: &mut Transaction,
    _: &Fence,
    run: RunId,
    verdict: Option<Verdict>,
) -> Result<()> {
    update_verdict(run, verdict.map(Text)).execute(tx).await?;
    Ok(())
}

/// Locks a run that is known to exist.
pub async fn lock(tx: &mut Transaction, _: HeldLock<Graph>, id: RunId) -> Result<Locked<Run>> {
    lock_without_graph(tx, id).await
}

/// As [`lock`], as the first lock of a transaction that changes nothing in the graph.
pub async fn lock_without_graph(tx: &mut Transaction, id: RunId) -> Result<Locked<Run>> {
    Ok(Locked::new(lock_run(id).one(tx).await?.into()))
}

/// Locks those of `ids` that exist. Every transaction locks them in the same order.
pub async fn lock_all(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    ids: Vec<RunId>,
) -> Result<LockedRuns> {
    lock_all_without_graph(tx, ids).await
}

/// As [`lock_all`], as the first lock of a transaction that changes nothing in the graph.
pub async fn lock_all_without_graph(tx: &mut Transaction, ids: Vec<RunId>) -> Result<LockedRuns> {
    let rows = lock_runs(In(ids)).all(tx).await?;
    Ok(LockedRuns::new(rows.into_iter().map(Run::from)))
}

/// Reads a run that is known to exist.
pub async fn get(conn: &mut Conn, id: RunId) -> Result<Run> {
    Ok(select_run(id).one(conn).await?.into())
}

/// Finds a run of any company.
pub async fn find(conn: &mut Conn, id: RunId) -> Result<Option<Run>> {
    Ok(select_run(id).optional(conn).await?.map(Run::from))
}

/// Finds a run of the permit's company.
pub async fn find_in_company<A>(permit: &Permit<A>, id: RunId) -> Result<Option<Run>> {
    let run = find(&mut permit.reader(), id).await?;
    Ok(run.filter(|run| run.company == permit.company()))
}

pub async fn find_ref(conn: &mut Conn, id: RunId) -> Result<Option<RunRef>> {
    Ok(select_ref(id).optional(conn).await?.map(RunRef::from))
}

/// The queued and running runs that draw on `payer`, except those that wait for a dispatcher.
pub async fn drawing_on(conn: &mut Conn, company: CompanyId, payer: &Payer) -> Result<Vec<RunRef>> {
    let rows = select_drawing_on(company, &payer.id).all(conn).await?;
    Ok(rows.into_iter().map(RunRef::from).collect())
}

/// The agent's last run that had the issue checked out.
pub async fn last_started(conn: &mut Conn, issue: IssueId, agent: AgentId) -> Result<Option<Run>> {
    Ok(select_last_started(issue, agent)
        .optional(conn)
        .await?
        .map(Run::from))
}

/// The last time at which one of the agent's runs was running.
pub async fn last_running(conn: &mut Conn, agent: AgentId) -> Result<Option<Time>> {
    select_last_running(agent, Time::now()).one(conn).await
}

/// Some of the runs whose leases have lapsed, the earliest first.
pub async fn lapsed(conn: &mut Conn) -> Result<Vec<RunId>> {
    select_lapsed(Time::now()).all(conn).await
}

/// Those of `ids` that have not ended. With an `agent`, only that agent's runs count.
pub async fn not_ended(
    conn: &mut Conn,
    agent: Option<AgentId>,
    ids: &BTreeSet<RunId>,
) -> Result<BTreeSet<RunId>> {
    let ids = In(ids.iter().copied().collect());
    Ok(select_not_ended(agent, ids)
        .all(conn)
        .await?
        .into_iter()
        .collect())
}

/// Whether a run is running that a wake queued, and that `offer` covers.
pub async fn any_woken_is_running(conn: &mut Conn, offer: &Offer<'_>) -> Result<bool> {
    let companies = In(offer.companies.iter().copied().collect());
    let query = select_running_by(Json(Actor::SYSTEM), offer.own_agent, companies);
    Ok(query.optional(conn).await?.is_some())
}

pub async fn count_running(conn: &mut Conn, agent: AgentId) -> Result<u32> {
    count_running_of(agent).one(conn).await
}

/// One page of the runs that the caller may read.
pub async fn list(
    permit: &Permit<ListRuns>,
    filter: &RunFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Run>> {
    let list = visible_runs(&Viewer::of(permit), filter);
    list.page(&mut permit.reader(), page, |row| {
        Ok(Some(Run::from(row).message_for(permit.standing())))
    })
    .await
}

fn visible_runs(viewer: &Viewer, filter: &RunFilter) -> ListQuery<RunRow> {
    viewer
        .narrow(ListQuery::table("runs"), IssueLink::IssueId)
        .filter(filter.halted_only.then(|| literal("halted")))
        .filter(filter.issue.map(|id| equals("issue_id", id)))
        .filter(filter.agent.map(|id| equals("agent_id", id)))
        .filter(filter.status.map(|status| equals("status", Text(status))))
        .newest_first(filter.newest_first)
}

check_lists!(visible_runs(
    &Viewer::example(),
    &RunFilter {
        issue: Some(Id::generate()),
        agent: Some(Id::generate()),
        status: Some(RunStatus::Running),
        halted_only: true,
        newest_first: true
    }
));
