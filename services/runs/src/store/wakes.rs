//! The table of wakes. An issue's lock covers its wakes.

use paddock_api::{
    Result, Time,
    field::or_empty,
    runs::{Outcome, Verdict, Wake, WakeReason},
};
use paddock_guard::Permit;
use paddock_store::{
    Conn, ListQuery, Page, PageRequest, Proto, Text, Transaction, Values, check_lists,
    list::equals, row, statements,
};
use paddock_trust::{AgentId, AnyId, CompanyId, Id, IssueId, RunId, table::ListWakes};

use super::{
    locks::{HeldLock, Locked},
    optional_enum,
    visibility::{IssueLink, Viewer},
};
use crate::rules::{filters::WakeFilter, issues::Issue, wakes::NewWake};

/// The stored form of the outcomes that a wake carries.
#[derive(prost::Message)]
struct Outcomes {
    #[prost(message, repeated, tag = "1")]
    all: Vec<Outcome>,
}

row! {
    struct WakeRow {
        id: AnyId,
        company_id: CompanyId,
        agent_id: Option<AgentId>,
        issue_id: IssueId,
        reason: Text<WakeReason>,
        cause_id: Option<AnyId>,
        verdict: Option<Text<Verdict>>,
        created_at: Time,
        run_id: Option<RunId>,
        outcomes: Proto<Outcomes>,
        trace_parent: Option<String>,
    }
}

statements! {
    fn insert_wake(rows: Values<WakeRow>) -> Write {
        "INSERT INTO wakes {rows}"
    }

    fn update_run(from: RunId, to: RunId) -> Write {
        "UPDATE wakes SET run_id = {to} WHERE run_id = {from}"
    }

    fn delete_of_run(run: RunId) -> Write {
        "DELETE FROM wakes WHERE run_id = {run}"
    }

    fn select_id(id: AnyId) -> Read<AnyId> {
        "SELECT id FROM wakes WHERE id = {id}"
    }

    fn select_of_run(run: RunId) -> Read<WakeRow> {
        "SELECT * FROM wakes WHERE run_id = {run} ORDER BY created_at DESC, id DESC LIMIT 200"
    }

    fn select_traces(run: RunId) -> Read<String> {
        "SELECT DISTINCT trace_parent FROM wakes
         WHERE run_id = {run} AND trace_parent IS NOT NULL LIMIT 100"
    }

    fn count_watchdog_wakes(issue: IssueId, since: Time) -> Read<u32> {
        "SELECT COUNT(*) FROM wakes
         WHERE issue_id = {issue} AND reason = 'task_watchdog_stopped_subtree'
           AND created_at >= {since}"
    }
}

impl From<WakeRow> for Wake {
    fn from(row: WakeRow) -> Self {
        Self {
            id: row.id.to_string(),
            agent_id: or_empty(row.agent_id),
            issue_id: row.issue_id.to_string(),
            reason: row.reason.0.into(),
            cause_id: or_empty(row.cause_id),
            verdict: optional_enum(row.verdict).unwrap_or_default().into(),
            create_time: Some(row.created_at.into()),
            run_id: or_empty(row.run_id),
            outcomes: row.outcomes.0.all,
        }
    }
}

/// Records a wake, and the queued `run` that is to deal with it. A wake for a person has none.
pub async fn insert(
    tx: &mut Transaction,
    issue: &Locked<Issue>,
    wake: NewWake,
    run: Option<RunId>,
) -> Result<()> {
    let row = WakeRow {
        id: wake.id(issue.id),
        company_id: issue.company,
        agent_id: wake.agent,
        issue_id: issue.id,
        reason: Text(wake.reason),
        cause_id: (wake.cause.id != issue.id.any()).then_some(wake.cause.id),
        verdict: wake.cause.verdict.map(Text),
        created_at: Time::now(),
        run_id: run,
        outcomes: Proto(Outcomes {
            all: wake.cause.outcomes,
        }),
        trace_parent: wake.cause.trace_parent,
    };
    insert_wake(Values(vec![row])).execute(tx).await?;
    Ok(())
}

/// Gives the wakes of the run `from` to the run `to`.
pub async fn transfer(
    tx: &mut Transaction,
    _: HeldLock<Issue>,
    from: RunId,
    to: RunId,
) -> Result<()> {
    update_run(from, to).execute(tx).await?;
    Ok(())
}

/// Deletes the wakes of `run`, so that the same causes can wake its agent again.
pub async fn delete(tx: &mut Transaction, _: HeldLock<Issue>, run: RunId) -> Result<()> {
    delete_of_run(run).execute(tx).await?;
    Ok(())
}

pub async fn exists(conn: &mut Conn, id: AnyId) -> Result<bool> {
    Ok(select_id(id).optional(conn).await?.is_some())
}

/// The run's latest wakes, oldest first.
pub async fn of_run(conn: &mut Conn, run: RunId) -> Result<Vec<Wake>> {
    let rows = select_of_run(run).all(conn).await?;
    Ok(rows.into_iter().rev().map(Wake::from).collect())
}

/// The traces of the calls that caused the run's wakes.
pub async fn traces(conn: &mut Conn, run: RunId) -> Result<Vec<String>> {
    select_traces(run).all(conn).await
}

/// How often the issue's watchdog has been woken since it was set.
pub async fn count_for_watchdog(conn: &mut Conn, issue: IssueId, set_at: Time) -> Result<u32> {
    count_watchdog_wakes(issue, set_at).one(conn).await
}

/// One page of the wakes that the caller may read. An agent reads only its own.
pub async fn list(
    permit: &Permit<ListWakes>,
    filter: &WakeFilter,
    page: PageRequest<'_>,
) -> Result<Page<Wake>> {
    let list = visible_wakes(&Viewer::of(permit), filter);
    list.page(&mut permit.reader(), page, |row| Ok(Some(row.into())))
        .await
}

fn visible_wakes(viewer: &Viewer, filter: &WakeFilter) -> ListQuery<WakeRow> {
    viewer
        .narrow(ListQuery::table("wakes"), IssueLink::IssueId)
        .filter(viewer.agent.map(|own| equals("agent_id", own)))
        .filter(filter.issue.map(|id| equals("issue_id", id)))
        .filter(filter.agent.map(|id| equals("agent_id", id)))
        .filter(filter.run.map(|id| equals("run_id", id)))
}

check_lists!(visible_wakes(
    &Viewer::example(),
    &WakeFilter {
        issue: Some(Id::generate()),
        agent: Some(Id::generate()),
        run: Some(Id::generate())
    }
));
