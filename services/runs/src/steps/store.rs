//! The tables of steps and of their keys.

use paddock_api::{
    Error, Result,
    runs::{Executor, StepState},
};
use paddock_guard::{Permit, Stamped, Tx, UNREADABLE};
use paddock_keys::Keyring;
use paddock_store::{Conn, Proto, Query, Row, Select, Value, sql};
use paddock_trust::{Id, IssueId, RunId, StepId, table::ListRuns};

use super::record::Step;
use crate::visibility;

/// The caller holds the lock of each step's run.
pub fn save(tx: &mut impl Tx, steps: &[Step]) -> Result<()> {
    let columns = |step: &Step, keys: &Keyring| -> Result<_> {
        let result = step
            .result
            .as_ref()
            .map(|result| result.seal(keys, step.id.any()))
            .transpose()?;
        Ok([
            step.id.into(),
            step.company.into(),
            step.run.into(),
            step.issue.into(),
            step.state.to_string().into(),
            step.request.clone().into(),
            step.approval.clone().into(),
            (&step.tool).into(),
            (&step.intent).into(),
            Proto(&step.details).into(),
            result.unwrap_or(Value::from(None::<Vec<u8>>)),
            step.created.into(),
        ])
    };
    macro_rules! upsert {
        ($also:literal) => {
            concat!(
                "INSERT INTO steps (id, company_id, run_id, issue_id, state, request_id, approval, tool, intent, details, result, created_at)
                 VALUES ? ON CONFLICT (id) DO UPDATE SET state = excluded.state, details = excluded.details, result = excluded.result",
                $also
            )
        };
    }
    // A step gets its request as it begins. SQLite would write that index again even for the same value.
    for (has_begun, text) in [
        (true, upsert!(", request_id = excluded.request_id")),
        (false, upsert!("")),
    ] {
        let these = steps
            .iter()
            .filter(|step| (step.state == StepState::Running) == has_begun);
        Query::with_rows(
            text,
            these
                .map(|step| columns(step, tx.keys()))
                .collect::<Result<_>>()?,
        )
        .defer(tx)?;
    }
    Ok(())
}

async fn several(tx: &mut impl Tx, query: Query) -> Result<Vec<Step>> {
    query
        .all(tx)
        .await?
        .iter()
        .map(|row| read(row, tx.keys()))
        .collect()
}

pub async fn by_ids(tx: &mut impl Tx, ids: Vec<StepId>) -> Result<Vec<Step>> {
    several(tx, sql!("SELECT * FROM steps WHERE id IN (?)").among(ids)).await
}

pub async fn of_run(tx: &mut impl Tx, run: RunId, id: StepId) -> Result<Step> {
    several(
        tx,
        sql!("SELECT * FROM steps WHERE id = $1 AND run_id = $2", id, run),
    )
    .await?
    .pop()
    .ok_or_else(|| Error::not_found("step"))
}

/// The ways to name a step. The first that leads to one counts.
#[derive(Default)]
pub struct Names {
    pub id: Option<StepId>,
    pub request: Option<Vec<u8>>,
    /// It leads to the step that was last granted it.
    pub key: Option<(IssueId, [u8; 32])>,
}

/// An answer for each, in order.
pub async fn named(tx: &mut impl Tx, all: Vec<Names>) -> Result<Vec<Option<Step>>> {
    let query = "
        SELECT asked.column1 AS place, steps.* FROM (VALUES ?) AS asked JOIN steps ON steps.id = COALESCE(
            asked.column2,
            (SELECT id FROM steps WHERE request_id = asked.column3 LIMIT 1),
            (SELECT step_id FROM step_keys WHERE issue_id = asked.column4 AND digest = asked.column5))";
    let mut found: Vec<_> = all.iter().map(|_| None).collect();
    let row = |(place, Names { id, request, key }): (u32, Names)| {
        let (issue, digest) = key.unzip();
        (id.is_some() || request.is_some() || key.is_some()).then(|| {
            [
                place.into(),
                id.into(),
                request.into(),
                issue.into(),
                digest.into(),
            ]
        })
    };
    for row in Query::with_rows(query, (0..).zip(all).filter_map(row).collect())
        .all(tx)
        .await?
    {
        found[row.get::<u32>("place")? as usize] = Some(read(&row, tx.keys())?);
    }
    Ok(found)
}

/// The last step for which a person was asked exactly this.
pub async fn by_approval(tx: &mut impl Tx, approval: [u8; 32]) -> Result<Option<Step>> {
    Ok(several(
        tx,
        sql!(
            "SELECT * FROM steps WHERE approval = $1 ORDER BY created_at DESC LIMIT 1",
            approval
        ),
    )
    .await?
    .pop())
}

/// Grants `step` the key. The lock of the company's account covers it.
pub fn claim_key(tx: &mut impl Tx, step: &Step, key: [u8; 32]) -> Result<()> {
    let claim = "
        INSERT INTO step_keys (issue_id, digest, step_id) VALUES ?
        ON CONFLICT (issue_id, digest) DO UPDATE SET step_id = excluded.step_id";
    Query::with_rows(claim, vec![[step.issue.into(), key.into(), step.id.into()]]).defer(tx)
}

/// The run's steps that are running, or that hold or wait for an approval.
pub async fn open(tx: &mut impl Tx, run: RunId) -> Result<Vec<Step>> {
    several(
        tx,
        sql!(
            "SELECT * FROM steps WHERE run_id = $1 AND state IN ('running', 'awaiting_approval', 'approved')",
            run
        ),
    )
    .await
}

/// The run's oldest running step for `action`. The agent's own come before the gateway's.
///
/// The company's steps wait meanwhile, so only the run's latest open steps are searched.
pub async fn running(tx: &mut impl Tx, run: RunId, action: [u8; 32]) -> Result<Step> {
    let latest = "
        SELECT * FROM steps WHERE id IN (
            SELECT id FROM steps WHERE run_id = $1 AND state IN ('running', 'awaiting_approval', 'approved')
            ORDER BY id DESC LIMIT 500)";
    let is_it = |step: &Step| step.state == StepState::Running && step.details.action == action;
    let oldest = several(tx, sql!(latest, run))
        .await?
        .into_iter()
        .filter(is_it)
        .min_by_key(|step| (step.executor() == Executor::Gateway, step.created));
    oldest.ok_or_else(|| Error::not_found("running step"))
}

/// The step's run and issue. For a step that does not exist, they match nothing.
pub async fn facts(conn: &mut Conn, id: StepId) -> Result<(RunId, IssueId)> {
    match sql!("SELECT run_id, issue_id FROM steps WHERE id = $1", id)
        .optional(conn)
        .await?
    {
        Some(row) => Ok((row.parse("run_id")?, row.parse("issue_id")?)),
        None => Ok((Id::UNKNOWN, Id::UNKNOWN)),
    }
}

pub async fn is_awaiting(conn: &mut Conn, id: StepId) -> Result<bool> {
    Ok(sql!(
        "SELECT id FROM steps WHERE id = $1 AND state = 'awaiting_approval'",
        id
    )
    .optional(conn)
    .await?
    .is_some())
}

pub fn visible(permit: &Permit<ListRuns>) -> Select {
    let query = "
        SELECT *, EXISTS (SELECT 1 FROM subtrees WHERE root_id = $2 AND subtrees.issue_id = steps.issue_id) AS in_own_subtree
        FROM steps WHERE company_id = $1";
    let company = Select::new(sql!(query, permit.company(), visibility::own_issue(permit)));
    visibility::narrow(company, permit, visibility::ON_RUNS)
}

pub fn read(row: &Row, keys: &Keyring) -> Result<Step> {
    let id: StepId = row.parse("id")?;
    Ok(Step {
        id,
        company: row.parse("company_id")?,
        run: row.parse("run_id")?,
        issue: row.parse("issue_id")?,
        state: row.parse("state")?,
        request: row.maybe("request_id")?,
        approval: row.maybe("approval")?,
        tool: row.get("tool")?,
        intent: row.get("intent")?,
        details: row.proto("details")?,
        result: row
            .maybe::<Vec<u8>>("result")?
            .map(|sealed| Stamped::unseal_or(&sealed, keys, id.any(), UNREADABLE.into()))
            .transpose()?,
        created: row.get("created_at")?,
    })
}
