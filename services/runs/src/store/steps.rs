//! The tables of steps and of their keys.
//!
//! A run's lock covers its steps, and the lock of the company's account covers the keys. A step's
//! arguments are not stored, only digests of them.

use paddock_api::{
    Error, Result, Time,
    runs::{self as pb, StepState},
};
use paddock_guard::{Permit, Stamped, Tx, UNREADABLE};
use paddock_keys::Keyring;
use paddock_store::{
    Conn, In, ListQuery, Page, PageRequest, Proto, ProtoRef, Table, Text, Transaction, Values,
    check_lists,
    list::{equals, literal},
    row, statements,
};
use paddock_trust::{CompanyId, Id, IssueId, Reader, RunId, StepId, table::ListRuns};

use super::{
    locks::{Fence, HeldLock, Locked},
    visibility::{self, IssueLink, Viewer},
};
use crate::rules::{
    budgets::AccountSet,
    filters::StepFilter,
    runs::Run,
    steps::{Step, StepDetails, StepKey, StepLookup, StepRef},
};

/// The condition of the index `steps_that_are_open`.
const IS_OPEN: &str = "state IN ('running', 'awaiting_approval', 'approved')";
const UPDATE_STEP: &str = "ON CONFLICT (id) DO UPDATE
    SET state = excluded.state, details = excluded.details, result = excluded.result";

row! {
    struct StepRow {
        id: StepId,
        company_id: CompanyId,
        run_id: RunId,
        issue_id: IssueId,
        state: Text<StepState>,
        request_id: Option<Vec<u8>>,
        approval: Option<Vec<u8>>,
        tool: Stamped,
        intent: Stamped,
        details: Proto<StepDetails>,
        result: Option<Vec<u8>>,
        created_at: Time,
    }

    struct SavedStepRow<'a> {
        id: StepId,
        company_id: CompanyId,
        run_id: RunId,
        issue_id: IssueId,
        state: Text<StepState>,
        request_id: Option<&'a [u8]>,
        approval: Option<&'a [u8]>,
        tool: &'a Stamped,
        intent: &'a Stamped,
        details: ProtoRef<'a, StepDetails>,
        result: Option<Vec<u8>>,
        created_at: Time,
    }

    struct ListedStepRow {
        step: StepRow,
        in_own_subtree: bool,
    }

    struct LookupRow {
        place: u32,
        step_id: Option<StepId>,
        request: Option<Vec<u8>>,
        key_issue: Option<IssueId>,
        key_digest: Option<[u8; 32]>,
    }

    struct FoundRow {
        place: u32,
        step: StepRow,
    }

    struct KeyRow {
        issue_id: IssueId,
        digest: [u8; 32],
        step_id: StepId,
    }

    struct StepRefRow {
        run_id: RunId,
        issue_id: IssueId,
        company_id: CompanyId,
    }
}

statements! {
    fn upsert_running(rows: Values<SavedStepRow<'_>>) -> Write {
        "INSERT INTO steps {rows} {UPDATE_STEP}, request_id = excluded.request_id"
    }

    /// A step gets its request as it begins. SQLite would write that index again even for the same
    /// value, so this leaves the column alone.
    fn upsert_others(rows: Values<SavedStepRow<'_>>) -> Write {
        "INSERT INTO steps {rows} {UPDATE_STEP}"
    }

    fn upsert_keys(rows: Values<KeyRow>) -> Write {
        "INSERT INTO step_keys {rows}
         ON CONFLICT (issue_id, digest) DO UPDATE SET step_id = excluded.step_id"
    }

    fn select_by_ids(in_ids: In<StepId>) -> Read<StepRow> {
        "SELECT * FROM steps WHERE id {in_ids}"
    }

    fn select_of_run(id: StepId, run: RunId) -> Read<StepRow> {
        "SELECT * FROM steps WHERE id = {id} AND run_id = {run}"
    }

    fn select_looked_up(lookups: Table<LookupRow>) -> Read<FoundRow> {
        "SELECT asked.place, steps.* FROM {lookups} AS asked JOIN steps ON steps.id = COALESCE(
             asked.step_id,
             (SELECT id FROM steps WHERE request_id = asked.request LIMIT 1),
             (SELECT step_id FROM step_keys
              WHERE issue_id = asked.key_issue AND digest = asked.key_digest))"
    }

    fn select_by_approval(approval: [u8; 32]) -> Read<StepRow> {
        "SELECT * FROM steps WHERE approval = {approval} ORDER BY created_at DESC LIMIT 1"
    }

    fn select_open(run: RunId) -> Read<StepRow> {
        "SELECT * FROM steps WHERE run_id = {run} AND {IS_OPEN}"
    }

    fn select_latest_open(run: RunId) -> Read<StepRow> {
        "SELECT * FROM steps WHERE id IN (
             SELECT id FROM steps WHERE run_id = {run} AND {IS_OPEN} ORDER BY id DESC LIMIT 500)"
    }

    fn select_ref(id: StepId) -> Read<StepRefRow> {
        "SELECT run_id, issue_id, company_id FROM steps WHERE id = {id}"
    }

    fn select_awaiting(id: StepId) -> Read<StepId> {
        "SELECT id FROM steps WHERE id = {id} AND state = 'awaiting_approval'"
    }
}

impl StepRow {
    fn into_step(self, keys: &Keyring) -> Result<Step> {
        let result = match self.result {
            Some(sealed) => Some(Stamped::unseal_or(
                &sealed,
                keys,
                self.id.any(),
                UNREADABLE.into(),
            )?),
            None => None,
        };
        Ok(Step {
            id: self.id,
            company: self.company_id,
            run: self.run_id,
            issue: self.issue_id,
            state: self.state.0,
            request: self.request_id,
            approval: self.approval,
            tool: self.tool,
            intent: self.intent,
            details: self.details.0,
            result,
            created: self.created_at,
        })
    }
}

impl<'a> SavedStepRow<'a> {
    fn new(step: &'a Step, keys: &Keyring) -> Result<Self> {
        let result = match &step.result {
            Some(result) => Some(result.seal(keys, step.id.any())?),
            None => None,
        };
        Ok(Self {
            id: step.id,
            company_id: step.company,
            run_id: step.run,
            issue_id: step.issue,
            state: Text(step.state),
            request_id: step.request.as_deref(),
            approval: step.approval.as_deref(),
            tool: &step.tool,
            intent: &step.intent,
            details: ProtoRef(&step.details),
            result,
            created_at: step.created,
        })
    }
}

fn into_steps(rows: Vec<StepRow>, keys: &Keyring) -> Result<Vec<Step>> {
    rows.into_iter().map(|row| row.into_step(keys)).collect()
}

/// Stores new and changed steps, together with the transaction's next query.
pub fn save(tx: &mut impl Tx, _: HeldLock<Run>, steps: &[Step]) -> Result<()> {
    let mut running = Vec::new();
    let mut others = Vec::new();
    for step in steps {
        let row = SavedStepRow::new(step, tx.keys())?;
        if step.state == StepState::Running {
            running.push(row);
        } else {
            others.push(row);
        }
    }
    upsert_running(Values(running)).defer(tx)?;
    upsert_others(Values(others)).defer(tx)
}

/// Grants `key` to a step of the calling run.
pub fn grant_key(
    tx: &mut Transaction,
    _: &Fence,
    _: HeldLock<AccountSet>,
    key: StepKey,
    step: StepId,
) -> Result<()> {
    let row = KeyRow {
        issue_id: key.issue,
        digest: key.digest,
        step_id: step,
    };
    upsert_keys(Values(vec![row])).defer(tx)
}

/// The step that each of `lookups` leads to, in order. It needs the lock that covers the keys.
pub async fn look_up(
    tx: &mut impl Tx,
    _: HeldLock<AccountSet>,
    lookups: Vec<StepLookup>,
) -> Result<Vec<Option<Step>>> {
    let mut found = Vec::new();
    let mut rows = Vec::new();
    for (place, lookup) in (0..).zip(lookups) {
        found.push(None);
        if !lookup.is_empty() {
            rows.push(LookupRow {
                place,
                step_id: lookup.id,
                request: lookup.request,
                key_issue: lookup.key.map(|key| key.issue),
                key_digest: lookup.key.map(|key| key.digest),
            });
        }
    }
    for row in select_looked_up(Table(rows)).all(tx).await? {
        found[row.place as usize] = Some(row.step.into_step(tx.keys())?);
    }
    Ok(found)
}

pub async fn by_ids(tx: &mut impl Tx, ids: Vec<StepId>) -> Result<Vec<Step>> {
    let rows = select_by_ids(In(ids)).all(tx).await?;
    into_steps(rows, tx.keys())
}

pub async fn get(tx: &mut impl Tx, run: &Locked<Run>, id: StepId) -> Result<Step> {
    let row = select_of_run(id, run.id).optional(tx).await?;
    row.ok_or_else(|| Error::not_found("step"))?
        .into_step(tx.keys())
}

/// The last step for which a person was asked exactly this.
pub async fn last_with_approval(
    tx: &mut impl Tx,
    _: HeldLock<Run>,
    approval: [u8; 32],
) -> Result<Option<Step>> {
    let row = select_by_approval(approval).optional(tx).await?;
    row.map(|row| row.into_step(tx.keys())).transpose()
}

/// The run's steps that are running, or that hold or wait for an approval.
pub async fn open(tx: &mut impl Tx, run: &Locked<Run>) -> Result<Vec<Step>> {
    let rows = select_open(run.id).all(tx).await?;
    into_steps(rows, tx.keys())
}

/// As [`open`], but only the latest 500. It is for a batch, which the company's steps wait for.
pub async fn latest_open(tx: &mut impl Tx, run: &Locked<Run>) -> Result<Vec<Step>> {
    let rows = select_latest_open(run.id).all(tx).await?;
    into_steps(rows, tx.keys())
}

pub async fn find_ref(conn: &mut Conn, id: StepId) -> Result<Option<StepRef>> {
    let row = select_ref(id).optional(conn).await?;
    Ok(row.map(|row| StepRef {
        id,
        run: row.run_id,
        issue: row.issue_id,
        company: row.company_id,
    }))
}

pub async fn is_awaiting_approval(conn: &mut Conn, id: StepId) -> Result<bool> {
    Ok(select_awaiting(id).optional(conn).await?.is_some())
}

/// One page of the steps that the caller may read.
pub async fn list(
    permit: &Permit<ListRuns>,
    filter: &StepFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Step>> {
    let list = visible_steps(&Viewer::of(permit), filter);
    list.page(&mut permit.reader(), page, |row| {
        let reader = Reader {
            standing: permit.standing(),
            place: visibility::place(row.in_own_subtree),
        };
        row.step.into_step(permit.keys())?.message(reader).map(Some)
    })
    .await
}

fn visible_steps(viewer: &Viewer, filter: &StepFilter) -> ListQuery<ListedStepRow> {
    let all = viewer.select_with_place("steps", "subtrees.issue_id = steps.issue_id");
    let state = filter.state.map(|state| match state {
        // It is spelt out, so that its partial index is used.
        StepState::Unknown => literal("state = 'unknown'"),
        other => equals("state", Text(other)),
    });
    viewer
        .narrow(ListQuery::new(all), IssueLink::RunId)
        .filter(filter.run.map(|id| equals("run_id", id)))
        .filter(state)
        .newest_first(filter.newest_first)
}

fn example_list(state: StepState) -> ListQuery<ListedStepRow> {
    let filter = StepFilter {
        run: Some(Id::generate()),
        state: Some(state),
        newest_first: true,
    };
    visible_steps(&Viewer::example(), &filter)
}

check_lists!(
    example_list(StepState::Unknown),
    example_list(StepState::Running)
);
