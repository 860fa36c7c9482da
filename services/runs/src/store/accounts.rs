//! The table of accounts, and that of the paused ones.
//!
//! Whoever changes accounts holds their locks, so a check and its reservation are one step.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, Time,
    runs::{self as pb, Level, Payer},
};
use paddock_guard::Permit;
use paddock_store::{
    Conn, ListQuery, Page, PageRequest, Proto, ProtoRef, Table, Text, Transaction, Values,
    check_lists,
    list::{equals, literal},
    row, statements,
};
use paddock_trust::{CompanyId, Id, table::ReadPolicy};

use super::{
    locks::{HeldLock, Locked, LockedRuns},
    notices,
};
use crate::rules::{
    budgets::{Account, AccountSet, Ledger, payer},
    runs::Run,
};

/// A join, because for `id IN (...)` PostgreSQL would go through all the company's accounts.
fn select_wanted(wanted: &str) -> String {
    format!(
        "SELECT accounts.* FROM {wanted} AS asked
         JOIN accounts ON company_id = asked.company AND id = asked.payer ORDER BY id"
    )
}

row! {
    struct AccountRow {
        id: String,
        level: Text<Level>,
        state: Proto<Account>,
    }

    struct SavedAccountRow<'a> {
        company_id: CompanyId,
        id: String,
        level: Text<Level>,
        state: Option<ProtoRef<'a, Account>>,
        created_at: Time,
    }

    struct WantedRow {
        company: CompanyId,
        payer: String,
    }
}

statements! {
    /// The update changes nothing, and is there to lock the accounts that exist.
    fn insert_or_lock(rows: Values<SavedAccountRow<'_>>) -> Write<AccountRow> {
        "INSERT INTO accounts {rows}
         ON CONFLICT (company_id, id) DO UPDATE SET state = accounts.state RETURNING *"
    }

    fn upsert_accounts(rows: Values<SavedAccountRow<'_>>) -> Write {
        "INSERT INTO accounts {rows}
         ON CONFLICT (company_id, id) DO UPDATE SET state = excluded.state"
    }

    fn lock_accounts(wanted: Table<WantedRow>) -> Lock<AccountRow> {
        "{}", select_wanted(&wanted)
    }

    fn select_accounts(wanted: Table<WantedRow>) -> Read<AccountRow> {
        "{}", select_wanted(&wanted)
    }

    fn insert_pause(company: CompanyId, payer: &str) -> Write {
        "INSERT INTO pauses (company_id, id) VALUES ({company}, {payer}) ON CONFLICT DO NOTHING"
    }

    fn delete_pause(company: CompanyId, payer: &str) -> Write {
        "DELETE FROM pauses WHERE company_id = {company} AND id = {payer}"
    }
}

impl From<AccountRow> for Account {
    fn from(row: AccountRow) -> Self {
        let Proto(mut account) = row.state;
        account.budget.payer = Some(payer(row.level.0, row.id));
        account.roll_month(Time::now());
        account
    }
}

impl<'a> SavedAccountRow<'a> {
    fn new(company: CompanyId, payer: Payer, account: Option<&'a Account>) -> Self {
        Self {
            company_id: company,
            level: Text(payer.level()),
            id: payer.id,
            state: account.map(ProtoRef),
            created_at: Time::now(),
        }
    }
}

fn wanted(company: CompanyId, ids: BTreeSet<String>) -> Table<WantedRow> {
    Table(
        ids.into_iter()
            .map(|payer| WantedRow { company, payer })
            .collect(),
    )
}

fn into_ledger(rows: Vec<AccountRow>) -> Ledger {
    Ledger::new(rows.into_iter().map(Account::from).collect())
}

/// Locks every account that `run` draws on, and makes those that are new.
pub async fn lock(tx: &mut Transaction, run: &Locked<Run>) -> Result<Locked<Ledger>> {
    lock_without_run(tx, run.company, run.payers()).await
}

/// As [`lock`], for a transaction that locks nothing but accounts.
pub async fn lock_without_run(
    tx: &mut Transaction,
    company: CompanyId,
    mut payers: Vec<Payer>,
) -> Result<Locked<Ledger>> {
    // In one order for everyone, so that no two transactions wait for each other.
    payers.sort_by(|a, b| a.id.cmp(&b.id));
    payers.dedup_by(|a, b| a.id == b.id);
    let rows = payers
        .into_iter()
        .map(|payer| SavedAccountRow::new(company, payer, None));
    let locked = insert_or_lock(Values(rows.collect())).all(tx).await?;
    Ok(Locked::new(into_ledger(locked)))
}

/// Locks the accounts of those of `runs` that have started, which all exist.
pub async fn lock_for_batch(
    tx: &mut Transaction,
    company: CompanyId,
    runs: &LockedRuns,
) -> Result<Locked<AccountSet>> {
    let mut ids = BTreeSet::new();
    for run in runs.iter().filter(|run| run.has_started()) {
        ids.extend(run.payers().into_iter().map(|payer| payer.id));
    }
    let expected = ids.len();
    let rows = lock_accounts(wanted(company, ids)).all(tx).await?;
    if rows.len() != expected {
        return Err(Error::internal("a running run lacks an account"));
    }
    let mut accounts = AccountSet::default();
    accounts.update(into_ledger(rows));
    Ok(Locked::new(accounts))
}

/// Stores the accounts, with a notice for each that has become nearly spent.
pub async fn save(tx: &mut Transaction, company: CompanyId, ledger: Locked<Ledger>) -> Result<()> {
    save_accounts(tx, company, ledger.into_inner()).await
}

/// As [`save`], for the accounts of a batch.
pub async fn save_for_batch(
    tx: &mut Transaction,
    company: CompanyId,
    accounts: Locked<AccountSet>,
) -> Result<()> {
    save_accounts(tx, company, accounts.into_inner().into_ledger()).await
}

async fn save_accounts(tx: &mut Transaction, company: CompanyId, mut ledger: Ledger) -> Result<()> {
    let mut rows = Vec::new();
    for account in &mut ledger.accounts {
        if let Some(warning) = account.update_warning(company) {
            notices::post(tx, &warning).await?;
        }
        rows.push(SavedAccountRow::new(
            company,
            account.payer(),
            Some(account),
        ));
    }
    upsert_accounts(Values(rows)).defer(tx)
}

/// Records whether `payer` is paused where dispatch can see it. A claim reads the account itself.
pub async fn set_paused(
    tx: &mut Transaction,
    _: HeldLock<Ledger>,
    company: CompanyId,
    payer: &Payer,
    paused: bool,
) -> Result<()> {
    let write = if paused {
        insert_pause(company, &payer.id)
    } else {
        delete_pause(company, &payer.id)
    };
    write.execute(tx).await?;
    Ok(())
}

/// The accounts that `run` draws on as they are now, for a trial that changes nothing.
pub async fn peek(conn: &mut Conn, run: &Run) -> Result<Ledger> {
    let ids = run.payers().into_iter().map(|payer| payer.id).collect();
    let rows = select_accounts(wanted(run.company, ids)).all(conn).await?;
    Ok(into_ledger(rows))
}

/// The account of `payer`, or with none, one page of all the company's accounts but those of runs.
pub async fn list(
    permit: &Permit<ReadPolicy>,
    payer: Option<&Payer>,
    page: PageRequest<'_>,
) -> Result<Page<pb::Account>> {
    let list = accounts_of(permit.company(), payer);
    list.page(&mut permit.reader(), page, |row| {
        Ok(Some(Account::from(row).message()))
    })
    .await
}

fn accounts_of(company: CompanyId, payer: Option<&Payer>) -> ListQuery<AccountRow> {
    let condition = match payer {
        Some(payer) => equals("id", &payer.id),
        None => literal("level <> 'run'"),
    };
    ListQuery::table("accounts")
        .in_company(company)
        .filter(condition)
}

check_lists!(
    accounts_of(Id::generate(), None),
    accounts_of(Id::generate(), Some(&Payer::default()))
);
