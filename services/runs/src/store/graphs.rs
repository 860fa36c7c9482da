//! One row for each company, which is locked by whoever changes how its issues stand to each other.

use std::collections::BTreeSet;

use paddock_api::{Result, Time};
use paddock_store::{Transaction, statements};
use paddock_trust::CompanyId;

use super::locks::{Graph, HeldLock};

statements! {
    fn upsert_graph(company: CompanyId, now: Time) -> Write {
        "INSERT INTO graphs (company_id, served_at, changed_at) VALUES ({company}, 0, {now})
         ON CONFLICT (company_id) DO UPDATE SET changed_at = excluded.changed_at"
    }

    fn lock_graph(company: CompanyId) -> Lock<Time> {
        "SELECT served_at FROM graphs WHERE company_id = {company}"
    }

    fn update_served(company: CompanyId, now: Time) -> Write {
        "UPDATE graphs SET served_at = {now} WHERE company_id = {company}"
    }
}

/// Keeps everyone else from changing how the company's issues stand until `tx` ends. It is a
/// transaction's first lock. Dispatchers look for work once it has committed.
pub async fn lock(tx: &mut Transaction, company: CompanyId) -> Result<HeldLock<Graph>> {
    upsert_graph(company, Time::now()).execute(tx).await?;
    Ok(HeldLock::new())
}

/// As [`lock`], for several companies, which every transaction locks in the same order.
pub async fn lock_all(
    tx: &mut Transaction,
    companies: BTreeSet<CompanyId>,
) -> Result<HeldLock<Graph>> {
    for company in companies {
        lock(tx, company).await?;
    }
    Ok(HeldLock::new())
}

/// As [`lock`], for a transaction that changes nothing that a dispatcher need look at.
pub async fn lock_quietly(tx: &mut Transaction, company: CompanyId) -> Result<HeldLock<Graph>> {
    match lock_graph(company).optional(tx).await? {
        Some(_) => Ok(HeldLock::new()),
        None => lock(tx, company).await,
    }
}

/// Notes that one of the company's runs has been dispatched, so that other companies go next.
pub async fn note_served(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    company: CompanyId,
    now: Time,
) -> Result<()> {
    update_served(company, now).execute(tx).await?;
    Ok(())
}
