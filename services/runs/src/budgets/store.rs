//! The table of accounts. Whoever changes some holds their locks, so a check and its reservation are one step.

use std::collections::BTreeSet;

use paddock_api::{
    Result, Time,
    runs::{Level, Payer},
};
use paddock_guard::{Permit, Tx, Write};
use paddock_store::{Proto, Query, Row, Select, Value, sql};
use paddock_trust::{AnyId, CompanyId, Id};

use super::rules::{Account, Ledger, payer};
use crate::notices::{Event, Notice};

fn row(company: CompanyId, payer: &Payer, state: Value) -> [Value; 5] {
    [
        company.into(),
        (&payer.id).into(),
        payer.level().to_string().into(),
        state,
        Time::now().into(),
    ]
}

/// Makes the accounts that are new, and keeps every other writer off all of them until `tx` ends.
pub async fn lock<A>(
    tx: &mut Write<'_, A>,
    company: CompanyId,
    mut payers: Vec<Payer>,
) -> Result<Ledger> {
    // In one order for everyone, so that no two transactions wait for each other.
    payers.sort_by(|a, b| a.id.cmp(&b.id));
    payers.dedup_by(|a, b| a.id == b.id);
    let lock = "
        INSERT INTO accounts (company_id, id, level, state, created_at) VALUES ?
        ON CONFLICT (company_id, id) DO UPDATE SET state = accounts.state RETURNING *";
    let rows = payers
        .iter()
        .map(|payer| row(company, payer, None::<Vec<u8>>.into()))
        .collect();
    ledger(&Query::with_rows(lock, rows).all(tx).await?)
}

/// As [`lock`], for the accounts of runs that have started, which all exist.
pub async fn lock_known(
    tx: &mut impl Tx,
    company: CompanyId,
    ids: BTreeSet<String>,
) -> Result<Ledger> {
    let count = ids.len();
    let rows = of_payers(company, ids).locking().all(tx).await?;
    if rows.len() == count {
        ledger(&rows)
    } else {
        Err(paddock_api::Error::internal(
            "a running run lacks an account",
        ))
    }
}

pub async fn save(tx: &mut impl Tx, company: CompanyId, ledger: &Ledger) -> Result<()> {
    let save = "
        INSERT INTO accounts (company_id, id, level, state, created_at) VALUES ?
        ON CONFLICT (company_id, id) DO UPDATE SET state = excluded.state";
    let mut rows = Vec::new();
    for account in &ledger.0 {
        let payer = account.payer();
        let warned = account.is_nearly_spent();
        if warned && !account.warned {
            let agent = payer
                .id
                .parse()
                .ok()
                .filter(|_| payer.level() == Level::Agent);
            Notice::new(
                Event::BudgetWarning,
                company,
                AnyId::target(&payer.id),
                payer.level(),
            )
            .on(None, agent)
            .post(tx)
            .await?;
        }
        let mut account = account.clone();
        account.warned = warned;
        rows.push(row(company, &payer, Proto(&account).into()));
    }
    Query::with_rows(save, rows).defer(tx)
}

/// The accounts as they are now, for a trial that changes nothing.
pub async fn peek<A>(permit: &Permit<A>, company: CompanyId, payers: &[Payer]) -> Result<Ledger> {
    ledger(
        &of_payers(
            company,
            payers.iter().map(|payer| payer.id.clone()).collect(),
        )
        .all(&mut permit.reader())
        .await?,
    )
}

/// For `id IN`, PostgreSQL would go through all the company's accounts.
fn of_payers(company: CompanyId, ids: BTreeSet<String>) -> Query {
    let query = "
        SELECT accounts.* FROM (VALUES ?) AS asked JOIN accounts ON company_id = asked.column1 AND id = asked.column2 ORDER BY id";
    Query::with_rows(
        query,
        ids.into_iter()
            .map(|id| [company.into(), id.into()])
            .collect(),
    )
}

pub fn of_all_but_runs(company: CompanyId) -> Select {
    Select::new(sql!(
        "SELECT * FROM accounts WHERE company_id = $1 AND level <> 'run'",
        company
    ))
}

fn ledger(rows: &[Row]) -> Result<Ledger> {
    rows.iter()
        .map(read)
        .collect::<Result<_>>()
        .map(Ledger::new)
}

pub fn read(row: &Row) -> Result<Account> {
    let mut account: Account = row.proto("state")?;
    account.budget.payer = Some(payer(row.parse("level")?, row.text("id")?));
    account.roll(Time::now());
    Ok(account)
}

pub async fn note_pause<A>(
    tx: &mut Write<'_, A>,
    company: CompanyId,
    payer: &Payer,
    paused: bool,
) -> Result<()> {
    let statement = match paused {
        true => "INSERT INTO pauses (company_id, id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        false => "DELETE FROM pauses WHERE company_id = $1 AND id = $2",
    };
    sql!(statement, company, &payer.id)
        .execute(tx)
        .await
        .map(drop)
}
